# Zhang, Duchi and Wainwright (2015), JMLR 16. The noise and lam_factor are our reading of the paper.
rows: [4096, 8192]
parts: [1, 16, 64]
runs: 12
