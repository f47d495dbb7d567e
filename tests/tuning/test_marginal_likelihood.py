import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import optimize, stats

import rkhs_jax as rk
from tests.models.kernel_ridge.data import KERNEL, KEY, LAMS, WEIGHTS, X, gram, y

with_and_without_a_sketch = pytest.mark.parametrize("sketch", [None, rk.sketches.Subsample(12)])


@with_and_without_a_sketch
def test_it_is_the_normal_density_at_the_likeliest_mean_and_scale(sketch):
    K = gram(X, X)
    if sketch is not None:
        S = np.asarray(sketch(KEY, X))
        K = K @ S.T @ np.linalg.solve(S @ K @ S.T, S @ K)

    def density(mean, log_scale):
        covariance = np.exp(log_scale) * (K + 42 * LAMS[0] * np.eye(42))
        return stats.multivariate_normal.logpdf(y, np.full(42, mean), covariance)

    options = {"kernel": KERNEL, "sketch": sketch, "key": KEY}
    best = -optimize.minimize(lambda v: -density(*v), [0, 0]).fun
    assert_allclose(rk.marginal_likelihood(X, y, LAMS, **options)[0], best)
    plain = rk.marginal_likelihood(X, y, LAMS[0], scale=1, intercept=False, **options)
    assert_allclose(plain, density(0, 0))


def test_a_weight_is_a_repeated_row():
    rows = np.repeat(np.arange(42), WEIGHTS.astype(int))
    weighted = rk.marginal_likelihood(X, y, 0.01, sample_weight=WEIGHTS)
    assert_allclose(weighted, rk.marginal_likelihood(X[rows], y[rows], 0.01))


@with_and_without_a_sketch
def test_its_derivatives_agree_with_finite_differences(sketch):
    @jax.jit
    def evidence(log_lam, log_scales):
        kernel = rk.kernels.Matern52(jnp.exp(log_scales))
        return rk.marginal_likelihood(X, y, jnp.exp(log_lam), kernel=kernel, sketch=sketch, key=KEY)

    for scales in [1, 2, 3], [1e-3, 2e-3, 1e-3]:
        check_grads(evidence, (-4.0, np.log(scales)), 1, ["rev"], eps=1e-5)


def test_eight_gradients_on_fifty_thousand_rows_are_planned_in_under_two_gigabytes():
    def evidence(scale, X):
        options = {"kernel": rk.kernels.Gaussian(scale), "sketch": rk.sketches.Subsample(2000)}
        return rk.marginal_likelihood(X, X[:, 0], 1e-4, key=KEY, **options)

    shapes = [jax.ShapeDtypeStruct(shape, "float32") for shape in [(8,), (50_000, 8)]]
    program = jax.jit(jax.vmap(jax.grad(evidence), (0, None))).lower(*shapes).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2e9
