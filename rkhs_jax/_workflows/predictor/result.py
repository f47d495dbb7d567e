"""What every tuned predictor has, whatever its target."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from ..._core.checks import as_scalar
from ..._core.precision import computing_in
from ..._core.report import Report
from ..._core.text import Notices, listed, printable
from ..._models.gaussian_process.process import GaussianProcess
from ..._parts.kernels import Kernel
from ..._tables.frames import TableLike
from ..._tables.schema import Schema
from ..._tables.variables import Number
from .. import report
from .bands import BandRows
from .explanation import Explainer
from .held_out_rows import HeldOutRows
from .rows import outside

_SHOWN = 20  # Columns, which fit on a screen.
_MARGIN = 0.2  # Of a column's range. Fresh rows from the same source seldom lie further out.

Column = Float[np.ndarray, " n"]
Rows = Float[np.ndarray, "n width"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Predictor(report.OfTable):
    """Each array has one entry for every column given.

    Attributes:
        process: The Gaussian process, as from `rk.gaussian_process`, on the rows of `transform`.
            Its `predict` gives this model's numbers, probabilities, rates or hazards.
        importance: The root mean square change in the prediction when a column takes another row's
            value, over √2 and over the target's standard deviation.
        lengthscales: Of the kernel's smooth parts, in standard deviations of the warped column.
            NaN if none was learned.
        interactions: Pairs of names with the size of their joint effect in those units, the
            strongest first.
        held_out_rows: How many rows the held-out measures are from.
        rows: How many rows have a target.
        choices: The kernel, lam and sketch.
        notices: What was decided about the data, as it was logged.
        dtype: The precision of the fit and of its predictions.
    """

    process: GaussianProcess
    importance: Float[np.ndarray, " p"]
    lengthscales: Float[np.ndarray, " p"]
    interactions: dict[tuple[str, str], float]
    held_out_rows: int
    rows: int
    choices: report.Choices
    notices: tuple[str, ...]
    dtype: str
    _schema: Schema
    _ranges: Float[np.ndarray, "2 width"] | None
    _held_out: HeldOutRows | None  # For figures, as is the next.
    _design: BandRows | None
    _background: Rows | None = None  # For `explain`. None if it is the process's centres.
    _NO_BETTER = "On held-out rows the model is little or no better than one that uses no column."

    @property
    def family(self) -> str:
        """The name of the likelihood."""
        return self.process.family._name

    @property
    def kernel(self) -> Kernel:
        """That of `process`. On the rows of `transform`, it can be given as any `kernel=`."""
        return self.process.kernel

    def transform(self, X: TableLike) -> Rows:
        """The columns that the model uses, standardised, with numbers for text, dates and gaps.

        Where rows are not independent, two more follow: the number of the subject, and the time.
        """
        rows = self._schema.encode(X, notices := Notices())
        if self._ranges is not None:
            wider = self._ranges + _MARGIN * np.ptp(self._ranges, axis=0) * [[-1], [1]]
            if cells := outside(rows, wider, self._schema):
                notices.add(
                    f"Cells far outside the training range give unsure predictions: {cells}."
                )
        return np.c_[rows, self._schema.keys(X)] if self._schema.structure else rows

    def gradient(self, X: TableLike) -> Float[np.ndarray, "n p *classes"]:
        """The prediction's slope at each row, in the target's units per unit of each column.

        It is 0 for a column that the model does not use, and NaN for a category. The unit of a date
        is a second. For two classes it is the slope of the second's probability, and more
        classes put an axis last.
        """
        slopes, schema = self._slopes(self.transform(X)), self._schema
        gradient = np.zeros((len(slopes), len(self.names), *slopes.shape[2:]))
        for variable, first in zip(schema.variables, schema.firsts, strict=True):
            unit = variable.sd if isinstance(variable, Number) else np.nan
            gradient[:, self.names.index(variable.name)] = slopes[:, first] / unit
        return gradient if self.choices["kernel"] else np.zeros_like(gradient)

    def explain(self, X: TableLike, *, effort: int = 1) -> pd.DataFrame:
        """Each column's Shapley value in each row, against a sample of the training rows.

        A row's values and `base_value` sum to its linear predictor: the number itself, the log
        odds of the second class, the log rate or the log hazard. With more classes, it is each
        one's log probability, and `values[label]` is the frame for that class.

        Args:
            effort: Multiplies the time that it takes. The error of sampling falls as its root.
        """
        index = X.index if isinstance(X, pd.DataFrame) else None
        classes = getattr(self, "classes", None)
        return self._explainer.explain(self.transform(X), index, classes, effort)

    @property
    def base_value(self) -> Any:
        """The training rows' mean linear predictor: a number, or a series for several classes."""
        return self._explainer.base_value(getattr(self, "classes", None))

    def to_frame(self) -> pd.DataFrame:
        """One row per column, in the order given."""
        columns = {"importance": self.importance, "lengthscale": self.lengthscales}
        return pd.DataFrame(columns, index=pd.Index(self.names, name="column"))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.process, self._schema, self.importance, self._background)

    @property
    def _link(self) -> Any:
        return self.process._link

    def _predicted(self, rows: Rows) -> np.ndarray:
        return np.asarray(self.process.predict(rows), float)

    def _latent_and_smooth(self, rows: Rows) -> tuple[Float[np.ndarray, "n fits"], np.ndarray]:
        """The posterior means, and the predictions with no effect of a subject or a copy.

        Those would mislead a figure. Of two classes, there is only the second's probability.
        """
        with computing_in("float64"):
            f, predicted = self._smooth._linked(self._with_keys(rows))
        return np.asarray(f, float), self._second_class(np.asarray(predicted))

    def _smooth_predictions(self, rows: Rows) -> np.ndarray:
        return self._latent_and_smooth(rows)[1]

    def _slopes(self, rows: Rows) -> Float[np.ndarray, "n width *classes"]:
        """In the target's units, per unit of each encoded column."""
        with computing_in("float64"):
            slopes = self._smooth._in_batches(_slopes, self._with_keys(rows))
        return self._second_class(np.asarray(slopes))

    @property
    def _smooth(self) -> GaussianProcess:
        return replace(self.process, _link=replace(self._link, shared=None))

    def _with_keys(self, rows: Rows) -> Rows:
        """Rows that have no keys get those of a new subject, at a time that no drift reaches."""
        if self._schema.structure is None or rows.shape[1] > len(self._schema.owners):
            return rows
        return np.c_[rows, np.tile([-1, 1e18], (len(rows), 1))]

    def _second_class(self, values: np.ndarray) -> np.ndarray:
        return values[..., 1] if self.family == "binomial" else values

    def _headline(self) -> str:
        raise NotImplementedError

    def _measures(self) -> list[str]:
        raise NotImplementedError

    @property
    def _beats_the_mean(self) -> bool:
        raise NotImplementedError

    def _errors(self) -> list[str]:
        is_idle = self.choices["kernel"] is not None and not self._beats_the_mean
        return self._measures() + [self._NO_BETTER] * is_idle

    def _ranking(self) -> list[int]:
        return [i for i in np.argsort(-self.importance, kind="stable") if self.importance[i] > 0]

    def _report(self) -> Report:
        ranking = self._ranking()
        kernel, lam, sketch = (self.choices[name] for name in ("kernel", "lam", "sketch"))
        above = [f"{self._headline()}, on {self.rows:,} rows.", *self._of_rows, *self._errors()]
        if kernel:
            above.append(
                f"Kernel {kernel}; lam {lam:.2g}; {f'sketch {sketch}' if sketch else 'exact'}."
            )
        shown, rest = ranking[:_SHOWN], [printable(self.names[i]) for i in ranking[_SHOWN:]]
        table = report.importances([self.names[i] for i in shown], self.importance[shown])
        table["lengthscale"] = [report.number(self.lengthscales[i], ".3g") for i in shown]
        below = report.pairs(self.interactions) + [f"Less important: {listed(rest)}"] * bool(rest)
        return Report(above, table, below)


def _slopes(process: GaussianProcess, X: Array, patch: Array) -> Array:
    """Each prediction depends on its own row alone, so one derivative of their sum gives all."""
    link: Any = process._link
    slopes = jax.jacrev(lambda X: link(process._latent(X, patch).astype(X.dtype), X).sum(0))(X)
    return slopes if slopes.ndim == 2 else slopes.transpose(1, 2, 0)


def as_level(level: float | None) -> float | None:
    wanted = "between 0 and 1, as 0.9 is"
    return None if level is None else float(as_scalar(level, "level", lambda v: 0 < v < 1, wanted))
