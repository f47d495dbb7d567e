"""Predictions beside what happened."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from .._core.errors import InputError
from .._core.frames import column_names
from .._core.text import Pending, quoted, silenced
from .._tables.cells import Cells, spelled
from .._tables.encode import target_values
from .._tables.frames import TableLike, TargetLike, companion, frame_and_target
from .._tables.meaning import is_empty
from .._tables.outcomes import Asked, read_outcome
from .._workflows.predictor.result import Predictor
from .._workflows.selection.result import Selection
from ._style import ACCENT, MAIN, as_label, styled

_POINTS, _BINS, _NUMBERED_CLASSES = 3000, 10, 12
_RISKS = "Lowest third", "Middle third", "Highest third"


def predictions(
    result: Any,
    X: TableLike,
    y: TargetLike,
    *,
    ax: Axes | None = None,
    event: Any = None,
    exposure: Any = None,
) -> Axes:
    """Predicted against actual, for any one fit. `y`, `event` and `exposure` may be columns' names.

    Two classes and counts get means in tenths of the rows, more classes a table of confusions, and
    survival the Kaplan–Meier curves of thirds.
    """
    frame, column = frame_and_target(X, y)
    model: Any = result.predictor if isinstance(result, Selection) else result
    is_tuned = issubclass(type(model), Predictor)
    family = (
        model.family if is_tuned else getattr(getattr(model, "family", None), "_name", "gaussian")
    )
    rows = np.flatnonzero(~is_empty(column, classes=family == "multinomial"))
    if family not in ("binomial", "multinomial", "poisson", "cox"):
        actual = target_values(column.iloc[rows], None)[:: (step := -(-len(rows) // _POINTS))]
        rows = rows[::step]
    with silenced():
        given = frame.iloc[rows] if column_names(X) is not None else frame.to_numpy()[rows]
        predicted = np.asarray(
            model._smooth_predictions(model._encoded(given)) if is_tuned else model.predict(given)
        )
    if predicted.ndim != 1 + (family == "multinomial") or len(predicted) != len(rows):
        raise InputError("predictions needs one fit of one target, such as fit[i] or tuned.best.")
    ax, column = styled(ax), column.iloc[rows]
    name = as_label(getattr(result, "target", column.name), 22)
    if family in ("binomial", "multinomial"):
        labels = [*map(spelled, model.classes if is_tuned else range(max(predicted[0].size, 2)))]
        codes = _places(column, labels) if is_tuned else column.to_numpy(int)
        if family == "multinomial":
            return _confusions(ax, codes, predicted.argmax(1), labels, name)
        return _by_tenths(ax, codes, predicted, f"share of {as_label(labels[1], 14)}")
    if family == "poisson":
        if exposure is not None or getattr(model, "_exposure", None) in frame:
            exposure = companion(
                frame, model._exposure if exposure is None else exposure, "exposure"
            )
            exposure = exposure.iloc[rows]
        outcome = read_outcome(column, Asked(family, exposure), None, Pending())
        assert outcome is not None
        return _by_tenths(
            ax, outcome.y, predicted * (1 if exposure is None else outcome.exposure), name
        )
    if family == "cox":
        if event is None:
            raise InputError("For survival, y is the time, and predictions needs event= too.")
        event = companion(frame, event, "event").iloc[rows]
        return _survival(
            ax, read_outcome(column, Asked(family, None, event), None, Pending()), predicted, name
        )
    return _scatter(ax, actual, predicted, name)  # pyright: ignore[reportPossiblyUnboundVariable]


def _places(column: pd.Series, labels: list[str]) -> np.ndarray:
    cells, places = (
        Cells.of(column),
        {label.casefold(): place for place, label in enumerate(labels)},
    )
    places |= {label: place for place, label in enumerate(labels)}
    if unknown := [
        text for text in cells.texts if text not in places and text.casefold() not in places
    ]:
        raise InputError(f"The model has no class {quoted(unknown[0])}.")
    return np.array([places.get(text, places.get(text.casefold())) for text in cells.texts])[
        cells.which
    ]


def _scatter(ax: Axes, actual: np.ndarray, predicted: np.ndarray, name: str) -> Axes:
    ax.scatter(actual, predicted, s=9, color=MAIN, alpha=min(0.6, 400 / len(actual)), linewidths=0)
    ax.axline((actual.mean(), actual.mean()), slope=1, color=ACCENT, linewidth=1)
    ax.set(xlabel=f"Actual {name}", ylabel=f"Predicted {name}")
    return ax


def _by_tenths(ax: Axes, actual: np.ndarray, predicted: np.ndarray, name: str) -> Axes:
    bins = np.array_split(np.argsort(predicted, kind="stable"), min(_BINS, len(actual)))
    x, y = ([values[rows].mean() for rows in bins] for values in (predicted, actual))
    errors = [2 * actual[rows].std() / len(rows) ** 0.5 for rows in bins]
    ax.errorbar(x, y, errors, color=MAIN, marker="o", linestyle="")
    ax.axline((x[0], x[0]), slope=1, color=ACCENT, linewidth=1)
    ax.set(xlabel=f"Predicted {name}, in tenths of the rows", ylabel=f"Actual {name}")
    return ax


def _confusions(
    ax: Axes, actual: np.ndarray, predicted: np.ndarray, labels: list[str], name: str
) -> Axes:
    k = len(labels)
    counts = np.bincount(actual * k + predicted, minlength=k * k).reshape(k, k)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    if k <= _NUMBERED_CLASSES:
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.6 else "black"
            ax.text(
                column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize="small"
            )
        ticks = range(k), [as_label(label, 12) for label in labels]
        ax.set_xticks(*ticks, rotation=30, ha="right")
        ax.set_yticks(*ticks)
    ax.set(xlabel=f"Predicted {name}", ylabel=f"Actual {name}")
    return ax


def _survival(ax: Axes, outcome: Any, risk: np.ndarray, name: str) -> Axes:
    for label, rows in zip(_RISKS, np.array_split(np.argsort(risk, kind="stable"), 3), strict=True):
        third = outcome.on_rows(rows)
        ax.step(np.r_[0, np.unique(third.y)], third.survival(), where="post", label=label)
    ax.legend(frameon=False, fontsize="small", title="Predicted hazard")
    ax.set(xlabel=name, ylabel="Share with no event yet", ylim=(0, 1.02))
    return ax
