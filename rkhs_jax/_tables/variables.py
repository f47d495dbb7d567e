"""One column of a table as a variable. It reads its cells, and encodes what it has read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from .._core.errors import InputError
from .._core.text import Remarks, quoted
from .cells import GAP_WORDS, TRUTHS, Cells, is_typed
from .numbers import PLAIN_NUMBER
from .quantities import Quantity, Values

Places = Int[np.ndarray, " n"]  # Of each row's level. −1 is one that training did not have.
Transposed = Float[np.ndarray, "width n"]
UNSEEN = "Levels not seen in training count as an average one"
_MARK = 2  # The height of an indicator beside a number, which makes its variance at most 1.
_GAPS = {word.casefold() for word in GAP_WORDS}


@dataclass(frozen=True)
class Number:
    """A number or a time. A gap gets the training median and, if it has a `gap_share`, a mark."""

    name: str
    median: float
    mean: float
    sd: float
    quantity: Quantity
    gap_share: float = 0

    @property
    def width(self) -> int:
        return 2 if self.gap_share else 1

    @property
    def column_names(self) -> list[str]:
        return [self.name, f"{self.name}=(empty)"][: self.width]

    def read(self, column: pd.Series, remarks: Remarks) -> Values:
        values = self.quantity.read(column, remarks)
        if not self.gap_share and (gaps := np.isnan(values).sum()):
            topic = "Empty cells were given the training median"
            remarks.add(topic, f"{quoted(self.name)} ({gaps:,})")
        return values

    def encode(self, values: Values, out: Transposed | None = None) -> Float[np.ndarray, "n width"]:
        gaps = np.flatnonzero(np.isnan(values))
        X = np.empty((self.width, len(values))) if out is None else out
        np.subtract(values, self.mean, out=X[0])
        X[0, gaps] = self.median - self.mean
        X[0] /= self.sd
        X[1:] = -_MARK * self.gap_share
        X[1:, gaps] += _MARK
        return X.T

    def unscale(self, values: Values, X: Transposed) -> None:
        """Overwrite its encoding with the values themselves, and a mark of 0 or 1."""
        X[1:] = gaps = np.isnan(values)
        X[0] = np.where(gaps, self.median, values)


@dataclass(frozen=True)
class Category:
    """Centred indicators whose variances sum to 1, as a number's does. Empty is a level too.

    With `scores`, those come first, and only the levels in `marked` have an indicator.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    ignore_case: bool
    scores: tuple[float, ...] | None = None  # Standardised: places in an order, or effects.
    marked: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return (self.scores is not None) + len(self._indicated)

    @property
    def column_names(self) -> list[str]:
        levels = [f"{self.name}={self.levels[place] or '(empty)'}" for place in self._indicated]
        return [self.name] * (self.scores is not None) + levels

    @property
    def is_ordered(self) -> bool:
        """Whether its scores are ranks, which rise with the levels, and not effects."""
        ranks = [s for level, s in zip(self.levels, self.scores or (), strict=False) if level]
        return bool(ranks) and bool((np.diff(ranks) > 0).all())

    def read(self, column: pd.Series, remarks: Remarks) -> Places:
        cells, typed = Cells.of(column), is_typed(column)
        places = [self._place(text, typed, remarks) for text in cells.texts]
        return np.array(places, int)[cells.which]

    def encode(self, places: Places, out: Transposed | None = None) -> Float[np.ndarray, "n width"]:
        marked = np.array(self._indicated, int)
        shares = np.array(self.shares)[marked]
        codes = (marked[:, None] == np.arange(len(self.levels))) - shares[:, None]
        if self.scores is None:
            codes /= np.sqrt(np.sum(shares * (1 - shares)))
        else:
            codes = np.vstack([self.scores, _MARK * codes])
        return np.pad(codes, ((0, 0), (0, 1))).take(places, 1, out, "wrap").T

    def unscale(self, places: Places, X: Transposed) -> None:
        """Overwrite its indicators with 0 and 1. Scores have no units, and stay."""
        for row, place in enumerate(self._indicated, int(self.scores is not None)):
            X[row] = np.where(places < 0, self.shares[place], places == place)

    @property
    def reference(self) -> int | None:
        """The indicator that the others make redundant: the first that is not for empty cells."""
        return int(not self.levels[0]) if self.scores is None and len(self.levels) > 2 else None

    def label_of(self, text: str) -> str:
        """In lower case, unless case tells its levels apart."""
        folded = text.casefold()
        return folded if self.ignore_case and folded not in self._cased else text

    @cached_property
    def _cased(self) -> set[str]:
        return {level.casefold() for level in self.levels if level != level.casefold()}

    def _place(self, text: str, typed: bool, remarks: Remarks) -> int:
        label = self.label_of(text)
        if label in self._places and not (typed and label):
            return self._places[label]
        alike = self._by_value.get(value := _value(label), [])
        if len(alike) > 1 and typed and label:
            raise InputError(
                f"Column {quoted(self.name)} comes as numbers, which cannot tell its level "
                f"{quoted(alike[0])} from {quoted(alike[1])}. Read it as text: categorical= in "
                "read_table."
            )
        if len(alike) != 1:
            remarks.add(UNSEEN, f"{quoted(label)} in {quoted(self.name)}")
            return -1
        is_fraction = isinstance(value, Decimal) and value != value.to_integral()
        is_gap_word = value == "" and bool(alike[0] or self.ignore_case)
        if alike[0] != label and (is_gap_word or (is_fraction and not typed)):
            taken = f"{quoted(text)} as {quoted(alike[0])} in {quoted(self.name)}"
            remarks.add("Taken for a level that training spelled another way", taken)
        return self._places[alike[0]]

    @property
    def _indicated(self) -> Sequence[int]:
        """Of two levels, the second says all."""
        count = len(self.levels)
        return range(count == 2, count) if self.scores is None else self.marked

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}

    @cached_property
    def _by_value(self) -> dict[str | Decimal, list[str]]:
        found = defaultdict(list)
        for level in self.levels:
            found[_value(level)].append(level)
        return found


Variable = Number | Category


def _value(label: str) -> str | Decimal:
    """What is left of a label that a program takes for a number, a truth, a date or a gap."""
    if PLAIN_NUMBER.fullmatch(label):
        return Decimal(label)
    if label.casefold() in TRUTHS:
        return Decimal(TRUTHS[label.casefold()])
    return "" if label.casefold() in _GAPS else re.sub(r"[ Tt]00:00:00$", "", label)
