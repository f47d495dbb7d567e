"""Cox models with awkward columns and targets, and scores that compare pairs of rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import roc_auc_score
from statsmodels.duration.hazard_regression import PHReg

import rkhs_jax as rk

pytestmark = pytest.mark.filterwarnings("ignore:The best lam")
RNG, N = np.random.default_rng(0), 60
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
TIME, EVENT = RNG.exponential(np.exp(-X.a)), RNG.random(N) < 0.7
y, FOLDS = np.c_[TIME, EVENT], np.arange(N) % 3


@pytest.mark.parametrize("sign", [1, -1])
def test_hazards_with_a_calendar_year_are_relative_to_a_typical_row(sign):
    dated = X.assign(a=1980 + sign * 2 * X.a)
    centred = dated - dated.mean()
    hazards = np.exp(centred @ PHReg(TIME, centred, EVENT).fit().params)
    paths = (rk.lasso(rows, y, 1e-7, family="cox") for rows in (dated, sparse.csr_array(dated)))
    for fit in rk.glm(dated, y, family="cox"), *paths:
        assert_allclose(fit.predict(dated), hazards, 2e-3)


def test_records_of_an_event_and_a_time_are_a_cox_target():
    records = np.rec.fromarrays([EVENT, TIME], names="died,days")
    peer = PHReg(TIME, X, EVENT).fit()
    assert_allclose(rk.glm(X, records, family="cox").coef, peer.params, atol=1e-4)
    with pytest.raises(rk.InputError, match='need family="cox"'):
        rk.ridge(X, records)


def test_concordance_pairs_rows_only_within_a_stratum():
    site = np.arange(N) // 30
    time = TIME * 1000**site
    options = {"family": "cox", "strata": site, "score": "concordance", "folds": FOLDS}
    tuned = rk.cross_validate(rk.lasso, X, np.c_[time, EVENT], [0.05], **options)
    risk, held = np.asarray(tuned.predictions[0]), FOLDS == 0
    pairs = (time[:, None] < time) & (site[:, None] == site) & np.outer(held & EVENT, held)
    assert_allclose(1 - tuned.fold_scores[0, 0], (risk[:, None] > risk)[pairs].mean())


@pytest.mark.parametrize("is_pure", [False, True])
def test_folds_with_one_class_do_not_prevent_an_auc(is_pure):
    cases, folds = X.a.rank().isin([60, 58, 55, 50]).to_numpy(), FOLDS.copy()
    folds[cases] = [3, 3, 4, 4] if is_pure else [0, 0, 1, 1]
    tuned = rk.cross_validate(
        rk.lasso, X, cases, [0.01], family="binomial", score="auc", folds=folds
    )
    p, scored = (
        np.asarray(tuned.predictions[0]),
        [folds >= 0] if is_pure else [folds == 0, folds == 1],
    )
    each = [roc_auc_score(cases[rows], p[rows]) for rows in scored]
    assert_allclose(1 - tuned.score[0], np.average(each, weights=[*map(sum, scored)]))
