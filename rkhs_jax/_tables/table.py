"""A table as standardised float64 arrays."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from .._core.splits import stratified
from .outcomes import Outcome
from .schema import Schema
from .variables import Variable

MIN_ROWS = 10  # Enough to hold out five folds.


@dataclass(frozen=True)
class Table:
    X: Float[np.ndarray, "n width"]
    y: Float[np.ndarray, " n"]  # All zero if the target is constant.
    schema: Schema
    clusters: Int[np.ndarray, " n"] | None = None  # Rows with one label are repeated measures.
    outcome: Outcome | None = None  # If the target is not plain numbers. Then y only stands for it.

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.schema.variables

    @property
    def is_short(self) -> bool:
        """Whether fitting p numbers could flatter an RMSE by over 3%, which is p / n."""
        return self.units < 30 * len(self.variables)

    @property
    def units(self) -> int:
        """How many independent rows or clusters there are."""
        return len(self.y if self.clusters is None else np.unique(self.clusters))

    def keeping(self, chosen: Bool[np.ndarray, " variables"]) -> "Table":
        names = {self.variables[index].name for index in np.flatnonzero(chosen)}
        return replace(self, X=self.X[:, chosen[self.owners]], schema=self.schema.keeping(names))

    def on_rows(self, rows: np.ndarray) -> "Table":
        clusters = None if self.clusters is None else self.clusters[rows]
        outcome = self.outcome and self.outcome.on_rows(rows)
        return Table(self.X[rows], self.y[rows], self.schema, clusters, outcome)

    def random_folds(self, folds: int, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """A random number below `folds` for each row, the same throughout a cluster.

        With no clusters, each fold gets its share of each class, and of the events.
        """
        if self.clusters is None and self.outcome:
            order = np.argsort(rng.random(len(self.y)), kind="stable")
            return np.argsort(stratified(order, self.outcome.labels)) % folds
        if self.clusters is None:
            return rng.permutation(len(self.y)) % folds
        units = pd.factorize(self.clusters)[0]  # By their first rows, so that labels do not matter.
        return (rng.permutation(units.max() + 1) % folds)[units]

    @property
    def owners(self) -> Int[np.ndarray, " width"]:
        return self.schema.owners

    @property
    def firsts(self) -> Int[np.ndarray, " variables"]:
        return self.schema.firsts
