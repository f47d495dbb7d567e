# For a card with 80 GB. `make gpu-results` runs this.
pythons: {torch: ../../.venv-torch/bin/python}
jobs:
  - {work: lasso_path, settings: {n: 500, p: 5000, smallest: 0.01}, peers: [sklearn, torch]}
  - {work: gradient_steps, settings: {n: 2000, p: 1000, m: 50, lams: 30, steps: 200}, peers: [products]}
  - {work: kernel_grid, settings: {n: 4096}, peers: [vmap_solve, torch]}
  - {work: kernel_sketch, settings: {n: 10000000, p: 16, m: 8192, dtype: float32}, peers: [torch]}
