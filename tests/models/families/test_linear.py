from functools import partial

import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import rkhs_jax as rk
from rkhs_jax._solvers.pivoting import Pivoting

from .data import NAMES, SOME_SLOW, contrasts, deviance, minimised, table

WEIGHTS = np.random.default_rng(1).integers(0, 4, 60).astype(float)
GRID = np.array([0.02, 0.3, 0.1])
PENALTIES = {
    rk.lasso: ({}, lambda w: cp.sum(cp.abs(w))),
    rk.ridge: ({}, lambda w: cp.sum_squares(w) / 2),
    rk.elastic_net: (
        {"l1_ratio": 0.3},
        lambda w: 0.3 * cp.sum(cp.abs(w)) + 0.35 * cp.sum_squares(w),
    ),
    rk.group_lasso: (
        {"groups": [5, 5, 2, 2]},
        lambda w: 2**0.5 * sum(cp.norm(cp.vec(part, "C")) for part in (w[:2], w[2:])),
    ),
}


@pytest.mark.parametrize("name", NAMES)
def test_every_penalty_agrees_with_cvxpy(name):
    X, y, offset = table(name)
    strata = np.arange(60) % 2 if name == "cox" else None
    for model, (options, cost) in PENALTIES.items():
        rows = {"offset": offset, "sample_weight": WEIGHTS, "strata": strata} | options
        fit = model(X, y, GRID, family=name, **rows)[0]
        eta, objective = minimised(
            name, X, y, offset, lambda w, c=cost: 0.02 * c(w), WEIGHTS, strata
        )
        assert_allclose(contrasts(fit.linear_predictor(X, offset)), contrasts(eta), atol=2e-3)
        assert getattr(fit, "objective", objective) == pytest.approx(objective, abs=1e-6)


@pytest.mark.parametrize("name", SOME_SLOW)
def test_a_grid_is_jit_of_vmap_and_a_weight_is_repeated_rows(name):
    X, y, offset = table(name, ties=False)
    # Copies of an event would be ties.
    weights = np.where(y[:, 1], WEIGHTS > 0, WEIGHTS) if name == "cox" else WEIGHTS
    rows, options = (
        np.repeat(np.arange(60), weights.astype(int)),
        {"family": name, "standardize": True},
    )
    repeated = rk.lasso(X[rows], y[rows], GRID, offset=offset[rows], **options)

    def coef(lam, weights):
        return rk.lasso(X, y, lam, offset=offset, sample_weight=weights, **options).coef

    assert_allclose(coef(GRID, weights), repeated.coef, atol=1e-8)
    assert_allclose(jax.jit(jax.vmap(coef, (0, None)))(GRID, weights), repeated.coef, atol=1e-7)


@pytest.mark.parametrize("name", ["binomial", "multinomial", "cox"])
def test_a_wide_path_is_optimal_from_lam_max_down(name):
    X, y, _ = table(name, n=40, p=400)
    path = rk.lasso(X, y, family=name)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    _, best = minimised(name, X, y, 0, lambda w: float(path.lam[70]) * cp.sum(cp.abs(w)))
    assert path.objective[70] == pytest.approx(best, abs=2e-6)
    alone = rk.lasso(sparse.csc_array(X), y, path.lam[70], family=name)
    assert alone.objective == pytest.approx(best, abs=2e-6)


@pytest.mark.slow
def test_a_wide_path_under_jit_and_side_by_side():
    X, y, _ = table("multinomial", n=40, p=300)
    plain = rk.lasso(X, y, GRID, family="multinomial")
    family = rk.families.Multinomial(classes=3)
    traced = jax.jit(lambda y: rk.lasso(X, y, GRID, family=family).objective)(y)
    abreast = rk.lasso(X, y, GRID, family=family, driver="parallel").objective
    assert_allclose([traced, abreast], [plain.objective] * 2, atol=2e-6)


def test_a_wide_path_with_free_columns_and_many_copies_of_one_ends():
    X, y, _ = table("binomial", n=40, p=500)
    X[:, 200:], weights = X[:, 1:2], np.r_[0, np.ones(499)]
    many = rk.lasso(X, y, family="binomial", penalty_weights=weights)
    one = rk.lasso(X[:, :200], y, family="binomial", penalty_weights=weights[:200])
    assert np.flatnonzero(many.coef[0]).tolist() == [0]
    assert_allclose(many.objective, one.objective, atol=2e-6)


