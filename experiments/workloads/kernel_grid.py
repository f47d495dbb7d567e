"""Exact kernel ridge at 50 values of lam. Accuracy is the worst residual of its equations."""

import numpy as np

from . import Arrays, Call, squared_distances, to_torch

PEERS = ("sklearn", "vmap_solve", "torch")
TARGET = 1e-8


def truth(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]


def make(rng: np.random.Generator, n: int, p: int = 8) -> Arrays:
    X = rng.standard_normal((n, p))
    y = truth(X) + 0.3 * rng.standard_normal(n)
    return {"X": X, "y": y, "lam": np.geomspace(1, 1e-7, 50), "lengthscale": np.sqrt(p)}


def gamma(data: Arrays) -> float:
    return float(0.5 / data["lengthscale"] ** 2)


def accuracy(data: Arrays, answer: Arrays) -> float:
    X, y, alpha = data["X"], data["y"], answer["alpha"]
    fitted = alpha @ np.exp(-gamma(data) * squared_distances(X, X))
    return np.abs(fitted + len(y) * data["lam"][:, None] * alpha - y).max() / y.std()


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    X, options = data["X"], {"kernel": rk.kernels.Gaussian(data["lengthscale"]), "intercept": False}
    return lambda: {"alpha": np.array(rk.kernel_ridge(X, data["y"], data["lam"], **options).alpha)}


def sklearn(data: Arrays) -> Call:
    from sklearn.kernel_ridge import KernelRidge

    X, y, options = data["X"], data["y"], {"kernel": "rbf", "gamma": gamma(data)}

    def run() -> Arrays:
        models = (KernelRidge(len(y) * lam, **options) for lam in data["lam"])
        return {"alpha": [model.fit(X, y).dual_coef_ for model in models]}

    return run


def vmap_solve(data: Arrays) -> Call:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    @jax.jit
    def solve(X: jax.Array, y: jax.Array, lams: jax.Array) -> jax.Array:
        K, n = jnp.exp(-gamma(data) * squared_distances(X, X)), len(y)
        return jax.vmap(lambda lam: jnp.linalg.solve(K + n * lam * jnp.eye(n), y))(lams)

    return lambda: {"alpha": np.asarray(solve(data["X"], data["y"], data["lam"]))}


def torch(data: Arrays) -> Call:
    import torch

    def run() -> Arrays:
        X, y, lam = to_torch(data, "X", "y", "lam")
        spectrum, U = torch.linalg.eigh(torch.exp(-gamma(data) * squared_distances(X, X)))
        return {"alpha": ((y @ U / (spectrum + len(y) * lam[:, None])) @ U.T).cpu().numpy()}

    return run
