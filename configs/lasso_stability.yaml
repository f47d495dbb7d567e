# Sun, Wang and Fang (2013), JMLR 14. The noise has standard deviation 1.
coefficients: [3, 1.5, 0, 0, 2, 0, 0, 0]
correlation: 0.5
rows: [40, 60, 80]
runs: 400
published:
  kappa: [0.63, 0.81, 0.89]
  cross-validation: [0.09, 0.14, 0.08]
