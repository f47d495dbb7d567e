import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as peer

from rkhs_jax import kernels

from . import oracles

STATIONARY = [
    (kernels.Gaussian, np.inf),
    (kernels.Matern12, 0.5),
    (kernels.Matern32, 1.5),
    (kernels.Matern52, 2.5),
]
rng = np.random.default_rng(0)


@pytest.mark.parametrize("p", [3, 20])
@pytest.mark.parametrize(("kind", "nu"), STATIONARY)
def test_stationary_kernels_match_scikit_learn(kind, nu, p):
    X, scales = rng.normal(size=(9, p)), rng.uniform(1, 4, p)
    expected = peer.Matern(scales, nu=nu)(X)
    assert_allclose(kind(scales).gram(X), expected, atol=1e-13)
    assert_allclose(kind(scales)(X[0], X[1]), expected[0, 1], atol=1e-13)


def test_arithmetic_on_kernels_is_arithmetic_on_gram_matrices():
    X, Z = rng.uniform(size=(5, 1)), rng.uniform(size=(4, 1))
    kernel = np.float64(2) * kernels.Sobolev() + kernels.Linear() * kernels.Polynomial(3, 0.5)
    kernel += lambda x, z: jnp.cos(x - z)
    expected = 2 * (1 + np.minimum(X, Z.T)) + X * Z.T * (X * Z.T + 0.5) ** 3 + np.cos(X - Z.T)
    assert_allclose(kernel.gram(X, Z), expected)
    assert_allclose(kernel(X[1], Z[2]), expected[1, 2])


@pytest.mark.parametrize(
    ("kind", "second"), [(kernels.Gaussian, -1), (kernels.Matern32, -3), (kernels.Matern52, -5 / 3)]
)
@pytest.mark.parametrize("apart", [0.0, 1e-12])
def test_derivatives_are_right_where_points_coincide(kind, second, apart):
    x, z = jnp.full(1, apart), jnp.zeros(1)
    assert_allclose(jax.grad(kind(1.0))(x, z), 0, atol=1e-10)
    assert_allclose(jax.hessian(kind(1.0))(x, z), second)


@pytest.mark.parametrize("kind", [kind for kind, _ in STATIONARY])
def test_lengthscale_derivative_matches_finite_differences(kind):
    X = rng.normal(size=(6, 12))[[0, 0, 1, 2, 3, 4, 5]]

    def total(scale):
        return kind(scale).gram(X).sum()

    assert_allclose(jax.grad(total)(3.0), (total(3.00001) - total(2.99999)) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize("p", [3, 20])
def test_float32_columns_far_from_zero_keep_their_spread(p):
    X = (rng.normal(size=(30, p)) + 10_000).astype("float32")
    gram = kernels.Gaussian(3.3).gram(X)
    assert gram.dtype == "float32"
    assert_allclose(gram, oracles.gaussian(X.astype(float), X.astype(float), 3.3**2), atol=1e-5)


@pytest.mark.parametrize("kernel", [kernels.Matern32(), kernels.Linear() + (lambda x, z: x @ z)])
def test_a_gram_matrix_takes_memory_in_n_squared(kernel):
    n, p = 5000, 2000
    compiled = (
        jax.jit(lambda X: kernel.gram(X)).lower(jax.ShapeDtypeStruct((n, p), float)).compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < 4 * 8 * n * n


@pytest.mark.parametrize("shape", [(7, 2), (8, 11)])
@given(data=st.data())
def test_median_distance_is_that_of_the_distinct_pairs(shape, data):
    X = data.draw(arrays(float, shape, elements=st.integers(-3, 3))) / 3 + 100
    expected = oracles.median_square(X) if np.ptp(X, axis=0).any() else 1
    assert_allclose(kernels.median_distance(X) ** 2, expected, rtol=1e-9)


def test_median_distance_of_a_long_table_uses_evenly_spaced_rows():
    X = np.sort(rng.normal(size=(3999, 1)), axis=0)
    assert_allclose(kernels.median_distance(X) ** 2, oracles.median_square(X[::2]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: kernels.Gaussian(0), "positive"),
        (lambda: kernels.Gaussian([1, 2]).gram(np.ones((2, 3))), "2 lengthscales but X has 3"),
        (lambda: kernels.Sobolev().gram(-np.ones((2, 1))), "not negative"),
        (lambda: kernels.Sobolev().gram(np.ones((2, 2))), "one column"),
        (lambda: kernels.Polynomial(1.5), "whole number"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
