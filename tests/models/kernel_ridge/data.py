"""One small problem, and kernel ridge on it in plain NumPy."""

import jax
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

import rkhs_jax as rk

rng = np.random.default_rng(0)
X, NEW = rng.normal(size=(42, 3)), rng.normal(size=(7, 3))
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=42) + 2
WEIGHTS = rng.integers(0, 4, 42).astype(float)
LAMS, KEY, KERNEL = np.array([1e-3, 0.1, 1e-2]), jax.random.key(1), rk.kernels.Gaussian(1.5)


def gram(A, B):
    return rbf_kernel(A, B, gamma=1 / (2 * 1.5**2))


def by_formula(lam, S=None, weights=None, intercept=True, rows=slice(None), at=NEW):
    """Least squares in (θ, b), with the penalty as extra rows. `rows` are those in the loss."""
    S = np.eye(len(X)) if S is None else np.asarray(S)
    share = (np.ones(len(X)) if weights is None else weights)[rows]
    root = np.sqrt(share / share.sum())[:, None]
    d, V = np.linalg.eigh(S @ gram(X, X) @ S.T)
    penalty = np.c_[np.sqrt(lam * np.maximum(d, 0))[:, None] * V.T, np.zeros(len(S))]

    def design(rows):
        return np.c_[gram(rows, X) @ S.T, np.full(len(rows), intercept)]

    target = np.r_[root[:, 0] * y[rows], np.zeros(len(S))]
    return design(at) @ np.linalg.lstsq(np.r_[root * design(X[rows]), penalty], target)[0]
