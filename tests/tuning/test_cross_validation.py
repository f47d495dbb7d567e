import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.linear_model import Lasso, LassoCV, Ridge
from sklearn.model_selection import PredefinedSplit
from sklearn.preprocessing import StandardScaler

import rkhs_jax as rk
from tests.models.linear.data import GROUPS, TALL

X, y, WEIGHTS = TALL
LAMS = np.array([1e-4, 0.01, 0.05, 0.2, 1, 5])
pytestmark = pytest.mark.filterwarnings("ignore:The best lam")


def test_the_lasso_agrees_with_scikit_learn():
    tuned = rk.cross_validate(rk.lasso, X, y)
    peer = LassoCV(cv=PredefinedSplit(np.asarray(tuned.folds)), tol=1e-13, max_iter=10**5).fit(X, y)
    score, se = peer.mse_path_.mean(1), peer.mse_path_.std(1, ddof=1) / 5**0.5
    assert_allclose(tuned.fold_scores, peer.mse_path_, rtol=1e-7)
    assert_allclose([tuned.score, tuned.score_se], [score, se], rtol=1e-6)
    assert_allclose(tuned.best.coef, peer.coef_, atol=1e-8)
    within = score <= score.min() + se[score.argmin()]
    assert tuned.one_se_lam == tuned.one_se.lam == pytest.approx(peer.alphas_[within].max())


@pytest.mark.parametrize("intercept", [True, False])
def test_a_tall_table_whose_first_row_holds_a_columns_whole_spread(intercept):
    rng = np.random.default_rng(0)
    X = 1 + rng.standard_normal((100_000, 10))
    Y = X[:, :2] + rng.standard_normal((100_000, 2)) + 5
    X[:, 9] = np.arange(len(X)) == 0
    options = {"folds": 3, "standardize": True, "intercept": intercept}
    tuned = rk.cross_validate(rk.lasso, X, Y, [0.3, 0.01], **options)
    for fold in range(3):
        train = np.asarray(tuned.folds) != fold
        scaled = X / StandardScaler().fit(X[train]).scale_
        peer = Lasso(0.01, fit_intercept=intercept, tol=1e-13, precompute=True)
        expected = peer.fit(scaled[train], Y[train]).predict(scaled[~train])
        assert_allclose(tuned.predictions[1, ~train], expected, atol=1e-7)


def wrapped_ridge(X, y, lam, **options):
    return rk.ridge(X, y, lam, **options)


@pytest.mark.parametrize("model", [rk.ridge, wrapped_ridge])
def test_uneven_labelled_folds_scale_and_weigh_by_their_training_rows(model):
    labels = np.random.default_rng(0).permutation(["ann"] * 10 + ["bo"] * 10 + ["al"] * 20)
    tuned = rk.cross_validate(
        model, X, y, LAMS, folds=labels, sample_weight=WEIGHTS, standardize=True
    )
    expected = np.zeros(40)
    for label in set(labels):
        train = labels != label
        scaled = X / np.sqrt(np.diag(np.cov(X[train].T, aweights=WEIGHTS[train], bias=True)))
        peer = Ridge(0.2 * WEIGHTS[train].sum()).fit(scaled[train], y[train], WEIGHTS[train])
        expected[~train] = peer.predict(scaled[~train])
    assert_allclose(tuned.predictions[3], expected)
    assert_allclose(tuned.score[3], np.average((expected - y) ** 2, weights=WEIGHTS))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_column_that_is_constant_in_one_training_fold(dtype):
    rare = np.c_[X[:, :7], np.arange(40) == 3].astype(dtype)
    tuned = rk.cross_validate(
        rk.group_lasso, rare, y, LAMS, folds=3, groups=GROUPS, standardize=True
    )
    assert np.isfinite(tuned.score).all()


def test_a_lam_that_fails_on_a_fold_is_never_chosen():
    def brittle(X, y, lam):
        fit = rk.ridge(X, y, lam)
        return dataclasses.replace(fit, status=jnp.int32((lam < 0.1) & (len(X) < 40)))

    with pytest.warns(rk.FitWarning, match="ignored 3 of 6"):
        assert rk.cross_validate(brittle, X, y, LAMS).best_lam == 0.2


def test_a_wrapped_model_compiles_nothing_for_a_new_grid_or_other_folds(compilations):
    def wrapped(X, y, lam):
        return rk.ridge(X, y, lam)

    rk.cross_validate(wrapped, X, y, LAMS, folds=10)
    compilations.clear()
    rk.cross_validate(wrapped, X, y, 2 * LAMS, folds=7, key=jax.random.key(5))
    assert not compilations


def test_it_maps_over_keys_and_several_targets():
    Y, keys = np.c_[y, X[:, 0] ** 2], jax.random.split(jax.random.key(0), 2)
    mapped = jax.vmap(lambda key: rk.cross_validate(rk.ridge, X, Y, LAMS, key=key).score)(keys)
    alone = [rk.cross_validate(rk.ridge, X, column, LAMS, key=keys[1]).score for column in Y.T]
    assert_allclose(mapped[1], np.mean(alone, axis=0))
    assert not np.allclose(*mapped)


@pytest.mark.parametrize(
    ("folds", "message"),
    [(1, "at least 2"), (41, "at most 40"), ([0, 1], "one label per row"), ([7] * 40, "two diff")],
)
def test_bad_folds_are_named(folds, message):
    with pytest.raises(ValueError, match=message):
        rk.cross_validate(rk.ridge, X, y, folds=folds)


@pytest.mark.parametrize(
    ("model", "splitter", "groups"),
    [
        (rk.ridge, model_selection.TimeSeriesSplit(3, gap=2), None),
        (wrapped_ridge, model_selection.ShuffleSplit(3, test_size=15, random_state=0), None),
        (rk.ridge, model_selection.GroupKFold(3), np.arange(40) % 7),
    ],
)
def test_splitters_and_pairs_of_rows_agree_with_scikit_learn(model, splitter, groups):
    pairs, options = (
        list(splitter.split(X, y, groups)),
        {} if groups is None else {"groups": groups},
    )
    sums, times, errors = np.zeros(40), np.zeros(40), []
    for train, test in pairs:
        predicted = Ridge(len(train) * LAMS[2]).fit(X[train], y[train]).predict(X[test])
        sums[test], times[test] = sums[test] + predicted, times[test] + 1
        errors.append((predicted - y[test]) ** 2)
    for given in {"folds": splitter} | options, {"folds": iter(pairs)}:
        tuned = rk.cross_validate(model, X, y, LAMS, **given)
        assert_allclose(tuned.fold_scores[2], [each.mean() for each in errors])
        assert_allclose(tuned.score[2], np.hstack(errors).mean())
        assert_allclose(tuned.predictions[2], sums / np.where(times, times, np.nan))
        assert_allclose(tuned.folds < 0, times == 0)


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ([([0, 1, 2], [2, 3])], r"folds\[0\] both fits and tests row 2"),
        ([([0, 1], [2]), ([0, 1], [40])], r"folds\[1\] needs rows from 0 to 39"),
        ([([0, 1], [])], "none empty"),
        (model_selection.GroupKFold(2), "pass groups="),
    ],
)
def test_bad_splits_are_named(folds, message):
    with pytest.raises(ValueError, match=message):
        rk.cross_validate(rk.ridge, X, y, folds=folds)
