rows: [1024]
parts: [1, 16]
runs: 6
