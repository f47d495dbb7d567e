rows: [256, 2048]
runs: 30
