jobs:
  - {work: kernel_grid, settings: {n: 2500}, peers: [sklearn], repeats: 1}
  - {work: kernel_sketch, settings: {n: 100000, m: 1000, dtype: float64}, peers: [sklearn], repeats: 1}
  - {work: kernel_sketch, settings: {n: 100000, m: 1000, dtype: float32}, peers: [sklearn], repeats: 1}
  - {work: kernel_sketch, settings: {n: 1000000, m: 1000, dtype: float64}, repeats: 0}
  - {work: kernel_sketch, settings: {n: 1000000, m: 1000, dtype: float32}, repeats: 1}
