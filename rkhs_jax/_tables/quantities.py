"""What a numeric column measures, so that a value means the same however it comes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._core.errors import InputError
from .._core.text import Remarks, quoted
from . import numbers, times
from .cells import GAP_WORDS, TRUTHS, Cells, is_typed

Kind = Literal["number", "date", "duration"]
Values = Float[np.ndarray, " n"]  # NaN where a cell is empty. Times are in seconds.
_KINDS: dict[str, Kind] = {"M": "date", "m": "duration"}
_LEAST_EPOCH = 1e8  # Seconds since 1970, in 1973. Smaller numbers count days, or spell dates.
_GREATEST_EPOCH = 1e10  # In 2286. Larger numbers count parts of a second.


@dataclass(frozen=True)
class Quantity:
    kind: Kind | None  # None takes any, since format 1 did not store it.
    date_format: str | None = None
    first_year: int = times.POSIX_FIRST_YEAR  # Of the hundred that two digits can mean.
    clock: str | None = None  # Of dates, as from `times.clock_of`.

    def read(self, column: pd.Series, remarks: Remarks) -> Values:
        if not is_typed(column):
            cells = times.without_open_ends(Cells.of(column).without(GAP_WORDS), remarks)
            self._require_same_clock(cells)
            return self.parse(cells)
        self._require_same_clock(column)
        kind, values = typed_values(column, remarks)
        if self.kind in (None, kind) or np.isnan(values).all():
            return values
        if self.kind == "date" and kind == "number" and np.nanmin(np.abs(values)) < _LEAST_EPOCH:
            return self.parse(Cells.of(column))  # Such as 20240131.
        if (self.kind, kind) != ("date", "number") or np.nanmax(np.abs(values)) > _GREATEST_EPOCH:
            raise InputError(
                f"Column {quoted(column.name)} held {self.kind}s in training, and holds {kind}s "
                "now. Their unit cannot be known, so make it as it was."
            )
        remarks.add("Numbers in place of dates count as seconds since 1970", quoted(column.name))
        return values

    def _require_same_clock(self, given: pd.Series | Cells) -> None:
        if self.clock and times.clock_of(given) not in (None, self.clock):
            which = "had a time zone in training, and has none now"
            which = which if self.clock == "zoned" else "has a time zone, and had none in training"
            raise InputError(
                f"Column {quoted(given.name)} {which}. Times with none may be local or UTC, so "
                "make it as it was, as with dt.tz_localize."
            )

    def parse(self, cells: Cells) -> Values:
        texts, form = cells.filled, self.date_format
        if not texts:
            return np.full(len(cells.which), np.nan)
        if self.kind in ("number", None) and form is None:
            if (values := _numbers(cells)) is not None:
                return _finite(cells, values)
            if self.kind:
                raise numbers.not_numbers(cells)
        if self.kind == "duration" or (not (self.kind or form) and times.are_durations(cells)):
            return _all_read(cells, times.durations(texts), "a duration such as 1:30:00")
        seconds = times.dates(texts, form or times.ISO, self.first_year)
        if np.isnan(seconds).all():
            remedy = "Write them with the year first, as in 2024-01-31."
            form = times.find_date_format(cells, remedy=remedy) or times.ISO
            seconds = times.dates(texts, form, self.first_year)
        if not (self.kind or self.date_format) and np.isnan(seconds).all():
            raise numbers.not_numbers(cells)
        return _all_read(cells, seconds, f"a date of the form {form or times.ISO}")


def typed_values(column: pd.Series, remarks: Remarks) -> tuple[Kind, Values]:
    kind = _KINDS.get(column.dtype.kind, "number")
    if kind == "date":
        year = column.dt.year
        is_last = (year == 2262) & (column.dt.day_of_year == 101)  # That of pd.Timestamp.max.
        if (is_open := (year <= 1) | (year >= 2999) | is_last).any():
            remarks.add(times.OPEN_ENDS, quoted(column.name))
        return kind, times.seconds_since_1970(column.mask(is_open))
    column_of_numbers = column.dt.total_seconds() if kind == "duration" else column
    values = column_of_numbers.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        cells = Cells.of(column.loc[np.isinf(values)])
        _finite(cells, np.array(cells.filled, float))
    return kind, values


def find_quantity(cells: Cells, date_format: str | None, remarks: Remarks) -> Quantity | None:
    """That which text spells, if any."""
    is_number = _numbers(cells) is not None
    if is_number and "%d" not in (date_format or ""):
        numbers.refuse_ambiguous_points(cells)
        return Quantity("number")
    if (form := times.find_date_format(cells, date_format)) is None:
        if is_number:
            return Quantity("number")
        return Quantity("duration") if times.are_durations(cells) else None
    first_year = times.POSIX_FIRST_YEAR
    if "%y" in form:
        first_year = times.likeliest_first_year(cells.filled, form)
        years = year_of(times.dates(cells.filled, form, first_year))
        span = f"{quoted(cells.name)} ({years.min()} to {years.max()})"
        remarks.add("Years have two digits, so their century is a guess", span)
    return Quantity("date", form, first_year, times.clock_of(cells))


def year_of(seconds: np.ndarray) -> np.ndarray:
    known = seconds[~np.isnan(seconds)].astype("datetime64[s]")
    return known.astype("datetime64[Y]").astype(int) + 1970


def _numbers(cells: Cells) -> np.ndarray | None:
    if all(text.lower() in TRUTHS for text in cells.filled):
        return np.array([TRUTHS[text.lower()] for text in cells.filled], float)
    return numbers.parse_numbers(cells.filled)


def _finite(cells: Cells, values: np.ndarray) -> Values:
    if np.isinf(values).any():
        place = cells.describe(cells.filled[np.isinf(values).argmax()])
        raise InputError(f"{place}. Mend the cell, or empty it to mark it as missing.")
    return cells.by_row(values.astype(float))


def _all_read(cells: Cells, seconds: np.ndarray, wanted: str) -> Values:
    if np.isnan(seconds).any():
        raise InputError(
            f"{cells.describe(cells.filled[np.isnan(seconds).argmax()])}, which is not {wanted}. "
            "Mend the cell, or list it in --na-values."
        )
    return cells.by_row(seconds)
