"""Decide what kind of variable a column is."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from .._core.text import Remarks, quoted
from . import numbers
from .cells import ANSWERS, GAP_WORDS, Cells, is_typed, spelled
from .quantities import Quantity, Values, find_quantity, typed_values, year_of
from .times import clock_of, without_open_ends
from .variables import Category, Number, Places, Variable

MAX_INDICATORS = 60  # Enough for states or weeks of the year.
_MEDIAN_ROWS = 50_000  # They fix a median to half a hundredth of a standard deviation.
_FEWEST_GAPS = 3  # Fewer can tell nothing.
# Among many levels, one with this share of the rows and so many of them keeps its own indicator.
_COMMON_SHARE, _COMMON_ROWS = 0.04, 50
IDENTIFIER = "an identifier"
_COMMON_LABEL = 0.2  # Of a target's rows. Gaps are seldom so many.
_LONGEST_CODE = 5  # As of the regions EMEA, LATAM and NA.

Found = tuple[Variable, Values | Places]  # With what it reads in the column.


class Unusable(Exception):
    """Why a column is set aside."""


@dataclass(frozen=True)
class Interpreter:
    """Columns must have row numbers for an index, for messages."""

    date_format: str | None = None
    # The user's options count the encoded columns, as one lengthscale for each does. So a number
    # stays one column, and a category one for each level.
    counted: bool = False
    remarks: Remarks = field(default_factory=Remarks)

    def variable(self, column: pd.Series, categorical: bool = False) -> Found:
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered and not self.counted:
            return self._ordered(Cells.of(column), [*map(spelled, dtype.categories)])
        if categorical or isinstance(dtype, pd.CategoricalDtype):
            return self._category(Cells.of(column), ignore_case=False)
        if is_typed(column) and not self._may_spell_dates(column):
            kind, values = typed_values(column, self.remarks)
            form = self.date_format if kind == "date" else None
            return self._number(column, Quantity(kind, form, clock=clock_of(column)), values)
        cells = Cells.of(column)
        bare = without_open_ends(cells.without(GAP_WORDS), self.remarks)
        if not bare.filled:
            raise Unusable("empty")
        if quantity := find_quantity(bare, self.date_format, self.remarks):
            if quantity.kind == "number" and not is_typed(column):
                topic = "Text that spells numbers counts as numbers, unless named as categorical"
                self.remarks.add(topic, quoted(column.name))
            return self._number(column, quantity, quantity.parse(bare))
        many = len(bare.filled) > min(MAX_INDICATORS, max(2, len(column) / 2))
        if many or not numbers.are_bands(bare.filled):
            numbers.refuse_numbers_as_text(bare, many)
        return self._text(cells)

    def _may_spell_dates(self, column: pd.Series) -> bool:
        """As 20240131 does."""
        if self.date_format != "%Y%m%d" or column.dtype.kind not in "iuf":
            return False
        return bool(column.dropna().between(10_000_101, 29_991_231).all())

    def _number(self, column: pd.Series, quantity: Quantity, values: Values) -> Found:
        name, gaps = str(column.name), np.isnan(values)
        present = values[~gaps] if (count := int(gaps.sum())) else values
        if not present.size:
            raise Unusable("empty")
        low, high = present.min(), present.max()
        marked = count >= _FEWEST_GAPS and not self.counted
        if low == high and marked:
            return self._category(Cells.of(column).without(GAP_WORDS), ignore_case=False)
        if low == high:
            raise Unusable("constant but for its gaps" if count >= _FEWEST_GAPS else "constant")
        if count:
            topic = "Empty cells were given the column's median"
            topic += ", and a mark so that the gaps can tell" * marked
            self.remarks.add(topic, f"{quoted(name)} ({count:,})")
        if quantity.kind == "date" and "%y" not in (quantity.date_format or ""):
            quantity = replace(quantity, first_year=int(year_of(np.r_[low, high]).mean()) - 50)
        median = float(np.median(present[:: -(-len(present) // _MEDIAN_ROWS)]))
        size = max(high - median, median - low)  # Squares of extreme units would leave float64.
        scaled = present - median
        scaled /= size
        mean = scaled.sum() / len(values)
        sd = np.sqrt(np.einsum("i,i", scaled, scaled) / len(values) - mean**2)
        moments = median, float(median + size * mean), float(size * sd)
        return Number(name, *moments, quantity, marked * count / len(values)), values

    def _text(self, cells: Cells) -> Found:
        folded = cells.without_slips_of_case()
        if len(folded.filled) > max(2, folded.counts[folded.is_filled].sum() / 2):
            raise Unusable(IDENTIFIER)
        if len(folded.filled) > MAX_INDICATORS and self.counted:
            raise Unusable(f"text with over {MAX_INDICATORS} levels")
        if len(folded.texts) < len(cells.texts):
            topic = "A rare level that differs from another only in case counts as that one"
            self.remarks.add(topic, quoted(cells.name))
        return self._category(folded, ignore_case=True)

    def _category(self, cells: Cells, ignore_case: bool) -> tuple[Category, Places]:
        category, places = self._in_order(cells, sorted(cells.texts), ignore_case)
        if len(cells.filled) <= MAX_INDICATORS or self.counted:
            return category, places
        shares = np.array(category.shares)
        common = np.flatnonzero(shares >= max(_COMMON_SHARE, _COMMON_ROWS / len(places)))
        return replace(category, scores=(), marked=tuple(common.tolist())), places

    def _ordered(self, cells: Cells, order: list[str]) -> Found:
        """A gap goes in the middle, with a mark."""
        order = [*dict.fromkeys(filter(None, order))]
        category, places = self._in_order(cells, order + [""] * ("" in cells.texts), False)
        ranks, shares = np.arange(len(category.levels), dtype=float), np.array(category.shares)
        ranks[len(order) :] = np.median(places[places < len(order)])
        ranks -= shares @ ranks
        scores = ranks / (np.sqrt(shares @ ranks**2) or 1)
        marked = tuple(range(len(order), len(ranks)))
        return replace(category, scores=tuple(scores.tolist()), marked=marked), places

    def _in_order(
        self, cells: Cells, levels: list[str], ignore_case: bool
    ) -> tuple[Category, Places]:
        if len(cells.texts) < 2:
            raise Unusable("constant" if cells.filled else "empty")
        if "" in cells.texts:
            gaps = f"{quoted(cells.name)} ({cells.counts[cells.texts.index('')]:,})"
            self.remarks.add("Empty cells count as a level of their own", gaps)
        places = pd.Index(levels, dtype=object).get_indexer(cells.texts)[cells.which]
        shares = np.bincount(places, minlength=len(levels)) / len(places)
        return Category(cells.name, tuple(levels), tuple(shares.tolist()), ignore_case), places


def is_empty(column: pd.Series, classes: bool = False) -> np.ndarray:
    """Of a target, where a word such as NA is a gap unless it is a label.

    It is one if there is only one other. Among `classes` that are not numbers or yes and no, None
    is a label; and so is any such word that is common, or in a column of categories or of codes.
    """
    if is_typed(column):
        return column.isna().to_numpy(bool)
    cells, gaps = Cells.of(column), GAP_WORDS
    others = cells.without(gaps).filled
    is_text = numbers.parse_numbers(others) is None
    if is_text and len(others) == 1:
        gaps = frozenset()
    elif is_text and classes and not all(text.casefold() in ANSWERS for text in others):
        are_codes = all(text.isupper() and 1 < len(text) <= _LONGEST_CODE for text in others)
        common = np.array(cells.texts, object)[cells.counts >= _COMMON_LABEL * len(column)]
        gaps = gaps - {"None", *common, *["NA"] * are_codes}
        gaps = frozenset() if column.dtype == "category" else gaps
    cells = cells.without(gaps)
    return ~cells.is_filled[cells.which]
