rows: [256]
runs: 10
