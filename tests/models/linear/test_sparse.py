import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import ElasticNet, Lasso, lasso_path

import rkhs_jax as rk

from .data import GROUPS, LAMS, TALL, WIDE, correlated

EXACT = {"tol": 1e-14, "max_iter": 10**6}


@pytest.mark.parametrize("data", [TALL, WIDE], ids=["tall", "wide"])
@pytest.mark.parametrize(("weighted", "intercept"), [(False, True), (True, True), (True, False)])
@pytest.mark.parametrize("ratio", [1.0, 0.4])
def test_coefficients_and_zeros_agree_with_scikit_learn(data, weighted, intercept, ratio):
    X, y, weights = data
    weights = weights if weighted else None
    path = rk.elastic_net(X, y, LAMS, l1_ratio=ratio, sample_weight=weights, intercept=intercept)
    for lam, fit in zip(LAMS, path, strict=True):
        peer = ElasticNet(lam, l1_ratio=ratio, fit_intercept=intercept, **EXACT).fit(X, y, weights)
        assert_allclose(fit.coef, peer.coef_, atol=1e-8)
        assert_allclose(fit.intercept, peer.intercept_, atol=1e-8)
        assert_array_equal(fit.support, peer.coef_ != 0)


def test_the_default_grid_is_scikit_learns_and_starts_at_zero():
    X, y, _ = TALL
    path, (lams, coef, _) = rk.lasso(X, y), lasso_path(X - X.mean(0), y - y.mean(), **EXACT)
    assert_allclose(path.lam, lams)
    assert_allclose(path.coef, coef.T, atol=1e-8)
    assert path.support.sum(1)[:2].tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(60, 400), (450, 400)])
def test_working_sets_reach_the_same_solutions(shape):
    X, y = correlated(*shape)
    path = rk.lasso(X, y, np.geomspace(2, 0.02, 12), tol=1e-10)
    expected = lasso_path(X - X.mean(0), y - y.mean(), alphas=np.asarray(path.lam), **EXACT)[1]
    assert_allclose(path.coef, expected.T, atol=1e-7)


def test_eyedata_agrees_with_scikit_learn(shared_data):
    X = pd.read_csv(shared_data / "eyedata.csv")
    y = X.pop("trim32")
    for fit in rk.lasso(X, y, [1e-2, 1e-3, 2e-4]):
        assert_allclose(fit.coef, Lasso(float(fit.lam), **EXACT).fit(X, y).coef_, atol=1e-7)


def by_cvxpy(X, y, lam, groups, weights=None):
    w, b, labels = cp.Variable(X.shape[1]), cp.Variable(), np.unique(groups)
    weights = [np.sqrt(sum(groups == g)) for g in labels] if weights is None else weights
    terms = dict(zip(labels, weights, strict=True))
    penalty = sum(c * cp.norm(w[groups == g]) for g, c in terms.items() if np.isfinite(c))
    excluded = [w[groups == g] == 0 for g, c in terms.items() if np.isinf(c)]
    objective = cp.sum_squares(y - X @ w - b) / (2 * len(y)) + lam * penalty
    problem = cp.Problem(cp.Minimize(objective), excluded)
    problem.solve(cp.SCS, eps=1e-12, max_iters=200_000)
    return w.value, problem.value


@pytest.mark.parametrize("weights", [None, [1, 0, np.inf, 2]])
def test_groups_with_unsorted_labels_agree_with_cvxpy(weights):
    X, y, _ = TALL
    path = rk.group_lasso(X, y, LAMS, groups=GROUPS, penalty_weights=weights)
    for lam, fit in zip(LAMS, path, strict=True):
        coef, objective = by_cvxpy(X, y, lam, GROUPS, weights)
        assert_allclose(fit.coef, coef, atol=1e-6)
        assert_allclose(fit.objective, objective, atol=1e-9)
        assert_array_equal(fit.support, np.abs(coef) > 1e-7)


def test_working_sets_may_cut_through_groups():
    X, y = correlated(60, 400)
    groups = np.random.default_rng(0).integers(0, 50, 400)
    fit = rk.group_lasso(X, y, [0.5, 0.2, 0.1], groups=groups, tol=1e-10)[-1]
    assert_allclose(fit.coef, by_cvxpy(X, y, 0.1, groups)[0], atol=1e-6)


def test_bardet_agrees_with_cvxpy(shared_data):
    X = pd.read_csv(shared_data / "bardet.csv")
    y, genes = X.pop("trim32"), X.columns.str[:3]
    for fit in rk.group_lasso(X, y, [3e-3, 3e-4], groups=genes):
        expected = by_cvxpy(X.to_numpy(), y.to_numpy(), float(fit.lam), genes.to_numpy(str))[0]
        assert_allclose(fit.coef, expected, atol=1e-6)


def test_zero_and_infinite_penalty_weights():
    X, y, _ = TALL
    weights = np.array([np.inf, 1, 2, 0, 0, 1, 0.5, 1])
    path = rk.lasso(X, y, penalty_weights=weights)
    assert_array_equal(path.support[0], weights == 0)
    assert path.support[1].sum() == 3
    for fit in path[0], path[30], path[99]:
        coef, objective = by_cvxpy(X, y, float(fit.lam), np.arange(8), weights)
        assert_allclose(fit.coef, coef, atol=1e-7)
        assert fit.objective - objective <= fit.gap * y.var() / 2 + 1e-10


