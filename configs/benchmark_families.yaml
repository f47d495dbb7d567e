pythons: {adelie: ../.venv-adelie/bin/python}
timeout: 20
jobs:
  - {work: family_path, settings: {family: binomial, n: 500, p: 5000}, peers: [adelie], repeats: 2}
  - {work: family_path, settings: {family: poisson, n: 500, p: 5000}, peers: [adelie], repeats: 2}
  - {work: family_path, settings: {family: cox, n: 500, p: 5000}, peers: [adelie], repeats: 1}
  - {work: family_path, settings: {family: binomial, n: 10000, p: 1000}, peers: [adelie], repeats: 1}
  - {work: family_path, settings: {family: poisson, n: 10000, p: 1000}, peers: [adelie], repeats: 1}
  - {work: family_path, settings: {family: cox, n: 10000, p: 1000}, peers: [adelie], repeats: 1}
