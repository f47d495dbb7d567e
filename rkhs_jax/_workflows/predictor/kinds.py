"""The predictors of numbers, classes, counts and survival."""

from dataclasses import dataclass
from typing import Any, Literal, overload

import numpy as np
from jaxtyping import Float

from ..._core.errors import InputError
from ..._core.frames import column_names, matching
from ..._core.precision import computing_in
from ..._core.text import Notices, quoted
from ..._tables.frames import TableLike, as_frame, companion
from ..._tables.outcomes import Label, read_exposure
from .. import report
from .result import Column, Predictor, as_level
from .spread import Spread


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Regressor(Predictor):
    """A tuned predictor of numbers.

    Attributes:
        held_out_rmse: This model's error on new rows, in the target's units, as estimated from
            `held_out_rows` rows.
        mean_rmse, linear_rmse: The same for the target's mean, and for ridge regression on all the
            columns.
    """

    held_out_rmse: float
    mean_rmse: float
    linear_rmse: float
    _spread: Spread
    _NO_BETTER = "On held-out rows the model is little or no better than the target's mean."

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

    def _columns(
        self, X: TableLike, std: bool = False, level: float | None = None
    ) -> dict[str, Column]:
        level, rows, target = as_level(level), self.transform(X), self._schema.target
        columns = {"prediction": (mean := self._predicted(rows))}
        if not std and level is None:
            return columns
        standardised = (mean - target.mean) / (target.sd or 1)
        with computing_in("float64"):
            spread = target.sd * self._spread.std(rows, standardised)
        if self._link.shared is not None:
            spread *= np.sqrt(self._link.shared.variance_left(rows))
        columns |= {"std": spread} if std else {}
        if level is not None:
            low, high = self._spread.quantiles(standardised, level)
            columns["low"] = np.clip(mean + spread * low, self._link.low, mean)
            columns["high"] = np.clip(mean + spread * high, mean, self._link.high)
        return columns

    def _headline(self) -> str:
        kind = "Kernel ridge" if self.choices["kernel"] else "The mean"
        return f"{kind} for {report.name(self.target)}"

    @property
    def _beats_the_mean(self) -> bool:
        return self.held_out_r2 >= 0.01 + 4 / self.held_out_rows  # On noise, R² strays by 2 / rows.

    def _measures(self) -> list[str]:
        def error(rmse: float) -> str:
            return f"{report.plain(rmse)} (R² {round(_r2(rmse, self.mean_rmse), 3) + 0:.3f})"

        if not self.mean_rmse:
            return []
        linear = f", and a linear model {error(self.linear_rmse)}" * (self.linear_rmse >= 0)
        return [
            f"Held-out RMSE {error(self.held_out_rmse)}, on {self.held_out_rows:,} rows.",
            f"The mean has {report.plain(self.mean_rmse)}{linear}.",
        ]


def _r2(rmse: float, of_mean: float) -> float:
    return 1 - (rmse / of_mean) ** 2 if of_mean else np.nan


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class _Calibrated(Predictor):
    _loss: float  # On held-out rows: the log loss of classes, and otherwise the deviance.
    _null_loss: float

    @property
    def _beats_the_mean(self) -> bool:
        return (self._null_loss - self._loss) * self.held_out_rows >= 3

    def _only_predictions(self, std: bool, level: float | None) -> None:
        if std or level is not None:
            raise InputError("Standard deviations and intervals are for numbers and counts only.")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Classifier(_Calibrated):
    """A tuned classifier.

    Attributes:
        importance: That of the probabilities, over the standard deviation of the indicators.
        held_out_accuracy, held_out_auc: On `held_out_rows` rows. With several classes, the AUC is
            the mean of each against the rest.
        base_accuracy: That of always naming the commonest class.
    """

    held_out_accuracy: float
    held_out_auc: float
    base_accuracy: float
    _classes: tuple[Label, ...]

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted. The columns of `predict_proba` are in this order."""
        are_numbers = all(isinstance(label, int | float) for label in self._classes)
        return np.array(self._classes) if are_numbers else np.fromiter(self._classes, object)

    @property
    def held_out_log_loss(self) -> float:
        """Minus the mean log probability that new rows' classes get."""
        return self._loss

    @property
    def base_log_loss(self) -> float:
        """That of the classes' shares alone."""
        return self._null_loss

    def predict(self, X: TableLike) -> np.ndarray:
        """The likeliest class of each row. A data frame's columns are found by name."""
        return self.classes[self.predict_proba(X).argmax(1)]

    def predict_proba(self, X: TableLike) -> Float[np.ndarray, "n classes"]:
        """Each row's probability of each class, in the order of `classes`."""
        return self._predicted(self.transform(X))

    def _columns(
        self, X: TableLike, std: bool = False, level: float | None = None
    ) -> dict[str, Any]:
        self._only_predictions(std, level)
        p, labels = self.predict_proba(X), np.fromiter(map(_shown, self._classes), object)
        by_class = {f"p({label})": each for label, each in zip(labels, p.T, strict=True)}
        return {"prediction": labels[p.argmax(1)]} | by_class

    def _headline(self) -> str:
        return f"{len(self._classes)} classes of {report.name(self.target)}"

    def _measures(self) -> list[str]:
        return [
            f"Held-out log loss {self._loss:.3f}, accuracy {self.held_out_accuracy:.1%} and AUC "
            f"{self.held_out_auc:.3f}, on {self.held_out_rows:,} rows.",
            f"The classes' shares alone have {self._null_loss:.3f} and {self.base_accuracy:.1%}.",
        ]


