scripts:
  - {work: lasso_path, label: "a LASSO path, 500 × 5,000, 100 λ to λ_max / 100", peer: true}
  - {work: long_lasso_path, label: "the same, to λ_max / 1,000", peer: true}
  - {work: logistic_path, label: "a logistic LASSO path, 500 × 5,000, 100 λ to λ_max / 100"}
  - {work: elastic_net_tuning, label: "an elastic net by 5 folds, 500 × 60", peer: true}
  - {work: gradient_path, label: "a gradient-learning path, n 200, p 50, m 30"}
  - {work: kernel_grid, label: "kernel ridge at 50 λ, n 1,000", peer: true}
  - {work: select, label: "`rkhs-jax select` on ozone, with its predictor"}
  - {work: demo, label: "`rkhs-jax demo`"}
models: [lasso, ridge, kernel_ridge]
repeats: 3
