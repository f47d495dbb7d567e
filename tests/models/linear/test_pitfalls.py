"""Inputs that have broken other libraries, given to every linear model in both precisions."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk

from .data import GROUPS, LAMS, TALL, WIDE

X, y, WEIGHTS = TALL
SPARSE = {
    "lasso": rk.lasso,
    "group": partial(rk.group_lasso, groups=GROUPS),
    "scad": rk.penalized,
}
PENALISED = SPARSE | {"ridge": rk.ridge}
MODELS = PENALISED | {"plain": lambda X, y, lam, **options: rk.least_squares(X, y, **options)}


def each(models):
    return pytest.mark.parametrize("model", models.values(), ids=models)


@pytest.fixture(params=["float64", "float32"])
def dtype(request):
    return request.param


def close(actual, expected, dtype):
    assert actual.dtype == dtype
    assert_allclose(actual, expected, atol=1e-6 if dtype == "float64" else 2e-3)


@each(MODELS)
def test_columns_far_from_zero_predict_as_centred_ones(model, dtype):
    far = (X + 10_000).astype(dtype)
    near = far.astype(float) - 10_000
    close(model(far, y, LAMS).predict(far), model(near, y, LAMS).predict(near), dtype)


@each(MODELS)
def test_the_forms_of_x_and_y_do_not_matter(model):
    for columns in np.round(X).astype(int), X > 1:
        expected = model(columns.astype(float), y, LAMS).predict(columns)
        for target in list(y), pd.Series(y), y[:, None]:
            assert_allclose(model(columns, target, LAMS).predict(columns), expected)


@each({name: MODELS[name] for name in ("lasso", "ridge", "plain")})
@pytest.mark.parametrize("extras", [{}, {"sample_weight": WEIGHTS, "standardize": True}])
def test_a_constant_column_gets_exactly_zero(model, extras, dtype):
    padded = np.c_[X[:, :7], np.full(40, 0.1)]
    padded[WEIGHTS == 0, 7] += bool(extras)  # Rows of no weight do not count against it.
    coef = model(padded.astype(dtype), y, LAMS, **extras).coef
    assert not coef[..., 7].any()
    close(coef[..., :7], model(X[:, :7], y, LAMS, **extras).coef, dtype)


@each(MODELS)
def test_a_constant_target_is_predicted_on_a_finite_default_grid(model, dtype):
    fit = model(X.astype(dtype), np.full(40, 0.1), None)
    assert np.isfinite(fit.lam).all()
    assert not fit.support.any()
    close(fit.predict(X), 0.1, dtype)


@each({name: MODELS[name] for name in ("lasso", "ridge")})
def test_a_nan_in_a_vmap_fails_alone(model, dtype):
    fits = jax.vmap(lambda lam: model(X.astype(dtype), y, lam))(np.array([LAMS[0], np.nan, -1]))
    assert fits.status.tolist() == [rk.Status.OK, rk.Status.BAD_INPUT, rk.Status.BAD_INPUT]
    close(fits.coef[0], model(X, y, LAMS).coef[0], dtype)


@each(MODELS)
def test_bad_data_raises_or_under_a_trace_sets_the_status(model):
    bad = np.where(X > 4, np.inf, X)
    with pytest.raises(ValueError, match="X must be finite"):
        model(bad, y, LAMS)
    fit = jax.jit(lambda X: model(X, y, LAMS))(bad)
    assert (fit.status == rk.Status.BAD_INPUT).all()


@each({name: MODELS[name] for name in ("lasso", "ridge")})
def test_weights_give_the_grid_and_fits_of_repeated_rows(model, dtype):
    rows = np.repeat(np.arange(40), WEIGHTS.astype(int))
    weighted = model(X.astype(dtype), y, None, sample_weight=WEIGHTS, standardize=True)
    repeated = model(X[rows], y[rows], None, standardize=True)
    assert_allclose(weighted.lam, repeated.lam, rtol=1e-5)
    close(weighted.coef, repeated.coef, dtype)


@each({name: MODELS[name] for name in ("lasso", "ridge", "plain")})
def test_more_targets_than_rows_are_each_fitted_alone(model, dtype):
    X, Y = WIDE[0], np.random.default_rng(1).normal(size=(20, 25))
    fit = model(X.astype(dtype), Y, LAMS)
    for column in 0, 24:
        close(fit.predict(X + 1)[..., column], model(X, Y[:, column], LAMS).predict(X + 1), dtype)


@each(SPARSE)
def test_too_few_steps_warn_with_the_gap(model, dtype):
    with pytest.warns(rk.FitWarning, match=r"with a gap of \d"):
        assert not model(X.astype(dtype), y, LAMS, max_steps=3).ok[0]


def test_free_and_excluded_groups_in_float32():
    options = {"groups": GROUPS, "penalty_weights": [1, 0, np.inf, 2]}
    expected = rk.group_lasso(X, y, LAMS, **options).coef
    close(rk.group_lasso(X.astype("float32"), y, LAMS, **options).coef, expected, "float32")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rk.lasso(X, y, -1), "not negative"),
        (lambda: rk.lasso(X, y, 1, sample_weight=-WEIGHTS), "must not be negative"),
        (lambda: rk.lasso(X, y, 1, sample_weight=0 * WEIGHTS), "zero for every row"),
        (lambda: rk.lasso(X, y, 1, penalty_weights=[1, 2]), "one value per column, 8"),
        (lambda: rk.elastic_net(X, y, 1, l1_ratio=2), "between 0 and 1"),
        (lambda: rk.group_lasso(X, y, 1), "needs groups="),
        (lambda: rk.group_lasso(X, y, 1, groups=[1, 2]), "one label per column, 8"),
        (lambda: rk.penalized(X, y, 1, penalty=rk.penalties.SCAD), "must have value"),
        (lambda: rk.ridge(X, y, 1, penalty_matrix=np.triu(X[:8])), "symmetric"),
        (lambda: rk.ridge(X, y, 1, basis=rk.bases.Polynomial(30)), "past the limit"),
        (lambda: rk.ridge(X, y, LAMS).predict(X[:, :3]), "fitted on 8"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