@pytest.mark.filterwarnings("ignore:The fit is not ok")
def test_every_lam_that_fails_side_by_side_is_tried_again_from_a_warm_start():
    X, y, _ = table("binomial", p=30)
    lams = np.geomspace(0.2, 0.002, 30)
    hurried = rk.lasso(X, y, lams, family="binomial", driver="parallel", max_steps=25)
    assert_allclose(hurried.objective, rk.lasso(X, y, lams, family="binomial").objective, atol=1e-4)


def test_penalty_weights_of_zero_and_infinity():
    X, y, _ = table("poisson")
    path = rk.lasso(X, y, family="poisson", penalty_weights=[0, 1, 1, np.inf])
    free = rk.glm(X[:, :1], y, family="poisson")
    assert_allclose(path.coef[0], [free.coef[0], 0, 0, 0], atol=1e-9)
    assert_allclose(path.lam_max, np.abs((y - free.predict(X[:, :1])) @ X[:, 1:3]).max() / 60)
    assert not path.coef[:, 3].any()


def test_scad_leaves_large_coefficients_unshrunk_and_a_custom_penalty_is_obeyed():
    X, y, _ = table("binomial", n=400)
    X = 0.3 * X
    fit = rk.penalized(X, y, np.geomspace(0.1, 0.025, 5), family="binomial")[-1]
    assert_allclose(fit.coef, [*rk.glm(X[:, :2], y, family="binomial").coef, 0, 0], atol=1e-6)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.slow
def test_ridge_has_derivatives(wide):
    X, y, offset = table("poisson", n=30, p=40 if wide else 4)

    def total(lam, scale):
        fit = rk.ridge(X * scale, y, lam, family="poisson", offset=offset * scale)
        return jnp.sum(fit.predict(X[:3]))

    slopes, h = jax.grad(total, (0, 1))(0.1, 1.0), 1e-6
    by_lam, by_scale = total(0.1 + h, 1) - total(0.1 - h, 1), total(0.1, 1 + h) - total(0.1, 1 - h)
    assert_allclose(slopes, np.array([by_lam, by_scale]) / (2 * h), rtol=1e-5)


@pytest.mark.slow
def test_a_sparse_matrix_serves_ridge_least_squares_and_tuning():
    X, y, offset = table("gaussian")
    X, options = np.where(X > 1, X, 0), {"sample_weight": WEIGHTS, "standardize": True}
    S, Y = sparse.csr_array(X), np.c_[y, offset]
    assert_allclose(rk.ridge(S, Y, GRID, **options).coef, rk.ridge(X, Y, GRID, **options).coef)
    found, expected = (rk.least_squares(each, y, **options) for each in (S, X))
    for name in "coef", "standard_errors", "intercept_se", "residual_sd", "log_likelihood":
        assert_allclose(getattr(found, name), getattr(expected, name))
    tuned = [rk.cross_validate(rk.lasso, each, y > 0, [0.03], family="binomial") for each in (S, X)]
    assert_allclose(tuned[0].score, tuned[1].score)


def test_a_large_sparse_matrix_meets_the_optimality_conditions():
    rng = np.random.default_rng(0)
    X = sparse.random_array((4000, 6000), density=0.003, rng=rng, format="csr")
    y = 1.0 * (X @ rng.normal(0, 2, 6000) + rng.logistic(size=4000) > 0)
    fit = rk.lasso(X, y, [3e-4, 1e-4], family="binomial", tol=1e-10)[1]
    slopes, inside = (
        (y - expit(X @ np.asarray(fit.coef) + float(fit.intercept))) @ X / 4000,
        fit.support,
    )
    assert inside.sum() > 1000
    assert_allclose(slopes[inside], 1e-4 * np.sign(fit.coef[inside]), rtol=1e-2)
    assert np.abs(slopes[~inside]).max() < 1.0001e-4


def test_a_gaussian_offset_is_taken_from_the_target():
    X, y, offset = table("gaussian")
    for model in rk.lasso, rk.ridge, rk.kernel_ridge:
        fit = model(X, y, GRID, offset=offset)
        assert_allclose(fit.predict(X, offset), model(X, y - offset, GRID).predict(X) + offset)


