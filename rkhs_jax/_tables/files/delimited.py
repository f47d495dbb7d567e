"""Read delimited text. pandas types only the columns that are plainly numbers or plainly text."""

import codecs
import gzip
import io
import itertools
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from ..._core.errors import InputError
from ..cells import GAP_MARKS, GAP_WORDS
from ..numbers import may_hold_thousands, parse_numbers
from . import layout
from .retype import Notation

MAX_BYTES = 2**31
_BLOCK = 2**19  # Bytes, so that it stays in the processor's cache.
_TEXT = pd.Series([""]).dtype  # pandas' own choice, which it reads quickest.
# Before 3.1, pandas drops every digit past the 17th, leading zeros included, unless asked.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_EXACT_FLOATS: dict[str, Any] = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


def read_delimited(
    path: Path, skip_rows: int, encoding: str, notation: Notation
) -> tuple[pd.DataFrame, Notation]:
    """With the notation that it turned out to have."""
    is_packed, source = path.suffix.lower() == ".gz", path
    if is_packed or not path.is_file():  # A pipe can be read only once.
        with (gzip.open if is_packed else open)(path, "rb") as file:
            source = file.read(MAX_BYTES + 1)
        if len(source) > MAX_BYTES:
            raise InputError("it unpacks to more than the limit of 2 GiB.")
    with _as_text(source, encoding) as text:
        file = _File(source, encoding, layout.inspect_head(text, skip_rows), notation)
    if not file.layout.head:
        return pd.DataFrame(), notation
    frame = file.table()
    floats = (file.expected.get(i) for i, dtype in enumerate(frame.dtypes) if dtype.kind == "f")
    found = notation.completed(frame, filter(None, floats))
    return (frame if found is notation else replace(file, notation=found).table()), found


def _as_text(source: Path | bytes, encoding: str) -> TextIO:
    file = source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
    return io.TextIOWrapper(file, encoding)


@dataclass(frozen=True)
class _File:
    source: Path | bytes
    encoding: str
    layout: layout.Layout
    notation: Notation

    def table(self) -> pd.DataFrame:
        frame = self.read(self.expected)
        if surprises := {i for i in self.expected if self.belies(i, frame.loc[:, i])}:
            frame = self.read(self.expected.keys() - surprises)
        return frame.set_axis(self.layout.header, axis=1)

    @cached_property
    def expected(self) -> dict[int, list[str] | None]:
        """The columns that pandas may type, with their first cells if those are numbers."""
        names, expected = [name.strip() for name in self.layout.header], {}
        coded, gaps = self.notation.coded(names), set(self._gaps)
        columns = itertools.zip_longest(*(row.cells for row in self.layout.head), fillvalue="")
        for index, (name, cells) in enumerate(zip(names, columns, strict=False)):
            texts = [*{cell.strip() for cell in cells} - gaps]
            is_mixed = may_hold_thousands(texts) and len({"." in text for text in texts}) > 1
            if texts and not is_mixed and name not in coded:
                is_plain = parse_numbers(texts, self.notation.decimal or ".") is not None
                expected[index] = texts if is_plain else None
        return expected

    def belies(self, index: int, column: pd.Series) -> bool:
        """Whether it did not go on as it began, and so must be read again as it is spelled."""
        if (first := self.expected[index]) is None:
            return pd.api.types.infer_dtype(column) not in ("string", "boolean")
        if column.dtype.kind != "f":
            return column.dtype.kind not in "iu"
        if len(self.layout.head) < layout.HEAD - 1 or not may_hold_thousands(first):
            return False
        values = column.to_numpy()
        fractions = np.count_nonzero(values > np.floor(values))
        if "." in first[0]:  # One number in a thousand with three decimals is whole.
            return bool(column.count() - fractions > len(values) // 10_000 * 30)
        return bool(fractions) or (max(map(int, first)) >= 100 and self._has_round_thousands)

    def read(self, typed: Collection[int]) -> pd.DataFrame:
        """Where the separators tally with the result, no line needs a look of its own."""
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            if self._preamble is not None:
                with suppress(ValueError, pd.errors.ParserWarning):
                    warnings.simplefilter("error", pd.errors.ParserWarning)
                    options = {"skiprows": self.layout.header_end, "compression": None}
                    lines = (row.lines[0] for row in self.layout.head)
                    spaced = any(f"{self.layout.separator} " in line for line in lines)
                    frame = self._parsed(self.source, typed, spaced, **options)
                    if self._tallies(frame):
                        return frame
            with self._text() as text:
                layout.inspect_rows(text, self.layout)
            with self._text() as text:
                next(itertools.islice(text, self.layout.header_end - 1, None))
                return self._parsed(text, typed, True, usecols=range(len(self.layout.header)))

    def _parsed(
        self, source: Any, typed: Collection[int], spaced: bool, **options: Any
    ) -> pd.DataFrame:
        separator, columns = self.layout.separator, range(len(self.layout.header))
        return pd.read_csv(
            source,
            sep=r"\s+" if separator == " " else separator,
            names=columns,
            index_col=False,
            dtype={index: _TEXT for index in columns if index not in typed} or None,
            na_values={index: self._gaps for index in typed if self.expected[index]},
            keep_default_na=False,
            skip_blank_lines=len(columns) > 1,  # With one column, a blank line may be a gap.
            skipinitialspace=spaced,
            decimal=self.notation.decimal or ".",
            **options | _EXACT_FLOATS,
        )

    @cached_property
    def _preamble(self) -> str | None:
        """The lines before the data, if pandas can skip them and take the file as it lies."""
        is_utf8 = codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")
        if not (is_utf8 and isinstance(self.source, Path) and self.layout.separator != " "):
            return None
        with self.source.open(encoding="utf-8", newline="") as text:
            lines = list(itertools.islice(text, self.layout.header_end))
        is_simple = all(line.count('"') % 2 == 0 and line.endswith("\n") for line in lines)
        return "".join(lines) if is_simple else None

    def _tallies(self, frame: pd.DataFrame) -> bool:
        """Whether each separator stands between two cells, or inside a cell of one line."""
        separator, count, quotes = self.layout.separator, 0, False
        assert isinstance(self.source, Path)
        with self.source.open("rb") as file:
            while block := file.read(_BLOCK):
                count += np.count_nonzero(np.frombuffer(block, np.uint8) == ord(separator))
                quotes |= b'"' in block
                if b"\0" in block:
                    return False
        count -= len(frame) * (frame.shape[1] - 1) + (self._preamble or "").count(separator)
        for _, column in frame.select_dtypes(exclude="number").items() if quotes else ():
            for cell, times in column.value_counts(sort=False).items():
                if re.search('[\r\n]|^ +"', str(cell)):
                    return False
                count -= times * str(cell).count(separator)
        return count == 0

    @cached_property
    def _has_round_thousands(self) -> bool:
        with self._text() as text:
            blocks = iter(lambda: text.read(_BLOCK) + text.readline(), "")
            return any(re.search(r"\.000(?!\d)", block) for block in blocks)

    @property
    def _gaps(self) -> list[str]:
        return [*GAP_MARKS, *GAP_WORDS, *self.notation.gaps]

    def _text(self) -> TextIO:
        return _as_text(self.source, self.encoding)
