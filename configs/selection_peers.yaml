# pip install Boruta pyHSICLasso scikit-learn
methods: [auto, auto at 0.01, gradient, Boruta, HSIC Lasso, LassoCV]
cases:
  - problems: [additive, product, friedman, interaction, squares, heavy_tails, skewed, "null"]
    sizes: [[200, 50]]
    runs: 5
