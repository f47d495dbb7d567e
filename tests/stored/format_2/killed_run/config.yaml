data:
  dataset: prostate
  target: svi
  test_share: 0.2
  standardize: true
  skip_rows: 0
  encoding: utf-8
  family: classes
models:
  weak:
    name: ridge
    lam: 0.01
  strong:
    name: ridge
    lam: 1.0
sweep: {}
repeats: 2
seed: 0
dtype: float64
