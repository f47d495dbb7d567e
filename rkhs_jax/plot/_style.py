"""What the figures share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._core.files import replacing
from .._core.text import printable

MAIN, ACCENT, FAINT = "#2b6cb0", "#c05621", "#b8c2cc"
_MOST_BARS = 20


def new_figure(width: float = 6, height: float = 4) -> Figure:
    import matplotlib.pyplot as plt  # Its figures show in a notebook. It is slow to import.

    return plt.figure(figsize=(width, height), layout="constrained")


def styled(ax: Any) -> Axes:
    ax = new_figure().subplots() if ax is None else ax
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_label(name: object, width: int = 28) -> str:
    """A user's text, cut in the middle if it is long, and never read as mathematics."""
    text = printable(str(name))
    if len(text) > width:
        text = f"{text[: width * 2 // 3]}…{text[1 - width // 3 :]}"
    # A legend skips labels that start with an underscore.
    return " " * text.startswith("_") + text.replace("$", r"\$")


def placeholder(ax: Axes, message: str) -> Axes:
    ax.text(0.5, 0.5, message, ha="center", va="center", color="gray", transform=ax.transAxes)
    ax.set_axis_off()
    return ax


def bars(ax: Axes, labels: Sequence[str], values: np.ndarray, width: int = 28) -> Axes:
    """The largest values that are not zero, from the top down."""
    order = [i for i in np.argsort(-values, kind="stable") if values[i] > 0]
    shown = order[:_MOST_BARS]
    ax.barh(range(len(shown)), values[shown], height=0.7, color=MAIN)
    ax.set_yticks(range(len(shown)), [as_label(labels[i], width) for i in shown])
    ax.set_ylim(max(len(shown), 4) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, labelsize="small" if len(shown) > 12 else "medium")
    if len(order) > len(shown):
        note = f"and {len(order) - len(shown):,} smaller"
        ax.text(0.98, 0.02, note, ha="right", color="gray", transform=ax.transAxes)
    return ax


def write_png(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower() or "png", dpi=130)
