"""The table as the search sees it: without copied rows, and on the scale of its ranks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import ndtri

from ...._tables.table import Table

Columns = tuple[int, ...]  # Variables, in rising order.

# With no noise at all, any column could lower the cost by soaking up the kernel's own misfit.
_NOISE_FLOOR = 0.15
_ROWS_PER_KURTOSIS = 200  # Each unit of excess kurtosis needs so many rows to average out.
_LIKENESS = 0.7  # The correlation at which two columns share half their variance.


@dataclass(frozen=True)
class Scores:
    X: Float[np.ndarray, "n width"]
    quantiles: Float[np.ndarray, "n width"]
    y: Float[np.ndarray, " n"]
    owners: Int[np.ndarray, " width"]
    clusters: Int[np.ndarray, " n"] | None

    @cached_property
    def count(self) -> int:
        """How many variables there are."""
        return int(self.owners[-1]) + 1

    @cached_property
    def units(self) -> Float[np.ndarray, "n width"]:
        """The quantiles, standardised. Being bounded, their products have light tails."""
        return standardised(self.quantiles)

    def columns(self, variables: Columns) -> Int[np.ndarray, " columns"]:
        first, last = (np.searchsorted(self.owners, variables, side) for side in ("left", "right"))
        return np.array([c for a, b in zip(first, last, strict=True) for c in range(a, b)], int)

    def take(self, rows: Int[np.ndarray, " rows"]) -> "Scores":
        clusters = None if self.clusters is None else self.clusters[rows]
        y = standardised(self.y[rows])
        return Scores(self.X[rows], self.quantiles[rows], y, self.owners, clusters)

    def with_shorter_tails(self, rng: np.random.Generator) -> "Scores":
        """With enough noise in the target to shorten its tails, if it is rarely far from its mean.

        Among many columns a few rare rows always lie close together in some, and a normal
        likelihood would take that for an effect.
        """
        excess = (np.mean(self.y**4) - 3) / (len(self.y) / _ROWS_PER_KURTOSIS)
        noise = np.sqrt(np.sqrt(max(excess, 1)) - 1) * rng.standard_normal(len(self.y))
        return replace(self, y=standardised(self.y + noise))

    def alike(self, variable: int, among_not: Columns) -> list[int]:
        """The three other variables that are most correlated with this one, if strongly."""
        own = self.units[:, self.columns((variable,))]
        likeness = np.zeros(self.count)
        np.maximum.at(likeness, self.owners, np.abs(own.T @ self.units).max(0) / len(own))
        likeness[list(among_not)] = 0
        return [int(j) for j in np.argsort(-likeness, kind="stable")[:3] if likeness[j] > _LIKENESS]


def standardised(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(0)
    spread = np.sqrt(np.einsum("i...,i...->...", values, values) / len(values))
    return values / np.where(spread > 1e-6, spread, np.inf).astype(values.dtype)


def as_scores(table: Table, ranks: bool, rng: np.random.Generator) -> Scores:
    """An exposure is one more variable, so that no column is chosen for standing in for it."""
    X, y, n, outcome = table.X, table.y, len(table.y), table.outcome
    owners, is_graded = table.owners, table.schema.is_graded
    exposure, event = (outcome.exposure, outcome.event) if outcome else (None, None)
    if exposure is not None:
        X = np.c_[X, standardised(np.log(exposure))]
        owners, is_graded = np.r_[owners, owners[-1] + 1], np.r_[is_graded, True]
    quantiles = (pd.DataFrame(X, copy=False).rank().to_numpy() - 0.5) / n
    if ranks:
        # Halfway between normal and uniform scores suits columns of either shape.
        X = np.where(is_graded, standardised(ndtri(quantiles) + 12**0.5 * quantiles), X)
    if ranks and exposure is None and event is None:  # Those two have scores already.
        y = ndtri((pd.Series(y).rank().to_numpy() - 0.5) / n)
    y = standardised(standardised(y) + _NOISE_FLOOR * rng.standard_normal(n))
    return Scores(X, quantiles.astype(np.float32), y, owners, table.clusters)
