"""A result as a few lines round a table, for a terminal or a notebook."""

import abc
import html
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from .._core.text import listed, printable

_BAR, _NAME_WIDTH = 20, 40
_LEFT_ALIGNED = ("column", "", "stand-ins")


class Report(NamedTuple):
    above: list[str]
    table: dict[str, list[str]]  # Heading to cells.
    below: list[str]

    def rows(self) -> list[tuple[str, ...]]:
        body = list(zip(*self.table.values(), strict=True))
        return [tuple(self.table), *body] if body else []


class Printable(abc.ABC):
    @abc.abstractmethod
    def _report(self) -> Report: ...

    def __repr__(self) -> str:
        report = self._report()
        widths = [max(map(cell_len, [head, *cells])) for head, cells in report.table.items()]

        def line(row: tuple[str, ...]) -> str:
            gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
            cells = zip(report.table, row, gaps, strict=True)
            return "  ".join(
                c + gap if head in _LEFT_ALIGNED else gap + c for head, c, gap in cells
            )

        blocks = report.above, [line(row).rstrip() for row in report.rows()], report.below
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _repr_html_(self) -> str:
        def text(content: str) -> str:
            # A span round each $ keeps MathJax from pairing them up.
            return html.escape(content).replace("$", "<span>$</span>")

        report = self._report()
        rows = "".join(
            f"<tr>{''.join(f'<{tag}>{text(cell)}</{tag}>' for cell in row)}</tr>"
            for index, row in enumerate(report.rows())
            for tag in ["td" if index else "th"]
        )
        above, below = ("<br>".join(map(text, lines)) for lines in (report.above, report.below))
        return f"<p>{above}</p><table>{rows}</table><p>{below}</p>"


def name(text: str) -> str:
    return printable(text, _NAME_WIDTH)


def number(value: float, form: str) -> str:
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
