"""float64 data gets its float64 answer with x64 off, in arrays that float32 code can use."""

import json
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge

import rkhs_jax as rk

pytestmark = [
    pytest.mark.usefixtures("default_precision"),
    pytest.mark.filterwarnings("error::UserWarning", "ignore:The best lam"),
]
RNG = np.random.default_rng(0)
ELAPSED = np.arange(30.0)[:, None]
SECONDS = 1.7e9 + ELAPSED
y = ELAPSED[:, 0] / 10 + 0.2 * RNG.normal(size=30)


@pytest.mark.parametrize("kind", [float, np.int32])
def test_a_quintic_with_exact_coefficients_is_recovered(kind):
    powers = np.vander(np.arange(21.0), 6, increasing=True)
    fit = rk.least_squares(powers[:, 1:].astype(kind), powers.sum(1))
    assert_allclose([fit.intercept, *fit.coef], 1, rtol=1e-6)


@pytest.mark.parametrize("name", ["Longley", "Pontius", "Wampler1", "Filip", "Norris"])
def test_nist_certified_values_keep_the_digits_of_float32(shared_data, name):
    certified = json.loads((shared_data / "nist" / "certified.json").read_text())[name]
    table = pd.read_csv(shared_data / "nist" / f"{name}.csv", dtype=str).map(float)
    basis = rk.bases.Polynomial(certified["degree"] or 1)
    fit = rk.least_squares(table[certified["predictors"]], table.y, basis=basis)
    assert fit.ok
    assert_allclose([fit.intercept, *fit.coef], certified["coefficients"], rtol=1e-6)


@pytest.mark.parametrize("kind", [float, int, np.int32])
def test_times_in_seconds_are_fitted_and_predicted_as_elapsed_times_are(kind):
    fit, peer = rk.lasso(SECONDS.astype(kind), y, 1e-4), Lasso(1e-4, tol=1e-12).fit(ELAPSED, y)
    assert isinstance(fit.coef, jax.Array)
    assert fit.coef.dtype == fit.predict(SECONDS).dtype == np.float32
    assert_allclose(fit.coef, peer.coef_, rtol=1e-6)
    assert_allclose(fit.predict(SECONDS), peer.predict(ELAPSED), atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
def test_times_in_seconds_keep_their_digits_in_a_sparse_matrix(intercept):
    X = np.c_[SECONDS if intercept else 5 + ELAPSED, np.arange(30) % 4 == 0]
    for model, peer in (rk.lasso, Lasso(1e-3, tol=1e-12)), (rk.ridge, Ridge(0.03, solver="svd")):
        fit = model(sparse.csr_array(X), y, 1e-3, intercept=intercept)
        peer.set_params(fit_intercept=intercept).fit(X, y)
        assert_allclose(fit.predict(sparse.csr_array(X)), peer.predict(X), atol=1e-4)


def test_a_basis_on_its_own_refuses_what_float32_would_round_away():
    with pytest.raises(rk.InputError, match="rounds away"):
        rk.bases.Spline().fit(SECONDS)


def test_a_tuned_fit_keeps_its_digits_in_a_file_and_in_a_pickle(tmp_path):
    tuned = rk.cross_validate(rk.ridge, SECONDS, y, [1, 0.01])
    expected = Ridge(30 * float(tuned.best_lam)).fit(ELAPSED, y).predict(ELAPSED)
    rk.save(tuned, tmp_path / "tuned")
    for result in tuned, rk.load(tmp_path / "tuned"), pickle.loads(pickle.dumps(tuned)):
        assert result.score.dtype == result.best.coef.dtype == np.float32
        assert_allclose(result.best.predict(SECONDS), expected, atol=1e-6)


def test_a_kernel_fit_at_a_tiny_lam_is_right_under_the_callers_own_transforms():
    kernel, rows = rk.kernels.Gaussian(4.0), jnp.asarray(ELAPSED)
    path = rk.kernel_ridge(ELAPSED, y, [1e-9, 0.1], kernel=kernel, intercept=False)
    peer = KernelRidge(30e-9, kernel="rbf", gamma=1 / 32).fit(ELAPSED, y)
    assert_allclose(jax.jit(lambda X: path.predict(X))(rows)[0], peer.predict(ELAPSED), atol=1e-5)
    slopes = (peer.predict(ELAPSED + 1e-3) - peer.predict(ELAPSED - 1e-3)) / 2e-3
    assert_allclose(jax.grad(lambda X: path[0].predict(X).sum())(rows)[:, 0], slopes, atol=1e-3)
    as_argument = jax.jit(lambda fit, X: fit.predict(X))(path[1], rows)
    assert_allclose(as_argument, path[1].predict(ELAPSED), atol=1e-5)


def test_kernels_and_processes_tell_near_times_apart():
    K = np.exp(-cdist(ELAPSED, ELAPSED, "sqeuclidean") / 32)
    assert_allclose((kernel := rk.kernels.Gaussian(4.0)).gram(SECONDS), K, atol=1e-6)
    process = rk.gaussian_process(SECONDS, y, kernel=kernel, noise=0.1, intercept=False)
    assert_allclose(process.predict(SECONDS), K @ np.linalg.solve(K + 0.1 * np.eye(30), y))


def test_a_kernel_may_close_over_what_is_being_differentiated():
    def total(scale):
        fit = rk.kernel_ridge(ELAPSED / 30, y, 0.1, kernel=lambda x, z: scale * x @ z)
        return fit.predict(np.ones((1, 1)))[0]

    x = ELAPSED[:, 0] / 30 - 29 / 60
    expected = (1 - 29 / 60) * (x @ y) * 3 / (x @ x + 3) ** 2
    assert_allclose(jax.grad(total)(1.0), expected, rtol=1e-3)


def test_float32_data_stays_in_float32_unless_its_target_would_be_lost():
    seen = []

    def model(X, y, lam):
        seen.append(X.dtype.name)
        return rk.ridge(X, y, lam)

    rk.cross_validate(model, ELAPSED.astype("f4"), y, [1, 0.01])
    assert set(seen) == {"float32"}
    fit = rk.lasso(ELAPSED.astype("f4"), y + 1e9, 1e-4)
    assert_allclose(fit.coef, Lasso(1e-4, tol=1e-12).fit(ELAPSED, y).coef_, rtol=1e-5)
