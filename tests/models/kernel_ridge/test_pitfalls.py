"""Inputs that have broken other libraries, given to each route in both precisions."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk

from .data import KERNEL, KEY, LAMS, NEW, WEIGHTS, X, by_formula, gram, y

ROUTES = {"exact": {}, "sketched": {"sketch": rk.sketches.Subsample(12), "key": KEY}}
pytestmark = pytest.mark.filterwarnings("ignore:The best lam")


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.fixture(params=ROUTES.values(), ids=ROUTES)
def route(request):
    return request.param


def close(actual, expected, dtype):
    assert actual.dtype == dtype
    assert_allclose(actual, expected, atol=1e-7 if dtype == "float64" else 2e-3)


def test_columns_far_from_zero(route, dtype):
    far = (X + 10_000).astype(dtype)
    near = far.astype(float) - 10_000
    expected = rk.kernel_ridge(near, y, LAMS, **route).predict(near)
    close(rk.kernel_ridge(far, y, LAMS, **route).predict(far), expected, dtype)


def test_the_forms_of_x_and_y_do_not_matter(route):
    whole = np.round(X).astype(int)
    expected = rk.kernel_ridge(whole.astype(float), y, LAMS, **route).predict(NEW)
    for target in list(y), pd.Series(y), y[:, None]:
        assert_allclose(rk.kernel_ridge(whole, target, LAMS, **route).predict(NEW), expected)


@pytest.mark.filterwarnings("ignore:The fit is not ok")
@pytest.mark.parametrize("lam", [1e-10, [1e-10] * 3])
@pytest.mark.parametrize("centres", [None, [0, 1, 2, 0, 1, 5]])
def test_repeated_rows_and_centres_agree_with_a_pseudo_inverse_or_fail(dtype, lam, centres):
    twice = np.tile(X[:6], (7, 1))
    sketch = None if centres is None else rk.sketches.Rows(centres)
    fit = rk.kernel_ridge(
        twice.astype(dtype), y, lam, kernel=KERNEL, sketch=sketch, intercept=False
    )
    Z = gram(twice, twice[centres or slice(None)])
    error = np.abs(fit.predict(twice) - Z @ np.linalg.pinv(Z, 1e-12) @ y).max(-1)
    assert (~fit.ok | (error < (1e-5 if dtype == "float64" else 1e-2))).all()
    assert fit.ok.all() or dtype == "float32"


@pytest.mark.parametrize("lam", [1e-3, LAMS[:1]])
def test_an_indefinite_kernel_says_so(route, dtype, lam):
    with pytest.warns(rk.FitWarning, match="not positive semidefinite"):
        fit = rk.kernel_ridge(X.astype(dtype), y, lam, kernel=KERNEL + -2.0, **route)
    assert (fit.status == rk.Status.INDEFINITE).all()


def test_mostly_identical_rows_and_a_constant_target(route, dtype):
    same = np.where(np.arange(42)[:, None] < 32, 1, X).astype(dtype)
    assert rk.kernel_ridge(same, y, LAMS, **route).kernel.lengthscale > 0
    close(rk.kernel_ridge(X.astype(dtype), np.full(42, 0.1), **route).predict(NEW), 0.1, dtype)


def test_the_default_grid_is_ok_throughout(route, dtype):
    assert rk.kernel_ridge(X.astype(dtype), y, **route).ok.all()


def test_a_nan_fails_alone(route, dtype):
    lams = np.array([LAMS[0], np.nan, -1])
    fits = jax.vmap(lambda lam: rk.kernel_ridge(X.astype(dtype), y, lam, **route))(lams)
    assert fits.status.tolist() == [rk.Status.OK, rk.Status.BAD_INPUT, rk.Status.BAD_INPUT]


def test_weights_give_the_kernel_grid_and_fits_of_repeated_rows(dtype):
    rows = np.repeat(np.arange(42), WEIGHTS.astype(int))
    weighted = rk.kernel_ridge(X.astype(dtype), y, sample_weight=WEIGHTS)
    repeated = rk.kernel_ridge(X[rows].astype(dtype), y[rows])
    assert_allclose(weighted.kernel.lengthscale, repeated.kernel.lengthscale, rtol=1e-6)
    assert_allclose(weighted.lam, repeated.lam, rtol=1e-6)
    close(weighted[:25].predict(NEW), repeated[:25].predict(NEW), dtype)


def test_leave_one_out_at_the_extremes_agrees_with_refits_or_scores_nan(dtype):
    weights, lams = np.r_[1e8, np.ones(41)], np.array([1e-12, 1e-3])

    @jax.jit
    def tune(X, weights):
        return rk.leave_one_out(rk.kernel_ridge, X, y, lams, kernel=KERNEL, sample_weight=weights)

    for w in weights, np.ones(42):
        tuned = tune(X.astype(dtype), w)
        for lam, score in zip(lams, tuned.score, strict=True):
            left = [by_formula(lam, None, w, True, np.arange(42) != i, X[[i]]) for i in range(42)]
            expected = np.average((np.ravel(left) - y) ** 2, weights=w)
            at_the_limit = dtype == "float32" and lam < np.finfo(dtype).eps
            close = pytest.approx(expected, rel=0.015 if at_the_limit else 2e-3)
            assert np.isnan(score) or score == close
    assert np.isfinite(tuned.score[1])


def test_more_targets_than_rows(route, dtype):
    Y = np.random.default_rng(0).normal(size=(42, 45))
    together = rk.kernel_ridge(X.astype(dtype), Y, LAMS, **route)
    alone = rk.kernel_ridge(X, Y[:, 44], LAMS, **route)
    close(together.predict(NEW)[..., 44], alone.predict(NEW), dtype)
    close(together.gradient(NEW)[..., 44], alone.gradient(NEW), dtype)


def test_a_fit_past_two_to_the_31_entries_is_planned_in_tiles():
    sketch, rows = rk.sketches.Subsample(1000), jax.ShapeDtypeStruct((3_000_000, 8), "float32")

    def fit_and_predict(X):
        return rk.kernel_ridge(X, X[:, 0], 1e-6, kernel=KERNEL, sketch=sketch, key=KEY).predict(X)

    plan = jax.jit(fit_and_predict).lower(rows).compile().memory_analysis()
    assert plan.temp_size_in_bytes < 1e9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": np.zeros((10**6, 1)), "y": np.zeros(10**6)}, r"GB of memory.*Subsample\(1000\)"),
        ({"parts": 2}, "needs a key"),
        ({"parts": 43, "key": KEY}, "at most 42"),
        ({"parts": 4, "key": KEY, "sketch": rk.sketches.Gaussian(11)}, "at most 10"),
        ({"mesh": jax.make_mesh((1,), ("a",))}, "needs sketch= or parts="),
        ({"solver": "cg"}, "needs a sketch"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        rk.kernel_ridge(**{"X": X, "y": y, "lam": 0.1} | options)


@pytest.mark.parametrize("seed", range(5))
def test_float32_leave_one_out_gives_no_score_where_lam_is_lost_in_rounding(seed):
    rng, lams = np.random.default_rng(seed), np.geomspace(1e-9, 1e-3, 13)
    X = rng.normal(size=(42, 3)).astype("float32")
    y, wide = np.sin(X[:, 0]) + 0.3 * rng.normal(size=42), rk.kernels.Gaussian(4.0)
    tune = jax.jit(lambda X: rk.leave_one_out(rk.kernel_ridge, X, y, lams, kernel=wide).score)
    rough, fine = np.asarray(tune(X)), np.asarray(tune(X.astype(float)))
    scored = np.isfinite(rough)
    assert scored[lams > 9e-6].all()
    assert_allclose(rough[scored], fine[scored], rtol=0.015)
