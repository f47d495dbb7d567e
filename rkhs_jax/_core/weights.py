"""Rows with weights. A weight of 2 is a repeated row, and a weight of 0 an absent one."""

from typing import Any

import numpy as np
from jaxtyping import Array, Bool, Float

from . import xp
from .checks import as_weights, is_traced, require
from .errors import InputError, warn
from .linalg import dot

Weights = Float[Array, " n"] | None


def as_sample_weight(weights: Any, X: Float[Array, "n p"]) -> Weights:
    if weights is None:
        return None
    weights = as_weights(weights, "sample_weight", len(X), "row", X.dtype)
    require(weights, np.isfinite, "sample_weight must be finite")
    if not is_traced(weights) and not np.asarray(weights).any():
        raise InputError("sample_weight is zero for every row.")
    return weights


def warn_unless_counts(weights: Weights, result: str, least: float = 0) -> None:
    """For a `result` that depends on the weights' sum, which misleads unless they are counts."""
    if weights is None or is_traced(weights):
        return
    rows, total = np.count_nonzero(np.asarray(weights)), float(np.asarray(weights).sum())
    if total < rows / 4 or total <= least < rows or (total > 2 * rows and has_fractions(weights)):
        warn(
            f"sample_weight sums to {total:.3g} over {rows:,} rows, and {result} take that as the "
            "number of rows. Unless the weights are counts, scale them to a mean of 1."
        )


def has_fractions(values: Array) -> bool:
    """Beyond rounding, as far as can be seen."""
    return not (is_traced(values) or np.allclose(values, np.rint(np.asarray(values)), 1e-6, atol=0))


def are_valid(weights: Weights) -> Bool[Array, ""]:
    if weights is None:
        return xp.array(True)
    return (weights >= 0).all() & (weights.sum() > 0) & xp.isfinite(weights.sum())


def total(weights: Weights, X: Float[Array, "n ..."]) -> Float[Array, ""]:
    """How many rows the weights stand for."""
    return xp.full_like(X, len(X), shape=()) if weights is None else weights.sum()


def shares(weights: Weights, X: Float[Array, "n ..."]) -> Float[Array, " n"]:
    """The weights, scaled to sum to 1."""
    if weights is None:
        return xp.full_like(X, 1 / len(X), shape=(len(X),))
    return weights / weights.sum()


def present_rows(X: Float[Array, "n p"], weights: Weights) -> Float[Array, "n p"]:
    """X with each row of weight 0 replaced by one that counts, so that ranges ignore it."""
    return X if weights is None else xp.where(weights[:, None] > 0, X, X[xp.argmax(weights)])


def near_mean(X: Float[Array, "n p"], weights: Weights) -> Float[Array, " p"]:
    """A constant that is the weighted mean up to rounding, and exact for a constant column."""
    X, share = xp.stop_gradient((X, shares(weights, X)))
    row = X[xp.argmax(share)]
    return row + dot(share, X - row)
