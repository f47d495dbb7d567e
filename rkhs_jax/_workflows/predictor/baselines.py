"""The held-out errors of simpler models, to set the predictor's beside."""

import numpy as np
from jaxtyping import Float, Int

_RIDGES = np.r_[np.geomspace(1e-6, 100, 17), np.inf]  # The last gives the mean.


def simpler_errors(
    X: Float[np.ndarray, "n width"], y: Float[np.ndarray, " n"], folds: Int[np.ndarray, " n"]
) -> tuple[float, float]:
    """The RMSE of the mean, and of ridge regression at its best lam.

    On the host, since compiling `rk.cross_validate` would take longer than all of this.
    """
    squares = np.zeros(len(_RIDGES))
    X = X / np.where(X.std(0) > 0, X.std(0), 1)
    for test in folds == np.unique(folds)[:, None]:
        centre, level = X[~test].mean(0), y[~test].mean()
        U, s, Vt = np.linalg.svd(X[~test] - centre, full_matrices=False)
        gains = s * ((y[~test] - level) @ U) / (s**2 + len(U) * _RIDGES[:, None])
        squares += np.square(y[test] - level - gains @ ((X[test] - centre) @ Vt.T).T).sum(1)
    of_mean, of_ridge = np.sqrt(squares[[-1, squares.argmin()]] / len(y))
    return float(of_mean), float(of_ridge)
