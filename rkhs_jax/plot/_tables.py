"""Figures of a selection or a predictor."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.errors import InputError
from .._core.text import Pending, Remarks, quoted
from .._tables.cells import spelled
from .._tables.frames import TableLike, TargetLike, find_column
from .._tables.times import ISO
from .._tables.variables import Category, Number
from .._workflows.predictor.result import Predictor
from .._workflows.selection.result import Selection
from ._checks import predictions
from ._style import FAINT, MAIN, as_label, bars, new_figure, placeholder, styled

Result = Selection | Predictor
_ROWS, _STEPS, _PANELS, _LEVELS, _CLASSES = 100, 30, 6, 12, 10


def _predictor(result: object) -> Any:
    if not isinstance(result, Result):
        raise InputError(
            f"This needs the result of select, regress or classify; got {type(result).__name__}."
        )
    return result.predictor if isinstance(result, Selection) else result


def importance(result: Result, *, ax: Axes | None = None) -> Axes:
    """The twenty most important columns."""
    _predictor(result)
    if not result.importance.any():
        return placeholder(styled(ax), "No column was chosen")
    ax = bars(styled(ax), result.names, result.importance)
    ax.set_xlabel("Importance (standardised slope)")
    return ax


def interactions(result: Result, *, ax: Axes | None = None) -> Axes:
    """The strongest pairs of columns."""
    pairs = _predictor(result).interactions
    if not pairs:
        return placeholder(styled(ax), "No interaction stands out")
    labels = [
        " × ".join(name if len(name) <= 16 else f"{name[:9]}…{name[-6:]}" for name in p)
        for p in pairs
    ]
    ax = bars(styled(ax), labels, np.array(list(pairs.values())), width=36)
    ax.set_xlabel("Interaction (standardised second slope)")
    return ax


def effect(result: Result, X: TableLike, column: str, *, ax: Axes | None = None) -> Axes:
    """The prediction as one column varies: faintly for some rows of X, and their mean."""
    model = _predictor(result)
    schema, name = model._schema, find_column(column, model.names, "column")
    variable = next((each for each in schema.variables if each.name == name), None)
    if variable is None:
        raise InputError(f"The model does not use the column {quoted(name)}.")
    table, ax = schema.columns_of(X), styled(ax)
    rows = schema.encode(table.iloc[:: -(-len(table) // _ROWS)], Pending(), aligned=True)
    if isinstance(variable, Category):
        common = np.sort(np.argsort(variable.shares)[-_LEVELS:])
        levels = [variable.levels[i] for i in common]
        places, codes = np.arange(len(levels)), variable.encode(common)
        labels = [as_label(level or "(empty)", 12) for level in levels]
        ax.set_xticks(
            places,
            labels,
            rotation=30 * (len(levels) > 2),
            ha="right" if len(levels) > 2 else "center",
        )
    else:
        places, codes = _along(variable, table.loc[:, name])
    first = schema.firsts[schema.variables.index(variable)]
    varied = np.repeat(rows[None], len(codes), axis=0)
    varied[:, :, first : first + variable.width] = codes[:, None]
    curves = model._smooth_predictions(varied.reshape(-1, rows.shape[1]))
    curves = curves.reshape(len(codes), len(rows), -1)
    style = {"linewidth": 2.2, "marker": "o" * (len(places) < _STEPS // 2)}
    if curves.shape[2] == 1:
        ax.plot(places, curves[:, ::3, 0], color=FAINT, linewidth=0.5)
        ax.plot(places, curves.mean(1)[:, 0], color=MAIN, **style)
    else:
        for each in np.sort(np.argsort(-curves.mean((0, 1)))[:_CLASSES]):
            ax.plot(
                places, curves.mean(1)[:, each], label=as_label(model.classes[each], 14), **style
            )
        ax.legend(frameon=False, fontsize="x-small", ncols=2)
    ax.set(xlabel=as_label(name, 36), ylabel=as_label(_predicted(model), 36))
    if model.family == "cox":
        ax.set_yscale("log")
    if places.dtype.kind == "M":
        ax.tick_params(axis="x", labelrotation=30)
    return ax


def _predicted(model: Any) -> str:
    if model.family == "binomial":
        return f"P({model.target} = {spelled(model.classes[1])})"
    if model.family == "poisson" and model._exposure is not None:
        return f"{model.target} per {model._exposure}"
    return {"multinomial": "Probability", "cox": "Relative hazard"}.get(
        model.family
    ) or model.target


def _along(variable: Number, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Places on the axis, and their encoded values."""
    values = variable.read(column, Remarks())
    values = np.append(values[~np.isnan(values)], variable.median)
    places = np.unique(values)
    if len(places) > _STEPS:
        places = np.linspace(np.quantile(values, 0.01), np.quantile(values, 0.99), _STEPS)
    kind, form = variable.quantity.kind, variable.quantity.date_format or ""
    is_date = kind == "date" or column.dtype.kind == "M" or "%y" in form.lower() or form == ISO
    return places.astype("datetime64[s]") if is_date else places, variable.encode(places)


def effects(result: Result, X: TableLike, *, ax: Any = None) -> np.ndarray:
    """`effect` for the most important columns: six, or one for each of the axes in `ax`."""
    model = _predictor(result)
    ranking = [i for i in np.argsort(-result.importance, kind="stable") if result.importance[i] > 0]
    if ax is None:
        count = max(min(len(ranking), _PANELS), 1)
        shape = -(-count // 3), min(count, 3)
        ax = new_figure(3.3 * shape[1], 2.8 * shape[0]).subplots(*shape, sharey=True)
    axes = np.ravel(ax)
    for panel, index in zip(axes, ranking, strict=False):
        effect(model, X, model.names[index], ax=panel)
    for panel in axes[len(ranking) :]:
        panel.set_axis_off()
    return axes


def summary(
    result: Result, X: TableLike, y: TargetLike, *, figure: Figure | None = None, **columns: Any
) -> Figure:
    """One page: importances, interactions, the fit to these rows, and the main effects.

    `columns` may be the `event` or `exposure` that `predictions` takes.
    """
    count = min(np.count_nonzero(_predictor(result).importance), _PANELS)
    lines = -(-count // 3)
    figure = new_figure() if figure is None else figure
    figure.set_size_inches(13, 4.6 + 2.8 * lines)
    top, bottom = figure.subfigures(
        2, 1, squeeze=False, height_ratios=[4.2, 2.8 * lines + 0.01]
    ).flat
    left, middle, right = top.subplots(1, 3)
    importance(result, ax=left)
    interactions(result, ax=middle)
    predictions(result, X, y, ax=right, **columns).set_title("On the rows given", fontsize="medium")
    if count:
        effects(result, X, ax=bottom.subplots(lines, 3, sharey=True))
    figure.suptitle(f"What drives {as_label(result.target, 60)}", fontsize="x-large")
    return figure
