"""Exact kernel ridge at 50 values of lam. Accuracy is the worst residual of its equations."""

import numpy as np

from . import Arrays, Call

PEERS = ("sklearn",)
TARGET = 1e-8


def make(rng: np.random.Generator, n: int, p: int = 8) -> Arrays:
    X = rng.standard_normal((n, p))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(n)
    return {"X": X, "y": y, "lam": np.geomspace(1, 1e-7, 50), "lengthscale": np.sqrt(p)}


def gaussian(X: np.ndarray, Z: np.ndarray, lengthscale: float) -> np.ndarray:
    squares = np.square(X).sum(1)[:, None] + np.square(Z).sum(1) - 2 * X @ Z.T
    return np.exp(-squares / (2 * lengthscale**2))


def accuracy(data: Arrays, answer: Arrays) -> float:
    X, y, alpha = data["X"], data["y"], answer["alpha"]
    fitted = alpha @ gaussian(X, X, data["lengthscale"])
    return np.abs(fitted + len(y) * data["lam"][:, None] * alpha - y).max() / y.std()


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    X, options = data["X"], {"kernel": rk.kernels.Gaussian(data["lengthscale"]), "intercept": False}
    return lambda: {"alpha": np.array(rk.kernel_ridge(X, data["y"], data["lam"], **options).alpha)}


def sklearn(data: Arrays) -> Call:
    from sklearn.kernel_ridge import KernelRidge

    X, y, gamma = data["X"], data["y"], float(0.5 / data["lengthscale"] ** 2)

    def run() -> Arrays:
        models = (KernelRidge(len(y) * lam, kernel="rbf", gamma=gamma) for lam in data["lam"])
        return {"alpha": [model.fit(X, y).dual_coef_ for model in models]}

    return run
