"""A few sizes for all shapes, so that a new count of rows or columns compiles nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Array, Float

from . import xp
from .programs import is_eager, placed, reachable
from .types import SameArray


def padded_size(count: int) -> int:
    """16, 32, 64, 96, 128, 144, 160, ...: then at most an eighth more, past 1,024 a sixteenth."""
    power = 2 ** max(count - 1, 15).bit_length()
    step = min(power, 32) if power <= 128 else power // (16 if power <= 1024 else 32)
    return max(count + -count % step, 16)


def resized(array: SameArray, *sizes: int | None, mode: str = "constant") -> SameArray:
    """Its first axes cut or lengthened to these sizes: by zeros, or by its "edge"."""
    wanted = [now if size is None else size for now, size in zip(array.shape, sizes, strict=False)]
    if tuple(wanted) == array.shape[: len(wanted)]:
        return array
    array = reachable(array)[tuple(map(slice, wanted))]
    extra = [(0, size - now) for size, now in zip(wanted, array.shape, strict=False)]
    if not any(after for _, after in extra):
        return array
    return xp.pad(array, extra + [(0, 0)] * (array.ndim - len(extra)), mode=mode)  # pyright: ignore[reportReturnType]


def resized_along(array: SameArray, axis: int, size: int) -> SameArray:
    return resized(array, *[None] * (axis % array.ndim), size)


def padded_weights(weights: Any, y: Float[Array, "n ..."], size: int) -> Float[Array, " size"]:
    """With 0 for the rows that are added."""
    given: Any = np.ones(len(y), y.dtype) if weights is None else weights
    return resized(given, size)


def by_rows(program: Callable[[Array], Array], X: Float[Array, "n p"], axis: int = 0) -> Array:
    """`program(X)`, whose result has an entry for each row along `axis`."""
    if not (len(X) and is_eager(X)):
        return program(X)
    result = program(resized(X, padded_size(len(X)), mode="edge"))
    return placed(resized_along(result, axis, len(X)), like=result)
