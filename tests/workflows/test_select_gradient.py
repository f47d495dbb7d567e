from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in

select = partial(rk.select, method="gradient")


def simulate(problem, seed, n=120):
    return jax.device_get(problem(jax.random.key(seed), n, 8))


X, y, TRUTH = simulate(rk.datasets.product, 0)


@pytest.mark.parametrize("problem", [rk.datasets.additive, rk.datasets.product])
@pytest.mark.slow
def test_the_published_examples_are_mostly_recovered(problem):
    runs = [simulate(problem, seed) for seed in range(10)]
    assert sum((select(X, y).support == truth).all() for X, y, truth in runs) >= 8


@pytest.mark.slow
def test_noise_gives_an_empty_selection_that_prints():
    selections = [select(*simulate(rk.datasets.null, seed)[:2], splits=4) for seed in range(40)]
    empty = [selection for selection in selections if not selection.selected]
    assert len(empty) >= 35
    assert str(empty[0]).startswith("None of 8 columns")
    assert np.ptp(empty[0].predict(X)) == 0
    assert not empty[0].to_frame().importance.any()


def test_one_wild_target_does_not_hide_the_rest():
    wild = np.where(np.arange(120) == np.square(X).sum(1).argmax(), 300, y)
    assert select(X, wild).choices["p_value"] == 0.005


def slopes(selection):
    return selection._known["importance"]


def test_a_constant_target_selects_nothing():
    assert select(X, np.ones(120)).selected == []


def test_units_order_and_the_x64_setting_change_nothing():
    expected = select(X, y)
    with computing_in("float32"):
        changed = select(X[:, ::-1] * np.logspace(-3, 4, 8) + 1e4, 7 * y - 3)
    assert_allclose(changed.frequency[::-1], expected.frequency, atol=1e-3)
    assert_allclose(slopes(changed)[::-1], slopes(expected), atol=1e-3)
    assert_array_equal(slopes(select(X, y)), slopes(expected))
    assert isinstance(changed.support, np.ndarray)
    assert_array_equal(select(X, y).frequency, expected.frequency)


def test_float32_finds_the_same_columns():
    assert_array_equal(select(X, y, dtype="float32").support, TRUTH)


def test_a_text_column_is_reported_under_its_own_name_as_plain_text():
    name = "[red]site\x1b[2J"
    frame = pd.DataFrame(X[:, :5], columns=list("abcde")).assign(id=[f"u{i}" for i in range(120)])
    frame[name] = ["north", "south", "west"] * 40
    selection = select(frame, X[:, 0] + 2 * (frame[name] == "south") + 0.3 * X[:, 7])
    assert sorted(selection.selected) == [name, "a"]
    assert selection.to_frame().selected.tolist() == [True, False, False, False, False, False, True]
    assert "[red]site\\x1b[2J" in str(selection)


def test_a_given_kernel_sketch_and_lam_are_held_fixed():
    options = {"kernel": rk.kernels.Matern32(3.0), "sketch": rk.sketches.Rows(np.arange(15))}
    fit = rk.adaptive_gradient_learning((X - X.mean(0)) / X.std(0), y / y.std(), 0.01, **options)
    assert_array_equal(select(X, y, lam=0.01, **options).support, fit.support)
    assert_allclose(slopes(select(X, y, lam=0.01, **options)), fit.importance, atol=2e-3)
    assert 0 < fit.support.sum() < X.shape[1]


@pytest.mark.slow
def test_a_long_table_is_sampled_and_paired_with_neighbours_and_says_so(caplog):
    X, y, truth = simulate(rk.datasets.product, 0, n=3000)
    selection = select(X, y, max_rows=2100, splits=3)
    assert_array_equal(selection.support, truth)
    assert selection.rows == 2100
    assert "2,100 of the 3,000 rows" in caplog.text
    assert "nearest neighbours" in selection.notices[1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"method": "lasso"}, "'auto', 'gradient'"),
        ({"level": 5}, "level must be between"),
        ({"sketch": rk.sketches.Gaussian(61)}, "at most 60"),
        ({"neighbors": 60}, "at most 59"),
        ({"lam": [1, 2]}, "one number"),
        ({"dtype": "float16"}, "'float64', 'float32'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        select(X, y, **mistake)
