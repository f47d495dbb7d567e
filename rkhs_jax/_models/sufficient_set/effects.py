"""The effects that a column is tested for, and each one's share of the significance level.

An effect is a few terms, each a product of polynomials in the ranks of one, two or three columns.
By the weighted Bonferroni rule it is significant if p / share is below the level.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

SHORTLIST = 6  # Columns that go on from a screen, whose ranking is seldom off by more places.
TESTED = 8  # Effects of the same variables that go on. Later ones are seldom the most significant.
MARGIN = 5  # In log p. A screen's p-value is seldom further than this above the exact test's.

# Shares of the level, by the degrees in each column: "1-3" is a cubic, "1 2" is x z², and "" a line
# in all of a variable's columns. Simple effects are the common ones, so they get most.
_SHARE_BY_DEGREES = (
    {"": 0.6, "2": 0.1, "1-3": 0.17, "1-6": 0.07, "1-12": 0.04, "1-24": 0.02}
    | {"1 1": 0.5, "1 2": 0.1, "2 1": 0.1, "2 2": 0.05, "1-2 1-2": 0.05}
    | {"1-3 1-3": 0.05, "2-4 2-4": 0.05, "1-5 1-5": 0.05, "3-6 3-6": 0.05}
    | {"1 1 1": 0.6, "2 1 1": 0.1, "1 2 1": 0.1, "1 1 2": 0.1, "1-2 1-2 1-2": 0.1}
)
# The same, by how many columns an effect has, and then by how many of those are new to the model.
_SHARE_BY_SIZE = {1: {1: 0.62}, 2: {1: 0.16, 2: 0.12}, 3: {1: 0.04, 2: 0.03, 3: 0.03}}


class Shape(NamedTuple):
    """For each column, the lowest and highest degree. The terms are all their products."""

    degrees: tuple[tuple[int, int], ...]
    share: float  # Of the level for effects in so many columns.

    @classmethod
    def parsed(cls, text: str, share: float) -> "Shape":
        ranges = [each.split("-") for each in text.split()]
        return cls(tuple((int(ends[0]), int(ends[-1])) for ends in ranges), share)

    @property
    def highest(self) -> int:
        return max((high for _, high in self.degrees), default=1)

    @property
    def terms(self) -> int:
        return math.prod(high - low + 1 for low, high in self.degrees)

    @property
    def places(self) -> tuple[slice, ...]:
        """Of its terms, in an array with an axis of degrees for each column."""
        return tuple(slice(low - 1, high) for low, high in self.degrees)


LINE, *_POLYNOMIALS = (Shape.parsed(*each) for each in _SHARE_BY_DEGREES.items())
MAX_DEGREE = max(shape.highest for shape in _POLYNOMIALS)


def shapes_in(columns: int) -> list[Shape]:
    return [shape for shape in _POLYNOMIALS if len(shape.degrees) == columns]


class Effect(NamedTuple):
    columns: tuple[int, ...]
    shape: Shape


class Candidate(NamedTuple):
    log_p: float  # log(p / share), from a screen's approximate p.
    log_share: float
    effect: Effect


@lru_cache
def log_share_of(size: int, new: int, inside: int, outside: int) -> float:
    """The log share of the level for one tuple of `size` columns, of which `new` are new.

    `inside` columns are in the model. Tuples of those alone have a whole level for each size.
    """

    def tuples(size: int, new: int) -> int:
        return math.comb(outside, new) * math.comb(inside, size - new)

    if not new:
        return -math.log(tuples(size, new))
    total = sum(v for s, row in _SHARE_BY_SIZE.items() for k, v in row.items() if tuples(s, k))
    return math.log(_SHARE_BY_SIZE[size][new] / total / tuples(size, new))


def ranked(candidates: list[Candidate], most: int, each: int = 2) -> list[Candidate]:
    """The `most` with the smallest p-values, of which at most `each` are in the same columns."""
    counts, best = dict[frozenset[int], int](), []
    for candidate in sorted(candidates, key=lambda candidate: candidate.log_p):
        columns = frozenset(candidate.effect.columns)
        counts[columns] = counts.get(columns, 0) + 1
        best += [candidate] * (counts[columns] <= each)
    return best[:most]


def log_tail(tail: np.ndarray | float, chi_square: np.ndarray | float) -> np.ndarray:
    """The logarithm of a tail probability, or about −χ² / 2 once that has underflowed."""
    least = 1e-290
    beyond = np.minimum(np.log(least), -chi_square / 2)
    return np.where(tail > least, np.log(np.maximum(tail, least)), beyond)
