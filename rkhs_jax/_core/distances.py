"""Distances between rows: all of them, their median, and each row's nearest."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .linalg import dot, eps
from .tiles import map_tiles, pad_rows

_MEDIAN_ROWS = 2000
_FEW_COLUMNS = 8
_SPARE_NEIGHBORS = 4
_UNGROUPED_ROWS = 2000


def squared_distances(X: Float[Array, "n p"], Z: Float[Array, "m p"]) -> Float[Array, "n m"]:
    """‖x − z‖² for every pair, in memory n·m, and exactly 0 for equal rows."""
    p = X.shape[1]
    if p <= _FEW_COLUMNS:
        # Exact differences fuse into one loop, which beats a thin matrix product.
        terms = [jnp.square(X[:, None, j] - Z[None, :, j]) for j in range(p)]
        return sum(terms[1:], terms[0])
    centre = jax.lax.stop_gradient(Z.mean(0))
    X, Z = X - centre, Z - centre
    norms = jnp.square(X).sum(1)[:, None] + jnp.square(Z).sum(1)
    squares = norms - 2 * dot(X, Z.T)
    return jnp.where(squares <= (4 + p**0.5 / 2) * eps(X) * norms, 0, squares)


def median_rows(n: int) -> Int[np.ndarray, " rows"]:
    """At most 2,000 evenly spaced rows."""
    return np.linspace(0, n - 1, min(n, _MEDIAN_ROWS)).astype(int)


def median_squared_distance(
    X: Float[Array, "n p"], weights: Float[Array, " n"] | None = None
) -> Float[Array, ""]:
    """The median nonzero ‖x − z‖² among `median_rows`, or 1 if there is none."""
    if len(X) > _MEDIAN_ROWS:
        X, weights = jax.tree.map(lambda array: array[median_rows(len(X))], (X, weights))
    squares = _each_pair_once(squared_distances(X, X))
    mass = squares > 0
    if weights is not None:
        mass *= _each_pair_once(jnp.outer(weights, weights))
    total = mass.sum()
    lower = _lower_median(squares, mass)
    above = jnp.where((squares > lower) & (mass > 0), squares, jnp.inf).min()
    upper = jnp.where(2 * jnp.where(squares <= lower, mass, 0).sum() > total, lower, above)
    return jnp.where(total > 0, (lower + upper) / 2, 1)


def _each_pair_once(square: Float[Array, "n n"]) -> Float[Array, "half n"]:
    """The entries above the diagonal, folded into a rectangle and padded with zeros."""
    half = (len(square) + 1) // 2
    upper = jnp.triu(square, 1)
    bottom = jnp.pad(upper[half:], ((2 * half - len(square), 0), (0, 0)))
    return upper[:half] + bottom[::-1, ::-1]


def _lower_median(values: Array, mass: Array) -> Float[Array, ""]:
    """Bisect on the bits, which order as non-negative floats do. XLA's CPU sort is far slower."""
    width = jnp.finfo(values.dtype).bits
    bits = jax.lax.bitcast_convert_type(jax.lax.stop_gradient(values), jnp.dtype(f"int{width}"))
    mass = jax.lax.stop_gradient(mass)
    total = mass.sum(dtype=jnp.int32 if mass.dtype == bool else None)

    def settle_bit(step: Array, found: Array) -> Array:
        trial = found | (jnp.ones_like(found) << (width - 2 - step).astype(found.dtype))
        below = ((bits < trial) * mass).sum(dtype=total.dtype)
        return jnp.where(2 * below < total, trial, found)

    found = jax.lax.fori_loop(jnp.int32(0), width - 1, settle_bit, jnp.zeros((), bits.dtype))
    return jnp.where(bits <= found, values, 0).max()  # Read from `values`, for the derivative.


def smallest(squares: Float[Array, "n m"], k: int) -> tuple[Float[Array, "n k"], Int[Array, "n k"]]:
    """The k smallest entries of each row, and where they are."""
    # top_k is fast on a CPU only in float32, so it draws up a shortlist for the exact ranking.
    rounded = (squares / jnp.where(jnp.isfinite(squares), squares, 0).max()).astype(jnp.float32)
    rounded = jnp.where(squares == 0, 0, rounded)
    _, shortlist = jax.lax.top_k(-rounded, min(k + _SPARE_NEIGHBORS, squares.shape[1]))
    negated, order = jax.lax.top_k(-jnp.take_along_axis(squares, shortlist, 1), k)
    return -negated, jnp.take_along_axis(shortlist, order, 1)


def nearest_others(X: Float[Array, "n p"], k: int) -> Int[Array, "n k"]:
    """The indices of each row's k nearest other rows.

    Ranking costs far more than measuring, so a long table is dealt into groups. The k nearest rows
    lie in the k groups that come nearest, and only those groups' members are ranked.
    """
    n, p = X.shape
    size = max(1, int((n / k) ** 0.5 / 2)) if n > _UNGROUPED_ROWS else 1
    groups = -(-n // size)
    members = jnp.arange(size * groups).reshape(size, groups)
    layers = pad_rows(X, members.size).reshape(size, groups, p)

    def of_others(squares: Array, own: Array, index: Array) -> Array:
        return jnp.where((index == own[:, None]) | (index >= n), jnp.inf, squares)

    def nearest_groups(rows: Array, own: Array) -> Array:
        def lowered(layer: Array | int, least: Array) -> Array:
            squares = of_others(squared_distances(rows, layers[layer]), own, members[layer])
            return jnp.minimum(least, squares)

        least = jnp.full((len(rows), groups), jnp.inf, X.dtype)
        return smallest(jax.lax.fori_loop(0, size, lowered, least), k)[1]

    def nearest_members(rows: Array, own: Array, chosen: Array) -> Array:
        index = members.T[chosen].reshape(len(rows), -1)
        squares = of_others(jnp.square(rows[:, None] - X[index]).sum(2), own, index)
        return jnp.take_along_axis(index, smallest(squares, k)[1], 1)

    chosen = map_tiles(nearest_groups, X, jnp.arange(n), width=4 * groups)
    if size == 1:
        return chosen
    return map_tiles(nearest_members, X, jnp.arange(n), chosen, width=k * size * p).astype("int32")
