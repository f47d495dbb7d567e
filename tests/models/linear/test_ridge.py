import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import rkhs_jax as rk

from .data import LAMS, TALL, WIDE

both_shapes = pytest.mark.parametrize("data", [TALL, WIDE], ids=["tall", "wide"])


def chain(p):
    return rk.graph_laplacian(edges=[(j, j + 1) for j in range(p - 1)])


@both_shapes
@pytest.mark.parametrize(("weighted", "intercept"), [(False, True), (True, True), (True, False)])
def test_one_lam_and_a_grid_agree_with_scikit_learn(data, weighted, intercept):
    X, y, weights = data
    options = {"sample_weight": weights if weighted else None, "intercept": intercept}
    path, n = rk.ridge(X, y, LAMS, **options), weights.sum() if weighted else len(y)
    for lam, fit in zip(LAMS, path, strict=True):
        peer = Ridge(n * lam, fit_intercept=intercept).fit(X, y, options["sample_weight"])
        assert_allclose(fit.coef, peer.coef_, atol=1e-10)
        assert_allclose(rk.ridge(X, y, lam, **options).predict(X), peer.predict(X), atol=1e-10)


@both_shapes
def test_a_laplacian_penalty_agrees_with_cvxpy(data):
    X, y, _ = data
    w, b, M = cp.Variable(X.shape[1]), cp.Variable(), chain(X.shape[1])
    loss = cp.sum_squares(y - X @ w - b) / len(y)
    cp.Problem(cp.Minimize(loss + LAMS[0] * cp.sum_squares(cp.diff(w)))).solve(cp.CLARABEL)
    assert_allclose(rk.ridge(X, y, LAMS[0], penalty_matrix=M).coef, w.value, atol=1e-7)
    assert_allclose(rk.ridge(X, y, LAMS, penalty_matrix=M).coef[0], w.value, atol=1e-7)


def test_an_indefinite_penalty_matrix_is_not_ok():
    with pytest.warns(rk.FitWarning, match="not positive semidefinite"):
        assert not rk.ridge(*TALL[:2], 0.01, penalty_matrix=np.diag([1.0] * 7 + [-1])).ok


def test_standardising_is_fitting_on_scaled_columns():
    X, y, _ = TALL
    peer = Ridge(40 * 0.2).fit(X / X.std(0), y)
    assert_allclose(rk.ridge(X, y, 0.2, standardize=True).coef, peer.coef_ / X.std(0))


def orthogonal_design(n, p):
    """Every singular value is the same, after centring too."""
    X = np.random.default_rng(0).normal(size=(n, p))
    U, _, Vt = np.linalg.svd(X - X.mean(0), full_matrices=False)
    return 3 * U[:, : n - 1] @ Vt[: n - 1]


@both_shapes
@pytest.mark.parametrize(("lam", "graph"), [(0.3, False), (LAMS, False), (LAMS, True)])
def test_the_validation_loss_has_the_right_slope_at_repeated_singular_values(data, lam, graph):
    other, y, _ = data
    M = chain(other.shape[1]) if graph else None

    @jax.jit
    def loss(X, lam):
        return jnp.mean((rk.ridge(X, y, lam, penalty_matrix=M).predict(other) - y) ** 2)

    check_grads(loss, (orthogonal_design(*other.shape), np.array(lam)), 1, ["rev"], eps=1e-6)


def test_second_derivatives_are_right_too():
    X, y, _ = TALL
    check_grads(jax.jit(lambda lam: rk.ridge(X, y, lam).coef), (0.3,), 2, ["fwd"], eps=1e-6)


@both_shapes
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("lam", [0.0, 1e-10])
def test_repeated_rows_and_columns_at_a_tiny_lam_give_the_pseudo_inverse(data, dtype, lam):
    X, y, _ = (part.copy() for part in data)
    X[10:20], X[:, 7] = X[:10], X[:, 0]
    expected = np.linalg.pinv(X - X.mean(0), 1e-10) @ y
    for coef in (rk.ridge(X.astype(dtype), y, at).coef for at in (lam, [lam] * 3)):
        assert_allclose(coef - expected, 0, atol=1e-7 if dtype == "float64" else 1e-4)


def test_the_default_grid_spans_no_fit_to_least_squares():
    X, y, _ = TALL
    path, plain = rk.ridge(X, y), rk.least_squares(X, y).coef
    assert np.abs(path.coef[0]).max() < 0.01 * np.abs(plain).max()
    assert_allclose(path.coef[-1], plain, atol=1e-4)