def _shown(label: Label) -> Label:
    """A gap in a column of codes makes floats of them."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CountRegressor(_Calibrated):
    """A tuned predictor of counts.

    Attributes:
        importance: That of the count at the mean exposure.
        held_out_rmse, mean_rmse: Of this model's counts, and of those from one rate for all rows.
        overdispersion: A count of mean μ has a variance of μ + overdispersion · μ².
    """

    held_out_rmse: float
    mean_rmse: float
    overdispersion: float
    _exposure: str | None  # The name of its column.

    @property
    def held_out_deviance(self) -> float:
        """The mean Poisson deviance of new rows."""
        return self._loss

    @property
    def mean_deviance(self) -> float:
        """That of one rate for all rows."""
        return self._null_loss

    def predict(self, X: TableLike, return_std: bool = False, *, exposure: Any = None) -> Any:
        """Each row's expected count.

        Args:
            return_std: Also the standard deviation of a new count about each.
            exposure: A number, one for each row, or a column's name. By default it is the column
                that was named in the fit, if X has it, and otherwise 1, which gives a rate.
        """
        found = self._columns(X, return_std, exposure=exposure)
        return (found["prediction"], found["std"]) if return_std else found["prediction"]

    def predict_interval(
        self, X: TableLike, level: float = 0.9, *, exposure: Any = None
    ) -> tuple[Column, Column]:
        """Whole numbers that hold a new count with at least this chance, by a negative binomial."""
        found = self._columns(X, level=level, exposure=exposure)
        return found["low"], found["high"]

    def _columns(
        self, X: TableLike, std: bool = False, level: float | None = None, exposure: Any = None
    ) -> dict[str, Column]:
        level = as_level(level)
        mean = self._predicted(self.transform(X)) * self._exposures(X, exposure)
        columns = {"prediction": mean}
        if std:
            columns["std"] = np.sqrt(mean * (1 + self.overdispersion * mean))
        if level is not None:
            from scipy.stats import nbinom  # Slow to import.

            counts = nbinom(1 / self.overdispersion, 1 / (1 + self.overdispersion * mean))
            columns["low"], columns["high"] = counts.interval(level)
        return columns

    def _exposures(self, X: TableLike, given: Any) -> Column | float:
        frame = as_frame(X)
        if given is None and self._exposure is not None:
            if column_names(X) is None:
                frame = frame.set_axis(list(self.names), axis=1)
            if not matching(self._exposure, frame.columns):
                Notices().add(f"There is no column {quoted(self._exposure)}, so these are rates.")
                return 1.0
        if (given := self._exposure if given is None else given) is None or not len(frame):
            return 1.0
        if not isinstance(given, str) and np.ndim(given) == 0:
            given = np.full(len(frame), given)
        return read_exposure(companion(frame, given, "exposure", X), Notices())

    def _headline(self) -> str:
        return f"Counts of {report.name(self.target)}"

    def _measures(self) -> list[str]:
        own, null = map(report.plain, (self._loss, self._null_loss))
        explained = 1 - self._loss / self._null_loss if self._null_loss else 0
        return [
            f"Held-out deviance {own} ({explained:.1%} explained), on {self.held_out_rows:,} rows.",
            f"One rate for all has {null}.",
        ]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SurvivalRegressor(_Calibrated):
    """A tuned model of proportional hazards.

    Attributes:
        importance: That of the log hazard, which is divided by no standard deviation.
        held_out_concordance: Harrell's C, on `held_out_rows` rows.
        events: How many of those rows had an event.
    """

    held_out_concordance: float
    events: int

    def predict(self, X: TableLike) -> Column:
        """Each row's hazard, relative to that of a typical training row."""
        return self._columns(X)["prediction"]

    def _columns(
        self, X: TableLike, std: bool = False, level: float | None = None
    ) -> dict[str, Column]:
        self._only_predictions(std, level)
        return {"prediction": self._predicted(self.transform(X))}

    def _headline(self) -> str:
        return f"The hazard over {report.name(self.target)}"

    def _measures(self) -> list[str]:
        return [
            f"Held-out concordance {self.held_out_concordance:.3f}, on {self.held_out_rows:,} rows "
            f"with {self.events:,} events. Chance has 0.5."
        ]
