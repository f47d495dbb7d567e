methods: [auto, auto at 0.01]
cases:
  - name: the published examples, n = 100
    problems: &published [additive, product]
    sizes: [[100, 10], [100, 20]]
    eta: [0, 1]
    runs: 50
  - {name: "the same, n = 200", problems: *published, sizes: [[200, 50]], eta: [0, 1], runs: 50}
  - name: eight harder problems, n = 200, p = 50
    problems: &hard [friedman, interaction, squares, triple, heavy_tails, uneven_noise, skewed, "null"]
    sizes: [[200, 50]]
    runs: 10
  - {name: "the same, n = 300, p = 1,000", problems: *hard, sizes: [[300, 1000]], runs: 10}
  - {name: "friedman, correlated", problems: [friedman], sizes: [[300, 50]], eta: [1], runs: 10}
