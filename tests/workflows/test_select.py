import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import rkhs_jax as rk
from rkhs_jax._core.dependence import Dependence
from rkhs_jax._core.precision import computing_in
from rkhs_jax._models.sufficient_set import evidence
from rkhs_jax._models.sufficient_set.design import Design
from rkhs_jax._workflows.predictor.training import Training


def noise(seed, n=200, p=20):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)), rng.normal(size=n)


def chosen(*data, **options):
    return np.flatnonzero(rk.select(*data, **options).support).tolist()


X, NOISE = noise(0)
y = 2 * X[:, 0] * X[:, 1] + X[:, 2] ** 2 + NOISE
FRAME = pd.DataFrame(X).add_prefix("x")


@pytest.mark.parametrize("name", ["additive", "interaction", "squares", "friedman", "heavy_tails"])
def test_simulations_are_recovered(name):
    runs = [
        jax.device_get(getattr(rk.datasets, name)(jax.random.key(s), 200, 20)) for s in range(4)
    ]
    assert sum((rk.select(X, y).support == truth).all() for X, y, truth in runs) >= 3


@pytest.mark.parametrize(
    ("target", "truth"),
    [
        (2 * X[:, :3].prod(1) + NOISE, [0, 1, 2]),
        (np.where(np.arange(200) < 2, 1000, y), [0, 1, 2]),
        (np.sin(X[:, 0]) + X[:, 1] * X[:, 2], [0, 1, 2]),
        (X[:, :14].sum(1) + NOISE, list(range(14))),
    ],
    ids=["three-way", "outliers", "no noise", "many strong"],
)
def test_hard_targets(target, truth):
    assert chosen(X, target) == truth


@pytest.mark.parametrize(
    "shape", [np.asarray, np.exp, lambda y: y > 1.3], ids=["", "skewed", "rare"]
)
def test_noise_is_seldom_chosen(shape):
    runs = [noise(seed) for seed in range(20)]
    assert sum(bool(chosen(X, shape(y))) for X, y in runs) <= 2


def test_the_false_discovery_rate_finds_many_weak_effects():
    target = 0.35 * X[:, :12].sum(1) + NOISE
    found = chosen(X, target, control="fdr")
    assert len(set(found) & set(range(12))) >= 11
    assert len(found) <= 13


def test_copied_rows_count_once_and_near_copies_are_clusters():
    A, b = (np.repeat(part[:50], 4, axis=0) for part in (X, NOISE))
    copies = rk.select(np.tile(X, (3, 1)), np.tile(NOISE, 3))
    assert (copies.rows, copies.selected) == (200, [])
    A, b, labels = A + 0.01 * X, b + 0.1 * NOISE, np.repeat(np.arange(50), 4)
    assert chosen(A, b, clusters=False, time=False)
    assert chosen(A, b) == chosen(A, b, clusters=labels) == []
    named = pd.DataFrame(A).add_prefix("x").assign(who=labels)
    assert rk.select(named, b + 2 * A[:, 3], clusters="WHO").selected == ["x3"]


def test_units_order_and_the_x64_setting_change_nothing():
    expected = rk.select(X, y)
    with computing_in("float32"):
        changed = rk.select(X[:, ::-1] * np.logspace(-3, 4, 20) + 1e4, 7 * y - 3)
    assert_allclose(changed.evidence[::-1], expected.evidence, rtol=1e-6)
    assert_array_equal(rk.select(X, y).evidence, expected.evidence)


def test_the_search_compiles_nothing_more_as_it_goes(compilations):
    chosen(X, y)
    compilations.clear()
    assert chosen(X, X[:, 5:12].sum(1) + NOISE) == list(range(5, 12))
    assert not compilations


@pytest.mark.slow
def test_the_report_has_stand_ins_pairs_kept_columns_and_errors():
    frame = FRAME.assign(x19=X[:, 2] + 0.01 * X[:, 19], x18=["n", "s", "e", "w"] * 50)
    selection = rk.select(frame, y + 3 * (frame.x18 == "s"), keep="x7", resamples=3, decoys=6)
    twin, other = ("x2", "x19") if "x2" in selection.selected else ("x19", "x2")
    assert set(selection.selected) == {"x0", "x1", twin, "x7", "x18"}
    assert selection.stand_ins[twin] == [other]
    assert next(iter(selection.interactions)) == ("x0", "x1")
    table = selection.to_frame()
    assert table.evidence["x0"] > 20 > 2 > table.evidence["x7"]
    assert (table.frequency["x0"], table.frequency["x5"], selection.decoys_kept) == (1, 0, 0)
    assert 0.9 < selection.held_out.with_selection < selection.held_out.without_selection
    assert "Decoys kept: 0 of 6" in str(selection)
    assert "<td>x18</td>" in selection._repr_html_()
    assert str(selection).count("Held-out") == 1
    assert_allclose(selection.predict(frame[selection.selected]), selection.predict(frame))


def test_a_selection_that_costs_accuracy_says_so():
    selection = rk.select(X, 0.25 * X.sum(1) + NOISE)
    assert 'control="fdr"' in str(selection)
    assert selection.held_out.costly


def test_repr_computes_nothing(monkeypatch):
    selection = rk.select(FRAME, y)
    monkeypatch.setattr(Training, "predictor", None)
    assert "x2" in repr(selection)
    assert "x2" in selection._repr_html_()
    with pytest.raises(TypeError):
        str(selection)


