"""Read workbooks and Parquet files, whose cells have types of their own."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..._core.text import Notices, listed, quoted
from ..cells import spelled
from . import layout
from .retype import Notation, as_text, retyped


def read_workbook(path: Path, skip_rows: int, notation: Notation) -> pd.DataFrame:
    with pd.ExcelFile(path) as book:
        if len(book.sheet_names) > 1:
            Notices().add(f"Read only the first sheet, {quoted(book.sheet_names[0])}.")
        options: dict[str, Any] = {"dtype": object, "keep_default_na": False, "na_values": [""]}
        sheet = pd.read_excel(book, header=None, skiprows=skip_rows, **options)
    head = sheet.iloc[: layout.HEAD].map(str, na_action="ignore").astype(object)
    rows = enumerate(head.where(head.notna(), "").to_numpy().tolist(), skip_rows + 1)
    header = layout.header_of([layout.Record(n, n, cells) for n, cells in rows if any(cells)])
    frame = sheet.iloc[header.last - skip_rows :].infer_objects().set_axis(header.cells, axis=1)
    _notice_unused_marks(frame, notation)
    return frame


def read_parquet(path: Path, notation: Notation) -> pd.DataFrame:
    """Its columns have types, which stay unless an option says that text is something else."""
    frame = pd.read_parquet(path)
    if labels := [quoted(name) for name in frame.index.names if name is not None]:
        Notices().add(f"The file's index is no column, so it is left out: {listed(labels)}.")
    _notice_unused_marks(frame, notation)
    coded = notation.coded([*map(str, frame.columns)])
    for index, (name, column) in enumerate(frame.items()):
        is_text = pd.api.types.infer_dtype(column) == "string"
        if column.dtype.kind in "iuf":
            frame.isetitem(index, notation.without_gap_codes(column))
        elif (
            is_text
            and name not in coded
            and (notation.decimal or notation.thousands or notation.gaps)
        ):
            frame.isetitem(index, retyped(column, notation))
        elif notation.gaps and (is_text or column.dtype == "category"):
            frame.isetitem(index, as_text(column, notation))
    return frame


def _notice_unused_marks(frame: pd.DataFrame, notation: Notation) -> None:
    texts = frame.select_dtypes(exclude=["number", "bool", "datetime", "timedelta"])
    for name, mark in {"decimal": notation.decimal, "thousands": notation.thousands}.items():
        cells = (cell for _, column in texts.items() for cell in column if isinstance(cell, str))
        unused = mark and not any(
            mark in cell and notation.numbers([spelled(cell)]) is not None for cell in cells
        )
        notice_ignored("this file, where no text is a number with that mark", **{name: unused})


def notice_ignored(kind: str, **given: object) -> None:
    for name, is_given in given.items():
        if is_given:
            Notices().add(f"--{name.replace('_', '-')} ({name}=) does not apply to {kind}.")
