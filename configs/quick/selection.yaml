methods: [auto, LassoCV]
cases:
  - {problems: [interaction], sizes: [[200, 20]], runs: 2}
