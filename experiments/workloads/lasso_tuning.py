"""The LASSO or elastic net, tuned by 10 folds. Accuracy is the least cross-validated MSE."""

from typing import Any

import numpy as np

from . import Arrays, Call, lasso_path

PEERS = ("sklearn",)
AGREEMENT = 1e-3


def make(rng: np.random.Generator, **settings: Any) -> Arrays:
    data = lasso_path.make(rng, **settings)
    return data | {"folds": rng.permutation(len(data["y"])) % 10}


def accuracy(data: Arrays, answer: Arrays) -> float:
    return float(np.average(answer["errors"], axis=1, weights=np.bincount(data["folds"])).min())


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    options = {"folds": data["folds"], "l1_ratio": float(data["l1_ratio"])}

    def run() -> Arrays:
        tuning = rk.cross_validate(rk.elastic_net, data["X"], data["y"], data["lam"], **options)
        return {"errors": np.asarray(tuning.fold_scores), "coef": np.asarray(tuning.best.coef)}

    return run


def sklearn(data: Arrays) -> Call:
    """`LassoCV` is this with an `l1_ratio` of 1. The tolerance is the one that its path needs."""
    from sklearn.linear_model import ElasticNetCV
    from sklearn.model_selection import PredefinedSplit

    X = np.asfortranarray(data["X"])
    model = ElasticNetCV(
        l1_ratio=float(data["l1_ratio"]),
        alphas=data["lam"],
        cv=PredefinedSplit(data["folds"]),
        tol=lasso_path.TOLERANCES["sklearn"][0],
        max_iter=10**6,
    )
    return lambda: {"errors": model.fit(X, data["y"]).mse_path_, "coef": model.coef_}
