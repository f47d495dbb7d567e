"""The predictor's mean, in standard deviations of the target."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from ..._tables.copies import fingerprints
from ..._tables.table import Table
from .expansion import Expansion, Patched
from .link import Link

_MANY_COPIES = 0.02  # Of the rows. With fewer, new rows will seldom be copies either.


@dataclass(frozen=True)
class Mean:
    fits: Expansion | Patched
    link: Link
    # The sorted fingerprints of the training rows and their targets, if new rows may copy them.
    seen: Float[np.ndarray, "2 rows"] | None = None

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, " n"]:
        return self.link(self.fits(X))

    def slopes(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n width"]:
        return self.fits.slopes(X, self.link.slopes(self.fits(X)))

    def recalling(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, " n"]:
        """The mean, or for a copy of a training row that row's target."""
        if self.seen is None:
            return self(X)
        (known, targets), given = self.seen, fingerprints(X)
        place = np.minimum(np.searchsorted(known, given), len(known) - 1)
        return np.where(known[place] == given, targets[place], self(X))


def worth_recalling(table: Table, copies: int) -> Float[np.ndarray, "2 rows"] | None:
    """Each distinct row's target, if rows are often repeated and then nearly always whole."""
    n = len(table.y)
    if copies < _MANY_COPIES * n:
        return None
    known, which, counts = np.unique(fingerprints(table.X), return_inverse=True, return_counts=True)
    if copies < 0.9 * (n - len(known)):
        return None
    return np.stack([known, np.bincount(which, table.y) / counts])
