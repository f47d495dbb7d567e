"""The sketched marginal likelihood's slope in the lengthscale, at several of them under vmap.

Accuracy is the worst error of a slope, over the largest slope.
"""

import numpy as np

from . import Arrays, Call, kernel_sketch, squared_distances

PEERS = ()
_STEP = 1e-4


def make(rng: np.random.Generator, count: int, lam: float = 1e-4, **sizes: int | str) -> Arrays:
    lengthscales = np.geomspace(1, 3, count)
    return kernel_sketch.make(rng, lam=lam, **sizes) | {"lengthscales": lengthscales}


def log_evidence(data: Arrays, lengthscale: float) -> float:
    """At the most likely mean and scale, less a constant."""
    X, y, m = data["X"].astype(float), data["y"].astype(float), int(data["m"])
    n, ones_and_y = len(y), np.c_[np.ones(len(y)), y]
    K = np.exp(-0.5 * squared_distances(X, X[:m]) / lengthscale**2)
    noise, moments = n * data["lam"], K.T @ ones_and_y
    H = K.T @ K + noise * K[:m]
    forms = ones_and_y.T @ ones_and_y - moments.T @ np.linalg.solve(H, moments)
    residual = forms[1, 1] - forms[0, 1] ** 2 / forms[0, 0]
    return -0.5 * (n * np.log(residual) + np.linalg.slogdet(H)[1] - np.linalg.slogdet(K[:m])[1])


def accuracy(data: Arrays, answer: Arrays) -> float:
    rises = [
        log_evidence(data, each + _STEP) - log_evidence(data, each - _STEP)
        for each in data["lengthscales"]
    ]
    slopes = np.array(rises) / (2 * _STEP)
    return float(abs(answer["slopes"] - slopes).max() / abs(slopes).max())


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    X, sketch = data["X"], rk.sketches.Rows(np.arange(data["m"]))
    jax.config.update("jax_enable_x64", bool(X.dtype == np.float64))

    def evidence(lengthscale: jax.Array) -> jax.Array:
        kernel = rk.kernels.Gaussian(lengthscale)
        return rk.marginal_likelihood(X, data["y"], data["lam"], kernel=kernel, sketch=sketch)

    return lambda: {"slopes": np.asarray(jax.vmap(jax.grad(evidence))(data["lengthscales"]))}
