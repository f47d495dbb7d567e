import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics

import rkhs_jax as rk
from rkhs_jax._tuning import measures

from ..models.families.data import deviance, table

GRID = np.array([3, 0.05, 1e-4])
pytestmark = pytest.mark.filterwarnings("ignore:The best lam")


@pytest.mark.parametrize("name", ["multinomial", "poisson"])
def test_the_score_is_the_deviance_of_refits_with_their_own_offsets(name):
    X, y, offset = table(name)
    weights = np.linspace(0.5, 2, 60)
    tuned = rk.cross_validate(
        rk.lasso, X, y, GRID, family=name, offset=offset, sample_weight=weights
    )
    eta = np.zeros((3, *offset.shape))
    for test in np.asarray(tuned.folds) == np.arange(5)[:, None]:
        fit = rk.lasso(
            X[~test],
            y[~test],
            GRID,
            family=name,
            offset=offset[~test],
            sample_weight=weights[~test],
        )
        eta[:, test] = fit.linear_predictor(X[test], offset[test])
        assert_allclose(tuned.predictions[:, test], fit.predict(X[test], offset[test]))
    assert_allclose(
        tuned.score, [deviance(name, each, y, weights).value / weights.sum() for each in eta]
    )


def test_cox_pools_its_folds_and_ignores_where_the_columns_are_centred():
    (X, y, _), strata = table("cox"), np.arange(60) % 2
    tuned, moved = (
        rk.cross_validate(rk.lasso, X + shift, y, GRID, family="cox", strata=strata)
        for shift in (0, 50)
    )
    expected = [
        deviance("cox", np.log(each), y, None, strata).value / 60
        for each in np.asarray(tuned.predictions)
    ]
    assert_allclose([tuned.score, moved.score], [expected] * 2, rtol=1e-6)
    assert np.ptp(np.bincount(tuned.folds, y[:, 1])) <= 1


@pytest.mark.slow
def test_folds_and_halves_share_out_a_rare_class_under_jit_too():
    X = table("binomial")[0]
    y = 1.0 * (np.arange(60) % 12 == 0)
    tuned = rk.cross_validate(rk.lasso, X, y, GRID, family="binomial")
    assert np.bincount(tuned.folds, y).tolist() == [1] * 5
    traced = jax.jit(lambda y: rk.cross_validate(rk.lasso, X, y, GRID, family="binomial").score)
    assert_allclose(traced(y), tuned.score, rtol=1e-6)
    two = np.arange(60) < 2  # Random halves would often have none.
    assert np.isfinite(
        rk.stability(rk.lasso, X, two, GRID[:2], family="binomial", splits=8).score
    ).all()


def test_a_users_own_score_and_the_named_ones():
    (X, y, _), weights = table("binomial"), np.linspace(0.5, 2, 60)

    def score(measure):
        return rk.cross_validate(
            rk.lasso, X, y, GRID, family="binomial", sample_weight=weights, score=measure
        )

    assert_allclose(2 * score(metrics.log_loss).score, score("deviance").score)
    assert_allclose(score(metrics.brier_score_loss).score, score("mse").score)
    areas = score(metrics.roc_auc_score)
    assert_allclose(areas.score, score("auc").score - 1)
    assert "with −roc_auc_score" in str(areas)
    with pytest.raises(rk.InputError, match="does not suit"):
        score("concordance")


@pytest.mark.parametrize(
    ("model", "name"), [(rk.ridge, "poisson"), (rk.kernel_ridge, "multinomial")]
)
@pytest.mark.slow
def test_leave_one_out_is_close_to_refitting(model, name):
    (X, y, offset), grid = table(name), [1, 0.03]
    options = {"family": name, "offset": offset} | (
        {} if model is rk.ridge else {"kernel": rk.kernels.Gaussian(2.0)}
    )
    quick, refits = (
        rk.leave_one_out(model, X, y, grid, **options),
        rk.cross_validate(model, X, y, grid, folds=60, **options),
    )
    assert_allclose(quick.score, refits.score, rtol=0.015)
    fitted = quick.path.predict(X, offset)
    assert (
        np.abs(quick.predictions - refits.predictions).mean()
        < np.abs(fitted - refits.predictions).mean() / 8
    )


@given(st.integers(0, 10**6))
def test_auc_and_concordance_count_pairs_with_their_ties(seed):
    rng = np.random.default_rng(seed)
    y, p, weights = np.r_[0, 1, rng.integers(0, 2, 18)], rng.integers(0, 5, 20) / 4, rng.random(20)
    expected = metrics.roc_auc_score(y, p, sample_weight=weights)
    assert measures.auc(y, p, weights) == pytest.approx(expected)
    # Events at one time, among rows that are censored then, make concordance an AUC.
    assert measures.concordance(np.c_[0 * y, y], p, weights) == pytest.approx(expected)
    time = np.r_[9, 0, rng.integers(0, 6, 18)]
    pairs = [
        np.sign(p[a] - p[b])
        for a in range(20)
        for b in range(20)
        if y[a] and (time[a], 0.5) < (time[b], 1 - y[b])
    ]
    assert measures.concordance(np.c_[time, y], p) == pytest.approx((1 + np.mean(pairs)) / 2)


def test_a_keyword_that_nothing_takes_is_traced_to_the_tuner():
    with pytest.raises(TypeError, match="passes keywords that are not its own"):
        rk.cross_validate(rk.lasso, *table("binomial")[:2], GRID, cv=5)
