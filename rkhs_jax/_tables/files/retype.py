"""Give a column that was read as it is spelled the type that all its cells share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ..._core.frames import matching
from ..._core.text import Notices, quoted
from ..cells import GAP_WORDS, TRUTHS, Cells, option, spelled
from ..numbers import NUMBER, parse_numbers, refuse_ambiguous_points

_LIKE_A_TIME = re.compile(r"\d+[-/. ]\w+[-/. ]\d+.*|.*\d:\d\d.*")
_MARKS = [(point, group) for point in ".," for group in ".,'’ " if group != point]
_GLANCE = 20  # Rows, which show that most columns of text hold no numbers.


@dataclass(frozen=True)
class Notation:
    """What the user said of how a file spells its cells."""

    decimal: str | None
    thousands: str | None
    gaps: list[str]
    categorical: list[str]

    def numbers(self, texts: list[str]) -> np.ndarray | None:
        thousands = self.thousands and (spelled(self.thousands) or " ")
        return parse_numbers(texts, self.decimal or ".", thousands)

    def coded(self, names: list[str]) -> set[str]:
        """The names that are categorical."""
        return {name for wanted in self.categorical for name in matching(wanted, names)}

    def completed(self, frame: pd.DataFrame, typed: Iterable[list[str]] = ()) -> "Notation":
        """With the marks that read the numbers which were left as text, if they have one reading.

        Those marks must read the `typed` cells too, which are from the columns of numbers.
        """
        unread, gaps = [], [*GAP_WORDS, *self.gaps]
        coded = self.coded([str(name).strip() for name in frame.columns])
        for name, column in frame.select_dtypes(exclude="number").items():
            first = Cells.of(column.iloc[:_GLANCE]).without(gaps).filled
            if str(name).strip() not in coded and all(map(NUMBER.fullmatch, first)):
                cells = column.loc[[isinstance(cell, str) for cell in column]]
                texts = Cells.of(cells).without(gaps).filled
                if self.numbers(texts) is None and any(each.reads(texts) for each in self._wider):
                    unread += texts
        fitting = [each for each in self._wider if unread and each.reads(unread)]
        readings = {np.asarray(each.numbers(unread), float).tobytes() for each in fitting}
        if len(readings) != 1 or not all(map(fitting[0].reads, typed)):
            return self
        found, example = fitting[0], next(text for text in unread if not self.reads([text]))
        marks = {"decimal": found.decimal, "thousands": found.thousands}
        options = " and ".join(option(name, mark) for name, mark in marks.items())
        Notices().add(f"For numbers such as {quoted(example)}, the file is read with {options}.")
        return found

    def reads(self, texts: list[str]) -> bool:
        return self.numbers(texts) is not None

    @property
    def _wider(self) -> list["Notation"]:
        """Each pair of marks that agrees with those given."""
        return [
            replace(self, decimal=point, thousands=group)
            for point, group in _MARKS
            if self.decimal in (None, point) and self.thousands in (None, group)
        ]

    def without_gap_codes(self, column: pd.Series) -> pd.Series:
        """So that −999 also stands for −999.0."""
        if not self._gap_codes or column.dtype.kind not in "iuf":
            return column
        codes = np.array(self._gap_codes, "f4" if str(column.dtype).lower() == "float32" else float)
        return column.mask(column.isin(codes))

    @cached_property
    def _gap_codes(self) -> list[float]:
        found = (each for gap in self.gaps for each in (parse_numbers([gap]), self.numbers([gap])))
        return [float(each[0]) for each in found if each is not None]


def as_text(column: pd.Series, notation: Notation) -> pd.Series:
    """Text and gaps. Words such as None stay text."""
    return _with_gaps(column, Cells.of(column).without(notation.gaps))


def retyped(column: pd.Series, notation: Notation) -> pd.Series:
    """Numbers, truth values or times if it holds nothing else but gaps, and otherwise text."""
    if column.dtype.kind in "biufMm":
        return notation.without_gap_codes(column)
    is_mixed = column.dtype == object and pd.api.types.infer_dtype(column) != "string"
    cells = Cells.of(column).without(notation.gaps)
    bare = cells.without(GAP_WORDS)
    if not bare.filled:
        return _with_gaps(column, cells)
    if all(text.lower() in TRUTHS for text in bare.filled):
        truths = pd.Series([TRUTHS.get(text.lower(), np.nan) for text in bare.texts])
        return truths.take(bare.which).set_axis(column.index)
    numeric = bare
    if is_mixed and notation.decimal:  # A workbook's own numbers, beside some that are text.
        mark = notation.decimal
        own = column.map(lambda c: spelled(c).replace(".", mark) if isinstance(c, float) else c)
        numeric = Cells.of(own.where(bare.is_filled[bare.which]))
    if (values := notation.numbers(numeric.filled)) is None:
        return _with_gaps(column, bare if all(map(_LIKE_A_TIME.fullmatch, bare.filled)) else cells)
    if notation.decimal is None and not is_mixed:
        refuse_ambiguous_points(bare)
    return notation.without_gap_codes(pd.Series(numeric.by_row(values), column.index))


def _with_gaps(column: pd.Series, cells: Cells) -> pd.Series:
    if not cells.filled:
        return pd.Series(np.nan, column.index)
    if not cells.is_filled.all():
        column = column.where(cells.is_filled[cells.which])
    return column.infer_objects() if column.dtype == object else column
