import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import rkhs_jax as rk
from rkhs_jax._solvers.response import Observed, Response

from .data import deviance, table

WEIGHTS = np.random.default_rng(1).integers(0, 4, 60).astype(float)
STRATA = np.arange(60) % 3


def whole(fit):
    """The intercept first, as statsmodels has it."""
    return np.r_[fit.intercept[None], fit.coef], np.r_[fit.intercept_se[None], fit.standard_errors]


@pytest.mark.parametrize("name", ["gaussian", "binomial", "poisson", "gamma"])
def test_coefficients_errors_and_deviances_are_those_of_statsmodels(name):
    X, y, offset = table(name)
    family = getattr(sm.families, name.title())(*[sm.families.links.Log()] * (name == "gamma"))
    peer = sm.GLM(y, sm.add_constant(X), family, offset, freq_weights=WEIGHTS).fit(tol=1e-14)
    fit = rk.glm(X, y, family=name, offset=offset, sample_weight=WEIGHTS)
    assert_allclose(whole(fit), (peer.params, peer.bse), rtol=1e-6)
    found = fit.deviance, fit.null_deviance, fit.dispersion
    assert_allclose(found, (peer.deviance, peer.null_deviance, peer.scale), rtol=1e-6)
    assert_allclose(fit.predict(X, offset), peer.fittedvalues, rtol=1e-6)


def test_a_multinomial_takes_class_0_as_its_reference():
    X, y, _ = table("multinomial")
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, tol=1e-13)
    fit = rk.glm(X, y, family="multinomial")
    coef, errors = whole(fit)
    assert not (coef[:, 0].any() or errors[:, 0].any())
    assert_allclose((coef[:, 1:], errors[:, 1:]), (peer.params, peer.bse), rtol=1e-6)
    assert_allclose(fit.predict(X), peer.predict(), rtol=1e-6)


def test_cox_with_ties_strata_and_an_offset():
    X, y, offset = table("cox")
    peer = sm.PHReg(y[:, 0], X, y[:, 1], strata=STRATA, offset=offset, ties="efron").fit()
    fit = rk.glm(X, y, family="cox", strata=np.array(list("abc"))[STRATA], offset=offset)
    assert_allclose((fit.coef, fit.standard_errors), (peer.params, peer.bse), rtol=1e-6)
    assert_allclose(fit.deviance, -2 * peer.llf)
    assert fit.intercept == 0
    assert_allclose(fit.predict(X), np.exp(X @ peer.params), rtol=1e-6)


def test_huber_is_a_robust_fit_at_a_scale_of_one():
    class AtOne(sm.RLM):
        def _estimate_scale(self, *residuals):
            return 1.0

    X, y, _ = table("huber")
    peer = AtOne(y, sm.add_constant(X)).fit(conv="coefs", tol=1e-13, maxiter=500)
    assert_allclose(whole(rk.glm(X, y, family="huber")), (peer.params, peer.bse), rtol=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([1.0, 300.0]))
def test_the_partial_likelihood_is_efrons_at_any_size_of_predictor(seed, size):
    rng = np.random.default_rng(seed)
    y = np.c_[rng.integers(0, 4, 12), np.r_[1, rng.random(11) < 0.7]].astype(float)
    weights, strata = np.r_[1, rng.choice([0, 0.5, 2], 11)], rng.integers(0, 2, 12).astype(float)
    eta, packed = (
        size * rng.normal(size=12),
        Observed(np.zeros((12, 1)), strata[:, None], y).packed(),
    )
    response = Response.of(rk.families.Cox(), packed, weights, centred=False)
    expected = deviance("cox", eta, y, weights, strata).value
    assert_allclose(2 * weights.sum() * response.value(eta[:, None]), expected, atol=1e-9)
    (gradient, W), v = response.slopes(eta[:, None]), rng.normal(size=(12, 1))
    up, down = eta[:, None] + 1e-5 * v, eta[:, None] - 1e-5 * v
    assert_allclose((response.value(up) - response.value(down)) / 2e-5, gradient.T @ v, atol=1e-6)
    moved = response.slopes(up).gradient - response.slopes(down).gradient
    assert_allclose(moved / 2e-5, W.times(v), atol=1e-7)
    assert_allclose(W.gram(v.T, np.zeros(1)), v.T @ W.times(v), atol=1e-12)


