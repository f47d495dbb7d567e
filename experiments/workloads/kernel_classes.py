"""Sketched kernel logistic regression. Accuracy is the log loss on new rows."""

import numpy as np

from . import Arrays, Call

PEERS = ()


def make(rng: np.random.Generator, n: int, m: int, p: int = 8, lam: float = 1e-6) -> Arrays:
    X = rng.standard_normal((n + 10_000, p))
    y = 2 * np.sin(X[:, 0]) + 2 * X[:, 1] * X[:, 2] + rng.logistic(size=len(X)) > 0
    return {"X": X[:n], "y": y[:n], "new": X[n:], "truth": y[n:], "m": m, "lam": lam}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(-np.log(np.where(data["truth"], answer["p"], 1 - answer["p"])).mean())


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    options = {"sketch": rk.sketches.Subsample(int(data["m"])), "key": jax.random.key(0)}

    def run() -> Arrays:
        fit = rk.kernel_ridge(data["X"], data["y"], data["lam"], family="binomial", **options)
        return {"p": np.asarray(fit.predict(data["new"]))}

    return run
