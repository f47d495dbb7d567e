pythons: {adelie: ../.venv-adelie/bin/python}
timeout: 60
jobs:
  - {work: lasso_path, settings: {n: 500, p: 5000, smallest: 0.01}, peers: &all [sklearn, celer, skglm, adelie]}
  - {work: lasso_path, settings: {n: 500, p: 5000, smallest: 0.001}, peers: [sklearn, celer, adelie]}
  - {work: lasso_path, settings: {n: 500, p: 5000, smallest: 0.01, l1_ratio: 0.5, correlation: 0.8}, peers: *all}
  - {work: lasso_path, settings: {n: 10000, p: 1000}, peers: *all}
  - {work: lasso_path, settings: {n: 10000, p: 1000, l1_ratio: 0.5, correlation: 0.8}, peers: [sklearn, adelie]}
  - {work: lasso_path, settings: {table: concrete, degree: 4}, peers: *all}
  - {work: lasso_tuning, settings: {n: 500, p: 5000, smallest: 0.01}, peers: [sklearn]}
  - {work: lasso_tuning, settings: {n: 10000, p: 1000}, peers: [sklearn]}
