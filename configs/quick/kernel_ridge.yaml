n: 300
lam: 1e-5
lengthscale: 1
runs: 1
methods: [{}, {parts: 2, m: 20}]
