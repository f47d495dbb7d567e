"""Text that spells dates, periods or durations, as seconds."""

import re
from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._core.errors import InputError
from .._core.text import Remarks, quoted
from .cells import Cells, option

ISO = "ISO8601"  # Here it also takes quarters and weeks, as their first days.
POSIX_FIRST_YEAR = 1969  # Of the hundred that a year of two digits can mean.
_LATEST_MIDDLE_YEAR = 2035  # Of a table's dates. Past this, the century before is likelier.

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d\d:.*)?)?")
_DATE_LIKE = re.compile(
    r"\d[-/. ]\d+[-/. ]\d|\d/\d{4}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE
)
# What databases write for a date that has not come yet, or that is not known.
_NEVER = r"(000[01]|2999|[3-9]\d{3})"
_DAY_OR_MONTH = r"([0-3]?\d|[A-Za-z]{3})"
_OPEN_END = re.compile(
    rf"({_NEVER}[-/.][01]\d[-/.][0-3]\d|({_DAY_OR_MONTH}[-/.]){{2}}{_NEVER})([ T].*)?"
    r"|2262-04-11([ T].*)?"  # pd.Timestamp.max
)
OPEN_ENDS = "Dates such as 9999-12-31 and 0001-01-01 stand for none, and count as empty"
_ZONE = re.compile(r":\d\d(?:\.\d+)? ?(?:(Z|UTC|[-+]00(?::?00)?)|[-+]\d\d(?::?\d\d)?)$")
_QUARTER = re.compile(r"(?P<year>\d{4})[-/ ]?Q(?P<part>[1-4])|Q([1-4])[-/ ]?(\d{4})", re.IGNORECASE)
_WEEK = re.compile(r"(\d{4})-?W(\d\d)")
_SPAN = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")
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
_DATE_FORMATS = [*_DAYS, *(f"{day} {time}" for day in _DAYS for time in _TIMES)]