def test_a_family_of_ones_own_gets_its_derivatives_from_jax():
    class Probit:
        def loss(self, eta, y):
            return -jax.scipy.special.log_ndtr((2 * y - 1) * eta)

        def mean(self, eta):
            return jax.scipy.special.ndtr(eta)

    X, y, _ = table("binomial")
    fit = rk.glm(X, y, family=Probit(), robust=False)
    peer = sm.Probit(y, sm.add_constant(X)).fit(disp=False)
    assert_allclose(whole(fit), (peer.params, peer.bse), rtol=1e-6)
    assert_allclose(fit.predict(X), peer.predict(), rtol=1e-6)


def test_a_subclass_is_fitted_by_its_own_loss():
    class Doubled(rk.families.Poisson):
        def loss(self, eta, y):
            return jnp.exp(2 * eta) - 2 * y * eta + 1e4

    X, y, _ = table("poisson")
    own, plain = rk.lasso(X, y, 0.2, family=Doubled()), rk.lasso(X, y, 0.1, family="poisson")
    assert_allclose(2 * own.coef, plain.coef, atol=1e-7)


def test_dependent_columns_share_their_coefficient_and_a_sparse_matrix_gives_the_same():
    X, y, _ = table("poisson")
    X = np.where(X > 1, X, 0)
    plain, more = rk.glm(X, y, family="poisson"), np.c_[X, X[:, 0], np.ones(60)]
    for matrix in more, sparse.csr_array(more):
        fit = rk.glm(matrix, y, family="poisson")
        assert fit.rank == 4
        assert_allclose(fit.coef[np.array([0, 4, 5])], [plain.coef[0] / 2] * 2 + [0], atol=1e-9)
        assert_allclose(fit.standard_errors[1:4], plain.standard_errors[1:])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_separation_is_not_ok_without_a_penalty(dtype):
    X, y, _ = table("binomial")
    X = X.astype(dtype)
    some = np.c_[X[:, :3], (y == 1) & (X[:, 3] > 3)].astype(dtype)  # It separates only a few rows.
    for matrix, target in (X, X[:, 0] > 1), (some, y):
        with pytest.warns(rk.FitWarning, match="separate"):
            assert rk.glm(matrix, target, family="binomial").status == rk.Status.SEPARABLE
        if dtype == "float32" and matrix is some:
            continue  # The penalised solver stops at its tolerance before that shows.
        with pytest.warns(rk.FitWarning):
            assert rk.lasso(matrix, target, [1e-3, 0], family="binomial").ok.tolist() == [
                True,
                False,
            ]
    assert rk.glm(X, y, family="binomial").ok


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("poisson", lambda y: y - 1, "never negative; got -1"),
        ("poisson", lambda y: 0 * y, "no events"),
        ("gamma", lambda y: 0 * y, "positive amounts"),
        ("binomial", lambda y: y + 1, "0 and 1.*; got 2"),
        ("binomial", lambda y: 0 * y, "only one class"),
        ("multinomial", lambda y: np.r_[3, y[1:]], "Class 3 has only one row"),
        ("multinomial", lambda y: 2 * y, "Class 1 has no rows"),
        ("cox", lambda y: y * [1, 0], "no events"),
        ("cox", lambda y: y + 1, "1 for an event"),
        ("cox", lambda y: y[:, 0], "two columns"),
    ],
)
def test_a_bad_target_names_its_cause(name, change, message):
    X, y, _ = table(name)
    for model in rk.glm, rk.lasso, rk.ridge, rk.kernel_ridge:
        with pytest.raises(rk.InputError, match=message):
            model(X, change(y), family=name)


def test_bad_options_name_their_cause():
    X, y, offset = table("poisson")
    for options, message in (
        ({"family": "poison"}, "nearest is 'poisson'"),
        ({"family": rk.families.Poisson}, "as rk.families.Poisson"),
        ({"family": "poisson", "offset": np.r_[-np.inf, offset[1:]]}, "exposure of zero"),
        ({"family": "poisson", "offset": offset[1:]}, r"shape \(60,\)"),
        ({"family": "poisson", "strata": STRATA}, "option of family"),
    ):
        with pytest.raises(rk.InputError, match=message):
            rk.glm(X, y, **options)


