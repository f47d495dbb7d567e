"""One selection problem, kept so that it can be run again on other rows or with decoys."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from .._core.precision import computing_in
from .._core.text import Notices, Pending
from .._core.threads import one_blas_thread
from .._tables.encode import Table
from . import sufficient
from .gradient_selector import GradientOptions, select_by_gradients


@dataclass(frozen=True)
class Verdict:
    """What a method found. Indices and arrays are over the table's variables."""

    support: Bool[np.ndarray, " variables"]
    rows: int
    importance: Float[np.ndarray, " variables"] | None = None
    frequency: Float[np.ndarray, " variables"] | None = None
    evidence: dict[int, float] = field(default_factory=dict)
    stand_ins: dict[int, list[int]] = field(default_factory=dict)
    near_misses: dict[int, float] = field(default_factory=dict)
    choices: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    table: Table
    clusters: Int[np.ndarray, " n"] | None
    options: sufficient.Options | GradientOptions
    seed: int
    dtype: str

    def run(self, notices: Notices, progress: bool = False, least_rows: int = 0) -> Verdict:
        table, options = self.table, self.options
        with computing_in(self.dtype), one_blas_thread():
            if isinstance(options, GradientOptions):
                return Verdict(**select_by_gradients(table, options, self.seed, notices, progress))
            found = sufficient.select_sufficient(
                table, self.clusters, options, self.seed, least_rows
            )
        support = np.isin(np.arange(len(table.variables)), list(found.evidence))
        choices = {"level": options.level, "control": options.control, "ranks": options.ranks}
        return Verdict(support, len(table.y), choices=choices, **found._asdict())

    def on_rows(self, rows: np.ndarray) -> "Study":
        table = replace(self.table, X=self.table.X[rows], y=self.table.y[rows])
        return replace(
            self, table=table, clusters=None if self.clusters is None else self.clusters[rows]
        )

    def support_on(self, rows: np.ndarray) -> Bool[np.ndarray, " variables"]:
        return self.on_rows(rows).run(Pending(), least_rows=len(self.table.y)).support

    def random_folds(self, folds: int, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """A random number below `folds` for each row, the same throughout a cluster."""
        units = np.arange(len(self.table.y)) if self.clusters is None else self.clusters
        units = np.unique(units, return_inverse=True)[1]
        return (rng.permutation(units.max() + 1) % folds)[units]

    def frequency(self, resamples: int) -> Float[np.ndarray, " variables"]:
        """How often each variable is chosen from two thirds of the rows, as a bootstrap holds."""
        rng = np.random.default_rng([self.seed, 1])
        return np.mean(
            [self.support_on(self.random_folds(3, rng) > 0) for _ in range(resamples)], axis=0
        )

    def decoys_kept(self, decoys: int) -> int:
        """Run again beside shuffled copies of the variables, and count the copies chosen."""
        table, rng = self.table, np.random.default_rng([self.seed, 2])
        count = len(table.variables)
        models = np.resize(rng.permutation(count), decoys)
        copies = [rng.permutation(table.X[:, table.owners == model]) for model in models]
        variables = table.variables + tuple(table.variables[model] for model in models)
        padded = Table(
            np.hstack([table.X, *copies]), table.y, replace(table.schema, variables=variables)
        )
        return int(replace(self, table=padded).run(Pending()).support[count:].sum())
