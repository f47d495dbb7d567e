peers: [scikit-learn]
tables:
  - {name: prostate, splits: 1}
