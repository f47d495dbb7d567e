"""Cheap tests of which columns could explain a residual. They only nominate, so float32 will do.

Each is a squared sum over its own sum of squares, which is about χ² whatever the noise's spread.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._core.linalg import divide, dot
from ..._core.tiles import map_tiles, sum_tiles
from ..._parts import kernels

WAVES, TRIPLE_POOL = 8, 100
_COLUMNS_PER_TILE = 256


class Screens(NamedTuple):
    waves: Float[np.ndarray, "waves width"]  # Each column alone, through cos(πk · quantile).
    pair: Float[np.ndarray, " width"]  # Each column's best product with another,
    partner: Int[np.ndarray, " width"]  # and which that is.
    triple: Float[np.ndarray, " few"]  # The best products of three,
    triples: Int[np.ndarray, "few 3"]  # and their columns.


def screen(
    quantiles: np.ndarray, units: np.ndarray, residuals: np.ndarray, real: np.ndarray
) -> Screens:
    """Rows that are not `real` must have residual 0 and units 0."""
    residuals = (residuals - residuals[real].mean()) * real
    spread = np.argsort(np.argsort(np.abs(residuals))) * real
    spread = (spread - spread[real].mean()) * real
    arrays = (np.asarray(each, np.float32) for each in (quantiles, units, residuals, spread, real))
    return jax.device_get(_screen(*arrays))


def _chi_square(products: Array, squares: Array) -> Array:
    return divide(jnp.square(products), squares)


@jax.jit
def _screen(quantiles: Array, U: Array, r: Array, spread: Array, real: Array) -> Screens:
    width, U2, r2 = U.shape[1], jnp.square(U), jnp.square(r)

    def wave(k: Array) -> Array:
        waves = jnp.cos(jnp.pi * k * quantiles)
        waves -= dot(real, waves) / real.sum()
        return _chi_square(dot(r, waves), dot(r2, jnp.square(waves)) + 1e-6)

    def best_partner(columns: Array, own: Array) -> tuple[Array, Array]:
        chi = _chi_square(dot(columns * r, U), dot(jnp.square(columns) * r2, U2))
        chi = jnp.where(own[:, None] == jnp.arange(width), 0, chi)
        return chi.max(1), chi.argmax(1)

    cost = min(width, 2**20 // _COLUMNS_PER_TILE)
    pair, partner = map_tiles(best_partner, U.T, jnp.arange(width), width=cost)

    # A column in a pure interaction moves the size of the residual, if not its mean.
    pool = jax.lax.top_k(dot(spread, U2), min(width, TRIPLE_POOL))[1]
    first, second = np.triu_indices(len(pool), 1) if width > 1 else np.zeros((2, 1), int)

    def products(r: Array, P: Array) -> tuple[Array, Array]:
        pairs, third = P.T[first] * P.T[second], r[:, None] * P
        return dot(pairs, third), dot(jnp.square(pairs), jnp.square(third))

    chi = _chi_square(*sum_tiles(products, r, U[:, pool], width=len(first)))
    chi = jnp.where(second[:, None] < np.arange(len(pool)), chi, 0)
    triple, place = jax.lax.top_k(chi.max(1), min(3, len(first)))
    triples = jnp.stack([jnp.asarray(first), jnp.asarray(second), chi.argmax(1)], axis=1)[place]
    waves = jax.lax.map(wave, jnp.arange(1, WAVES + 1, dtype=U.dtype))
    return Screens(waves, pair, partner, triple, pool[triples])  # pyright: ignore[reportArgumentType]


@jax.jit
def given(scaled: Array, units: Array, residuals: Array) -> Float[Array, " width"]:
    """How well each column explains the residual with a slope that varies with the active ones."""
    K = kernels.Gaussian(1.0).unchecked_gram(scaled, scaled).astype(units.dtype)
    V = units * residuals[:, None].astype(units.dtype)
    return divide((V * dot(K, V)).sum(0), jnp.square(V).sum(0))
