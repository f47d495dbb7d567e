"""Where a table's header and rows are, and the ways a file only seems to be a table."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.errors import InputError
from ..._core.text import Notices, quoted
from ..cells import GAP_MARKS, GAP_WORDS, option
from ..numbers import NUMBER

HEAD = 500  # Rows that are examined as text.
MAX_COLUMNS = 100_000


class Record(NamedTuple):
    first: int  # Line numbers in the file. A quoted cell can span lines.
    last: int
    cells: list[str]
    lines: Sequence[str] = ()


class Layout(NamedTuple):
    separator: str
    header: list[str]
    header_end: int  # How many lines come before the data.
    head: list[Record]


def inspect_head(file: Iterator[str], skipped: int) -> Layout:
    lines = itertools.islice(file, skipped, skipped + HEAD)
    first = [line.removeprefix("\ufeff") for line in lines]
    separator = _separator(first)
    head = list(itertools.islice(_records(itertools.chain(first, file), separator, skipped), HEAD))
    header = header_of(head)
    rows = head[head.index(header) + 1 :]
    names = header.cells
    _refuse_swallowed_rows(header, separator, len(names))
    if rows and all(len(row.cells) == len(names) + 1 for row in rows):
        names = _widened(names, rows)
    longest = max((len(row.cells) for row in rows), default=0)
    if not any(map(str.strip, names[longest:])):
        names = names[:longest]  # Only the header ends in a separator.
    _refuse_odd_rows(rows, separator, names)
    return Layout(separator, names, header.last, rows)


def inspect_rows(file: Iterator[str], found: Layout) -> None:
    """pandas would pad a short row, and let a stray quotation mark swallow rows, without a word."""
    done, names = found.head[-1].last, found.header
    rows = _records(itertools.islice(file, done, None), found.separator, done, len(names))
    _refuse_odd_rows(rows, found.separator, names)


def _refuse_odd_rows(rows: Iterable[Record], separator: str, names: list[str]) -> None:
    for row in rows:
        _refuse_swallowed_rows(row, separator, len(names))
        too_few = any(map(str.strip, names[len(row.cells) :]))
        if too_few or any(map(str.strip, row.cells[len(names) :])):
            quote = "a stray quotation mark, " * any('"' in line for line in row.lines)
            raise InputError(
                f"line {row.first} has {len(row.cells)} cells but the header has {len(names)}. "
                f"It starts {quoted(row.cells[0])}. Remove it if it is a note or a total; "
                f"otherwise look for {quote}a missing cell, or a separator that needs quotes."
            )


def _records(
    lines: Iterator[str], separator: str, number: int = 0, but_width: int | None = None
) -> Iterator[Record]:
    """The rows that are not empty. Those that plainly have `but_width` cells may be left out."""

    def spanned(line: str) -> Iterator[str]:
        for each in itertools.chain([line], lines):
            read.append(each)
            yield each.strip() if separator == " " else each

    for line in lines:
        number += 1
        if "\0" in line:
            raise UnicodeError
        if but_width and _plain_width(line, separator) == but_width:
            continue
        read: list[str] = []
        try:
            cells = next(csv.reader(spanned(line), delimiter=separator, skipinitialspace=True), [])
        except csv.Error:
            raise InputError(f"a quotation mark in line {number} is never closed.") from None
        first, number = number, number + len(read) - 1
        if any(map(str.strip, cells)):
            yield Record(first, number, cells, read)


def _plain_width(line: str, separator: str) -> int | None:
    """None if a quotation mark is left open."""
    if '"' in line:
        parts = line.split('"')
        if len(parts) % 2 == 0:
            return None
        line = "_".join(parts[::2])
    return len(line.split()) if separator == " " else line.count(separator) + 1


def _refuse_swallowed_rows(record: Record, separator: str, width: int) -> None:
    """A cell may span lines, but not lines that are rows themselves."""

    def is_row(line: str) -> bool:
        cells = line.split(None if separator == " " else separator)
        return len(cells) == width and all(
            NUMBER.fullmatch(cell.strip(' "\n') or "0")
            for cell, own in zip(cells, record.cells, strict=False)
            if NUMBER.fullmatch(own)
        )

    rows = [*map(is_row, record.lines)] if len(record.lines) > 1 else []
    if sum(rows) > 1 or (len(record.cells) != width and any(rows)):
        raise InputError(
            f"a quotation mark in line {record.first} is not closed before line {record.last}, so "
            'the rows between would be one cell. Remove it, or write it as "" inside a quoted cell.'
        )


def _separator(lines: list[str]) -> str:
    """The one that splits most lines alike. A comma loses ties, as it may be a decimal mark."""

    def agreement(separator: str) -> float:
        try:
            widths = Counter(len(row.cells) for row in _records(iter(lines), separator))
        except InputError:
            return 0
        alike = max((count for size, count in widths.items() if size > 1), default=0)
        return alike and alike / widths.total()

    best = max("\t;|,", key=agreement)
    return " " if agreement(best) < 0.5 < agreement(" ") else best


def _widened(names: list[str], rows: list[Record]) -> list[str]:
    """A header one cell short: rows end in a separator, or start with R's unnamed row labels."""
    if not any(row.cells[-1].strip() for row in rows):
        return [*names, ""]
    labels = [row.cells[0] for row in rows]
    numbered = labels == [str(number + 1) for number in range(len(rows))]
    named = len(set(labels)) == len(rows) and not any(map(NUMBER.fullmatch, labels))
    return ["", *names] if numbered or named else names


