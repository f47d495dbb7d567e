"""Where a table's header and rows are, and the ways a file only seems to be a table."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.errors import InputError
from .._core.text import Notices, quoted
from .cells import NUMBER, option

HEAD = 500  # Rows that are examined as text.
MAX_COLUMNS = 100_000
_SUMMARY = re.compile(r"(grand )?totals?|sum|mean|average", re.IGNORECASE)


class Record(NamedTuple):
    first: int  # Line numbers in the file. A quoted cell can span lines.
    last: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    header: list[str]
    header_end: int  # How many of the lines come before the data.
    head: list[Record]


def inspect_lines(lines: list[str], skipped: int) -> Layout:
    separator = _separator(lines[:HEAD])
    records = _records(lines, separator, skipped)
    try:
        head = list(itertools.islice(records, HEAD))
        header, head = header_of(head), head[1:]
        names = header.cells
        if head and all(len(row.cells) == len(names) + 1 for row in head):
            names = _widened(names, head)
        for row in itertools.chain(head, records):
            if len(row.cells) < len(names) or any(map(str.strip, row.cells[len(names) :])):
                if not any(map(str.strip, names[len(row.cells) :] or ["too long"])):
                    continue  # Only the header ends in a separator.
                raise InputError(
                    f"line {row.first} has {len(row.cells)} cells but the header has {len(names)}. "
                    f"It starts {quoted(row.cells[0])}. Remove it if it is a note; otherwise look "
                    "for a missing cell, or a separator that needs quotes around it."
                )
    except csv.Error as error:
        raise InputError(f"a quotation mark is never closed ({error}).") from None
    return Layout(separator, names, header.last - skipped, head)


def _records(lines: list[str], separator: str, skipped: int = 0) -> Iterator[Record]:
    """The rows that are not empty."""
    source = (line.strip() if separator == " " else line + "\n" for line in lines)
    reader, previous = csv.reader(source, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        if any(map(str.strip, cells)):
            yield Record(skipped + previous + 1, skipped + reader.line_num, cells)
        previous = reader.line_num


def _separator(lines: list[str]) -> str:
    """The one that splits most lines alike. A comma loses ties, as it may be a decimal mark."""

    def agreement(separator: str) -> float:
        try:
            widths = Counter(len(row.cells) for row in _records(lines, separator))
        except csv.Error:
            return 0
        return max(
            (count / widths.total() for size, count in widths.items() if size > 1), default=0
        )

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
    """The first row, unless it looks like a title or like data."""
    if not records:
        raise InputError("the table is empty.")
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in records]
    widths = [len(row.cells) for row in records]
    usual, usual_width = np.median(filled[1:] or filled), Counter(widths).most_common(1)[0][0]

    def is_title(row: int) -> bool:
        return bool(filled[row] <= usual / 2 and usual > 1) or widths[row] < usual_width - 1

    if is_title(0):
        header = next((row for i, row in enumerate(records) if not is_title(i)), records[0])
        if header is not records[0] and not _looks_like_data(header.cells, share=0.5):
            title = next(cell for cell in records[0].cells if cell.strip())
            raise InputError(
                f"line {records[0].first} ({quoted(title)}) looks like a title, not a header. "
                f"Skip it with {option('skip_rows', header.first - 1)}."
            )
    if len(records[0].cells) > MAX_COLUMNS:
        raise InputError(f"it has more than the limit of {MAX_COLUMNS:,} columns.")
    if len(records) > 1 and _is_like_the_rest(records[0], records[1:]):
        raise InputError(
            f"line {records[0].first} looks like data, not a header. Add a line of column names."
        )
    return records[0]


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


def _columns(found: Layout) -> Iterator[tuple[int, list[str]]]:
    columns = zip(*(row.cells for row in found.head), strict=False)
    return enumerate([cell.strip() for cell in cells if cell.strip()] for cells in columns)


def refuse_ambiguous_points(found: Layout) -> None:
    """987 beside 1.234 and 12.500 may mean thousands, and would be misread without a word."""
    for index, cells in _columns(found):
        grouped = [cell for cell in cells if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell)]
        whole = [cell for cell in cells if re.fullmatch(r"-?\d{1,3}", cell)]
        large = any(abs(int(cell)) >= 100 for cell in whole)
        if grouped and large and len(grouped) + len(whole) == len(cells):
            raise InputError(
                f"in column {quoted(found.header[index])}, the point of {quoted(grouped[0])} may "
                "mark decimals or thousands. Say which, with --decimal . or with "
                "--decimal , --thousands . (the same options in read_table)."
            )


def wrongly_grouped(found: Layout, thousands: str | None, decimal: str) -> list[int]:
    """Columns to keep as text, since pandas would drop the mark from 7,4 or 01.02.2024 too."""
    if not thousands:
        return []
    mark, point = re.escape(thousands), re.escape(decimal)
    grouped = re.compile(rf"[-+]?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}({point}\d*)?")
    return [
        index
        for index, cells in _columns(found)
        if any(thousands in cell and not grouped.fullmatch(cell) for cell in cells)
    ]


def tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop what is empty, name what is unnamed, and refuse repeated names and a row of totals."""
    rows, frame = len(frame), frame.dropna(how="all").reset_index(drop=True).infer_objects()
    if 0 < len(frame) < rows:
        Notices().add(f"Skipped {rows - len(frame):,} of {rows:,} rows, which are wholly empty.")
    if frame.empty:
        raise InputError("the table is empty: it has a header but no rows.")
    names = [str(name).strip() for name in frame.columns]
    kept = [i for i, name in enumerate(names) if name or frame.iloc[:, i].notna().any()]
    frame = frame.iloc[:, kept].set_axis([names[i] or f"column {i + 1}" for i in kept], axis=1)
    refuse_repeated_names(list(frame.columns))
    _refuse_summary_row(frame)
    first = frame.iloc[:, 0]
    if names[kept[0]] in ("", "Unnamed: 0") and first.is_unique and first.dtype.kind != "f":
        Notices().add("The first column has no name, so it is taken as row labels.")
        frame = frame.set_index(frame.columns[0]).rename_axis(None)
    return frame


def refuse_repeated_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {quoted(name)}. Rename all but one.")


def _refuse_summary_row(frame: pd.DataFrame) -> None:
    if len(frame) < 4:
        return
    numbers = frame.select_dtypes("number").astype(float)
    last, totals = numbers.iloc[-1].to_numpy(), numbers.iloc[:-1].sum().to_numpy()
    # A total that is no larger than the cells above it could be chance.
    telling = np.isfinite(last) & (np.abs(last) > numbers.iloc[:-1].abs().max().to_numpy())
    sums = (telling & np.isclose(last, totals, rtol=1e-4)).sum() > np.isfinite(last).sum() / 2
    label = frame.iloc[-1, 0]
    labelled = _SUMMARY.fullmatch(str(label).strip()) and (frame.iloc[:, 0] == label).sum() == 1
    if sums or labelled:
        raise InputError("the last row looks like a total of the others, not data. Remove it.")
