"""A column's cells as text. All work is done on the distinct ones, so long columns are cheap."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Int

from .._core.text import quoted

# pandas' spellings of a missing value. Only programs write the first kind. People also use the
# second for levels, so those are gaps only among numbers and times.
GAP_MARKS = frozenset(
    {"", "NaN", "nan", "-NaN", "-nan", "<NA>", "#NA", "#N/A", "#N/A N/A"}
    | {"1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"}
)
GAP_WORDS = frozenset({"NA", "N/A", "n/a", "None", "NULL", "null", "NaT"})
TRUTHS = {"true": True, "false": False}
ANSWERS = {"1": 1, "true": 1, "yes": 1, "y": 1, "0": 0, "false": 0, "no": 0, "n": 0}
_ALLELES = re.compile(r"(?:([a-z])[/|]?\1+ ?)+\d?")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))


@dataclass(frozen=True)
class Cells:
    name: str
    texts: list[str]  # Distinct. An empty cell is "".
    which: Int[np.ndarray, " n"]  # Each row's text.
    rows: pd.Index  # Row numbers, for messages.

    @classmethod
    def of(cls, column: pd.Series) -> "Cells":
        try:
            which, values = pd.factorize(column)
        except TypeError:  # Lists and the like cannot be hashed.
            which, values = pd.factorize(column.map(str, na_action="ignore"))
        # As a Python float, a float32 would show digits that nobody typed.
        is_short = str(values.dtype).lower() == "float32"
        texts = [*map(spelled, np.asarray(values) if is_short else values.tolist())]
        if (which < 0).any():
            which, texts = np.where(which < 0, len(texts), which), [*texts, ""]
        return cls(str(column.name), texts, which, column.index).respelled(texts)

    def respelled(self, texts: Sequence[str]) -> "Cells":
        """With these in place of its own. Those that are equal become one."""
        merged, distinct = pd.factorize(np.array(texts, object))
        which = self.which if len(distinct) == len(texts) else merged[self.which]
        return replace(self, texts=distinct.tolist(), which=which)

    def without(self, gaps: Collection[str]) -> "Cells":
        if set(gaps).isdisjoint(self.texts):
            return self
        return self.respelled(["" if text in gaps else text for text in self.texts])

    def without_slips_of_case(self) -> "Cells":
        """In lower case, but for texts that differ only in case and are not slips of one another.

        A slip is much rarer than the usual spelling. A genotype, such as Aa, is never one.
        """
        spellings = defaultdict(list)
        for text, count in zip(self.texts, self.counts.tolist(), strict=True):
            spellings[text.casefold()].append((count, text))

        def are_one(text: str) -> bool:
            (usual, _), *others = sorted(spellings[text], reverse=True)
            are_rare = all(n == 1 < usual or n <= _slip_share(each) * usual for n, each in others)
            return not others or text in ANSWERS or (are_rare and not _ALLELES.fullmatch(text))

        return self.respelled([t.casefold() if are_one(t.casefold()) else t for t in self.texts])

    @cached_property
    def counts(self) -> Int[np.ndarray, " texts"]:
        return np.bincount(self.which, minlength=len(self.texts))

    @cached_property
    def is_filled(self) -> np.ndarray:
        return np.array(self.texts, object) != ""

    @cached_property
    def filled(self) -> list[str]:
        return [text for text in self.texts if text]

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """From one value for each of `filled` to one for each row, with NaN for the gaps."""
        if not self.is_filled.all():
            values = np.insert(values.astype(float), self.texts.index(""), np.nan)
        return values[self.which]

    def share(self, holds: Sequence[bool] | np.ndarray) -> float:
        """Of the rows that are not empty, given a truth for each of `filled`."""
        return float(np.average(holds, weights=self.counts[self.is_filled]))

    def describe(self, text: str) -> str:
        row = self.rows.to_numpy()[np.argmax(self.which == self.texts.index(text))]
        return f"Column {quoted(self.name)} holds {quoted(text)} in data row {row + 1}"


def _slip_share(text: str) -> float:
    """The most rows that a slip has, over the usual spelling's. Case matters in mW and in MPa."""
    is_plain = text in (text.lower(), text.upper(), text.title(), text.capitalize())
    return 1 / 3 if is_plain and sum(map(str.isalpha, text)) > 2 else 1 / 20


def spelled(cell: object) -> str:
    """The same text for cells that look the same. The codes 1 and 1.0 do."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    text = str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    text = " ".join(text.split())
    return "" if text in GAP_MARKS else text


def is_typed(column: pd.Series) -> bool:
    """Whether the cells are numbers, truth values or times already."""
    if column.dtype == object:
        numbers = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
        return pd.api.types.infer_dtype(column) in numbers
    return column.dtype.kind in "biufMm"


def option(name: str, value: object) -> str:
    """An option as it is written on the command line and in Python."""
    typed = value if re.fullmatch(r"[\w.,-]+", str(value)) else quoted(value)
    return f"--{name.replace('_', '-')} {typed} ({name}={value!r} in Python)"
