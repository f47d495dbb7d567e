import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

import rkhs_jax as rk

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(40, 3)), 1.5 * RNG.normal(size=(9, 3))
y = 3 + np.sin(X[:, 0]) + 0.2 * RNG.normal(size=40)
KERNEL, LAM, KEY = rk.kernels.Gaussian(1.3), 0.01, jax.random.key(0)


@pytest.mark.parametrize("intercept", [False, True])
def test_the_posterior_is_scikit_learns(intercept):
    fit = rk.kernel_ridge(X, y, LAM, kernel=KERNEL, intercept=intercept)
    scale, flat = float(y @ fit.alpha / 40), ConstantKernel(1e7 * intercept + 1e-300)
    process = GaussianProcessRegressor(
        ConstantKernel(scale) * RBF(1.3) + flat, alpha=scale * 40 * LAM, optimizer=None
    )
    mean, std = process.fit(X, y).predict(NEW, return_std=True)
    assert_allclose(fit.predict(NEW), mean, rtol=1e-5)
    assert_allclose(fit.posterior_std(NEW), std, rtol=1e-5)


@pytest.mark.parametrize("sketch", [rk.sketches.Subsample(12), rk.sketches.Gaussian(12)])
def test_a_sketch_enters_the_posterior_as_it_enters_the_fit(sketch):
    fit = rk.kernel_ridge(X, y, LAM, kernel=KERNEL, sketch=sketch, key=KEY)
    S, both = np.asarray(sketch(KEY, X)), np.r_[X, NEW]
    across = KERNEL.gram(both, X) @ S.T
    Q = across @ np.linalg.solve(S @ KERNEL.gram(X) @ S.T, across.T) + 1e7
    C = Q[:40, :40] + 40 * LAM * np.eye(40)
    variance = 1 + 1e7 - np.diag(Q[40:, :40] @ np.linalg.solve(C, Q[:40, 40:]))
    assert_allclose(fit.posterior_std(NEW) ** 2, variance * (y @ np.linalg.solve(C, y)) / 40, 1e-4)


@pytest.mark.parametrize("options", [{}, {"sketch": rk.sketches.Rows(np.arange(10))}], ids=str)
def test_grids_targets_and_weights_give_what_single_fits_do(options):
    weights, Y = np.r_[np.ones(10, int), RNG.integers(0, 3, 30)], np.c_[y, X[:, 1]]
    fit = rk.kernel_ridge(X, Y, [1, LAM], kernel=KERNEL, sample_weight=weights, **options)
    rows = np.repeat(np.arange(40), weights)
    single = rk.kernel_ridge(X[rows], Y[rows, 1], LAM, kernel=KERNEL, **options)
    found = jax.jit(lambda fit: fit.posterior_std(NEW))(fit)
    assert found.shape == fit.predict(NEW).shape
    assert_allclose(found[1, :, 1], single.posterior_std(NEW))


def test_parts_give_the_mean_of_their_variances():
    fit = rk.kernel_ridge(X, y, LAM, kernel=KERNEL, parts=2, key=KEY)
    halves = (np.isin(X[:, 0], half[:, 0]) for half in np.split(np.asarray(fit.centres), 2))
    each = [rk.kernel_ridge(X[h], y[h], LAM, kernel=KERNEL).posterior_std(NEW) for h in halves]
    assert_allclose(fit.posterior_std(NEW) ** 2, np.square(each).mean(0))


def test_the_block_likelihood_is_a_sum_of_normal_densities():
    labels = np.array(list("abc"))[RNG.integers(0, 3, 40)]
    covariance = 2 * (KERNEL.gram(X) * (labels[:, None] == labels) + 40 * LAM * np.eye(40))
    found = rk.block_likelihood(X, y, LAM, kernel=KERNEL, blocks=labels, scale=2, intercept=False)
    assert_allclose(found, multivariate_normal(cov=covariance).logpdf(y))


def test_one_block_is_the_marginal_likelihood_and_a_block_of_no_weight_is_absent():
    expected = rk.marginal_likelihood(X[:20], y[:20], [1, LAM], kernel=KERNEL)
    options = {"kernel": KERNEL, "blocks": 20, "sample_weight": np.arange(40) < 20}
    assert_allclose(rk.block_likelihood(X, y, [1, LAM], **options), expected)


def test_the_tabular_kernel_is_learned_under_jit_vmap_and_grad(optimised):
    def evidence(kernel, lam=LAM):
        return rk.block_likelihood(X, y, lam, kernel=kernel, blocks=16)

    start, value = rk.kernels.Tabular(X), jax.jit(evidence)
    slope = jax.jit(jax.grad(evidence))(start)
    assert not any(np.any(leaf) for leaf in slope.layout)
    high, low = (jax.tree.map(lambda a, b, h=h: a + h * b, start, slope) for h in (1e-6, -1e-6))
    squared_norm = sum(np.sum(leaf**2) for leaf in jax.tree.leaves(slope))
    assert_allclose((value(high) - value(low)) / 2e-6, squared_norm, rtol=1e-4)
    both = jax.tree.map(lambda *leaves: jnp.stack(leaves), high, low)
    assert_allclose(jax.vmap(evidence)(both), [value(high), value(low)], rtol=1e-12)


gram, pair = jax.jit(lambda k, A: k.gram(A)), jax.jit(lambda k, x, z: k(x, z))


@given(st.integers(0, 2**16), st.floats(-6, 6))
def test_the_tabular_kernel_is_definite_and_ignores_units(seed, magnitude):
    rng = np.random.default_rng(seed)
    A = np.c_[rng.lognormal(size=(20, 2)), rng.integers(0, 2, 20), np.ones(20)]
    kernel, B = rk.kernels.Tabular(A), 10**magnitude * (A + 5)
    K = gram(kernel, A)
    assert np.linalg.eigvalsh(K).min() > -1e-9
    assert_allclose(gram(rk.kernels.Tabular(B), B), K, atol=1e-6)
    assert_allclose(pair(kernel, A[0], A[1]), K[0, 1], atol=1e-9)
