"""Inputs that have broken libraries like this one."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rkhs_jax as rk

from .. import oracles
from .test_gradient_learning import KEY, LAM, SKETCHED, S, X, y

both_dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])

pytestmark = pytest.mark.slow


def fit(X=X, y=y, lam=LAM, **options):
    return rk.gradient_learning(X, y, lam, **SKETCHED | options)


def test_float32_columns_near_10000_predict_as_centred_ones_do():
    far = (X + 10_000).astype("float32")
    path, centred = fit(far), far.astype(float) - 10_000
    assert path.objective.dtype == "float32"
    assert_allclose(path.predict(far), fit(centred).predict(centred), atol=5e-3)


@pytest.mark.parametrize("form", [list, pd.Series, lambda y: y[:, None]])
@pytest.mark.parametrize("whole", [np.round(X).astype(int), X > 0])
def test_integer_columns_and_any_form_of_y_give_the_same_numbers(whole, form):
    assert_array_equal(fit(whole, form(y)).predict(whole), fit(1.0 * whole).predict(1.0 * whole))


def test_repeated_rows_and_centres_at_a_tiny_lam_reach_the_least_loss():
    repeated, rows = X[np.arange(24) // 2], [0, 1, 2, 2, 9, 20]
    result = fit(repeated, lam=1e-10, sketch=rk.sketches.Rows(rows))
    least, _ = oracles.gradient_learning(repeated, y, 0, np.eye(24)[[0, 2, 9, 20]])
    assert_allclose(result.objective, least, rtol=1e-5)
    assert np.isfinite(result.predict(X)).all()


@pytest.mark.parametrize("sketch", [None, SKETCHED["sketch"]])
def test_an_indefinite_kernel_has_no_rkhs_norm(sketch):
    with pytest.warns(rk.FitWarning, match="not positive semidefinite"):
        path = fit(kernel=-1.0 * rk.kernels.Gaussian(), norm="rkhs", sketch=sketch)
    assert (path.status == rk.Status.INDEFINITE).all()


@both_dtypes
def test_mostly_identical_rows_have_a_positive_lengthscale(dtype):
    crowded = np.where(np.arange(24)[:, None] < 19, X[0], X)
    path = fit(crowded.astype(dtype))
    assert_allclose(path.kernel.lengthscale**2, oracles.median_square(crowded), rtol=1e-5)
    assert path.ok.all()


@both_dtypes
def test_a_constant_column_is_exactly_zero_and_changes_nothing(dtype):
    path = fit(np.c_[X[:, :3], np.full(24, 0.1)].astype(dtype))
    assert not path.support[:, 3].any()
    least = [oracles.gradient_learning(X[:, :3], y, lam, S)[0] for lam in LAM]
    assert_allclose(path.objective, least, rtol=1e-3 if dtype == "float32" else 1e-5)


@pytest.mark.parametrize("model", [rk.gradient_learning, rk.adaptive_gradient_learning])
def test_a_constant_target_is_predicted_with_nothing_selected(model):
    path = model(X, np.full(24, 0.1), **SKETCHED)
    assert (path.lam > 0).all()
    assert not path.support.any()
    assert_allclose(path.predict(X), 0.1)


@pytest.mark.parametrize("driver", ["sequential", "parallel"])
def test_a_bad_lam_under_a_trace_fails_alone(driver):
    lam = jnp.array([0.05, jnp.nan, -1, 0.005])
    for trace in (jax.vmap, jax.jit):
        path = trace(lambda lam: fit(lam=lam, driver=driver))(lam)
        assert_array_equal(path.status, [0, rk.Status.BAD_INPUT, rk.Status.BAD_INPUT, 0])
        assert_allclose(path.objective[::3], fit().objective[::2], rtol=1e-5)


def test_bad_data_under_a_trace_ends_the_loop_and_sets_the_status():
    wide = np.tile(X, 8)
    traced = jax.jit(lambda X, y, weights: fit(X, y, penalty_weights=weights).status)
    for bad in [
        (wide * np.nan, y, np.ones(32)),
        (wide, y * np.inf, np.ones(32)),
        (wide, y, -np.ones(32)),
    ]:
        assert (traced(*bad) == rk.Status.BAD_INPUT).all()


def test_too_few_steps_warn_with_the_gap():
    with pytest.warns(rk.FitWarning, match=r"gap of 0\.\d+.*max_steps") as caught:
        path = fit(max_steps=3)
    assert caught[0].filename == __file__
    assert_array_equal(path.steps[2], 3)
    assert path.status[2] == rk.Status.MAX_STEPS


def test_a_long_wide_path_never_builds_the_design():
    def importance(X, y):
        return rk.gradient_learning(X, y, sketch=rk.sketches.Gaussian(50), key=KEY).importance

    shapes = jax.ShapeDtypeStruct((2000, 1000), float), jax.ShapeDtypeStruct((2000,), float)
    assert jax.jit(importance).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 1e9


def test_a_grid_of_fits_is_a_sequence():
    path = fit()
    assert [float(each.lam) for each in path] == LAM.tolist()
    with pytest.raises(IndexError):
        path[3]
    with pytest.raises(TypeError, match="one lam"):
        path[0][0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"X": X[:, 0]}, r"X\[:, None\]"),
        ({"X": np.where(X > 2, np.nan, X)}, "X must be finite; got nan at index"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"y": y[:-1]}, "24 rows but y has 23"),
        ({"y": X}, r"shape \(rows,\)"),
        ({"X": X[:1], "y": y[:1]}, "Too few rows"),
        ({"lam": [1, -1]}, "not negative"),
        ({"lam": np.ones((2, 2))}, "1-D grid"),
        ({"sketch": rk.sketches.Gaussian(25)}, "at most 24"),
        ({"sketch": rk.sketches.Gaussian}, r"such as rk.sketches.Gaussian\(30\)"),
        ({"kernel": "rbf"}, "function of two points"),
        ({"neighbors": 24}, "at most 23"),
        ({"bandwidth": 0}, "positive"),
        ({"penalty_weights": [1, 1]}, "one value per column"),
        ({"penalty_weights": [1, 1, 1, -1]}, "negative"),
        ({"norm": "l2"}, "'coefficients', 'rkhs'"),
        ({"X": np.ones((10**6, 1)), "y": np.ones(10**6)}, "GB of memory.*neighbors=20"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        fit(**mistake)
