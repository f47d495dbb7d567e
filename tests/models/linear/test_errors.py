"""Standard errors for clusters, weights, strata and infinite coefficients."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import rkhs_jax as rk

RNG, N = np.random.default_rng(0), 60
X = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
DESIGN, WARD, WEIGHTS = sm.add_constant(X), RNG.integers(0, 12, N), RNG.uniform(1, 9, N)
COUNTS = RNG.poisson(np.exp(X.a / 2 + WARD / 12))
LIVES = np.c_[RNG.exponential(np.exp(-X.a)), RNG.random(N) < 0.7]
POISSON = sm.families.Poisson()
# The standard errors that CoxPHFitter of lifelines 0.30.3 printed for X and LIVES.
LIFELINES = {
    "weighted": [0.213656, 0.165458, 0.154524],  # weights_col of WEIGHTS, robust=True
    "clustered": [0.214585, 0.124853, 0.152441],  # cluster_col of WARD
    "stratified": [0.213460, 0.197557, 0.154111],  # strata of WARD % 3, robust=True
}
pytestmark = pytest.mark.filterwarnings("ignore:.*weights are not integers", "ignore:cov_type")


def errors(fit):
    return fit.summary().standard_errors


def test_clustered_errors_agree_with_statsmodels():
    by_ward = {"cov_type": "cluster", "cov_kwds": {"groups": WARD}}
    fit = rk.least_squares(X, COUNTS, clusters=[f"ward {each}" for each in WARD])
    assert_allclose(fit.summary().p_values, sm.OLS(COUNTS, DESIGN).fit(**by_ward).pvalues, 1e-6)
    fit = rk.least_squares(X, COUNTS, clusters=WARD, sample_weight=WEIGHTS)
    assert_allclose(errors(fit), sm.WLS(COUNTS, DESIGN, WEIGHTS).fit(**by_ward).bse)
    fit = rk.glm(X, COUNTS, family="poisson", clusters=WARD)
    assert_allclose(errors(fit), sm.GLM(COUNTS, DESIGN, POISSON).fit(**by_ward).bse, 1e-6)
    assert "robust (clustered)" in str(fit)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": np.zeros(N)}, "two different labels"),
        ({"clusters": WARD[1:]}, "one label per row"),
        ({"clusters": WARD, "robust": "HC3"}, "leave out robust"),
    ],
)
def test_clusters_that_give_no_errors_are_refused(options, message):
    with pytest.raises(rk.InputError, match=message):
        rk.least_squares(X, COUNTS, **options)


def test_weighted_and_clustered_cox_errors_agree_with_lifelines():
    for robust in "HC0", None:
        fit = rk.glm(X, LIVES, family="cox", sample_weight=WEIGHTS, robust=robust)
        assert_allclose(errors(fit), LIFELINES["weighted"], 1e-4)
    fit = rk.glm(X, LIVES, family="cox", clusters=WARD)
    assert_allclose(errors(fit), LIFELINES["clustered"], 1e-4)


@given(st.floats(1e-6, 1e4))
def test_sampling_weights_of_any_scale_get_the_sandwich(scale):
    fit = rk.glm(X, COUNTS, family="poisson", sample_weight=scale * WEIGHTS)
    mean = np.asarray(fit.predict(X))
    scores = DESIGN.to_numpy().T * WEIGHTS * (COUNTS - mean)
    influences = np.linalg.solve(DESIGN.T * (WEIGHTS * mean) @ DESIGN, scores)
    assert_allclose(errors(fit), np.linalg.norm(influences, axis=1), 1e-6)


def test_traced_weights_get_the_errors_that_plain_ones_do():
    def fit(weights):
        return rk.glm(X, COUNTS, family="poisson", sample_weight=weights).standard_errors

    traced = jax.jit(fit)
    for weights in WEIGHTS, WEIGHTS.round():
        assert_allclose(traced(weights), fit(weights), 1e-6)


@pytest.mark.parametrize("robust", [None, True])
def test_rates_weighted_by_exposure_have_the_errors_of_their_counts(robust):
    peer = sm.GLM(COUNTS, DESIGN, POISSON, exposure=WEIGHTS)
    fit = rk.glm(X, COUNTS / WEIGHTS, family="poisson", sample_weight=WEIGHTS, robust=robust)
    assert_allclose(errors(fit), peer.fit(cov_type="HC0" if robust else "nonrobust").bse, 1e-6)


def test_shares_weighted_by_trials_are_their_successes_and_failures():
    trials = RNG.integers(3, 20, N)
    hits = RNG.binomial(trials, 1 / (1 + np.exp(-X.a)))
    peer = sm.GLM(np.c_[hits, trials - hits], DESIGN, sm.families.Binomial()).fit()
    options = {"family": "binomial", "sample_weight": trials}
    fit = rk.glm(X, hits / trials, **options)
    assert_allclose([fit.summary().coef, errors(fit)], [peer.params, peer.bse], 1e-6)
    assert_allclose(fit.deviance, peer.deviance)
    both = np.r_[X, X], np.repeat([1, 0], N)
    apart = rk.lasso(*both, 0.02, family="binomial", sample_weight=np.r_[hits, trials - hits])
    assert_allclose(rk.lasso(X, hits / trials, 0.02, **options).coef, apart.coef, atol=1e-4)
    with pytest.raises(rk.InputError, match="trials as sample_weight"):
        rk.glm(X, hits / trials, family="binomial")
    with pytest.raises(rk.InputError, match="no shares"):
        rk.gaussian_process(X, hits / trials, **options)


def test_a_family_of_ones_own_gets_the_sandwich():
    class Squares(rk.families.Family):
        def loss(self, eta, y):
            return (eta - y) ** 2 / 2

        def mean(self, eta):
            return eta

    fit = rk.glm(X, 30 * COUNTS, family=Squares())
    assert_allclose(errors(fit), sm.OLS(30 * COUNTS, DESIGN).fit().HC0_se, 1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_that_the_strata_absorb_has_no_test_and_changes_no_other(form):
    site = WARD % 3
    columns = form(X.assign(altitude=site**2 / 7))
    fit = rk.glm(columns, LIVES, family="cox", strata=site, robust=form is np.asarray)
    plain = sm.PHReg(LIVES[:, 0], X, LIVES[:, 1], strata=site).fit().bse
    assert_allclose(errors(fit)[:3], LIFELINES["stratified"] if form is np.asarray else plain, 1e-4)
    assert (fit.coef[3], fit.rank) == (0, 3)
    assert np.isnan(fit.summary().p_values[3])


@pytest.mark.parametrize("is_reference", [False, True])
def test_only_the_infinite_coefficients_lack_errors(is_reference):
    rare = np.arange(N) < 4
    with pytest.warns(rk.FitWarning, match="infinite"):
        fit = rk.glm(X.assign(level=rare != is_reference), COUNTS * ~rare, family="poisson")
    expected = np.r_[sm.GLM(COUNTS[4:], DESIGN[4:], POISSON).fit().bse, np.nan]
    expected[0] = np.nan if is_reference else expected[0]
    assert_allclose(errors(fit), expected, 1e-5)
