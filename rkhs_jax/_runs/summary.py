"""The figures of a run of one model, and the table that it prints."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .._core.text import printable
from ..plot._style import as_label, bars, styled, write_png
from .plan import MEASURES

_MOST_SETTINGS = 10
_TESTS = {f"test_{key}": f"Test {name}" for key, name in MEASURES.items()}
_TRAINING = {f"train_{key}": f"Training {name}" for key, name in MEASURES.items()}
_CURVES = _TESTS | {"score": "Tuning score", "nonzero": "Nonzero coefficients"}


def label(varied: dict[str, Any]) -> str:
    values = {key: f"{v:.4g}" if isinstance(v, float) else v for key, v in varied.items()}
    return printable(", ".join(f"{key.removeprefix('model.')} {v}" for key, v in values.items()))


def summarise(results: pd.DataFrame, folder: Path) -> str:
    """Each line of the table is a mean over the repeats, but for lam, which is their median."""
    runs = results.groupby(["setting", "repeat"], sort=False)
    if "lam" not in results:
        _draw_importances(results, folder)
        how = dict.fromkeys(_TESTS, "first") | {"selected": "sum"}
        table = runs.agg({key: function for key, function in how.items() if key in results})
    else:
        results = results.assign(step=runs.cumcount())
        for column in _CURVES if any(key in results for key in _TESTS) else _TRAINING | _CURVES:
            if column in results:
                _draw_curves(results, column, folder)
        # With no tuner nothing has chosen a lam, and the test rows must not.
        chosen = results.loc[results["best"].eq(True)] if "best" in results else results
        if "best" not in results and len(results) > runs.ngroups:
            return "With no tuning, no lam is chosen. results.csv has them all."
        table = chosen.set_index("setting").filter(["lam", "score", *_TESTS, "nonzero", "exact"])
    how = {name: "median" if name == "lam" else "mean" for name in table}
    means = pd.DataFrame(table.astype(float).groupby("setting", sort=False).agg(how))
    return means.to_string(
        float_format=lambda value: f"{value:.4g}", max_rows=40, index_names=False
    )


def _draw_curves(results: pd.DataFrame, column: str, folder: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax, settings = styled(figure.subplots()), list(results.groupby("setting", sort=False))
    for name, rows in settings[:: -(-len(settings) // _MOST_SETTINGS)]:
        steps = rows.assign(value=rows[column].where(rows["ok"].astype(bool))).groupby("step")
        lam, mean = (np.asarray(steps[key].mean()) for key in ("lam", "value"))
        error = np.nan_to_num(np.asarray(steps["value"].sem()))
        ax.plot(lam, mean, marker="o" if len(lam) < 12 else "", label=as_label(name or " ", 60))
        ax.fill_between(lam, mean - error, mean + error, alpha=0.2)
    ax.set(xlabel="lam", ylabel=(_TRAINING | _CURVES)[column])
    ax.set_xscale("log" if min(results["lam"]) > 0 else "linear")
    if len(settings) > 1:
        shown = f"Some of {len(settings)} settings" if len(settings) > _MOST_SETTINGS else None
        ax.legend(frameon=False, fontsize="small", title=shown)
    write_png(figure, folder / f"{column}.png")


def _draw_importances(results: pd.DataFrame, folder: Path) -> None:
    figure, means = (
        Figure(figsize=(7, 4), layout="constrained"),
        results.groupby("column").importance.mean(),
    )
    ax = bars(styled(figure.subplots()), list(means.index), np.asarray(means))
    ax.set_xlabel("Mean importance over the run")
    write_png(figure, folder / "importance.png")