_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? )?([-+]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])m)?",
    re.IGNORECASE,
)
_UNITS = {"w(?:eeks?)?": 604_800, "d(?:ays?)?": 86_400, "h(?:(?:ou)?rs?)?": 3600}
_UNITS |= {"m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1}
_IN_UNITS = re.compile(
    r"P?(?=T?\d)" + "".join(rf"(?:T?(\d+(?:\.\d+)?) ?{unit},? ?)?" for unit in _UNITS),
    re.IGNORECASE,
)
_COULD_BE_NO_TIME = re.compile(r"P?[\d.]+ ?[wdms]", re.IGNORECASE)  # Watts, metres, the 1990s.

Seconds = Float[np.ndarray, " texts"]


def find_date_format(cells: Cells, given: str | None = None, remedy: str = "") -> str | None:
    """The format of a column that is mostly dates, or None for any other. It never guesses."""
    sample = [text for text in cells.filled[:5] if re.search(r"\d", text)]
    if not sample or _are_seasons(cells.filled):
        return None
    if given and any(_spells(text, given) for text in sample):
        formats = [given]
    elif any(_ISO_DATE.fullmatch(_first_day(text)) for text in sample):
        formats = [ISO]
    else:
        dated = [text for text in sample if _DATE_LIKE.search(text)]
        formats = [form for form in _DATE_FORMATS if any(_spells(text, form) for text in dated)]
    if len(formats) > 1:  # A few cells rule most of them out.
        few = cells.filled[:: -(-len(cells.filled) // 200)]
        misses = [np.isnan(dates(few, form)).sum() for form in formats]
        formats = [form for form, miss in zip(formats, misses, strict=True) if miss == min(misses)]
    readings = {form: dates(cells.filled, form) for form in formats}
    shares = {form: cells.share(~np.isnan(read)) for form, read in readings.items()}
    if max(shares.values(), default=0) <= 0.5:
        return None
    first, *others = [form for form, share in shares.items() if share == max(shares.values())]
    for other in others:
        differs = np.nan_to_num(readings[other]) != np.nan_to_num(readings[first])
        if differs.any():
            remedy = remedy or f"Say which, as in {option('date_format', first)}."
            raise InputError(
                f"{cells.describe(cells.filled[differs.argmax()])}, and its dates can be read as "
                f"{first} or as {other}. {remedy}"
            )
    return first


def dates(texts: Sequence[str], form: str, first_year: int = POSIX_FIRST_YEAR) -> Seconds:
    """NaN for a text that is not of this form."""
    found = _parsed(texts, form)
    if form == ISO and found.isna().any():
        found = _parsed([*map(_first_day, texts)], form)
    if "%y" in form:
        late, early = found.dt.year > first_year + 99, found.dt.year < first_year
        for shift, wrong in (-100, late), (100, early):
            found = found.mask(wrong, found + pd.DateOffset(years=shift))
    return seconds_since_1970(found)


def without_open_ends(cells: Cells, remarks: Remarks) -> Cells:
    ends = [text for text in cells.filled if len(text) > 7 and _OPEN_END.fullmatch(text)]
    if ends:
        remarks.add(OPEN_ENDS, quoted(cells.name))
    return cells.without(ends)


def clock_of(times: pd.Series | Cells) -> str | None:
    """ "local" for times with no zone, and "zoned" for those with one. UTC's can be either."""
    if isinstance(times, pd.Series):
        zone = str(times.dt.tz) if times.dtype.kind == "M" else "UTC"
        return {"None": "local", "UTC": None}.get(zone, "zoned")
    zones = [*map(_ZONE.search, times.filled)]
    is_zoned = any(zone and not zone[1] for zone in zones)
    if is_zoned and None in zones:
        raise InputError(
            f"{times.describe(times.filled[zones.index(None)])}, which has no time zone where "
            "others do. It may be local time or UTC, so give it one."
        )
    return "zoned" if is_zoned else "local" if None in zones else None


def likeliest_first_year(texts: Sequence[str], form: str) -> int:
    """That which keeps years of two digits closest together."""
    years = np.unique(_parsed(texts, form).dt.year.dropna()).astype(int)
    gaps = np.diff(years, append=years[0] + 100)
    middle = years[gaps.argmax()] - (100 - gaps.max()) // 2
    return int(_LATEST_MIDDLE_YEAR - (_LATEST_MIDDLE_YEAR - middle) % 100 - 50)


def seconds_since_1970(found: pd.Series) -> Float[np.ndarray, " n"]:
    since = pd.to_datetime(found, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    return since.dt.total_seconds().to_numpy(float, na_value=np.nan)


def are_durations(cells: Cells) -> bool:
    """A time of day counts, as the time since midnight."""
    sample = cells.filled[:100]
    clocks = [found for text in sample if (found := _CLOCK.fullmatch(text))]
    if len({found[5] is None for found in clocks}) > 1:
        raise InputError(
            f"{cells.describe(next(found[0] for found in clocks if found[5] is None))}, which may "
            "be hours and minutes, or minutes and seconds. Write them all as h:mm:ss."
        )
    if len(clocks) > len(sample) / 2:
        return True
    is_plain = not all(map(_COULD_BE_NO_TIME.fullmatch, sample))
    return is_plain and not any(np.isnan(_duration(text)) for text in cells.filled)


def durations(texts: Sequence[str]) -> Seconds:
    """NaN for a text that is none."""
    return np.array([*map(_duration, texts)], float)


def _duration(text: str) -> float:
    if found := _CLOCK.fullmatch(text):
        days, sign, hours, minutes, seconds, half = found.groups("")
        hours = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
        size = 3600 * hours + 60 * int(minutes) + float(seconds or 0)
        return 86_400 * int(days or 0) + (-size if sign == "-" else size)
    if found := _IN_UNITS.fullmatch(text):
        return float(np.array(found.groups("0"), float) @ [*_UNITS.values()])
    return np.nan


def _parsed(texts: Sequence[str], form: str) -> pd.Series:
    return pd.to_datetime(pd.Series(texts, dtype=object), format=form, errors="coerce", utc=True)


def _first_day(text: str) -> str:
    """Of a quarter or a week. Any other text stays as it is."""
    if found := _QUARTER.fullmatch(text):
        return f"{found['year'] or found[4]}-{3 * int(found['part'] or found[3]) - 2:02}"
    if (found := _WEEK.fullmatch(text)) and _spells(day := f"{found[1]} {found[2]} 1", "%G %V %u"):
        return datetime.strptime(day, "%G %V %u").date().isoformat()
    return found[1] if (found := _SPAN.fullmatch(text)) else text


def _are_seasons(texts: Sequence[str]) -> bool:
    """Such as 2010-11 and 2011-12, which are not months."""
    spans = (re.fullmatch(r"\d\d(\d\d)-(\d\d)", text) for text in texts)
    return len(texts) > 1 and all(s and (int(s[1]) + 1) % 100 == int(s[2]) for s in spans)


def _spells(text: str, form: str) -> bool:
    try:
        datetime.strptime(text, form)
    except (ValueError, re.error):
        return False
    return True
