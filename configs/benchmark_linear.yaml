pythons: {adelie: ../.venv-adelie/bin/python}
jobs:
  - {work: lasso_path, settings: {n: 500, p: 5000}, peers: [sklearn]}
  - {work: lasso_path, settings: {n: 10000, p: 1000}, peers: [sklearn]}
