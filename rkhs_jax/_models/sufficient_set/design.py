"""The columns as the search uses them: standardised, and as polynomials of their ranks."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri

from ..._core.dependence import Dependence
from .effects import MAX_DEGREE, SHORTLIST, Effect

Variables = tuple[int, ...]  # In rising order.
Indices = Int[np.ndarray, " few"]

SAMPLE_ROWS = 1000  # For work that is repeated at every step, and that costs their square or more.
MAX_ENTRIES = 2**25  # In the polynomials that are held at once, which is 128 MB.
RELATED = 0.25  # The R² from which one column's effect can pass for another's.
_LOW_DEGREE = 4  # Enough for how one column usually depends on another.
_SHORT_TAILS = 0.96  # A column that is so correlated with the scores of its ranks stays as it is.


@dataclass(frozen=True)
class Design:
    """The rows must be in a random order, since the first of them serve as a sample."""

    X: Float[np.ndarray, "n width"]
    given: Float[np.ndarray, "n width"]  # Only standardised, however long its tails.
    ranks: Float[np.ndarray, "width n"]  # Between −1 and 1.
    owners: Int[np.ndarray, " width"]  # The variable of each column, in rising order.
    dependence: Dependence

    @classmethod
    def of(
        cls, X: np.ndarray, quantiles: np.ndarray, owners: Indices, dependence: Dependence
    ) -> "Design":
        """`quantiles` has the rank of each cell in its column, between 0 and 1."""
        X = standardised(X)
        return cls(X, X, np.ascontiguousarray(2 * quantiles.T - 1, np.float32), owners, dependence)

    def with_short_tails(self, quantiles: np.ndarray, is_ordered: np.ndarray) -> "Design":
        """With scores of their ranks in place of the ordered columns that have long tails."""
        # Halfway between normal and uniform scores suits columns of either shape.
        scores = standardised(ndtri(quantiles) + 12**0.5 * quantiles)
        is_long = is_ordered & (np.einsum("ij,ij->j", self.X, scores) < _SHORT_TAILS * len(scores))
        return replace(self, X=np.where(is_long, scores, self.X)) if is_long.any() else self

    @property
    def count(self) -> int:
        """How many variables there are."""
        return int(self.owners[-1]) + 1

    @property
    def max_terms(self) -> int:
        """How many terms one regression on these rows can afford."""
        return max(len(self.X) // 8, 2)

    @cached_property
    def degrees(self) -> Int[np.ndarray, " width"]:
        """The highest degree that each column's distinct values can tell from lower ones."""
        distinct = np.count_nonzero(np.diff(np.sort(self.ranks, axis=1), axis=1), axis=1)
        return np.minimum(distinct, min(MAX_DEGREE, self.max_terms))

    @cached_property
    def units(self) -> Float[np.ndarray, "width n"]:
        """The ranks, standardised. Being bounded, their products have light tails."""
        return _legendre(self.ranks, 1, self.degrees)[0]

    def polynomials(self, columns: Indices, degree: int) -> Float[np.ndarray, "degree few n"]:
        """Legendre's, from degree 1, of these columns' ranks, each with mean 0 and variance 1."""
        if degree == 1:
            return self.units[None, columns]
        if 2 * self.ranks.size * MAX_DEGREE <= MAX_ENTRIES:  # Indexing makes a second copy.
            return self._polynomials[:degree, columns]
        return _legendre(self.ranks[columns], degree, self.degrees[columns])

    @cached_property
    def _polynomials(self) -> Float[np.ndarray, "degree width n"]:
        return _legendre(self.ranks, MAX_DEGREE, self.degrees)

    def low_polynomials(self) -> Float[np.ndarray, "degree width n"]:
        """Of every column, to as high a degree as memory allows."""
        degree = int(np.clip(MAX_ENTRIES // self.ranks.size, 1, _LOW_DEGREE))
        return self.polynomials(np.arange(len(self.owners)), degree)

    def terms(self, effect: Effect) -> Float[np.ndarray, "n terms"]:
        if not effect.shape.degrees:
            return self.X[:, effect.columns]
        P = self.polynomials(np.array(effect.columns), effect.shape.highest)
        factors = [P[degrees, place] for place, degrees in enumerate(effect.shape.places)]
        return np.array([math.prod(each) for each in itertools.product(*factors)], float).T

    def variables(self, *effects: Effect) -> set[int]:
        return {int(self.owners[column]) for effect in effects for column in effect.columns}

    def columns(self, *variables: int) -> Indices:
        first, last = (np.searchsorted(self.owners, variables, side) for side in ("left", "right"))
        return np.array([c for a, b in zip(first, last, strict=True) for c in range(a, b)], int)

    def scaled(self, scales: dict[int, float]) -> Float[np.ndarray, "n few"]:
        """These variables' columns over their lengthscales, which are exp(−scale)."""
        columns = self.columns(*scales)
        return self.X[:, columns] * np.exp([scales[owner] for owner in self.owners[columns]])

    def on_rows(self, rows: Indices | slice) -> "Design":
        X, ranks = self.X[rows], np.ascontiguousarray(self.ranks[:, rows])
        given = X if self.given is self.X else self.given[rows]
        return Design(X, given, ranks, self.owners, self.dependence.on_rows(rows))

    def rescaled(self, variables: Variables) -> list["Design"]:
        """With the columns as they were given, and as ranks, where that changes these variables."""
        own = self.columns(*variables)
        others = [np.asarray(X, float) for X in (self.given, self.units.T)]
        return [replace(self, X=X) for X in others if not np.allclose(X[:, own], self.X[:, own])]

    def look_alikes(self, variable: int, excluded: Variables) -> list[int]:
        """The few variables whose ranks share half their variance with this one's."""
        correlations = self.units[self.columns(variable)] @ self.units.T / len(self.X)
        return self._most_related(np.square(correlations).max(0), excluded, 2 * RELATED)

    def predictors_of(self, group: Variables) -> list[int]:
        """The few variables most related to the group, by a line or a curve either way round."""
        P = self.low_polynomials()
        correlations = np.tensordot(P, P[:, self.columns(*group)], (2, 2)) / len(self.X)
        return self._most_related(np.square(correlations).sum(0).max((1, 2)), group, RELATED)

    def _most_related(self, squares: np.ndarray, excluded: Variables, least: float) -> list[int]:
        """The few variables with the largest R² above `least`, given that of each column."""
        largest = np.zeros(self.count)
        np.maximum.at(largest, self.owners, squares)
        largest[list(excluded)] = 0
        best = largest_first(largest, SHORTLIST // 2)
        return best[largest[best] > least].tolist()


def _legendre(x: np.ndarray, degree: int, most: np.ndarray) -> Float[np.ndarray, "degree few n"]:
    P = np.empty((degree + 1, *x.shape), x.dtype)
    P[0] = 1
    P[1] = twice = 2 * x
    for k in range(2, degree + 1):
        # Each is scaled so that the recurrence needs one factor, and stays near 1 in size.
        np.multiply(twice, P[k - 1], out=P[k])
        P[k] -= 4 * (k - 1) ** 2 / (4 * (k - 1) ** 2 - 1) * P[k - 2]
    P = P[1:]
    P -= P.mean(2, keepdims=True)
    spread = np.sqrt(np.einsum("kjn,kjn->kj", P, P) / x.shape[1])
    P /= np.where((np.arange(degree)[:, None] < most) & (spread > 1e-4), spread, np.inf)[..., None]
    return P


def standardised(values: np.ndarray) -> np.ndarray:
    values = values - values.mean(0)
    spread = np.sqrt(np.einsum("i...,i...->...", values, values) / len(values))
    return values / np.where(spread > 1e-6, spread, np.inf).astype(values.dtype)


def excess_kurtosis(values: Float[np.ndarray, " n"]) -> float:
    """Beyond 4, which a sample of a normal may have."""
    return float(np.mean(standardised(values) ** 4) - 4)


def largest_first(values: np.ndarray, count: int | None = None) -> Indices:
    return np.argsort(-values, kind="stable")[:count]


def with_(variables: Iterable[int], *others: int) -> Variables:
    return tuple(sorted({*map(int, variables), *map(int, others)}))


def without(variables: Variables, *others: int) -> Variables:
    return tuple(each for each in variables if each not in others)
