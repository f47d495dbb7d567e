"""Distances between rows, and their median."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from . import xp
from .linalg import dot, eps, own_products, typical_row
from .programs import compiled, fetched, is_eager, reachable
from .types import AnyArray

MEDIAN_ROWS = 2000  # Their two million pairs fix a median to well within 1%.
FEW_COLUMNS = 8  # Up to here, exact differences fuse into one loop that beats a matrix product.


def squared_distances(X: Float[Array, "n p"], Z: Float[Array, "m p"]) -> Float[Array, "n m"]:
    """‖x − z‖² for every pair, in memory n·m, and exactly 0 for equal rows."""
    return squared_distances_to(Z)(X)


def squared_distances_to(Z: Float[Array, "m p"]) -> Callable[[Array], Float[Array, "n m"]]:
    """For many X, with the work on Z done once."""
    centre, p = typical_row(Z), Z.shape[1]
    own_norms = xp.square(moved := Z - centre).sum(1)

    def squares(X: Float[Array, "n p"]) -> Array:
        if p <= FEW_COLUMNS and not xp.on_host(X, Z):
            terms = [jnp.square(X[:, None, j] - Z[None, :, j]) for j in range(p)]
            return sum(terms[1:], terms[0])
        is_own, left = X is Z and not xp.on_host(X), X - centre
        products = own_products(moved) if is_own else dot(left, moved.T)
        norms = xp.square(left).sum(1)[:, None] + own_norms
        found = norms - 2 * products
        return xp.where(found <= (4 + p**0.5 / 2) * eps(products) * norms, 0, found)

    return squares


def median_rows(n: int) -> Int[np.ndarray, " rows"]:
    """At most 2,000 evenly spaced rows."""
    return np.linspace(0, n - 1, min(n, MEDIAN_ROWS)).astype(int)


def median_distance(
    X: Float[AnyArray, "n p"], weights: Float[AnyArray, " n"] | None = None
) -> Float[Array, ""]:
    """The root of the median nonzero ‖x − z‖² among `median_rows`, or 1 if there is none.

    The host works it out if the call is eager, so that it needs no program.
    """
    if len(X) > MEDIAN_ROWS:
        X, weights = jax.tree.map(lambda array: array[median_rows(len(X))], reachable((X, weights)))
    if not is_eager(X, weights):
        return compiled(_median_distance)(X, weights)
    rows, weights = fetched((X, weights))
    is_even = weights is None or np.ptp(weights) == 0
    return _median_distance(rows.astype(float), None if is_even else weights).astype(X.dtype)


def _median_distance(X: Any, weights: Any) -> Array:
    squares = _each_pair_once(squared_distances(X, X))
    mass = squares > 0
    if weights is not None:
        mass = mass * _each_pair_once(xp.outer(weights, weights))
    total = mass.sum()
    lower = _lower_median(squares, mass)
    above = xp.where((squares > lower) & (mass > 0), squares, jnp.inf).min()
    upper = xp.where(2 * xp.where(squares <= lower, mass, 0).sum() > total, lower, above)
    return xp.sqrt(xp.where(total > 0, (lower + upper) / 2, 1))


def _each_pair_once(square: Float[Array, "n n"]) -> Float[Array, "half n"]:
    """The entries above the diagonal, folded into a rectangle and padded with zeros."""
    half = (len(square) + 1) // 2
    upper = xp.triu(square, 1)
    bottom = xp.pad(upper[half:], ((2 * half - len(square), 0), (0, 0)))
    return upper[:half] + bottom[::-1, ::-1]


def _lower_median(values: Array, mass: Array) -> Float[Array, ""]:
    """A program bisects on the bits, which order as non-negative floats do. Its sort is slow."""
    if xp.on_host(values, mass):
        given: Any = values[mass > 0]
        weights: Any = None if mass.dtype == bool else mass[mass > 0]
        median: Any = given.size and np.quantile(given, 0.5, method="inverted_cdf", weights=weights)
        return median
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
