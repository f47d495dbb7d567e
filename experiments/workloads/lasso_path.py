"""The LASSO or elastic net at 100 values of lam. Accuracy is the worst relative duality gap."""

import numpy as np

from . import Arrays, Call

PEERS = ("sklearn", "celer", "skglm", "adelie")
TARGET = 1e-6
TOLERANCES = {
    "sklearn": [5e-7, 5e-8],
    "celer": [5e-7, 5e-8, 5e-9],
    "skglm": [1e-5, 1e-6, 1e-7, 1e-8],
    "adelie": [1e-12, 1e-13, 1e-14, 1e-15, 1e-16],
}


def make(
    rng: np.random.Generator,
    n: int,
    p: int,
    correlation: float = 0,
    l1_ratio: float = 1,
    smallest: float = 1e-3,
) -> Arrays:
    """20 normal coefficients and unit noise. Columns i and j correlate as correlation^|i − j|."""
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    used = rng.choice(p, min(p, 20), replace=False)
    y = X[:, used] @ rng.standard_normal(len(used)) + rng.standard_normal(n)
    X, y = X - X.mean(0), y - y.mean()
    lam = np.abs(y @ X).max() / (n * l1_ratio) * np.geomspace(1, smallest, 100)
    return {"X": X, "y": y, "lam": lam, "l1_ratio": l1_ratio}


def accuracy(data: Arrays, answer: Arrays) -> float:
    """The ridge term counts as extra rows of a LASSO."""
    X, y, W, n = data["X"], data["y"], answer["coef"], len(data["y"])
    l1, l2 = data["lam"] * data["l1_ratio"], data["lam"] * (1 - data["l1_ratio"])
    R = y - W @ X.T
    loss = np.square(R).sum(1) / (2 * n) + l2 * np.square(W).sum(1) / 2
    shrink = np.minimum(1, l1 / np.abs(R @ X / n - l2[:, None] * W).max(1))
    dual = shrink * (R @ y) / n - shrink**2 * loss
    return (loss + l1 * np.abs(W).sum(1) - dual).max() / (y @ y / (2 * n))


def rkhs_jax(data: Arrays) -> Call:
    import jax

    import rkhs_jax as rk

    jax.config.update("jax_enable_x64", True)
    X, y, options = data["X"], data["y"], {"l1_ratio": data["l1_ratio"], "intercept": False}
    return lambda: {"coef": np.asarray(rk.elastic_net(X, y, data["lam"], **options).coef)}


def _options(data: Arrays) -> Arrays:
    return {"l1_ratio": float(data["l1_ratio"]), "tol": float(data["tol"])}


def sklearn(data: Arrays) -> Call:
    from sklearn.linear_model import enet_path

    X, options = np.asfortranarray(data["X"]), _options(data) | {"max_iter": 10**6}
    return lambda: {"coef": enet_path(X, data["y"], alphas=data["lam"], **options)[1].T}


def celer(data: Arrays) -> Call:
    from celer import celer_path

    X, options = np.asfortranarray(data["X"]), _options(data) | {"max_iter": 200, "prune": True}
    return lambda: {"coef": celer_path(X, data["y"], "lasso", alphas=data["lam"], **options)[1].T}


def skglm(data: Arrays) -> Call:
    from skglm import ElasticNet

    X = np.asfortranarray(data["X"])
    model = ElasticNet(fit_intercept=False, max_iter=200, **_options(data))
    return lambda: {"coef": model.path(X, data["y"], data["lam"])[1].T}


def adelie(data: Arrays) -> Call:
    import adelie

    X = np.asfortranarray(data["X"])

    def run() -> Arrays:
        state = adelie.grpnet(
            X,
            adelie.glm.gaussian(data["y"]),
            alpha=float(data["l1_ratio"]),
            lmda_path=data["lam"],
            intercept=False,
            early_exit=False,
            tol=float(data["tol"]),
            max_iters=10**7,
            progress_bar=False,
        )
        return {"coef": state.betas.toarray()}

    return run
