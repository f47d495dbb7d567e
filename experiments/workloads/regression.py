"""`regress`, and its predictions for new rows. Accuracy is the RMSE against the true function."""

import numpy as np

from . import Arrays, Call, kernel_grid

PEERS = ("catboost",)


def make(rng: np.random.Generator, n: int, p: int) -> Arrays:
    X = rng.standard_normal((n + 10_000, p))
    truth = kernel_grid.truth(X)
    y = truth + rng.standard_normal(len(X))
    return {"X": X[:n], "y": y[:n], "new": X[n:], "truth": truth[n:]}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(np.sqrt(np.mean((answer["predicted"] - data["truth"]) ** 2)))


def rkhs_jax(data: Arrays) -> Call:
    import rkhs_jax as rk

    return lambda: {"predicted": rk.regress(data["X"], data["y"]).predict(data["new"])}


def catboost(data: Arrays) -> Call:
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(verbose=False, allow_writing_files=False)
    return lambda: {"predicted": model.fit(data["X"], data["y"]).predict(data["new"])}
