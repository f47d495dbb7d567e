"""Work through the rows in tiles of bounded size."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from .device import routes

_ROWS_PER_SUM = 1000  # With fewer, adding up m × m results would cost more than making them.


def tile_rows(width: int) -> int:
    """How many rows of `width` entries make one tile."""
    return max(1, routes().tile // max(width, 1))


def tile_entries(n: int, width: int) -> int:
    """The memory that a pass over n rows takes: a tile, and the two that are made from it."""
    return 3 * width * min(n, tile_rows(width))


def pad_rows(array: Array, rows: int, mode: str = "edge") -> Array:
    """Lengthened by copies of its last row, or with `mode="constant"` by zeros."""
    return jnp.pad(array, [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1), mode=mode)


def map_tiles(function: Callable[..., Any], *arrays: Array, width: int) -> Any:
    """`function(*arrays)`, a few rows at a time, when its work takes `width` entries a row."""
    n = len(arrays[0])
    count = _tile_count(n, tile_rows(width))
    if count <= 1:
        return function(*arrays)
    results = jax.lax.map(_forgetful(function), tuple(_split(array, count) for array in arrays))
    return jax.tree.map(lambda out: out.reshape(-1, *out.shape[2:])[:n], results)


def sum_tiles(function: Callable[..., Any], share: Array, *arrays: Array, width: int) -> Any:
    """The sum of `function(share, *arrays)` over tiles. Rows added as padding have share 0."""
    count = _tile_count(len(share), max(tile_rows(width), _ROWS_PER_SUM))
    if count <= 1:
        return function(share, *arrays)
    tiles = _split(share, count, "constant"), *(_split(array, count) for array in arrays)
    on_tile = _forgetful(function)

    def add(total: Any, tile: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, on_tile(tile)), None

    shapes = jax.eval_shape(on_tile, tuple(part[0] for part in tiles))
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), tiles)[0]


def _forgetful(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """Without a checkpoint, grad would keep every tile.

    With only one, JAX before 0.12.2 would still keep them, to share among an outer loop's steps.
    """
    return jax.checkpoint(jax.checkpoint(lambda tile: function(*tile)))


def _tile_count(n: int, most_rows: int) -> int:
    """If it can be, one that divides n, so that no array is copied to be padded."""
    least = -(-n // most_rows)
    return next((count for count in range(max(least, 1), 2 * least) if n % count == 0), least)


def _split(array: Array, count: int, mode: str = "edge") -> Array:
    size = -(-len(array) // count)
    return pad_rows(array, count * size, mode).reshape(count, size, *array.shape[1:])
