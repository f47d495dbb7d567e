data:
  dataset: prostate
  test_share: 0.2
  standardize: true
  skip_rows: 0
  encoding: utf-8
model:
  name: kernel_ridge
  kernel:
    name: Matern32
lam:
  from: 0.001
  to: 1.0
  count: 3
  spacing: log
tuning:
  name: cross_validate
  folds: 3
sweep:
  model.kernel.lengthscale:
  - '2'
  - '4'
repeats: 2
seed: 0
dtype: float64