def test_no_l1_is_ridge_and_no_lam_is_least_squares():
    X, y, _ = TALL
    assert_allclose(rk.elastic_net(X, y, LAMS, l1_ratio=0).coef, rk.ridge(X, y, LAMS).coef)
    assert_allclose(rk.lasso(X, y, [0, 1, 2]).coef[0], rk.least_squares(X, y).coef)
    assert rk.elastic_net(X, y, l1_ratio=0).lam[0] == pytest.approx(1000 * rk.lasso(X, y).lam[0])


SLOPES = {
    "SCAD": lambda size, lam: np.where(size <= lam, lam, np.maximum(3.7 * lam - size, 0) / 2.7),
    "MCP": lambda size, lam: np.maximum(lam - size / 3, 0),
}


@pytest.mark.parametrize("name", SLOPES)
@pytest.mark.parametrize(("data", "unit"), [(TALL, 1), (TALL, 0.1), (WIDE, 1)])
def test_scad_and_mcp_meet_their_optimality_conditions(name, data, unit):
    X, y = unit * data[0], data[1]
    path = rk.penalized(X, y, penalty=getattr(rk.penalties, name)(), tol=1e-9)
    coef, lam = np.asarray(path.coef), np.asarray(path.lam)[:, None]
    pull = (y - np.asarray(path.predict(X))) @ X / len(y)
    assert_allclose(pull * (coef != 0), np.sign(coef) * SLOPES[name](np.abs(coef), lam), atol=1e-7)
    assert (np.abs(pull) <= lam + 1e-7).all()


class NotNegative:
    """A plain object, with no base class."""

    def value(self, w, lam):
        return lam * w.sum()

    def prox(self, w, lam, step):
        return jnp.maximum(w - step * lam, 0)


def test_a_users_own_penalty_needs_lam_unless_it_knows_lam_max():
    X, y, _ = TALL
    fit = rk.penalized(X, y, LAMS, penalty=NotNegative(), tol=1e-10)[0]
    assert_allclose(fit.coef, Lasso(LAMS[0], positive=True, **EXACT).fit(X, y).coef_, atol=1e-8)
    with pytest.raises(ValueError, match="Give lam"):
        rk.penalized(X, y, penalty=NotNegative())

    class Informed(NotNegative):
        convex = True

        def lam_max(self, gradient):
            return (-gradient).max()

    assert rk.penalized(X, y, penalty=Informed()).support.sum(1)[:2].tolist() == [0, 1]


def test_a_grid_a_vmap_and_both_drivers_agree():
    X, y, _ = WIDE
    expected = rk.lasso(X, y, LAMS).coef
    assert_allclose(jax.vmap(lambda lam: rk.lasso(X, y, lam).coef)(LAMS), expected, atol=1e-8)
    assert_allclose(rk.lasso(X, y, LAMS, driver="parallel").coef, expected, atol=1e-8)


def test_new_numbers_do_not_recompile(compilations):
    X, y, _ = TALL
    rk.elastic_net(X, y, LAMS)
    compilations.clear()
    rk.elastic_net(X + 1, y, 2 * LAMS, l1_ratio=0.9, tol=1e-7, max_steps=500)
    rk.lasso(X, y, LAMS)
    assert not compilations


def test_the_adaptive_lasso_is_the_lasso_on_rescaled_columns():
    X, y, _ = TALL
    pilot = rk.least_squares(X, y)
    size = np.abs(np.asarray(pilot.coef))
    fit = rk.lasso(X, y, penalty_weights=rk.adaptive_weights(pilot))[50]
    peer = Lasso(float(fit.lam), **EXACT).fit(X * size, y)
    assert_allclose(fit.coef, peer.coef_ * size, atol=1e-8)
    assert rk.adaptive_weights([3, 4, 0], 2, groups=list("aab")).tolist() == [1 / 25, np.inf]


def test_a_spline_basis_with_groups_is_a_sparse_additive_model():
    X, y, truth = rk.datasets.additive(jax.random.key(0), 300, 8)
    fit = rk.group_lasso(X, y, 0.04, basis=rk.bases.Spline())
    assert_array_equal(fit.support.reshape(8, -1).any(1), truth)
    assert np.std(fit.predict(X) - y) < 0.6 * np.std(y)


@pytest.mark.parametrize(("intercept", "standardize"), [(True, True), (False, False)])
def test_a_large_table_gives_the_same_on_the_host_as_under_jit(intercept, standardize):
    X, y = correlated(50_000, 20)

    def fit(X):
        return rk.lasso(X, y + 5, LAMS, intercept=intercept, standardize=standardize).predict(X[:9])

    assert_allclose(fit(3 * X + 2), jax.jit(fit)(3 * X + 2), atol=1e-10)


@pytest.mark.parametrize("shape", [(300, 20), (60, 400)], ids=["by its Gram matrix", "by entries"])
@pytest.mark.parametrize(("intercept", "standardize"), [(True, True), (False, False)])
def test_a_sparse_matrix_gives_the_fit_of_its_dense_form(shape, intercept, standardize):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, shape) * (rng.random(shape) < 0.2)
    X[:, 5], X[:, 6] = 0, 0.1
    y, weights = X[:, :3].sum(1) + rng.normal(size=len(X)), rng.integers(0, 3, len(X))
    options = {"intercept": intercept, "standardize": standardize, "sample_weight": weights}
    dense, found = (
        rk.elastic_net(A, y, [0.3, 0.05], tol=1e-12, **options) for A in (X, sparse.csc_matrix(X))
    )
    assert_allclose(found.coef, dense.coef, atol=1e-5)
    assert_allclose(found.predict(sparse.coo_array(X)), dense.predict(X), atol=1e-5)
    with pytest.raises(rk.InputError, match="toarray"):
        rk.kernel_ridge(sparse.csr_array(X), y)