def test_published_logistic_and_cox_fits(shared_data):
    heart = pd.read_csv(shared_data / "saheart.csv").drop(columns=["adiposity", "typea"])
    X = heart.drop(columns="chd").assign(famhist=heart.famhist == "Present")
    fit = rk.glm(X, heart.chd, family="binomial")
    coef = [
        -4.1295997,
        0.0057607,
        0.0795256,
        0.1847793,
        0.9391855,
        -0.0345434,
        0.0006065,
        0.0425412,
    ]
    errors = [0.9641558, 0.0056326, 0.026215, 0.0574115, 0.2248691, 0.0291053, 0.004455, 0.0101749]
    assert_allclose(whole(fit)[0], coef, atol=1e-7)
    assert_allclose(whole(fit)[1], errors, rtol=1e-4)
    assert_allclose([fit.null_deviance, fit.deviance], [596.11, 483.17], atol=5e-3)

    rossi = pd.read_csv(shared_data / "rossi.csv")
    levels = {"fin": "yes", "race": "other", "wexp": "yes", "mar": "not married", "paro": "yes"}
    X = rossi.assign(**{name: rossi[name] == level for name, level in levels.items()})
    X = X[["fin", "age", "race", "wexp", "mar", "paro", "prio"]]
    fit = rk.glm(X, rossi[["week", "arrest"]], family="cox")
    assert_allclose(
        fit.coef, [-0.37942, -0.05744, -0.3139, -0.1498, 0.4337, -0.08487, 0.0915], atol=5e-6
    )
    errors = [0.19138, 0.022, 0.30799, 0.21222, 0.38187, 0.19576, 0.02865]
    assert_allclose(fit.standard_errors, errors, atol=5e-6)
    assert_allclose([fit.deviance / 2, fit.null_deviance / 2], [658.74766, 675.38063], atol=5e-6)


def test_rs_poisson_fit_with_an_offset_and_as_weighted_rates():
    x, counts, exposure = np.c_[[1, 1.5, 2, 3]], np.r_[0, 1, 2, 2], np.r_[1, 1, 2, 2]
    for fit in (
        rk.glm(x, counts, family="poisson", offset=np.log(exposure)),
        rk.glm(x, counts / exposure, family="poisson", sample_weight=exposure),
    ):
        assert_allclose(whole(fit)[0], [-1.0845508, 0.4114909], atol=1e-7)


def test_glmnets_vignettes(shared_data):
    def read(name, targets=1):
        values = pd.read_csv(shared_data / "glmnet" / f"{name}.csv").to_numpy()
        return values[:, :-targets], values[:, -targets:]

    X, y = read("poisson")
    fit = rk.lasso(X, y, 1.0, family="poisson", standardize=True)
    assert_allclose(
        [fit.intercept, *fit.coef[:4]], [0.61123, 0.4582, -0.77061, 1.34015, 0.04351], atol=5e-3
    )
    assert_allclose(fit.predict(X[:5]), [4.42634, 11.05862, 0.17816, 1.68288, 1.99345], rtol=5e-3)
    fit = rk.lasso(*read("cox", 2), 0.05, family="cox", standardize=True)
    coef = [0.37694, -0.09548, -0.13596, 0.09814, -0.11438, -0.38899, 0.24291, 0.03648]
    assert_allclose(fit.coef[:8], coef, atol=5e-3)

    X, y = read("binomial")
    top = rk.lasso(X[:70], y[:70], 1.0, family="binomial", standardize=True).lam_max
    folds, lam = [(range(70), range(70, 100))], top * np.geomspace(1, 1e-4, 5)
    options = {"family": "binomial", "standardize": True, "folds": folds}
    with warnings.catch_warnings(action="ignore"):  # The last lam is nearly separable.
        losses, ranks = (
            rk.cross_validate(rk.lasso, X, y, lam, score=s, **options) for s in ("deviance", "auc")
        )
    assert_allclose(losses.score[:3], [1.3877348, 0.8612331, 1.7948439], atol=5e-3)
    assert_allclose(1 - ranks.score[:4], [0.5, 0.90625, 0.8482143, 0.8169643], atol=1e-7)

    class AtLeast:
        convex = True

        def value(self, w, lam):
            return 0.0

        def prox(self, w, lam, step):
            return jnp.maximum(w, -1)

    fit = rk.penalized(X, y, 0.0, penalty=AtLeast(), family="binomial")
    null = rk.glm(0 * X[:, :1], y, family="binomial").deviance
    assert 1 - 200 * fit.objective / null == pytest.approx(0.7757, abs=5e-5)
