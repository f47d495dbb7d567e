"""Stratified splits of the rows, for NumPy's arrays and traced ones alike."""

import numpy as np
from jaxtyping import Int, Shaped

from . import xp
from .types import AnyArray


def stratified(
    order: Int[AnyArray, "*splits n"],
    labels: Shaped[AnyArray, " rows"],
    parts: Shaped[np.ndarray, " n"] | None = None,
) -> Int[AnyArray, "*splits n"]:
    """The shuffled rows in `order`, sorted by label with their order kept within each label.

    Rows at evenly spaced places of the result then have their share of each label. With `parts`,
    place i goes to part `parts[i]`, and the result is one part's rows after another's.
    """
    rows = xp.take_along_axis(order, xp.argsort(labels[order], axis=-1, stable=True), -1)
    return rows if parts is None else rows[..., np.argsort(parts, kind="stable")]
