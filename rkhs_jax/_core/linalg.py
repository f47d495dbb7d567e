"""Products at full precision, and arithmetic that is safe at zero."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .device import routes

_STRIP, _SLAB = 120, 500  # Columns and rows of the thinnest products that still run at full speed.


def dot(a: Array, b: Array) -> Array:
    """`a @ b`. By default a GPU would round float32 operands to 10 bits."""
    if not (isinstance(a, jax.Array) or isinstance(b, jax.Array)):
        return a @ b
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def einsum(subscripts: str, *operands: Array) -> Array:
    return jnp.einsum(subscripts, *operands, precision=jax.lax.Precision.HIGHEST)


def cross_product(A: Float[Array, "n p"]) -> Float[Array, "p p"]:
    """AᵀA. On a CPU a large one is formed below the diagonal only, which XLA would not do."""
    n, p = A.shape
    if not routes(A).host_lapack or p < 4 * _STRIP or n < _SLAB:
        return dot(A.T, A)
    edges = np.linspace(0, p, min(p // _STRIP, 8) + 1).astype(int)

    def strips(rows: Array) -> list[Array]:
        columns = rows.T
        return [dot(columns[a:b], columns[:b].T) for a, b in itertools.pairwise(edges)]

    def add_slab(slab: Array, total: list[Array]) -> list[Array]:
        rows = jax.lax.dynamic_slice_in_dim(A, slab * _SLAB, _SLAB)
        return jax.tree.map(jnp.add, total, strips(rows))

    total = jax.lax.fori_loop(0, n // _SLAB, add_slab, strips(A[n - n % _SLAB :]))
    lower = jnp.tril(jnp.vstack([jnp.pad(s, ((0, 0), (0, p - s.shape[1]))) for s in total]))
    return lower + jnp.tril(lower, -1).T


def above_rounding(spectrum: Float[Array, " r"], size: int = 1) -> Bool[Array, " r"]:
    """Which singular values of a matrix with `size` rows or columns can be told from zero."""
    return spectrum > max(8, size**0.5) * eps(spectrum) * spectrum.max()


def eps(array: Array) -> float:
    return float(jnp.finfo(array.dtype).eps)


def all_finite(*arrays: Array) -> Bool[Array, ""]:
    return jnp.array([jnp.isfinite(array).all() for array in arrays]).all()


def divide(top: Array | float, bottom: Array) -> Array:
    """`top / bottom`, and 0 where `bottom` is 0, with finite derivatives there."""
    zero = bottom == 0
    return jnp.where(zero, 0, top / jnp.where(zero, 1, bottom))


def sqrt(square: Array) -> Array:
    """A square root that is 0, with derivative 0, where `square` is not positive."""
    zero = square <= 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, square)))


def centred(X: Float[Array, "n ..."]) -> Float[Array, "n ..."]:
    """X less its typical row. A constant column is exactly 0."""
    return X - typical_row(X)


def typical_row(X: Float[Array, "n ..."]) -> Float[Array, "..."]:
    """Tukey's median of three medians of three rows. Unlike a mean, it ignores a few huge cells."""
    rows = jax.lax.stop_gradient(X[np.linspace(0, len(X) - 1, 9).round().astype(int)])
    for _ in range(2):
        a, b, c = jnp.split(rows, 3)
        rows = jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), c))
    return rows[0]
