import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from statsmodels.stats.multitest import multipletests

import rkhs_jax as rk

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(240, 6)), RNG.normal(size=240)
F = X[:, 0] * X[:, 1] + np.abs(X[:, 2])
FRAME, y = pd.DataFrame(X, columns=list("abcdef")), F + 0.3 * NOISE


def found(result):
    return [name for name, p in zip(result.names, result.adjusted, strict=True) if p < 0.05]


@pytest.mark.parametrize(("control", "method"), [("fwer", "holm"), ("fdr", "fdr_bh")])
def test_an_interaction_and_an_even_effect_are_found_and_adjusted_for(control, method):
    result = rk.significance(FRAME.assign(same=1), y, control=control)
    assert found(result) == ["a", "b", "c"]
    assert_allclose(result.adjusted[:6], multipletests(result.p_values[:6], method=method)[1])
    assert result.to_frame().loc["same"].isna().all()


def test_idle_columns_keep_the_level_however_they_are_related():
    p_values = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        A, e = rng.normal(size=(160, 7)), rng.exponential(size=160) - 1
        A[:, 2], A[:, 3] = 0.8 * A[:, 0] + 0.6 * A[:, 2], A[:, 1] ** 2 + 0.2 * A[:, 3]
        target = np.sin(2 * A[:, 0]) + A[:, 1] ** 2 + 0.4 * np.exp(A[:, 4] / 2) * e
        p_values.append(rk.significance(A, target, seed, splits=1).p_values[2:])
    assert 0.03 < np.mean(np.less(p_values, 0.2)) < 0.25
    assert np.sum(np.less(p_values, 0.01)) <= 2


def test_a_column_is_not_credited_with_weak_effects_of_those_like_it():
    rng = np.random.default_rng(1)
    A = rng.normal(size=(400, 16))
    total = A.sum(1) / 4 + 0.2 * rng.normal(size=400)
    result = rk.significance(np.c_[total, A], 0.12 * A.sum(1) + rng.normal(size=400))
    assert result.p_values[0] > 0.05


@pytest.mark.parametrize(
    "groups",
    [[["c", "copy"]], {"c + copy": [2, 6]}, [0, 1, 2, 3, 4, 5, 2]],
    ids=["lists", "dict", "labels"],
)
def test_copies_are_significant_only_together(groups):
    twice = FRAME.assign(copy=2 * FRAME.c)
    together = rk.significance(twice, y, groups=groups, splits=1)
    assert found(together) == ["a", "b", "c", "copy"]
    assert "6 tests" in str(together)
    assert found(rk.significance(twice, y, splits=1)) == ["a", "b"]


def test_clusters_keep_their_traits_from_looking_relevant():
    labels = np.arange(240) // 8
    A = np.c_[X[:, :2], X[labels, 2:]]
    target = np.sin(2 * A[:, 0]) + NOISE[labels] + 0.3 * NOISE
    assert found(rk.significance(A, target, clusters=labels)) == ["x0"]
    assert "30 subjects" in rk.significance(A, target, splits=1).notices[0]


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson"])
def test_classes_and_counts(family):
    rng, options = np.random.default_rng(2), {}
    A = rng.normal(size=(400, 4))
    f = 2 * A[:, 0] ** 2 - 2
    if family == "poisson":  # The third column drives only the exposure.
        options["exposure"] = np.exp(A[:, 2] / 2 + 0.3 * rng.normal(size=400))
        target = rng.poisson(3 * options["exposure"] * expit(f) * np.exp(A[:, 1] / 2))
    elif family == "binomial":
        target = np.where(rng.random(400) < expit(f + 2 * A[:, 1]), "yes", "no")
    else:
        target = np.array(list("abc"))[
            (np.c_[f, 2 * A[:, 1], 0 * f] + rng.gumbel(size=(400, 3))).argmax(1)
        ]
    result = rk.significance(A, target, splits=1, **options)
    assert (result.family, found(result)) == (family, ["x0", "x1"])


def test_text_columns_any_order_of_rows_and_a_stored_result(tmp_path):
    table = FRAME.assign(town=list("nsew") * 60)
    table["y"] = y + (table.town == "s")
    result = rk.significance(table, "y", splits=1)
    assert found(result) == ["a", "b", "c", "town"]
    assert_allclose(
        rk.significance(table[::-1], "y", splits=1).statistic, result.statistic, atol=1e-3
    )
    rk.save(result, tmp_path / "tests")
    assert str(rk.load(tmp_path / "tests")) == str(result)


def test_a_constant_target_depends_on_nothing():
    assert_array_equal(rk.significance(X, np.ones(240)).adjusted, 1)


@pytest.mark.slow
def test_the_command_tests_every_column_and_not_only_the_chosen(cli, tmp_path):
    FRAME.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    code, out, _ = cli("select", tmp_path / "t.csv", "--target", "y", "--p-values", "--json")
    p_values = json.loads(out)["p_values"]
    assert code == 0
    assert_allclose([*p_values.values()], rk.significance(FRAME, y).p_values, rtol=1e-3)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"family": "cox"}, "no p-values for survival"),
        ({"groups": ["a", "b"]}, "2 labels for 6 columns"),
        ({"groups": "a"}, "lists of columns"),
        ({"groups": [["a", "b"], ["b"]]}, "'b' is in two groups"),
        ({"groups": [["a", "z"]]}, "Unknown column of a group"),
        ({"clusters": np.arange(240) % 6}, "Too few clusters"),
        ({"splits": 101}, "past the limit"),
        ({"X": X[:30], "y": y[:30]}, "Too few rows"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(rk.InputError, match=message):
        rk.significance(**{"X": FRAME, "y": y} | mistake)
