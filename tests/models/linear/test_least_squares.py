import json
from importlib import resources

import jax
import numpy as np
import pandas as pd
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LinearRegression

import rkhs_jax as rk

from .data import TALL, WIDE


@pytest.mark.parametrize("data", [TALL, WIDE], ids=["tall", "wide"])
@pytest.mark.parametrize(("weighted", "intercept"), [(False, True), (True, True), (True, False)])
def test_it_agrees_with_scikit_learn(data, weighted, intercept):
    X, y, weights = data
    weights = weights if weighted else None
    fit = rk.least_squares(X, y, sample_weight=weights, intercept=intercept)
    peer = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    assert_allclose(fit.coef, peer.coef_, atol=1e-10)
    assert_allclose(fit.intercept, peer.intercept_, atol=1e-10)
    assert fit.rank == peer.rank_


def test_the_statistics_are_those_of_the_repeated_rows():
    X, y, weights = TALL
    fit = rk.least_squares(X, y, sample_weight=weights)
    X, y = (np.repeat(part, weights.astype(int), axis=0) for part in (X, y))
    design = np.c_[np.ones(len(y)), X]
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    covariance = residuals @ residuals / (len(y) - 9) * np.linalg.inv(design.T @ design)
    assert_allclose(fit.noise_variance, residuals.var())
    assert_allclose(fit.log_likelihood, stats.norm.logpdf(residuals, 0, residuals.std()).sum())
    assert_allclose([fit.intercept_se, *fit.standard_errors], np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_singular_design_gets_the_least_norm_and_reports_its_rank(dtype):
    X, y, _ = TALL
    X = np.c_[X[:, :6], 100 * X[:, 0], X[:, 1] - X[:, 2]]
    fit = rk.least_squares(X.astype(dtype), y)
    expected = np.linalg.pinv(X - X.mean(0), 1e-10) @ y
    assert fit.rank == 6
    assert_allclose(fit.coef, expected, atol=1e-10 if dtype == "float64" else 1e-4)


@pytest.mark.parametrize("name", ["Longley", "Pontius", "Wampler1", "Filip", "Norris"])
def test_nist_certified_values(shared_data, name):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    table = pd.read_csv(shared_data / "nist" / f"{name}.csv", dtype=str).map(float)
    basis = rk.bases.Polynomial(certified["degree"] or 1)
    fit = rk.least_squares(table[certified["predictors"]], table.y, basis=basis)
    tolerance = 1e-6 if name == "Filip" else 1e-7
    assert_allclose([fit.intercept, *fit.coef], certified["coefficients"], rtol=tolerance)
    errors = [fit.intercept_se, *fit.standard_errors, fit.residual_sd]
    expected = [*certified["standard_errors"], certified["residual_sd"]]
    assert_allclose(errors, expected, rtol=tolerance, atol=1e-8 * (name == "Wampler1"))


def test_the_prostate_table_of_hastie_tibshirani_and_friedman():
    table = pd.read_csv(str(resources.files("rkhs_jax.datasets") / "data" / "prostate.csv"))
    X, train = table.drop(columns=["train", "lpsa"]), table.train == 1
    X = (X - X.mean()) / X.std()
    fit = rk.least_squares(X[train], table.lpsa[train])
    published = [2.4649, 0.6795, 0.2631, -0.1415, 0.2101, 0.3052, -0.2885, -0.0213, 0.2670]
    assert_allclose([fit.intercept, *fit.coef], published, atol=5e-5)
    error = np.mean((np.asarray(fit.predict(X[~train])) - table.lpsa[~train]) ** 2)
    assert error == pytest.approx(0.5213, abs=5e-5)


@pytest.mark.parametrize("data", [TALL, WIDE], ids=["tall", "wide"])
def test_its_derivatives_agree_with_finite_differences(data):
    X, y, _ = data
    predict = jax.jit(lambda A, b: rk.least_squares(A, b).predict(X[:3] + 1))
    check_grads(predict, (X, y), order=1, modes=["rev"], eps=1e-6)
