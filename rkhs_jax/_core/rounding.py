"""Columns that float32 cannot hold. Each check names a column and the remedy."""

import jax
import numpy as np
from jaxtyping import Float

from .errors import InputError, is_quiet
from .frames import column_label
from .programs import reachable
from .text import listed
from .types import AnyArray

_SAMPLE = 128  # Rows. A column's typical spread needs no more.
_EPS = float(np.finfo(np.float32).eps)
_LEAST, _GREATEST = 1e-16, 1e16  # Squares of these, and their sums, are still in float32's range.
_NOTABLE = 0.01  # Of a column's spread, or of a squared lengthscale.


class NeedsFloat64(InputError):
    """A plain call catches this, and starts again in float64."""


def _refuse(problem: str) -> None:
    if not is_quiet():  # A tuner has checked all the rows.
        setting = 'jax.config.update("jax_enable_x64", True)'
        raise NeedsFloat64(f"{problem}, or use float64, after {setting}.")


def check_float32(given: AnyArray, name: str, source: object) -> None:
    """`given` is to become float32. `source` is what the user passed, for its columns' names."""
    if not given.size or given.ndim > 2 or given.dtype.kind == "b":
        return
    with jax.ensure_compile_time_eval():
        X = reachable(given).reshape(len(given), -1)
        highest, lowest = np.asarray(X.max(0), float), np.asarray(X.min(0), float)

    def which(columns: np.ndarray) -> str:
        labels = [column_label(source, int(index)) for index in np.flatnonzero(columns)]
        return name if given.ndim == 1 else f"{listed(labels, 4)} of {name}"

    largest = np.maximum(highest, -lowest)
    is_huge = (largest > _GREATEST) & np.isfinite(largest)
    if (extreme := is_huge | (largest > 0) & (largest < _LEAST)).any():
        _refuse(f"float32 cannot hold the squares of {which(extreme)}. Change its units")
    if X.dtype.itemsize > 2 and X.dtype != np.float32 and (lost := lost_in_float32(X)).any():
        _refuse(f"float32 rounds away the differences within {which(lost)}. Centre it")


def lost_in_float32(X: Float[AnyArray, "n p"]) -> np.ndarray:
    """The columns whose bulk lies so far from 0 that rounding is a notable part of its spread."""
    ordered = np.sort(_sample(X), axis=0)
    bulk = ordered[len(ordered) // 10 : len(ordered) - len(ordered) // 10]
    with np.errstate(invalid="ignore"):
        bulk = np.where(np.ptp(bulk, axis=0) > 0, bulk, ordered[[0] + [-1] * (len(bulk) - 1)])
        spread, error = np.ptp(bulk, axis=0), np.abs(bulk - bulk.astype(np.float32)).max(0)
    varies = spread > 1e-14 * np.abs(bulk).max(0)  # By more than float64's own rounding.
    return varies & (error > _NOTABLE * spread)


def check_distances(X: AnyArray, lengthscale: np.ndarray | None, source: object) -> None:
    """Distances that come from products lose what is small beside a row's own length.

    With no `lengthscale`, it is that of the median row.
    """
    offsets = np.square((rows := _sample(X)) - np.median(rows, axis=0))
    unit = (np.median(offsets.sum(1)) or np.inf) if lengthscale is None else lengthscale**2
    squares = offsets / unit
    far = _EPS * squares.sum(1) > _NOTABLE
    if far.sum() > max(1, len(rows) // 50):
        column = column_label(source, int(squares[far].mean(0).argmax()))
        _refuse(
            f"In float32, {column} of X spans too many lengthscales to tell near rows apart. "
            "Standardise it, mend its huge cells"
        )


def _sample(X: AnyArray) -> Float[np.ndarray, "rows p"]:
    with jax.ensure_compile_time_eval():
        return np.asarray(reachable(X)[:: -(-len(X) // _SAMPLE)], float)
