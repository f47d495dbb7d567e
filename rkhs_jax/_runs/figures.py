"""The figures in a run's folder."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import stdtrit

from ..plot._labels import as_label, as_labels
from ..plot._style import ACCENT, MAIN, MOST_BARS, bars_in_order, styled, write_png
from .plan import MEASURES
from .typeset import measure_name, names, seconds

_MOST_PANELS, _MOST_MODELS, _MOST_SETTINGS, _ACROSS = 24, 30, 10, 3  # More would be unreadable.
_TESTS = {f"test_{key}": f"Test {name}" for key, name in MEASURES.items()}
_TRAINING = {f"train_{key}": f"Training {name}" for key, name in MEASURES.items()}
_OTHERS = {"score": "Tuning score", "nonzero": "Nonzero coefficients"}


def draw_one_model(results: pd.DataFrame, folder: Path) -> None:
    """A figure of each result against lam, or else one of the columns' importances."""
    if "lam" not in results:
        means = results.groupby("column").importance.mean()
        means = means.loc[means > 0].sort_values(ascending=False, kind="stable")
        figure = Figure(figsize=(7, 4), layout="constrained")
        labels = as_labels(list(means.index[:MOST_BARS]))
        ax = bars_in_order(styled(figure.subplots()), labels, means.to_numpy())
        ax.set_xlabel("Mean importance over the run")
        return write_png(figure, folder / "importance.png")
    results = results.assign(step=results.groupby(["setting", "repeat"], sort=False).cumcount())
    errors = _TESTS if any(column in results for column in _TESTS) else _TRAINING
    for column, name in (errors | _OTHERS).items():
        if column in results:
            write_png(_curves(results, column, name), folder / f"{column}.png")


def _curves(results: pd.DataFrame, column: str, ylabel: str) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax, settings = styled(figure.subplots()), list(results.groupby("setting", sort=False))
    for name, rows in settings[:: -(-len(settings) // _MOST_SETTINGS)]:
        steps = rows.assign(value=rows[column].where(rows["ok"].astype(bool))).groupby("step")
        lam, mean = (np.asarray(steps[key].mean()) for key in ("lam", "value"))
        error = np.nan_to_num(np.asarray(steps["value"].sem()))
        ax.plot(lam, mean, marker="o" if len(lam) < 12 else "", label=as_label(name or " ", 60))
        ax.fill_between(lam, mean - error, mean + error, alpha=0.2)
    ax.set(xlabel="lam", ylabel=ylabel, xscale="log" if min(results["lam"]) > 0 else "linear")
    if len(settings) > 1:
        shown = f"Some of {len(settings)} settings" if len(settings) > _MOST_SETTINGS else None
        ax.legend(frameon=False, fontsize="small", title=shown)
    return figure


def draw_comparison(summary: pd.DataFrame, folder: Path) -> None:
    """A panel for each table, and a line in it for each model."""
    panels: dict[str, dict[str, Any]] = {}
    for row in summary.to_dict("records"):
        table, model = names(row)
        panels.setdefault(table, {})[model] = row
    shown = {k: dict(list(v.items())[:_MOST_MODELS]) for k, v in [*panels.items()][:_MOST_PANELS]}
    across = 2 if len(shown) == 4 else min(len(shown), _ACROSS)
    down, lines = -(-len(shown) // across), max(map(len, shown.values()))
    size = max(2 + 3 * across, 6.5), 0.4 + down * (1 + 0.3 * lines)
    figure, is_alike = Figure(size, layout="constrained"), len({*map(tuple, shown.values())}) == 1
    for index, (table, rows) in enumerate(shown.items()):
        ax = styled(figure.add_subplot(down, across, index + 1))
        _draw_panel(ax, rows)
        ax.set_title(as_label(table, 40), loc="left", fontsize="medium", fontweight="bold")
        ax.tick_params(axis="y", length=0, labelleft=not is_alike or index % across == 0)
    note = "Bars are 95% intervals of the paired difference from the best. Times are of one fit."
    if (count := sum(map(len, shown.values()))) < len(summary):
        note += f" The first {count:,} of {len(summary):,} rows."
    figure.supxlabel(note, fontsize="small", color="dimgray")
    for suffix in "png", "pdf":
        write_png(figure, folder / f"summary.{suffix}")


def _draw_panel(ax: Axes, rows: dict[str, Any]) -> None:
    measure = next(iter(rows.values()))["measure"]
    for place, row in enumerate(rows.values()):
        mean, colour = row.get(measure, np.nan), ACCENT if row["best"] else MAIN
        margin = row["difference_se"] * stdtrit(max(row["repeats"] - 1, 1), 0.975)
        ax.errorbar(mean, place, xerr=np.nan_to_num(margin), fmt="o", color=colour)
        if row["best"]:
            ax.axvline(mean, color=ACCENT, linewidth=0.8, zorder=0)
        if time := seconds(row.get("seconds", np.nan)):
            style = {"va": "center", "fontsize": "small", "color": "dimgray"}
            ax.text(1.02, place, f"{time} s", style, transform=ax.get_yaxis_transform())
    ax.set_yticks(range(len(rows)), [as_label(model, 40) for model in rows])
    ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=measure_name(measure))
    ax.locator_params(axis="x", nbins=4)
    ax.grid(axis="y", color="0.92")
    ax.set_axisbelow(True)