@pytest.mark.slow
def test_the_error_allows_for_the_columns_having_been_chosen():
    wide, target = noise(3, 60, 200)
    selection = rk.select(wide, target, level=1, control="fdr")
    assert selection.selected
    assert selection.predictor.held_out_rmse > 0.9 * target.std()
    assert rk.regress(wide[:, selection.support], target).held_out_rmse < 0.8 * target.std()


def test_the_predictor_gets_the_clusters():
    labels = np.repeat(np.arange(50), 4)
    A, target = X[labels, :3] + 0.01 * X[:, 3:6], (2 * X[:, 0] + NOISE)[labels] + 0.05 * NOISE
    assert 0.75 < rk.select(A, target, clusters=labels).predictor.held_out_rmse < 1.4


def test_an_empty_selection_prints_saves_and_predicts_the_mean(tmp_path):
    rk.save(rk.select(X, NOISE), tmp_path / "none")
    selection = rk.load(tmp_path / "none")
    assert str(selection).startswith("None of 20 columns")
    assert_allclose(selection.predict(X), NOISE.mean())
    assert chosen(X, np.ones(200)) == []


@pytest.mark.slow
def test_a_long_table_finds_what_no_sample_of_it_would():
    X, e = noise(1, 20_000)
    X[:, 19] = X[:, 0] + 0.3 * X[:, 19]
    selection = rk.select(X, np.sin(2 * X[:, 0]) + 0.07 * X[:, 1] * X[:, 2] + e)
    assert (sorted(selection.selected), selection.rows) == (["x0", "x1", "x2"], 20_000)


@pytest.mark.parametrize("n", [200, 502])
def test_the_search_scores_the_librarys_marginal_likelihood_in_blocks(n):
    A, e = noise(2, n, 4)
    target = np.sin(2 * A[:, 0]) * A[:, 1] + 0.3 * e
    fit = evidence.Scorer(Design(A, A, A.T, np.arange(4), Dependence()), target)[0, 1]
    blocks = np.array_split(np.arange(n), 1 + (n > 400))

    def deviance(theta):
        Z, forms, log_dets = A[:, :2] * np.exp(theta[:2]), 0, 0
        for rows in blocks:
            C = np.exp(-cdist(Z[rows], Z[rows], "sqeuclidean") / 2 - theta[2]) + np.eye(len(rows))
            centred = target[rows] - target[rows].mean()
            forms += centred @ np.linalg.solve(C, centred)
            log_dets += np.linalg.slogdet(C)[1]
        return n * np.log(forms / n) + log_dets

    theta = [*fit.scales.values(), fit.variances[0]]
    assert_allclose(fit.deviance, deviance(theta))
    assert fit.deviance < minimize(deviance, theta, tol=0.01).fun + 0.5


@pytest.mark.parametrize("name", ["ozone", pytest.param("concrete", marks=pytest.mark.slow)])
def test_the_order_of_the_rows_changes_nothing(name):
    table, target = rk.datasets.load(name)
    first, second = (rk.select(table.sample(frac=1, random_state=s), target) for s in range(2))
    assert len(first.selected) >= 4
    assert_allclose(first.evidence, second.evidence, rtol=1e-4)


U = np.random.default_rng(5).uniform(-1, 1, (300, 30))
UNEVEN = np.random.default_rng(6).normal(size=300)


@pytest.mark.parametrize(
    ("target", "size"),
    [
        (2 * U[:, 0] * (3 * U[:, 1] ** 2 - 1) + U[:, 2] + 0.4 * UNEVEN, 3),
        (np.sin(18 * U[:, 0]) + U[:, 1] + 0.4 * UNEVEN, 2),
        (np.sin(5 * (U[:, 0] - U[:, 1])) + 0.3 * UNEVEN, 2),
        (np.cos(6 * np.hypot(U[:, 0], U[:, 1])) + 0.3 * UNEVEN, 2),
        (10 * U[:, 0] + 0.3 * U[:, 1] ** 2 + 0.05 * UNEVEN, 2),
    ],
    ids=["even in a product", "fast wave", "stripes", "rings", "small beside large"],
)
def test_effects_with_no_linear_part_or_of_very_different_sizes(target, size):
    assert chosen(U, target) == list(range(size))


def test_a_looser_level_is_used_and_kept():
    runs = [noise(seed, 100, 6) for seed in range(150)]
    assert 0.2 < np.mean([bool(chosen(*run, level=0.4)) for run in runs]) < 0.4


def test_a_column_that_most_resamples_drop_is_flagged():
    weak = NOISE - X[:, 1] * (NOISE @ X[:, 1]) / (X[:, 1] @ X[:, 1]) + 0.21 * X[:, 1]
    selection = rk.select(FRAME.iloc[:, :5], 2 * X[:, 0] + weak, resamples=12)
    assert selection.selected == ["x0", "x1"]
    assert selection.notices == ("Most resamples drop 'x1', so another sample may well do so.",)
    assert ["fragile" in line for line in repr(selection).splitlines()[3:5]] == [False, True]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"control": "bh"}, "'fwer', 'fdr'"),
        ({"keep": "x99"}, "Unknown column to keep"),
        ({"clusters": [1, 2]}, "one value per row"),
        ({"clusters": np.arange(200) % 2}, "only 2 labels"),
        ({"splits": 5}, 'option of method="gradient"'),
        ({"method": "gradient", "keep": "x1"}, 'option of method="auto"'),
        ({"sketch": rk.sketches.Gaussian(201)}, "at most 200"),
        ({"decoys": 10**6}, "past the limit"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        rk.select(X, y, **mistake)
