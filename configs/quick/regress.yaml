tables:
  - {name: prostate, splits: 1}
