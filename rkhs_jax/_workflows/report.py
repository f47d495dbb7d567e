"""The lines and cells that a selection and a regressor print alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.text import listed, printable

_BAR, _NAME_WIDTH = 20, 40


def name(text: str) -> str:
    return printable(text, _NAME_WIDTH)


def number(value: Any, form: str) -> str:
    return "-" if np.isnan(value) else format(value, form)


def importances(names: Sequence[str], values: np.ndarray) -> dict[str, list[str]]:
    largest = values.max(initial=0) or 1
    return {
        "column": [name(each) for each in names],
        "importance": [f"{value:.3f}" for value in values],
        "": ["#" * round(_BAR * value / largest) for value in values],
    }


def pairs(interactions: dict[tuple[str, str], float]) -> list[str]:
    shown = [f"{name(a)} x {name(b)} ({size:.2f})" for (a, b), size in interactions.items()]
    return [f"Interactions: {listed(shown, 4)}"] if shown else []
