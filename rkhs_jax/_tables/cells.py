"""Text that is really numbers or dates."""

import re
from collections import Counter
from datetime import datetime

import numpy as np
import pandas as pd

from .._core.errors import InputError
from .._core.text import quoted

# A number in any country's spelling, with or without a currency, a bound or a percent sign.
NUMBER = re.compile(
    r"[-+−(<>~$€£¥'=\"\s]*[.,]?\d[\d.,'’_\s]*([eEdD][-+]?\d+)?[-%‰$€£¥)*\"\s]*",
)
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_COMMA_DECIMAL = re.compile(r"[-+]?[\d.]*\d,\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,.'’\s])\d{3}(\1\d{3})*([.,]\d+)?")

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d:.*)?)?")
_DAYS = [
    *(
        separator.join(order)
        for separator in "/.- "
        for month in ("%m", "%b", "%B")
        for year in ("%Y", "%y")
        for order in (("%d", month, year), (month, "%d", year), (year, month, "%d"))
    ),
    *("%b %d, %Y", "%B %d, %Y", "%A, %B %d, %Y", "%d%b%Y", "%b %Y", "%B %Y", "%b-%Y", "%m/%Y"),
]
_TIMES = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p"]
_DATE_FORMATS = [*_DAYS, *_TIMES, *(f"{day} {time}" for day in _DAYS for time in _TIMES)]


def option(name: str, value: object) -> str:
    """An option as it is written on the command line and in Python."""
    typed = value if re.fullmatch(r"[\w.,-]+", str(value)) else quoted(value)
    return f"--{name.replace('_', '-')} {typed} ({name}={value!r} in Python)"


def as_text(column: pd.Series) -> pd.Series:
    """The cells that are not empty, as text without outer spaces."""
    text = column.dropna().astype(object).map(lambda cell: str(cell).strip()).astype(object)
    return text.loc[text != ""]


def describe_cell(name: str, text: pd.Series, offending: pd.Series) -> str:
    row = text.index[int(np.argmax(offending))]
    return f"Column {quoted(name)} holds {quoted(text[row])} in data row {int(row) + 1}"


def refuse_numbers_as_text(name: str, text: pd.Series) -> None:
    """Raise, with the likeliest remedy, if most cells look like numbers."""
    counts = Counter(text)
    units = Counter(re.sub(r"^[^a-zA-Zµ°]*", "", cell) for cell in counts)
    unit = units.most_common(1)[0][0] if len(counts) > 5 else ""
    like = [cell for cell in counts if NUMBER.fullmatch(cell.removesuffix(unit))]
    if sum(counts[cell] for cell in like) <= len(text) / 2 and len(like) <= max(5, len(counts) / 2):
        return
    odd = [cell for cell in counts if not _PLAIN_NUMBER.fullmatch(cell)]
    cell = odd[0] if odd else next((cell for cell in counts if "." in cell), like[0])
    commas = [cell for cell in odd if _COMMA_DECIMAL.fullmatch(cell)]
    if any(not _GROUPED.fullmatch(cell) for cell in commas):
        remedy = f"If the comma marks decimals, read the file with {option('decimal', ',')}."
    elif grouped := _GROUPED.fullmatch(cell):
        remedy = f"If its digits are grouped, read the file with {option('thousands', grouped[1])}."
        remedy += " If a comma marks decimals, use --decimal ," * bool(commas)
    elif cell not in like:
        remedy = f"If that means missing, read the file with {option('na_values', cell)}."
    else:
        remedy = "Write plain numbers with one decimal mark, and no units, symbols or quotes."
    raise InputError(
        f"{describe_cell(name, text, text == cell)}: it looks like numbers but was read as text. "
        f"{remedy} If the numbers are codes, use --categorical (categorical= in Python)."
    )


def find_date_format(name: str, text: pd.Series, given: str | None) -> str | None:
    """The format of a column that is mostly dates, or None for any other. It never guesses."""
    sample = [cell for cell in text.unique()[:5] if re.search(r"\d", cell)]
    if not sample:
        return None
    if given and any(_spells(cell, given) for cell in sample):
        formats = [given]
    elif any(map(_ISO_DATE.fullmatch, sample)):
        formats = ["ISO8601"]
    else:
        dated = [cell for cell in sample if re.search(r"\w[-/.: ]\w+[-/.:, ]|[a-z]{3}|[:/]", cell)]
        formats = [form for form in _DATE_FORMATS if any(_spells(cell, form) for cell in dated)]
    readings = {form: _seconds(text, form) for form in formats}
    readings = {form: read for form, read in readings.items() if read.notna().mean() > 0.5}
    if not readings:
        return None
    fewest = min(read.isna().sum() for read in readings.values())
    first, *others = [form for form, read in readings.items() if read.isna().sum() == fewest]
    for other in others:
        differs = readings[other].fillna(0) != readings[first].fillna(0)
        if differs.any():
            raise InputError(
                f"{describe_cell(name, text, differs)}, and its dates can be read as {first} or "
                f"as {other}. Say which, as in {option('date_format', first)}."
            )
    return first


def dates_as_seconds(name: str, text: pd.Series, form: str) -> pd.Series:
    seconds = _seconds(text, form)
    if seconds.isna().any():
        raise InputError(
            f"{describe_cell(name, text, seconds.isna())}, which is not a date of the form {form} "
            "like the others. Mend the cell, or list it in --na-values."
        )
    return seconds


def seconds_since_1970(dates: pd.Series) -> pd.Series:
    return (
        pd.to_datetime(dates, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    ).dt.total_seconds()


def _seconds(text: pd.Series, form: str) -> pd.Series:
    return seconds_since_1970(pd.to_datetime(text, format=form, errors="coerce", utc=True))


def _spells(cell: str, form: str) -> bool:
    try:
        datetime.strptime(cell, form)
    except ValueError:
        return False
    return True
