"""The result of `regress`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._core.precision import computing_in
from .._core.report import Report
from .._core.text import Notices, listed, printable
from .._tables.schema import Schema
from . import report
from .expansion import Expansion
from .uncertainty import Spread

_SHOWN = 20


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Regressor(report.OfTable):
    """A tuned kernel ridge predictor. Each array has one entry for every column given.

    Attributes:
        importance: The root mean square slope, in standard deviations of the target per standard
            deviation of the column.
        lengthscales: In standard deviations of the warped column. NaN if none was learned.
        interactions: Pairs of names with their mixed second slope, the strongest first.
        held_out_rmse: The error on `held_out_rows` rows, each left out of the fit and of learning
            the kernel, in the target's units.
        choices: The kernel, lam and sketch.
    """

    importance: Float[np.ndarray, " p"]
    lengthscales: Float[np.ndarray, " p"]
    interactions: dict[tuple[str, str], float]
    held_out_rmse: float
    held_out_rows: int
    rows: int
    choices: dict[str, Any]
    notices: tuple[str, ...]
    dtype: str
    _schema: Schema
    _f: Expansion | None
    _spread: Spread | None

    @classmethod
    def constant(cls, spread: float, notices: tuple[str, ...], **common: Any) -> "Regressor":
        """The predictor of the mean."""
        schema: Schema = common["_schema"]
        return cls(
            **common,
            importance=np.zeros(len(schema.names)),
            lengthscales=np.full(len(schema.names), np.nan),
            interactions={},
            held_out_rmse=spread * schema.target.sd,
            held_out_rows=common["rows"],
            choices={"kernel": None, "lam": None, "sketch": None},
            notices=notices,
            _f=None,
            _spread=None,
        )

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """One prediction per row. A data frame's columns are found by name.

        With `return_std`, also the standard deviation of a new observation about each.
        """
        return self._predict(self._schema.encode(X, Notices()), return_std)

    def _predict(self, X: Float[np.ndarray, "n width"], return_std: bool) -> Any:
        target = self._schema.target
        mean, std = np.zeros(len(X)), np.full(len(X), self.held_out_rmse)
        if self._f is not None and self._spread is not None and len(X):
            with computing_in(self.dtype):
                mean = self._f(X)
                if return_std:
                    std = target.sd * np.sqrt(
                        self._spread.variance(self._f.kernel, self._f.warp(X))
                    )
        mean = target.mean + target.sd * mean
        return (mean, std) if return_std else mean

    def to_frame(self) -> pd.DataFrame:
        """One row per column, in the order given."""
        columns = {"importance": self.importance, "lengthscale": self.lengthscales}
        return pd.DataFrame(columns, index=pd.Index(self.names, name="column"))

    def _report(self) -> Report:
        ranking = [i for i in np.argsort(-self.importance, kind="stable") if self.importance[i] > 0]
        kernel, lam, sketch = (self.choices[name] for name in ("kernel", "lam", "sketch"))
        above = [
            f"{'Kernel ridge' if kernel else 'The mean'} for {report.name(self.target)}, "
            f"on {self.rows:,} rows.",
            f"Held-out RMSE {self.held_out_rmse:.4g} on {self.held_out_rows:,} rows; "
            f"the target's standard deviation is {self._schema.target.sd:.4g}.",
        ]
        if kernel:
            above.append(
                f"Kernel {kernel}; lam {lam:.2g}; {f'sketch {sketch}' if sketch else 'exact'}."
            )
        shown, rest = ranking[:_SHOWN], [printable(self.names[i]) for i in ranking[_SHOWN:]]
        table = report.importances([self.names[i] for i in shown], self.importance[shown])
        table["lengthscale"] = [report.number(self.lengthscales[i], ".3g") for i in shown]
        below = report.pairs(self.interactions) + [f"Less important: {listed(rest)}"] * bool(rest)
        return Report(above, table, below)
