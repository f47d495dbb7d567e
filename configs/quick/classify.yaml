peer: scikit-learn
splits: 1
classes:
  - {name: prostate}
