"""Each row's nearest others."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .draws import Count
from .linalg import centred, divide, dot, eps
from .tiles import map_tiles, pad_rows

_SPARE_NEIGHBORS, _SPARE_GROUPS = 4, 3
_TIE = 1e-4  # Discrete columns give ties, which no bound could rule out.


def smallest(squares: Float[Array, "n m"], k: int) -> tuple[Float[Array, "n k"], Int[Array, "n k"]]:
    """The k smallest entries of each row, and where they are."""
    # top_k is fast on a CPU only in float32, so it draws up a shortlist for the exact ranking.
    rounded = (squares / jnp.where(jnp.isfinite(squares), squares, 0).max()).astype(jnp.float32)
    rounded = jnp.where(squares == 0, 0, rounded)
    _, shortlist = jax.lax.top_k(-rounded, min(k + _SPARE_NEIGHBORS, squares.shape[1]))
    negated, order = jax.lax.top_k(-jnp.take_along_axis(squares, shortlist, 1), k)
    return -negated, jnp.take_along_axis(shortlist, order, 1)


class _Search(NamedTuple):
    bounds: Float[Array, "rows groups"]  # Infinite once a group has been measured.
    squares: Float[Array, "rows k"]
    others: Int[Array, "rows k"]


def nearest_others(X: Float[Array, "n p"], k: int, among: Count | None = None) -> Int[Array, "n k"]:
    """The indices of each row's k nearest other rows, perhaps only `among` so many at the top.

    The table is dealt into groups, and float32 products bound the distance to each from below. The
    groups that come nearest are measured exactly, until no other could hold a nearer row.
    """
    n, p = X.shape
    among = n if among is None else among
    X = jax.lax.stop_gradient(X)
    X = divide(X, 2 ** jnp.ceil(jnp.log2(jnp.abs(centred(X)).max())))  # So that float32 holds it.
    size = 2 ** int(math.log2(max(1, (n / k) ** 0.5 / 2)))
    groups = -(-n // size)
    at_once = min(k + _SPARE_GROUPS, groups)
    left, right = _factors_of_bounds(X)
    members = pad_rows(X, groups * size).reshape(groups, size, p)
    right = pad_rows(right, groups * size).T

    def search(rows: Array, left: Array, own: Array) -> Array:
        def unfinished(now: _Search) -> Array:
            return (jnp.maximum(now.bounds.min(1), 0) < (1 - _TIE) * now.squares[:, -1]).any()

        def measure(now: _Search) -> _Search:
            negated, chosen = jax.lax.top_k(-now.bounds, at_once)
            index = size * chosen[:, :, None] + jnp.arange(size, dtype=chosen.dtype)
            is_other = (index < among) & (index != own[:, None, None])
            fresh = jnp.isfinite(negated)[:, :, None] & is_other
            squares = jnp.square(rows[:, None, None] - members[chosen]).sum(3)
            squares = jnp.where(fresh, squares, jnp.inf).reshape(len(rows), -1)
            index = index.reshape(squares.shape)
            squares, best = smallest(jnp.hstack([now.squares, squares]), k)
            index = jnp.take_along_axis(jnp.hstack([now.others, index]), best, 1)
            bounds = jnp.put_along_axis(now.bounds, chosen, jnp.inf, 1, inplace=False)
            return _Search(bounds, squares, index)

        bounds = dot(left, right).reshape(len(rows), groups, size).min(2)
        bounds = jnp.where(size * jnp.arange(groups) < among, bounds, jnp.inf)
        none = jnp.full((len(rows), k), jnp.inf, X.dtype), jnp.zeros((len(rows), k), jnp.int32)
        return jax.lax.while_loop(unfinished, measure, _Search(bounds, *none)).others

    width = max(n // 3, at_once * size * p // 2)
    return map_tiles(search, X, left, jnp.arange(n), width=width)


def _factors_of_bounds(X: Float[Array, "n p"]) -> tuple[Float[Array, "n p+2"], ...]:
    """Two float32 matrices whose product is just under ‖x − z‖², however it is rounded."""
    X = centred(X).astype(jnp.float32)
    norms = (1 - (8 + X.shape[1] ** 0.5) * eps(X)) * jnp.square(X).sum(1, keepdims=True)
    ones = jnp.ones_like(norms)
    return jnp.hstack([X, norms, ones]), jnp.hstack([-2 * X, ones, norms])
