"""The result of `select`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from .._core.report import Report
from .._core.text import Pending, listed
from .._tables.encode import Table
from .._tables.schema import Schema
from . import report
from .held_out import HeldOut, held_out
from .regress import regress_table
from .regressor import Regressor
from .study import Study

ADVICE = (
    "Selection costs accuracy here, as when many columns each help a little. "
    'Try control="fdr" (--control fdr), or predict from all the columns with regress.'
)


@dataclass(frozen=True)
class Source:
    """What the parts of a selection that are worked out on first use need."""

    study: Study
    table: Table  # The chosen columns, with all rows.
    fixed: dict[str, Any]  # Options for the predictor.


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Selection(report.OfTable):
    """Which columns drive the target. Each array has one entry for every column given.

    `regressor`, and so `predict`, `interactions` and the default method's `importance`, are worked
    out on first use. So is `held_out`.

    Attributes:
        support: Whether each column is chosen.
        evidence: The log marginal likelihood that dropping each chosen column would lose. It is
            not a p-value. It is NaN for other columns, and with gradient learning.
        stand_ins: For each chosen column, the correlated ones that would do nearly as well.
        near_misses: Columns that fell just short, with the evidence that they had.
        frequency: The share of resamples, or with gradient learning of half samples, that chose
            each column. NaN if there were none.
        decoys: How many shuffled copies were tried, of which `decoys_kept` were chosen.
        rows: How many rows were used.
        choices: The settings that the method ended up with.
        notices: What was decided on the way, as it was logged.
    """

    support: Bool[np.ndarray, " p"]
    evidence: Float[np.ndarray, " p"]
    stand_ins: dict[str, list[str]]
    near_misses: dict[str, float]
    frequency: Float[np.ndarray, " p"]
    decoys: int
    decoys_kept: int
    rows: int
    method: str
    choices: dict[str, Any]
    notices: tuple[str, ...]
    _schema: Schema
    _source: Source | None
    _known: dict[str, Any] = field(default_factory=dict)

    @property
    def selected(self) -> list[str]:
        """The chosen columns' names: by evidence or, with gradient learning, by importance."""
        return [self.names[i] for i in self._ranking() if self.support[i]]

    @property
    def regressor(self) -> Regressor:
        """`rk.regress` on the chosen columns."""

        def fit(source: Source) -> Regressor:
            study = source.study
            return regress_table(
                source.table, Pending(), seed=study.seed, dtype=study.dtype, **source.fixed
            )

        return self._once("regressor", fit)

    @property
    def importance(self) -> Float[np.ndarray, " p"]:
        """The root mean square slope, in sds of the target per sd of the column, or 0."""
        return self._known["importance"] if self.method == "gradient" else self.regressor.importance

    @property
    def interactions(self) -> dict[tuple[str, str], float]:
        """Pairs of chosen columns with their mixed second slope, the strongest first."""
        return self.regressor.interactions

    @property
    def held_out(self) -> HeldOut:
        """The prediction error `with_selection` and `without_selection`."""
        return self._once("held_out", lambda source: held_out(source.study))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """One prediction per row. A data frame needs only the chosen columns."""
        return self.regressor.predict(X, return_std)

    def to_frame(self) -> pd.DataFrame:
        """One row per column, in the order given."""
        columns = {name: getattr(self, name) for name in ("importance", "evidence", "frequency")}
        columns["stand_ins"] = [self.stand_ins.get(name, []) for name in self.names]
        index = pd.Index(self.names, name="column")
        return pd.DataFrame({"selected": self.support} | columns, index=index)

    def _once(self, name: str, work: Callable[[Source], Any]) -> Any:
        if name not in self._known:
            assert self._source is not None
            self._known[name] = work(self._source)
        return self._known[name]

    def _completed(self) -> "Selection":
        """With everything worked out, and no longer holding the table."""
        _ = self.regressor, self.held_out
        return replace(self, _source=None)

    def _ranking(self) -> np.ndarray:
        strength = self.importance if self.method == "gradient" else np.nan_to_num(self.evidence)
        return np.lexsort((-np.nan_to_num(self.frequency), -strength, ~self.support))

    def _report(self) -> Report:
        ranking = [i for i in self._ranking() if self.names[i] not in self.set_aside]
        chosen = [i for i in ranking if self.support[i]]
        names, by_gradients = [self.names[i] for i in chosen], self.method == "gradient"
        method = "gradient learning" if by_gradients else "marginal likelihood"
        headline = (
            f"{len(chosen) or 'None'} of {len(ranking):,} columns chosen for "
            f"{report.name(self.target)}, by {method} on {self.rows:,} rows."
        )
        table = report.importances(names, self.importance[chosen])
        if not by_gradients:
            table["evidence"] = [report.number(value, ".1f") for value in self.evidence[chosen]]
        if not np.isnan(self.frequency[chosen]).all():
            heading = "in half samples" if by_gradients else "in resamples"
            table[heading] = [f"{share:.0%}" for share in self.frequency[chosen]]
        if any(self.stand_ins.values()):
            table["stand-ins"] = [listed([*map(report.name, self.stand_ins[n])]) for n in names]
        others = [report.name(self.names[i]) for i in ranking[len(chosen) :]]
        below = [] if by_gradients else self._findings()
        below += [f"Not chosen: {listed(others)}"] * bool(others)
        below += [f"Decoys kept: {self.decoys_kept} of {self.decoys}"] * bool(self.decoys)
        return Report([headline], table, below)

    def _findings(self) -> list[str]:
        near = [f"{report.name(name)} ({gain:.1f})" for name, gain in self.near_misses.items()]
        errors = self.held_out
        return [
            *report.pairs(self.interactions),
            *[f"Near misses: {listed(near)}"] * bool(near),
            f"Held-out RMSE: {errors.with_selection:.4g} with selection, "
            f"{errors.without_selection:.4g} with all columns, on {errors.rows:,} rows",
            *[ADVICE] * errors.costly,
        ]
