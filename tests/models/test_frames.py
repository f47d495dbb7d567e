"""Data frames, masks and awkward units in the plain models."""

import jax
import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 3)), columns=["a", "b", "c"])
y = 2 * X.a - X.b + 0.2 * RNG.normal(size=40)
WIDE = RNG.normal(size=(40, 12))
MODELS = {
    "least_squares": rk.least_squares,
    "ridge": lambda X, y: rk.ridge(X, y, [0.1, 1])[0],
    "lasso": lambda X, y: rk.lasso(X, y, 0.1),
    "kernel_ridge": lambda X, y: rk.kernel_ridge(X, y, 0.1),
    "gradient_learning": lambda X, y: rk.gradient_learning(X, y, 0.1),
    "leave_one_out": lambda X, y: rk.leave_one_out(rk.ridge, X, y).best,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_keeps_its_names_and_finds_them(name, tmp_path):
    rk.save(MODELS[name](X, y), tmp_path / "fit")
    fit, other = rk.load(tmp_path / "fit"), X[["c", "b", "a"]].assign(note="text")
    assert fit.feature_names == ("a", "b", "c")
    for new in (
        other,
        other.rename(columns=str.upper),
        polars.from_pandas(other),
        pyarrow.table(other),
    ):
        assert_allclose(fit.predict(new), fit.predict(X.to_numpy()))
    with pytest.warns(rk.FitWarning, match="index of y"):
        MODELS[name](X, y.set_axis(y.index + 1))


@pytest.mark.parametrize(
    "library", [polars.from_pandas, lambda X: polars.LazyFrame(X), pyarrow.table]
)
def test_other_libraries_fit_as_pandas_does(library):
    fit = rk.least_squares(library(X.assign(c=X.c > 0)), polars.Series(y))
    assert fit.feature_names == ("a", "b", "c")
    assert_allclose(fit.coef, rk.least_squares(X.assign(c=1.0 * (X.c > 0)), y).coef)


def test_names_survive_a_trace_and_other_names_are_not_matched_in_silence():
    fit = jax.jit(lambda y: rk.least_squares(X, y))(y.to_numpy())
    for new in X[["a", "b"]], X[["b", "a"]].assign(z=0), X.rename(columns={"c": "z"}):
        with pytest.raises(ValueError, match=r"lacks columns.*'c'"):
            fit.predict(new)
    assert_allclose(fit.predict(pd.DataFrame(X.to_numpy())), fit.predict(X))


@pytest.mark.parametrize("name", MODELS)
def test_a_frame_that_was_sorted_without_its_target_is_refused(name):
    with pytest.raises(rk.InputError, match=r"y.loc\[X.index\], or by position"):
        MODELS[name](X.sort_values("b"), y)


def test_other_labelled_arguments_in_another_order_are_refused():
    shuffled = (1 + X.a**2 / 2).sort_values()
    for call in (
        lambda: rk.least_squares(X, y, sample_weight=shuffled),
        lambda: rk.least_squares(X.to_numpy(), y, sample_weight=shuffled),
        lambda: rk.least_squares(X, y, clusters=shuffled.round()),
        lambda: rk.least_squares(X, y).predict(X, shuffled),
        lambda: rk.sklearn.Ridge().fit(X, shuffled),
        lambda: rk.regress(X, y.abs(), event=shuffled > 1.2),
        lambda: rk.regress(X, y.abs(), exposure=shuffled),
        lambda: rk.select(X, shuffled.to_frame()),
    ):
        with pytest.raises(rk.InputError, match="same index labels in different orders"):
            call()
    with pytest.raises(rk.InputError, match="index of penalty_weights"):
        rk.lasso(X, y, 0.1, penalty_weights=X.std()[["c", "a", "b"]])


def test_a_fit_to_encoded_columns_takes_only_rows_of_the_same_encoding(tmp_path):
    raw = (10 * X + 50).assign(y=y)
    table, other = rk.encode(raw, "y"), rk.encode(raw[:20], "y")
    rk.save(rk.least_squares(table.X[:30], table.y[:30]), tmp_path / "fit")
    fits = rk.load(tmp_path / "fit"), rk.sklearn.Ridge(1e-9).fit(table.X, table.y)
    for fit in fits:
        for wrong in raw[[*X]], other.X:
            with pytest.raises(rk.InputError, match="need the transform"):
                fit.predict(wrong)
        assert_allclose(fit.predict(table.transform(raw)[30:]), y[30:], atol=0.6)
    own_units = rk.encode(raw, "y", standardize=False)
    assert_allclose(rk.least_squares(own_units.X, own_units.y).predict(raw), y, atol=0.6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.ma.masked_greater(X.to_numpy(), 1)}, "X is masked"),
        ({"y": np.ma.masked_greater(y.to_numpy(), 1)}, "y is masked"),
        ({"sample_weight": np.ma.masked_equal(np.arange(40), 3)}, "masked at index 3"),
        ({"X": X.assign(b=X.b.mask(X.index == 7))}, "row 7 of column 'b'"),
        ({"X": X.assign(b=pd.array([None, *range(39)], "Int64"))}, "row 0 of column 'b'"),
        ({"X": X.assign(c="text")}, "column 'c'"),
        ({"X": polars.from_pandas(X.assign(c=pd.Timestamp("2024")))}, "column 'c'"),
    ],
)
def test_gaps_and_text_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rk.least_squares(**{"X": X, "y": y} | arguments)


