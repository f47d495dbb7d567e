"""Read a file into a data frame, or say why it cannot be trusted."""

import gzip
import io
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import pandas as pd

from .._core.checks import as_count
from .._core.errors import InputError
from .._core.text import Notices, quoted
from . import layout
from .cells import option

MAX_BYTES = 2**30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# Before 3.1, pandas drops every digit past the 17th, leading zeros included, unless asked.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    thousands: str | None = None,
    skip_rows: int = 0,
    na_values: str | list[str] | None = None,
    encoding: str = "utf-8",
) -> pd.DataFrame:
    """A table with one header row, from delimited text (plain or gzipped), Parquet or Excel.

    The separator may be a comma, semicolon, tab, bar or run of spaces. Empty rows and unnamed
    empty columns are dropped, and an unnamed first column of row labels becomes the index.

    Args:
        decimal: The decimal mark, if it is not a point.
        thousands: The mark that groups digits, if there is one.
        skip_rows: How many lines stand above the header.
        na_values: What else, beside an empty cell, NA and the like, marks a missing value.
    """
    path, name = Path(path).expanduser(), quoted(Path(path).name)
    skip_rows = as_count(skip_rows, "skip_rows", least=0)
    if not path.exists():
        raise FileNotFoundError(f"There is no file {quoted(path)}.")
    if path.is_dir():
        raise IsADirectoryError(f"{name} is a folder, not a table.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{name} is larger than the limit of 1 GiB.")
    if thousands == (decimal or "."):
        raise InputError(f"The decimal and thousands marks are both {thousands!r}; set --decimal.")
    parsing = {"decimal": decimal or ".", "thousands": thousands, "na_values": na_values}
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            frame = pd.read_parquet(path)
        elif path.suffix.lower() in _WORKBOOKS:
            frame = _read_workbook(path, skip_rows, parsing)
        else:
            frame = _read_delimited(_text(path, encoding), skip_rows, parsing, decimal is None)
        return layout.tidied(frame)
    except ImportError as error:
        extra = "For Parquet and .xlsx files, install pyarrow and openpyxl."
        raise InputError(f"Cannot read {name}: {str(error).splitlines()[0]} {extra}") from None
    except UnicodeError:
        remedy = f"{option('encoding', 'cp1252')}, or utf-16 for Excel's Unicode text"
        raise InputError(f"{name} is not {encoding} text. Name its encoding: {remedy}.") from None
    except (ValueError, LookupError, EOFError, OSError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {name}: {str(error).strip()}") from None


def _text(path: Path, encoding: str) -> str:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding) as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError("it unpacks to more than the limit of 1 GiB.")
    if "\0" in text:
        raise UnicodeError
    return text.removeprefix("\ufeff")


def _read_delimited(
    text: str, skip_rows: int, parsing: dict[str, Any], decimal_assumed: bool
) -> pd.DataFrame:
    lines = text.split("\n")[skip_rows:]
    found = layout.inspect_lines(lines, skip_rows)
    if decimal_assumed:
        layout.refuse_ambiguous_points(found)
    as_text = layout.wrongly_grouped(found, parsing["thousands"], parsing["decimal"])
    frame = pd.read_csv(
        io.StringIO("\n".join(lines[found.header_end :]).rstrip("\n")),
        skip_blank_lines=len(found.header) > 1,  # With one column, a blank line may be a gap.
        sep=r"\s+" if found.separator == " " else found.separator,
        header=None,
        names=range(len(found.header)),
        index_col=False,
        dtype=dict.fromkeys(as_text, str),
        skipinitialspace=True,
        low_memory=False,
        **_EXACT_FLOATS,
        **parsing,
    )
    return frame.set_axis(found.header, axis=1)


def _read_workbook(path: Path, skip_rows: int, parsing: dict[str, Any]) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:
        if len(book.sheet_names) > 1:
            Notices().add(f"Read only the first sheet, {quoted(book.sheet_names[0])}.")
        head = pd.read_excel(book, header=None, skiprows=skip_rows, nrows=layout.HEAD, dtype=str)
        rows = enumerate(head.fillna("").to_numpy().tolist(), skip_rows + 1)
        records = [layout.Record(line, line, cells) for line, cells in rows if any(cells)]
        header = layout.header_of(records)
        frame = pd.read_excel(book, header=None, skiprows=header.last, **parsing)
    names = header.cells + [""] * (frame.shape[1] - len(header.cells))
    return frame.reindex(columns=range(len(names))).set_axis(names, axis=1)
