"""Named coefficients, and the tests and intervals of fits with no penalty."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

import rkhs_jax as rk
from tests.models.families.data import table

PROSTATE, _ = rk.datasets.load("prostate")
X, y = PROSTATE.drop(columns="lpsa"), PROSTATE.lpsa
slow = pytest.mark.slow


def assert_same_table(fit, peer, level=0.9, rtol=1e-6):
    ours = fit.summary(level)
    low, high = np.asarray(peer.conf_int(1 - level)).T
    for found, expected in zip(
        (ours.coef, ours.standard_errors, ours.statistics, ours.p_values, ours.low, ours.high),
        (peer.params, peer.bse, peer.tvalues, peer.pvalues, low, high),
        strict=True,
    ):
        assert_allclose(np.ravel(found.T), np.ravel(expected.T), rtol=rtol, atol=1e-12)


@pytest.mark.parametrize(
    "robust", [False, *(pytest.param(f"HC{kind}", marks=slow) for kind in range(4))]
)
def test_least_squares_on_prostate_agrees_with_statsmodels(robust, tmp_path):
    fit = rk.least_squares(X, y, robust=robust)
    peer = sm.OLS(y, sm.add_constant(X)).fit(cov_type=robust or "nonrobust")
    assert_same_table(fit, peer)
    assert fit.log_likelihood == pytest.approx(peer.llf)
    frame = fit.to_frame()
    assert list(frame.index) == list(X)
    assert_allclose(frame["z" if robust else "t"], peer.tvalues[1:])
    row = next(line for line in str(fit).splitlines() if line.startswith("svi"))
    expected = [peer.params.svi, peer.bse.svi, peer.tvalues.svi, peer.pvalues.svi]
    assert_allclose(
        np.array(row.split()[1:], float), [*expected, *peer.conf_int().loc["svi"]], 0.05
    )
    rk.save(fit, tmp_path / "fit")
    assert str(rk.load(tmp_path / "fit")) == str(fit)


@pytest.mark.parametrize("robust", [pytest.param(False, marks=slow), True])
def test_logistic_regression_on_saheart_agrees_with_statsmodels(shared_data, robust):
    heart = pd.read_csv(shared_data / "saheart.csv")
    X, y = pd.get_dummies(heart.drop(columns="chd"), drop_first=True, dtype=float), heart.chd
    peer = sm.Logit(y, sm.add_constant(X)).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    assert_same_table(rk.glm(X, y, family="binomial", robust=robust), peer)


@slow
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "poisson", "gamma"])
def test_weights_and_offsets_agree_with_statsmodels_on_repeated_rows(name, robust):
    X, y, offset = table(name)
    weights = np.arange(len(y)) % 3
    rows, families = np.repeat(np.arange(len(y)), weights), sm.families
    family = families.Gamma(families.links.Log()) if name == "gamma" else None
    family = families.Poisson() if name == "poisson" else family
    peer = sm.GLM(y[rows], sm.add_constant(X[rows]), family, offset=offset[rows]).fit(
        tol=1e-14,
        cov_type="HC0" if robust else "nonrobust",
        use_t=name != "poisson" and not robust,
    )
    fit = rk.glm(X, y, family=name, offset=offset, sample_weight=weights, robust=robust)
    assert_same_table(fit, peer, rtol=1e-5)


@slow
@pytest.mark.parametrize("robust", [False, True])
def test_a_multinomial_agrees_with_statsmodels(robust):
    X, y, _ = table("multinomial")
    peer = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    fit = rk.glm(X, y, family="multinomial", robust=robust)
    assert_allclose(fit.summary().p_values, peer.pvalues, rtol=1e-6)
    assert_allclose(fit.to_frame()["standard_error", 2], peer.bse[1:, 1], rtol=1e-6)


@slow
def test_cox_agrees_with_statsmodels():
    X, y, _ = table("cox")
    assert_same_table(rk.glm(X, y, family="cox"), sm.PHReg(y[:, 0], X, y[:, 1], ties="efron").fit())


@slow
@pytest.mark.parametrize("name", ["cox", "huber"])
def test_the_sandwich_is_the_infinitesimal_jackknife(name):
    X, y, _ = table(name, n=40)
    weights, step = 1.0 + np.arange(40) % 2, 1e-5 * np.eye(40)
    options = {"family": name} | ({"strata": X[:, 3] > 1} if name == "cox" else {})

    def fit(weights, robust=False):
        return rk.glm(X, y, sample_weight=weights, robust=robust, **options)

    influence = np.array([fit(weights + h).coef - fit(weights - h).coef for h in step]) / 2e-5
    assert_allclose(fit(weights, True).standard_errors, np.sqrt(weights @ influence**2), rtol=1e-4)


@slow
def test_robust_errors_of_a_sparse_matrix_of_several_targets_and_under_jit():
    A, Y, weights = X.to_numpy(), np.c_[y, np.exp(y)], 1 + np.arange(len(y)) % 2
    rows = np.repeat(np.arange(len(y)), weights)
    expected = np.transpose([sm.OLS(t, A[rows]).fit().HC3_se for t in Y[rows].T])

    def errors(A):
        options = {"robust": "HC3", "intercept": False, "sample_weight": weights}
        return rk.least_squares(A, Y, **options).standard_errors

    assert_allclose(errors(sparse.csr_array(A)), expected, rtol=1e-6)
    assert_allclose(jax.jit(errors)(A), expected, rtol=1e-8)


def test_a_summary_says_when_its_tests_do_not_mean_what_they_seem_to():
    assert "have rank 8" in str(rk.least_squares(X.assign(again=X.age), y))
    assert str(rk.least_squares(X.rename(columns={"age": "a\x1b[2J"}), y)).count("a\\x1b[2J") == 1
    with pytest.raises(rk.InputError, match="between 0 and 1"):
        rk.least_squares(X, y).summary(95)
    with pytest.raises(rk.InputError, match="HC3"):
        rk.least_squares(X, y, robust="HC9")
    with pytest.raises(rk.InputError, match="one leverage"):
        rk.glm(X, np.c_[X.age, X.svi], family="cox", robust="HC3")


@slow
def test_separable_classes_get_no_p_values():
    with pytest.warns(rk.FitWarning):
        fit = rk.glm(X, X.age > 65, family="binomial")
    assert fit.to_frame().p_value.isna().all()
    assert "separate the classes" in str(fit)


@slow
def test_frames_label_grids_targets_classes_and_features():
    path = rk.ridge(X, pd.DataFrame({"a": y, "b": -2 * y}), [1, 0.1])
    frame = path.to_frame()
    assert (frame.columns.names, list(frame.index)) == ([None, "lam", "target"], list(X))
    assert_allclose(frame["coef", 0.1, "b"], path.coef[1, :, 1])
    assert_allclose(path[0].to_frame().coef.a, path.coef[0, :, 0])
    classes = rk.lasso(X.to_numpy(), np.arange(len(y)) // 33, 0.05, family="multinomial")
    assert classes.to_frame().coef.loc["x0", 2] == classes.coef[0, 2] != 0
    cubic = rk.ridge(X.iloc[:, :2], y, 1.0, basis=rk.bases.Polynomial(3))
    peer = PolynomialFeatures(3, include_bias=False).fit(X.iloc[:, :2]).get_feature_names_out()
    assert list(cubic.to_frame().index) == [name.replace(" ", "*") for name in peer]


@slow
@pytest.mark.filterwarnings("ignore:The best lam")
def test_ten_lines_from_a_file_to_a_group_lasso_with_named_coefficients(shared_data):
    houses = rk.read_table(shared_data / "ames.csv.gz")
    new, old = houses[::10], houses.drop(houses.index[::10])
    data = rk.encode(old, "Sale_Price")
    options = {"groups": data.groups, "standardize": True}
    tuned = rk.cross_validate(rk.group_lasso, data.X, np.log(data.y), **options)
    coef = tuned.one_se.to_frame().coef
    prices = np.exp(tuned.one_se.predict(data.transform(new)))

    assert coef["Gr_Liv_Area"] == coef.max()
    assert any(name.startswith("Neighborhood") for name in coef[coef != 0].index)
    assert set((coef != 0).groupby(data.groups).mean()) == {0, 1}
    errors = np.log(prices / new.Sale_Price.to_numpy())
    assert errors.std() < 0.5 * np.log(new.Sale_Price).std()


def test_a_table_in_its_own_units_gives_the_coefficients_of_a_formula():
    rng = np.random.default_rng(0)
    frame = X[["lcavol", "age"]].assign(
        ward=rng.choice(["east", "north", "west"], len(X)),
        smokes=rng.choice(["no", "yes"], len(X)),
        lpsa=y,
    )
    data = rk.encode(frame, "lpsa", standardize=False)
    fit = rk.least_squares(data.X, data.y)
    terms = pd.get_dummies(frame.drop(columns="lpsa"), prefix_sep="=", drop_first=True, dtype=float)
    pd.testing.assert_frame_equal(data.X, terms.astype(float), check_exact=True)
    assert_same_table(fit, peer := sm.OLS(y, sm.add_constant(terms)).fit())
    assert_allclose(fit.predict(data.transform(frame[:5])), peer.fittedvalues[:5])
    with pytest.raises(ValueError, match="New rows need the transform"):
        fit.predict(frame[:5].drop(columns="lpsa"))


@pytest.mark.parametrize("scale", [1 / np.mean(X.age**2), 1e-9, 0.37])
def test_precisions_of_any_scale_give_weighted_least_squares(scale):
    fit = rk.least_squares(X, y, sample_weight=scale * X.age**2)
    assert_same_table(fit, sm.WLS(y, sm.add_constant(X), X.age**2).fit())
