# adelie needs NumPy 1:  python3 -m venv .venv-adelie && .venv-adelie/bin/pip install adelie 'numpy<2'
pythons: {adelie: ../.venv-adelie/bin/python}
jobs:
  - {work: gradient_path, settings: {n: 200, p: 50, m: 30}, peers: [adelie]}
  - {work: gradient_path, settings: {n: 400, p: 100, m: 30}, peers: [adelie]}
  - {work: gradient_path, settings: {n: 2000, p: 1000, m: 50}, repeats: 0}
  - {work: gradient_neighbors, settings: {n: 5000, p: 50, m: 30, neighbors: 10}}
  - {work: gradient_neighbors, settings: {n: 50000, p: 50, m: 30, neighbors: 10}}
