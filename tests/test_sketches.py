import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rkhs_jax import kernels, sketches
from rkhs_jax._core.precision import computing_in

X = np.random.default_rng(0).normal(size=(11, 2))
KEY = jax.random.key(0)
OBLIVIOUS = [sketches.Gaussian, sketches.Orthogonal, sketches.Subsample]


@pytest.mark.parametrize("kind", OBLIVIOUS)
def test_the_mean_of_sts_is_the_identity(kind):
    S = jax.vmap(lambda key: kind(4)(key, X))(jax.random.split(KEY, 8000))
    assert_allclose((S.mT @ S).mean(0), np.eye(11), atol=0.06)


@pytest.mark.parametrize("kind", [sketches.Orthogonal, sketches.Subsample, sketches.Pivoted])
def test_rows_are_orthogonal_at_a_prime_n(kind):
    S = kind(4)(KEY, X)
    assert_allclose(S @ S.T, 11 / 4 * np.eye(4), atol=1e-12)


@pytest.mark.parametrize("kind", [*OBLIVIOUS, sketches.Pivoted])
def test_a_key_gives_one_sketch_with_x64_on_or_off(kind):
    with computing_in("float32"):
        single = np.asarray(kind(4)(KEY, X))
    assert single.dtype == "float32"
    assert_allclose(single, kind(4)(KEY, X), atol=1e-6)


def test_pivoting_finds_an_isolated_row_and_never_repeats_one():
    rows = np.r_[np.zeros((199, 1)), [[50.0]]]
    picked = np.argmax(sketches.Pivoted(5)(KEY, rows, kernels.Gaussian(1.0)), axis=1)
    assert 199 in picked[:2]
    assert len(set(picked.tolist())) == 5


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: sketches.Gaussian(12)(KEY, X), "is 12 but there are only 11 rows.*at most 11"),
        (lambda: sketches.Gaussian(0), "at least 1"),
        (lambda: sketches.Subsample(3)(None, X), "needs a key"),
        (lambda: sketches.Subsample(3)(0, X), "jax.random.key"),
        (lambda: sketches.Rows([0, 11])(None, X), "11 rows; got 11"),
        (lambda: sketches.Rows([0.5]), "row numbers"),
        (lambda: sketches.Matrix(np.ones((11, 3)))(None, X), r"\(m, 11\)"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
