"""One column of a table as a variable: what it means, and how it becomes standardised numbers."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._core.errors import InputError
from .._core.text import Notices, listed, quoted
from . import cells

MAX_LEVELS = 60  # Enough for states or weeks of the year.


class Unusable(Exception):
    """Why a column is set aside."""


@dataclass(frozen=True)
class Number:
    """A number or a date. An empty cell gets the training median."""

    name: str
    median: float
    mean: float
    sd: float
    date_format: str | None
    width = 1

    def encode(self, column: pd.Series) -> Float[np.ndarray, "n 1"]:
        values = as_numbers(self.name, column, self.date_format)
        return ((np.where(np.isnan(values), self.median, values) - self.mean) / self.sd)[:, None]


@dataclass(frozen=True)
class Category:
    """Centred indicators whose variances sum to 1, as a number's does. Empty is a level too."""

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    ignore_case: bool

    @property
    def width(self) -> int:
        return 1 if len(self.levels) == 2 else len(self.levels)

    def encode(self, column: pd.Series) -> Float[np.ndarray, "n width"]:
        shares = np.array(self.shares[-self.width :])
        labels = as_labels(column, self.ignore_case).to_numpy(object)
        indicators = labels[:, None] == np.array(self.levels[-self.width :], object)
        seen = pd.Index(labels).isin(self.levels)[:, None]
        return seen * (indicators - shares) / np.sqrt(np.sum(shares * (1 - shares)))


Variable = Number | Category


def as_variable(
    name: str, column: pd.Series, categorical: bool, date_format: str | None, notices: Notices
) -> Variable:
    """Decide what a column is. Its index must hold row numbers, for messages."""
    if categorical or isinstance(column.dtype, pd.CategoricalDtype):
        return _category(name, as_labels(column, ignore_case=False), ignore_case=False)
    form = None
    if not _is_typed(column):
        text = cells.as_text(column)
        if text.empty:
            raise Unusable("empty")
        form = cells.find_date_format(name, text, date_format)
        if form is None:
            cells.refuse_numbers_as_text(name, text)
            return _text_category(name, column, notices)
    values = as_numbers(name, column, form)
    present = values[~np.isnan(values)]
    if not present.size or present.min() == present.max():
        raise Unusable("constant" if present.size else "empty")
    median = float(np.median(present))
    shifted = np.where(np.isnan(values), 0, values - median)
    size = np.abs(shifted).max()  # Squares of very large or small units would leave float64.
    mean, sd = median + size * (shifted / size).mean(), size * (shifted / size).std()
    return Number(name, median, float(mean), float(sd), form)


def as_numbers(name: str, column: pd.Series, date_format: str | None) -> Float[np.ndarray, " n"]:
    """NaN where a cell is empty."""
    if not _is_typed(column):
        text = cells.as_text(column)
        if date_format is not None:
            return cells.dates_as_seconds(name, text, date_format).reindex(column.index).to_numpy()
        if text.empty:
            return np.full(len(column), np.nan)
        cells.refuse_numbers_as_text(name, text)
        raise InputError(f"{cells.describe_cell(name, text, text != '')}, where a number belongs.")
    if column.dtype.kind == "M":
        column = cells.seconds_since_1970(column)
    elif column.dtype.kind == "m":
        column = column.dt.total_seconds()
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        place = cells.describe_cell(name, column, pd.Series(np.isinf(values)))
        raise InputError(f"{place}. Mend the cell, or empty it to mark it as missing.")
    return values


def as_labels(column: pd.Series, ignore_case: bool) -> pd.Series:
    """Text, with "" for an empty cell. The codes 1 and 1.0 are one level."""

    def whole(cell: object) -> object:
        return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else cell

    text = cells.as_text(column.astype(object).map(whole)).reindex(column.index, fill_value="")
    return text.map(str.casefold) if ignore_case else text


def is_empty(column: pd.Series) -> np.ndarray:
    empty = column.isna() if _is_typed(column) else as_labels(column, ignore_case=False) == ""
    return empty.to_numpy(bool)


def _is_typed(column: pd.Series) -> bool:
    """Whether the cells are numbers, truth values or times already."""
    if column.dtype == object:
        numbers = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
        return pd.api.types.infer_dtype(column) in numbers
    return column.dtype.kind in "biufMm"


def _text_category(name: str, column: pd.Series, notices: Notices) -> Category:
    labels = as_labels(column, ignore_case=True)
    filled = labels.loc[labels != ""]
    count = len(set(filled))
    if count > max(2, len(filled) / 2):
        raise Unusable("an identifier")
    if count > MAX_LEVELS:
        raise Unusable(f"text with over {MAX_LEVELS} levels")
    spellings = sorted(set(cells.as_text(column)), key=lambda cell: (cell.casefold(), cell))
    if len(spellings) > count:
        folded = Counter(cell.casefold() for cell in spellings)
        merged = [quoted(cell) for cell in spellings if folded[cell.casefold()] > 1]
        notices.add(
            f"In column {quoted(name)}, levels that differ only in case count as one: "
            f"{listed(merged, 6)}. Name the column as categorical to keep them apart."
        )
    return _category(name, labels, ignore_case=True)


def _category(name: str, labels: pd.Series, ignore_case: bool) -> Category:
    counts = Counter(labels)
    if len(counts) < 2:
        raise Unusable("constant")
    levels = tuple(sorted(counts))
    return Category(
        name, levels, tuple(counts[level] / len(labels) for level in levels), ignore_case
    )
