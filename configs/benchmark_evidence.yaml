jobs:
  - {work: kernel_evidence, settings: {n: 50000, m: 2000, count: 8, dtype: float32}, repeats: 0}
