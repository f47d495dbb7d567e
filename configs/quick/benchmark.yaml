pythons: {adelie: no-such-environment/bin/python}
jobs:
  - {work: gradient_path, settings: {n: 40, p: 5, m: 8}, peers: [adelie], repeats: 1}
  - {work: family_path, settings: {family: cox, n: 40, p: 5, count: 5}, repeats: 1}
  - {work: lasso_path, settings: {n: 40, p: 5}, peers: [sklearn], repeats: 1}
  - {work: kernel_evidence, settings: {n: 200, m: 20, count: 2}, repeats: 1}
