# Yang, Lv and Wang (2016), JMLR 17, examples 1 and 2. `published` is their count of 50 runs.
cases:
  - {problem: additive, n: 100, p: 10, eta: 0, published: 50}
  - {problem: additive, n: 100, p: 20, eta: 0, published: 35}
  - {problem: additive, n: 200, p: 50, eta: 0, published: 39}
  - {problem: additive, n: 100, p: 10, eta: 1, published: 33}
  - {problem: additive, n: 100, p: 20, eta: 1, published: 30}
  - {problem: additive, n: 200, p: 50, eta: 1, published: 35}
  - {problem: product, n: 100, p: 10, eta: 0, published: 43}
  - {problem: product, n: 100, p: 20, eta: 0, published: 45}
  - {problem: product, n: 200, p: 50, eta: 0, published: 45}
  - {problem: product, n: 100, p: 10, eta: 1, published: 42}
  - {problem: product, n: 100, p: 20, eta: 1, published: 40}
  - {problem: product, n: 200, p: 50, eta: 1, published: 40}
methods:
  - {sketch: auto, runs: 50}
  - {sketch: 5, runs: 10}
  - {sketch: 10, runs: 10}
  - {sketch: 40, runs: 10}
  - {sketch: none, runs: 10}
splits: 20
seed: 0
