"""Exact kernel ridge, with lam chosen from 50. Accuracy is the RMSE against the true function."""

from typing import Any

import numpy as np

from . import Arrays, Call, kernel_grid

PEERS = ("sklearn", "himalaya")
AGREEMENT = 0.05


def make(rng: np.random.Generator, n: int) -> Arrays:
    return kernel_grid.make(rng, n) | {"new": rng.standard_normal((1000, 8))}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(np.sqrt(np.mean((answer["predicted"] - kernel_grid.truth(data["new"])) ** 2)))


def rkhs_jax(data: Arrays) -> Call:
    """By leave-one-out, where the peers have five folds."""
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    options = {"kernel": rk.kernels.Gaussian(data["lengthscale"]), "intercept": False}

    def run() -> Arrays:
        tuning = rk.leave_one_out(rk.kernel_ridge, data["X"], data["y"], data["lam"], **options)
        return {"predicted": np.asarray(tuning.best.predict(data["new"]))}

    return run


def _fit_and_predict(model: Any, data: Arrays) -> Call:
    return lambda: {"predicted": model.fit(data["X"], data["y"]).predict(data["new"])}


def sklearn(data: Arrays) -> Call:
    from sklearn.kernel_ridge import KernelRidge
    from sklearn.model_selection import GridSearchCV

    model = KernelRidge(kernel="rbf", gamma=kernel_grid.gamma(data))
    grid = {"alpha": len(data["y"]) * data["lam"]}
    return _fit_and_predict(GridSearchCV(model, grid, scoring="neg_mean_squared_error"), data)


def himalaya(data: Arrays) -> Call:
    from himalaya.kernel_ridge import KernelRidgeCV

    kernel = {"kernel": "rbf", "kernel_params": {"gamma": kernel_grid.gamma(data)}}
    return _fit_and_predict(KernelRidgeCV(len(data["y"]) * data["lam"], cv=5, **kernel), data)
