# scikit-learn needs 17 GB for the million rows.
jobs:
  - {work: kernel_grid, settings: {n: 2500}, peers: [sklearn], repeats: 1}
  - {work: kernel_tuning, settings: {n: 4000}, peers: [sklearn, himalaya]}
  - {work: kernel_sketch, settings: {n: 100000, m: 1000, dtype: float32}, repeats: 1}
  - {work: kernel_sketch, settings: {n: 1000000, m: 1000, dtype: float32}}
  - {work: kernel_sketch, settings: {n: 1000000, m: 1000}, peers: [sklearn]}
