"""The result of `regress`."""

from dataclasses import dataclass
from typing import Literal, overload

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..._core.checks import as_scalar
from ..._core.precision import computing_in
from ..._core.report import Report
from ..._core.text import Notices, listed, printable
from ..._tables.frames import TableLike
from ..._tables.schema import Schema
from ..._tables.variables import Number
from .. import report
from .link import Link
from .mean import Mean
from .rows import outside
from .spread import Spread

NO_BETTER = "On held-out rows the model is little or no better than the target's mean."
_SHOWN = 20
_MARGIN = 0.2  # Of a column's range. Fresh rows from the same source seldom lie further out.

Column = Float[np.ndarray, " n"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Regressor(report.OfTable):
    """A tuned kernel ridge predictor. Each array has one entry for every column given.

    Attributes:
        importance: The root mean square slope, in standard deviations of the target per standard
            deviation of the column.
        lengthscales: Of the kernel's smooth parts, in standard deviations of the warped column.
            NaN if none was learned.
        interactions: Pairs of names with their mixed second slope, the strongest first.
        held_out_rmse: This model's error on new rows, in the target's units, as estimated from
            `held_out_rows` rows.
        mean_rmse, linear_rmse: The same for the target's mean, and for ridge regression on all the
            columns. `linear_rmse` is NaN in a model that an earlier release stored.
        choices: The kernel, lam and sketch.
    """

    importance: Float[np.ndarray, " p"]
    lengthscales: Float[np.ndarray, " p"]
    interactions: dict[tuple[str, str], float]
    held_out_rmse: float
    held_out_rows: int
    mean_rmse: float
    linear_rmse: float
    rows: int
    choices: report.Choices
    notices: tuple[str, ...]
    dtype: str
    _schema: Schema
    _mean: Mean | float
    _spread: Spread
    _ranges: Float[np.ndarray, "2 width"] | None

    @property
    def held_out_r2(self) -> float:
        """The share of the mean's squared error that the model saves, on held-out rows."""
        return _r2(self.held_out_rmse, self.mean_rmse)

    @overload
    def predict(self, X: TableLike, return_std: Literal[False] = False) -> Column: ...
    @overload
    def predict(self, X: TableLike, return_std: Literal[True]) -> tuple[Column, Column]: ...
    @overload
    def predict(self, X: TableLike, return_std: bool) -> Column | tuple[Column, Column]: ...
    def predict(self, X: TableLike, return_std: bool = False) -> Column | tuple[Column, Column]:
        """One prediction per row. A data frame's columns are found by name.

        With `return_std`, also the standard deviation of a new observation about each.
        """
        found = self._columns(X, std=return_std)
        return (found["prediction"], found["std"]) if return_std else found["prediction"]

    def predict_interval(self, X: TableLike, level: float = 0.9) -> tuple[Column, Column]:
        """For each row, a low and a high bound that hold a new observation with this chance."""
        found = self._columns(X, level=level)
        return found["low"], found["high"]

    def gradient(self, X: TableLike) -> Float[np.ndarray, "n p"]:
        """The prediction's slope at each row, in the target's units per unit of each column.

        It is 0 for a column that the model does not use, and NaN for a category. The unit of a date
        is a second.
        """
        rows, schema = self._encoded(X), self._schema
        gradient = np.zeros((len(rows), len(self.names)))
        if not (isinstance(self._mean, Mean) and len(rows)):
            return gradient
        with computing_in(self.dtype):
            slopes = schema.target.sd * self._mean.slopes(rows)
        for variable, first in zip(schema.variables, schema.firsts, strict=True):
            unit = variable.sd if isinstance(variable, Number) else np.nan
            gradient[:, self.names.index(variable.name)] = slopes[:, first] / unit
        return gradient

    def to_frame(self) -> pd.DataFrame:
        """One row per column, in the order given."""
        columns = {"importance": self.importance, "lengthscale": self.lengthscales}
        return pd.DataFrame(columns, index=pd.Index(self.names, name="column"))

    def _encoded(self, X: TableLike) -> Float[np.ndarray, "n width"]:
        rows = self._schema.encode(X, notices := Notices())
        if self._ranges is not None:
            wider = self._ranges + _MARGIN * np.ptp(self._ranges, axis=0) * [[-1], [1]]
            if cells := outside(rows, wider, self._schema):
                notices.add(
                    f"Cells far outside the training range give unsure predictions: {cells}."
                )
        return rows

    def _columns(
        self, X: TableLike, std: bool = False, level: float | None = None
    ) -> dict[str, Column]:
        if level is not None:
            level = float(
                as_scalar(level, "level", lambda v: 0 < v < 1, "between 0 and 1, as 0.9 is")
            )
        rows, f, sd = self._encoded(X), self._mean, self._schema.target.sd
        mean = spread = np.full(len(rows), 0 if isinstance(f, Mean) else f)
        with computing_in(self.dtype):
            if isinstance(f, Mean) and len(rows):
                mean = f.recalling(rows)
            if (std or level) and len(rows):
                spread = self._spread.std(rows, mean)
        columns = {"prediction": self._in_units(mean)} | ({"std": sd * spread} if std else {})
        if level is not None:
            low, high = (mean + spread * each for each in self._spread.quantiles(mean, level))
            columns["low"] = self._in_units(np.clip(low, self._limits[0], mean))
            columns["high"] = self._in_units(np.clip(high, mean, self._limits[1]))
        return columns

    def _in_units(self, values: Column) -> Column:
        target = self._schema.target
        # Rounding in the last digits would put a bound of 0 at 1e-15, above the rows that are 0.
        digits = 14 - int(np.ceil(np.log10(abs(target.mean) + target.sd + 1e-290)))
        found = target.mean + target.sd * values
        return np.where(np.isin(values, self._limits), np.round(found, digits), found)

    @property
    def _limits(self) -> tuple[float, float]:
        link = self._mean.link if isinstance(self._mean, Mean) else Link()
        return link.low, link.high

    def _smooth_predictions(self, rows: Float[np.ndarray, "n width"]) -> Column:
        """For figures, which would be misled by rows whose targets are recalled."""
        with computing_in(self.dtype):
            f = self._mean
            return self._in_units(f(rows) if isinstance(f, Mean) else np.full(len(rows), f))

    @property
    def _is_no_better_than_the_mean(self) -> bool:
        # On noise, R² strays from 0 by about 2 / rows.
        return isinstance(self._mean, Mean) and self.held_out_r2 < 0.01 + 4 / self.held_out_rows

    def _errors(self) -> list[str]:
        def error(rmse: float) -> str:
            return f"{report.plain(rmse)} (R² {round(_r2(rmse, self.mean_rmse), 3) + 0:.3f})"

        if not self.mean_rmse:
            return []
        linear = (
            "" if np.isnan(self.linear_rmse) else f", and a linear model {error(self.linear_rmse)}"
        )
        return [
            f"Held-out RMSE {error(self.held_out_rmse)}, on {self.held_out_rows:,} rows.",
            f"The mean has {report.plain(self.mean_rmse)}{linear}.",
            *[NO_BETTER] * self._is_no_better_than_the_mean,
        ]

    def _report(self) -> Report:
        ranking = [i for i in np.argsort(-self.importance, kind="stable") if self.importance[i] > 0]
        kernel, lam, sketch = (self.choices[name] for name in ("kernel", "lam", "sketch"))
        above = [
            f"{'Kernel ridge' if kernel else 'The mean'} for {report.name(self.target)}, "
            f"on {self.rows:,} rows.",
            *self._errors(),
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


def _r2(rmse: float, of_mean: float) -> float:
    return 1 - (rmse / of_mean) ** 2 if of_mean else np.nan
