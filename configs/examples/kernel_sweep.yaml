# rkhs-jax run configs/examples/kernel_sweep.yaml
data: {dataset: concrete}
model: {name: kernel_ridge, kernel: {name: Matern32}, sketch: {name: Subsample, m: 200}}
lam: {from: 1e-6, to: 1, count: 50}
tuning: {name: cross_validate, folds: 5}
sweep: {model.kernel.lengthscale: [0.5, 1, 2]}
repeats: 10
seed: 0
