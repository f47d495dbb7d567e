"""The `lam` argument: one value, a grid, fractions of lam_max, or None for a default grid."""

from typing import Any

import equinox as eqx
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from . import xp
from .checks import as_float, require
from .errors import InputError
from .types import AnyArray, Numbers


class Fractions(eqx.Module):
    """Values of lam relative to lam_max, which only the model can work out."""

    values: Float[AnyArray, "*grid"]


Lam = Array | Fractions
LamLike = Numbers | Fractions | None


def as_lam(lam: LamLike, dtype: DTypeLike, default: LamLike = None) -> Any:
    """Check `lam`. None stands for `default`."""
    lam = default if lam is None else lam
    if lam is None:
        return None
    if isinstance(lam, Fractions):
        return Fractions(as_lam(lam.values, dtype))
    lam = as_float(lam, "lam", dtype)
    if lam.ndim > 1 or lam.size == 0:
        raise InputError(f"lam must be a number or a 1-D grid; got shape {lam.shape}.")
    require(lam, lambda v: (v >= 0) & np.isfinite(v), "lam must be finite and not negative")
    return lam


def log_fractions(smallest: float, count: int) -> Fractions:
    """A default grid: evenly spaced in the logarithm, from lam_max down."""
    return Fractions(np.geomspace(1, smallest, count))


def absolute(lam: Lam, lam_max: Float[Array, ""]) -> Float[Array, "*grid"]:
    if not isinstance(lam, Fractions):
        return lam
    # A constant target has lam_max = 0, and its grid should still be positive and distinct.
    return xp.where(lam_max == 0, 1, lam_max) * lam.values


def size(lam: Lam | np.ndarray) -> int:
    return (lam.values if isinstance(lam, Fractions) else lam).size


def is_valid(lam: Float[Array, "*grid"]) -> Array:
    return xp.isfinite(lam) & (lam >= 0)
