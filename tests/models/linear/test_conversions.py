"""The rows of the manual's conversion table that are not scikit-learn's own objective."""

import cvxpy as cp
import numpy as np
from numpy.testing import assert_allclose

import rkhs_jax as rk

from .data import TALL

X, y, _ = TALL
n = len(y)


def test_the_textbook_ridge():
    expected = np.linalg.solve(X.T @ X + 3 * np.eye(8), X.T @ y)
    assert_allclose(rk.ridge(X, y, 3 / n, intercept=False).coef, expected)


def test_the_textbook_elastic_net():
    alpha, beta, w = 20, 5, cp.Variable(8)
    objective = cp.sum_squares(y - X @ w) + alpha * cp.norm1(w) + beta * cp.sum_squares(w)
    cp.Problem(cp.Minimize(objective)).solve(cp.SCS, eps=1e-12)
    lam, ratio = (alpha + 2 * beta) / (2 * n), alpha / (alpha + 2 * beta)
    fit = rk.elastic_net(X, y, lam, l1_ratio=ratio, intercept=False)
    assert_allclose(fit.coef, w.value, atol=1e-8)
