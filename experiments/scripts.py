"""Short scripts as a user would write them, for first_call.py: `python scripts.py WORK WHO`.

Each imports what it needs and no more, since that is part of its time.
"""

import sys
import time
from typing import Any

import numpy as np


def _table(n: int, p: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to 20 normal coefficients, and unit noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    return X, X[:, :20] @ rng.standard_normal(min(p, 20)) + rng.standard_normal(n)


def _rk() -> Any:
    import jax

    import rkhs_jax

    jax.config.update("jax_enable_x64", True)
    return rkhs_jax


def unit(who: str) -> None:
    import jax
    import pandas  # noqa: F401

    jax.jit(jax.numpy.linalg.solve)(np.eye(9), np.eye(9)).block_until_ready()


def lasso_path(who: str, smallest: float = 0.01) -> None:
    X, y = _table(500, 5000)
    X, y = X - X.mean(0), y - y.mean()
    lam = np.abs(y @ X).max() / len(y) * np.geomspace(1, smallest, 100)
    if who == "sklearn":
        from sklearn.linear_model import lasso_path

        lasso_path(X, y, alphas=lam, tol=5e-7, max_iter=10**6)
    else:
        _rk().lasso(X, y, lam)


def long_lasso_path(who: str) -> None:
    lasso_path(who, smallest=0.001)


def logistic_path(who: str) -> None:
    X, y = _table(500, 5000)
    y = y > 0
    lam = np.abs((y - y.mean()) @ X).max() / len(y) * np.geomspace(1, 0.01, 100)
    _rk().lasso(X, y, lam, family="binomial")


def elastic_net_tuning(who: str) -> None:
    if who == "sklearn":
        from sklearn.linear_model import ElasticNetCV

        ElasticNetCV(tol=5e-7).fit(*_table(500, 60))
    else:
        _rk().cross_validate(_rk().elastic_net, *_table(500, 60)).best.coef.block_until_ready()


def gradient_path(who: str) -> None:
    import jax

    X, y = _table(200, 50)
    _rk().gradient_learning(X, y, sketch=_rk().sketches.Gaussian(30), key=jax.random.key(0))


def kernel_grid(who: str) -> None:
    (X, y), lams = _table(1000, 8), np.geomspace(1, 1e-7, 50)
    if who == "sklearn":
        from sklearn.kernel_ridge import KernelRidge

        for lam in lams:
            KernelRidge(1000 * lam, kernel="rbf", gamma=1 / 32).fit(X, y)
    else:
        _rk().kernel_ridge(X, y, lams, kernel=_rk().kernels.Gaussian(4.0))


def demo(who: str, command: str = "demo") -> None:
    from rkhs_jax.__main__ import script

    sys.argv[1:] = [command]
    script()


def select(who: str) -> None:
    demo(who, "select")


def many_shapes(who: str, counts: str) -> None:
    """Fit and predict at each count of rows from 300 up. Prints the seconds of each."""
    rk, (X, y) = _rk(), _table(300 + int(counts), 20)
    for n in range(300, len(y)):
        start = time.perf_counter()
        getattr(rk, who)(X[:n], y[:n], 0.1).predict(X[:n]).block_until_ready()
        print(time.perf_counter() - start)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