def test_the_scale_of_fractional_weights_changes_no_variance_or_likelihood():
    weights = RNG.uniform(0.5, 2, 40)
    for scale in 1 / weights.sum(), 30:
        for result in (
            lambda w: rk.kernel_ridge(X, y, 0.1, sample_weight=w).posterior_std(X),
            lambda w: rk.marginal_likelihood(X, y, 0.1, sample_weight=w),
        ):
            assert_allclose(result(scale * weights), result(weights))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (1.7e9 + np.arange(40), "differences within column 'b'"),
        (np.r_[0, 1.7e9 + np.arange(39)], "differences within column 'b'"),
        (X.b * 1e-25, "squares of column 'b'"),
        (X.b * 1e25, "squares of column 'b'"),
    ],
)
def test_where_float32_is_required_a_column_that_it_would_destroy_is_refused(column, message):
    with computing_in("float32"), pytest.raises(rk.InputError, match=f"{message}.*use float64"):
        rk.least_squares(X.assign(b=column), y)


def test_under_jit_a_target_that_float32_would_destroy_is_refused():
    fit = jax.jit(lambda lam: rk.ridge(X.astype("f4"), y + 1e9, lam))
    with pytest.raises(rk.InputError, match="differences within y"):
        fit(0.1)


@pytest.mark.parametrize("row", [0, 7])
@pytest.mark.parametrize("model", [rk.kernel_ridge, rk.gradient_learning])
def test_one_huge_cell_in_float32_leaves_the_other_rows_as_in_float64(model, row):
    spoiled = WIDE.copy()
    spoiled[row, 3] = 1e7
    single, double = (
        model(spoiled.astype(dtype), WIDE[:, 0], 1e-3).predict(WIDE[8:]) for dtype in ("f4", "f8")
    )
    assert_allclose(single, double, atol=0.02)


def test_float32_columns_of_two_far_groups_are_fitted_in_float64():
    far = (WIDE + 1e5 * (np.arange(40) % 3 == 0)[:, None] * (np.arange(12) == 3)).astype("f4")
    found = rk.kernel_ridge(far, WIDE[:, 0], 1e-3, kernel=rk.kernels.Gaussian(4.0), intercept=False)
    peer = KernelRidge(0.04, kernel="rbf", gamma=1 / 32).fit(far.astype(float), WIDE[:, 0])
    assert_allclose(found.predict(far), peer.predict(far.astype(float)), atol=1e-5)
