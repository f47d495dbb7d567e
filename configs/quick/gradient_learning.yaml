cases:
  - {problem: product, n: 100, p: 6}
methods:
  - {sketch: 10, runs: 3}
splits: 6
