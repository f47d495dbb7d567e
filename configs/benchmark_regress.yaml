jobs:
  - {work: regression, settings: {n: 1000000, p: 20}, peers: [catboost], repeats: 0}
