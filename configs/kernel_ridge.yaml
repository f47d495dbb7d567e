n: 8000
lam: 1e-6
lengthscale: 1
methods:
  - {}
  - {m: 100}
  - {m: 200}
  - {m: 400}
  - {m: 800}
  - {parts: 64}
  - {parts: 16}
  - {parts: 4}
  - {parts: 8, m: 50}
  - {parts: 8, m: 100}
  - {parts: 8, m: 400}