@pytest.mark.parametrize("name", NAMES)
def test_nothing_overflows_in_float32(name):
    X, y, offset = table(name)
    X, y = (X + 1e4).astype(np.float32), y * (1e12 if name in ("poisson", "gamma") else 1)
    lam, offset = 0.02 * (1e12 if name == "poisson" else 1), offset + 200
    fit, exact = (
        rk.lasso(each, y, lam, family=name, offset=offset) for each in (X, X.astype(float))
    )
    assert fit.coef.dtype == np.float32
    assert_allclose(fit.coef, exact.coef, atol=2e-3)
    assert np.isfinite(fit.predict(1e4 + 1e3 * (X - 1e4))).all()


@pytest.mark.slow
def test_under_a_trace_a_bad_value_spoils_only_its_own_fit():
    X, y, _ = table("poisson")
    status = jax.vmap(lambda y, lam: rk.lasso(X, y, lam, family="poisson").status)
    found = status(np.array([y, y - 1, 0 * y, y]), np.array([0.1, 0.1, 0.1, np.nan]))
    assert found.tolist() == [0] + [rk.Status.BAD_INPUT] * 3


def test_too_few_steps_are_not_ok_and_a_constant_target_is():
    X, y, _ = table("poisson", p=30)
    with pytest.warns(rk.FitWarning, match="gap"):
        assert not rk.lasso(X, y, 0.01, family="poisson", max_steps=3).ok
    for name in "poisson", "gamma", "huber":
        assert_allclose(rk.lasso(X, np.full(60, 3.0), family=name).predict(X), 3)


def test_the_reported_gap_bounds_the_distance_from_the_optimum():
    X, y, _ = table("binomial", n=40, p=400)
    loose, tight = (rk.lasso(X, y, 0.02, family="binomial", tol=tol) for tol in (0.05, 1e-10))
    null = deviance("binomial", np.full(40, np.log(y.mean() / (1 - y.mean()))), y).value / 80
    assert 0 < loose.objective - tight.objective <= loose.gap * null


FAMILIES = {name: name for name in NAMES} | {"tweedie": "poisson", "negative_binomial": "poisson"}


@pytest.mark.parametrize(("n", "p"), [(50, 300), (600, 300)])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_gap_of_a_long_path_bounds_its_excess(family, n, p):
    X, y, _ = table(FAMILIES[family], n=n, p=p)
    X[:, 3:] += X[:, 2:-1]
    fit = partial(rk.elastic_net, X, y, family=family, l1_ratio=0.9 if n > p else 1)
    lams = float(fit(10.0).lam_max) * np.geomspace(1, 0.02, 25)
    loose, tight = fit(lams, tol=1e-5), fit(lams, tol=1e-11)
    null = y[:, 1].mean() if family == "cox" else tight.objective[0]
    assert (loose.objective - tight.objective <= (loose.gap + 1e-12) * null).all()


@pytest.mark.parametrize("units", [1, 1e-20])
def test_the_better_of_two_columns_that_float32_cannot_tell_apart_is_chosen(units):
    X, y, _ = table("binomial", n=100, p=1000)
    X = units * np.c_[5 * X[:, 0], X[:, 1:], 5 * X[:, 0] * (1 + 1e-8)]
    lams = float(rk.lasso(X, y, 1.0, family="binomial").lam_max) * np.geomspace(1, 0.05, 20)
    fit = rk.lasso(X, y, lams, family="binomial", tol=1e-13)
    slopes = (y - expit(np.asarray(fit.linear_predictor(X)))) @ X / 100
    assert_allclose(abs(slopes).max(1), lams, 1e-6)
    assert fit.support[-1, -1]
    assert not fit.support[-1, 0]


@given(st.integers(0, 10**6), st.integers(5, 60), st.sampled_from([0, 0.1]))
def test_pivoting_meets_the_optimality_conditions_at_each_lam(seed, n, ridge):
    rng = np.random.default_rng(seed)
    A, b, w = rng.normal(size=(n, 40)) + rng.normal(size=(n, 1)), rng.normal(size=n), np.zeros(40)
    pivoting = Pivoting(A.T @ A / 2)
    pivoting.growth = 2
    for lam in abs(b @ A).max() * np.geomspace(1, 0.05, 30):
        sizes = np.full(40, lam), np.full(40, ridge)
        (w, gradient), _ = pivoting.minimise(w, (A @ w - b) @ A, *sizes, 100)
        assert_allclose(gradient, (A @ w - b) @ A, atol=1e-9 * lam)
        slope = (b - A @ w) @ A - ridge * w
        assert_allclose(slope[w != 0], lam * np.sign(w[w != 0]), 1e-6)
        assert abs(slope).max() <= lam * (1 + 1e-6)
