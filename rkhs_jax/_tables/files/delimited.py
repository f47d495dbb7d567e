"""Read delimited text. pandas types the columns that are plainly numbers, and no others."""

import gzip
import io
import itertools
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from ..._core.errors import InputError
from ..cells import GAP_MARKS, GAP_WORDS
from ..numbers import may_hold_thousands, parse_numbers
from . import layout
from .retype import Notation

MAX_BYTES = 2**31
# Before 3.1, pandas drops every digit past the 17th, leading zeros included, unless asked.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_delimited(path: Path, skip_rows: int, encoding: str, notation: Notation) -> pd.DataFrame:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError("it unpacks to more than the limit of 2 GiB.")
    found = layout.inspect_lines(io.TextIOWrapper(io.BytesIO(content), encoding), skip_rows)
    if not found.head:
        return pd.DataFrame()

    def read(numbers: Collection[int]) -> pd.DataFrame:
        """All other columns are read as they are spelled."""
        file, columns = io.TextIOWrapper(io.BytesIO(content), encoding), range(len(found.header))
        next(itertools.islice(file, found.header_end - 1, None))
        gaps = [*GAP_MARKS, *GAP_WORDS, *notation.gaps]
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                file,
                skip_blank_lines=len(columns) > 1,  # With one column, a blank line may be a gap.
                sep=r"\s+" if found.separator == " " else found.separator,
                names=columns,
                usecols=columns,
                index_col=False,
                dtype={index: object for index in columns if index not in numbers},
                na_values=dict.fromkeys(numbers, gaps),
                keep_default_na=False,
                skipinitialspace=True,
                decimal=notation.decimal or ".",
                **_EXACT_FLOATS,
            )

    frame = read(numbers := _plain_numbers(found, notation))
    if surprises := {i for i, doubtful in numbers.items() if _belies(frame.loc[:, i], doubtful)}:
        frame = read(numbers.keys() - surprises)
    return frame.set_axis(found.header, axis=1)


def _plain_numbers(found: layout.Layout, notation: Notation) -> dict[int, bool]:
    """By the first rows, the columns that pandas can type, and whether a point may mislead."""
    numbers, coded = {}, notation.coded([name.strip() for name in found.header])
    gaps, is_all = {*GAP_MARKS, *GAP_WORDS, *notation.gaps}, len(found.head) < layout.HEAD - 1
    columns = itertools.zip_longest(*(row.cells for row in found.head), fillvalue="")
    for index, (name, cells) in enumerate(zip(found.header, columns, strict=False)):
        texts = [*{cell.strip() for cell in cells} - gaps]
        if (
            not texts
            or name.strip() in coded
            or parse_numbers(texts, notation.decimal or ".") is None
        ):
            continue
        doubtful, points = may_hold_thousands(texts), sum("." in text for text in texts)
        # Among whole numbers alone, a point further down would make pandas return floats.
        if (
            not doubtful
            or points == len(texts)
            or (not points and (is_all or gaps.isdisjoint(cells)))
        ):
            numbers[index] = doubtful and not is_all
    return numbers


def _belies(column: pd.Series, doubtful: bool) -> bool:
    """Whether a column that began as plain numbers must be read again, as text."""
    if column.dtype.kind not in "iuf":
        return True
    if column.dtype.kind != "f" or not doubtful:
        return False
    # One number in a thousand with three decimals is whole.
    return bool((column % 1 == 0).sum() > len(column) // 10_000 * 30)
