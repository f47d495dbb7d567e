coefficients: [3, 1.5, 0, 0, 2, 0, 0, 0]
correlation: 0.5
rows: [80]
runs: 20
splits: 10
