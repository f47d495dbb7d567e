"""Fit and predict with m sampled centres. Accuracy is the RMSE against the true function."""

import numpy as np

from . import Arrays, Call

PEERS = ("sklearn",)


def make(
    rng: np.random.Generator, n: int, m: int, dtype: str = "float64", lam: float = 1e-6
) -> Arrays:
    X = rng.standard_normal((n, 8))
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    y = truth + 0.3 * rng.standard_normal(n)
    return {"X": X.astype(dtype), "y": y.astype(dtype), "truth": truth, "m": m, "lam": lam}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(np.sqrt(np.mean((answer["fitted"] - data["truth"]) ** 2)))


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    X = data["X"]
    jax.config.update("jax_enable_x64", bool(X.dtype == np.float64))
    options = {"kernel": rk.kernels.Gaussian(3.0), "sketch": rk.sketches.Subsample(int(data["m"]))}

    def run() -> Arrays:
        fit = rk.kernel_ridge(X, data["y"], data["lam"], key=jax.random.key(0), **options)
        return {"fitted": np.asarray(fit.predict(X))}

    return run


def sklearn(data: Arrays) -> Call:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    X = data["X"]
    features = Nystroem(gamma=0.5 / 3.0**2, n_components=int(data["m"]), random_state=0)
    model = make_pipeline(features, Ridge(float(len(X) * data["lam"]), copy_X=False))
    return lambda: {"fitted": model.fit(X, data["y"]).predict(X)}
