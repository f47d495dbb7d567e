"""What a selection and a regressor report alike."""

from collections.abc import Sequence

import numpy as np

from .._core.report import Printable
from .._core.text import listed, printable
from .._tables.schema import Schema

_BAR, _NAME_WIDTH = 20, 40
Choices = dict[str, str | float | None]


class OfTable(Printable):
    _schema: Schema

    @property
    def names(self) -> tuple[str, ...]:
        """Of all the columns given."""
        return self._schema.names

    @property
    def target(self) -> str:
        """The target's name."""
        return self._schema.target.name

    @property
    def set_aside(self) -> dict[str, str]:
        """The reason for each column that was not considered."""
        return self._schema.set_aside

    @property
    def _of_rows(self) -> list[str]:
        """A line on how the rows depend on each other, if they do."""
        return [self._schema.structure.line] if self._schema.structure else []


def name(text: str) -> str:
    return printable(text, _NAME_WIDTH)


def number(value: float | np.ndarray, form: str) -> str:
    return "-" if np.isnan(value) else format(value, form)


def plain(value: float) -> str:
    """Four significant digits or the whole part, with no exponent."""
    decimals = 3 - int(np.floor(np.log10(value))) if 0 < value < np.inf else 0
    return f"{value:,.{max(decimals, 0)}f}"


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
