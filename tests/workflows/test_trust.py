"""What the predictor says of itself is true."""

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rkhs_jax as rk
from rkhs_jax._core.outliers import tame_range

pytestmark = pytest.mark.slow


def wavy(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    return X, 2 * np.sin(X[:, 0]) + X[:, 1] ** 2 / 2 + 0.5 * rng.normal(size=rows)


X, y = wavy(200, 1)
NEW, TRUTH = wavy(2000, 2)


def error(model, new=NEW, truth=TRUTH):
    return np.sqrt(np.mean((model.predict(new) - truth) ** 2))


@pytest.fixture(scope="module")
def clean():
    return rk.regress(X, y)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"lam": 5.0}, {"sketch": rk.sketches.Subsample(3)}, {"kernel": rk.kernels.Gaussian(0.3)}],
    ids=["", "lam", "sketch", "kernel"],
)
def test_the_stated_error_is_that_of_the_model_returned(options, copies):
    model = rk.regress(np.tile(X, (copies, 1)), np.tile(y, copies), **options)
    assert model.held_out_rmse == pytest.approx(error(model), rel=0.2)


def test_a_copy_of_a_training_row_gets_its_target_only_where_rows_are_often_copied(clean):
    assert_allclose(rk.regress(np.r_[X, X[:50]], np.r_[y, y[:50]]).predict(X), y, atol=0.01)
    assert error(clean, X, y) > 0.3


def test_with_clusters_the_error_and_the_intervals_are_for_new_ones():
    """An error that is measured on 50 clusters is itself noisy, so take four samples of them."""
    rng, new, ratios = np.random.default_rng(0), pd.DataFrame(NEW), []
    for labels in np.repeat(np.arange(200), 4).reshape(4, -1):
        A, b = X[labels] + 0.02 * rng.normal(size=X.shape), y[labels] + 0.05 * rng.normal(size=200)
        model = rk.regress(pd.DataFrame(A).assign(who=labels), b, clusters="who")
        low, high = model.predict_interval(new)
        assert np.mean((low < TRUTH) & (high > TRUTH)) > 0.8
        ratios.append(model.held_out_rmse / error(model, new))
    assert 0.7 < np.mean(ratios) < 1.4
    assert rk.regress(A, b, clusters=False, time=False).held_out_rmse < 0.3 * model.held_out_rmse


@pytest.mark.parametrize("column", [0, 4], ids=["in a column", "in the target"])
def test_wild_cells_cost_little_and_are_named(clean, column):
    table = np.c_[X, y]
    table[:2, column] = 9999, -9999
    model = rk.regress(table[:, :4], table[:, 4])
    assert error(model) < 1.1 * error(clean)
    assert model.held_out_rmse == pytest.approx(error(model), rel=0.3)
    assert_allclose(model.importance[:2], clean.importance[:2], rtol=0.2)
    assert "far from" in model.notices[0]


@given(st.integers(0, 2**16), st.sampled_from(["normal", "exponential", "lognormal", "poisson"]))
def test_a_long_tail_is_not_wild_and_a_far_cell_is(seed, law):
    values = getattr(np.random.default_rng(seed), law)(size=(300, 1))
    assert_allclose(tame_range(values)[:, 0], [values.min(), values.max()])
    assert_allclose(tame_range(np.r_[values, [[1e5], [-999]]]), tame_range(values))


def test_prices_get_positive_predictions_and_bounds_that_widen_with_them():
    model, prices = rk.regress(X, np.exp(y / 1.5)), np.exp(TRUTH / 1.5)
    (low, high), cheap = model.predict_interval(NEW, 0.9), model.predict(NEW) < np.median(prices)
    assert min(model.predict(5 * NEW).min(), model.predict_interval(5 * NEW, 0.9999)[0].min()) > 0
    assert np.median((high - low)[~cheap]) > 2 * np.median((high - low)[cheap])
    assert np.mean((low < prices) & (prices < high)) == pytest.approx(0.9, abs=0.05)


def test_a_noisy_law_of_growth_is_carried_past_the_greatest_target():
    beyond, law = X.max(0, keepdims=True) + 1, np.exp(X[:, 0] / 2 + X[:, 1] / 2)
    assert rk.regress(X, law).predict(beyond) > 1.5 * law.max()
    model = rk.regress(X, law * np.exp(0.2 * np.random.default_rng(0).normal(size=200)))
    assert model.predict(beyond) == pytest.approx(np.exp(beyond[0, :2].sum() / 2), rel=0.3)


def test_intervals_widen_along_a_column_that_moves_only_the_noise():
    rng = np.random.default_rng(0)
    A = rng.uniform(-1, 1, size=(4400, 3))
    b = 3 * A[:, 0] + np.exp(A[:, 1]) * rng.normal(size=4400)
    low, high = rk.regress(A[:400], b[:400]).predict_interval(A[400:], 0.8)
    covered, noisy = (low < b[400:]) & (b[400:] < high), A[400:, 1] > 0
    assert_allclose([covered[noisy].mean(), covered[~noisy].mean()], 0.8, atol=0.07)


def test_a_pile_of_rows_at_zero_is_covered():
    model, truth = rk.regress(X, np.maximum(y, 0) / 3), np.maximum(TRUTH, 0) / 3
    low, high = model.predict_interval(NEW)
    assert low.min() == 0
    assert np.mean((low <= truth) & (truth <= high)) > 0.87


def test_it_says_when_it_is_no_better_than_the_mean(clean):
    model = rk.regress(X, TRUTH[:200])
    assert "no better than the target's mean" in model.notices[-1]
    assert "no better" in str(model)
    assert not clean.notices


def test_it_says_when_rows_lie_outside_what_it_has_seen(clean, caplog):
    clean.predict(X)
    assert not caplog.text
    clean.predict(X * [1, 1, 100, 1])
    assert "training range" in caplog.text
    assert "'x2'" in caplog.text
    assert "'x0'" not in caplog.text


def test_a_short_smooth_table_is_not_lost_to_the_rough_parts():
    tables = [jax.device_get(rk.datasets.additive(jax.random.key(s), 1100, 20)) for s in range(3)]
    errors = [error(rk.regress(A[:100], b[:100]), A[100:], b[100:]) for A, b, _ in tables]
    assert np.mean(errors) < 1.35 * 1.31  # Of the noise.


def test_a_threshold_is_fitted_far_better_than_by_a_smooth_kernel():
    step = [2.0 * (A[:, 0] > 0.3) * (A[:, 1] > -0.5) + (A[:, 2] > 0) for A in (X, NEW)]
    target = step[0] + 0.1 * (y - y.mean())
    smooth = rk.regress(X, target, kernel=rk.kernels.Matern32(2.0))
    assert error(rk.regress(X, target), NEW, step[1]) < 0.7 * error(smooth, NEW, step[1])
