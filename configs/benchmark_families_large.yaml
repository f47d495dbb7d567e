jobs:
  - {work: family_path, settings: {family: binomial, n: 100000, p: 100000, entries: 50, smallest: 0.1, count: 30}, peers: [skglm], repeats: 1}
  - {work: kernel_classes, settings: {n: 1000000, m: 500}, repeats: 0}
