import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkhs_jax._core.linalg import cross_product
from rkhs_jax._core.neighbors import nearest_others
from rkhs_jax._core.tiles import map_tiles, tile_rows

from .. import oracles


def test_tiles_that_do_not_divide_the_rows_give_the_whole_result():
    X = np.arange(23.0)
    width = tile_rows(1) // 5
    assert_allclose(map_tiles(lambda x, z: x * z, X, X + 1, width=width), X * (X + 1))


@pytest.mark.parametrize(("n", "p"), [(1500, 2), (40, 12), (2003, 9)])
def test_nearest_others_match_a_full_sort(n, p):
    X = np.random.default_rng(0).normal(size=(n, p))
    expected = oracles.squared_distances(X, X).argsort(1)[:, 1:6]
    assert_array_equal(jax.jit(nearest_others, static_argnums=1)(X, 5), expected)


AWKWARD = {
    "clusters too far apart for float32": lambda X: X + 1e6 * np.sign(X[:, :1]),
    "one dominant column": lambda X: X * [1e5, 1, 1],
    "huge": lambda X: X * 1e100,
    "tiny": lambda X: X * 1e-100,
    "ties": np.round,
    "constant": np.zeros_like,
}


@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_nearest_others_are_exact_where_float32_is_not(change):
    X = change(np.random.default_rng(0).normal(size=(601, 3)))
    squares = np.square(X[:, None] - X).sum(2) + np.diag(np.full(len(X), np.inf))
    found = np.asarray(jax.jit(nearest_others, static_argnums=1)(X, 4))
    assert_allclose(np.take_along_axis(squares, found, 1), np.sort(squares)[:, :4], rtol=1e-12)
    assert (np.diff(np.sort(found)) > 0).all()


def test_a_cross_product_in_strips_is_the_whole_product():
    A = np.random.default_rng(0).normal(size=(1100, 485))
    assert_allclose(jax.jit(cross_product)(A), A.T @ A, atol=1e-10)