def header_of(records: list[Record]) -> Record:
    """The first row that is no title. It is refused if it looks like data."""
    if not records:
        raise InputError("the table is empty.")
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in records]
    widths = [len(row.cells) for row in records]
    usual, usual_width = np.median(filled[1:] or filled), Counter(widths).most_common(1)[0][0]

    def is_set_off(row: int) -> bool:
        """By a blank line below it, in a file that does not have one below every row."""
        gaps = [b.first > a.last + 1 for a, b in itertools.pairwise(records[row : row + 3])]
        return gaps == [True, False]

    def is_title(row: int) -> bool:
        if (filled[row] <= usual / 2 and usual > 1) or widths[row] < usual_width - 1:
            return True
        # One that holds the separator may be as wide as a narrow table.
        return is_set_off(row) and _are_names_over(*records[row + 1 : row + 3])

    place = next((row for row in range(len(records)) if not is_title(row)), 0)
    if place and not is_set_off(place - 1) and _looks_like_data(records[place].cells, share=0.5):
        place = 0
    header, rest = records[place], records[place + 1 :]
    if len(header.cells) > MAX_COLUMNS:
        raise InputError(f"it has more than the limit of {MAX_COLUMNS:,} columns.")
    if rest and _is_like_the_rest(header, rest):
        raise InputError(
            f"line {header.first} looks like data, not a header. Add a line of column names."
        )
    if place:
        title = quoted(next(cell for cell in records[0].cells if cell.strip()))
        Notices().add(
            f"Line {records[0].first} ({title}) is a title, so the file is read with "
            f"{option('skip_rows', header.first - 1)}."
        )
    return header


def _are_names_over(names: Record, row: Record) -> bool:
    """Whether the row has numbers, and a word stands over each."""
    pairs = zip(names.cells, row.cells, strict=False)
    above = [name.strip() for name, cell in pairs if NUMBER.fullmatch(cell)]
    return bool(above) and not any(n in GAP_MARKS | GAP_WORDS or NUMBER.fullmatch(n) for n in above)


def _looks_like_data(cells: list[str], share: float) -> bool:
    numeric = [bool(NUMBER.fullmatch(cell.strip())) for cell in cells if cell.strip()]
    return bool(np.mean(numeric) >= share)


def _is_like_the_rest(first: Record, rest: list[Record]) -> bool:
    """Whether a number heads every column of numbers, as in no header but a run of years."""
    over_numbers = [
        name.strip()
        for name, *cells in zip(first.cells, *(row.cells for row in rest[:20]), strict=False)
        if name.strip() and any(NUMBER.fullmatch(cell.strip()) for cell in cells)
    ]
    if not over_numbers or not _looks_like_data(over_numbers, share=1):
        return False
    whole = [int(name) for name in over_numbers if name.isdecimal()]
    return len(whole) < len(over_numbers) or whole != sorted(set(whole))
