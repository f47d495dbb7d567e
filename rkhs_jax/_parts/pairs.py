"""Differences, products and ratios of two columns, and a search for those that a target needs.

A kernel with a lengthscale for each column cannot see what hangs on a small difference of two large
numbers, or on their ratio. Given that as a further column, it can.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import chdtri

from .._core import xp
from .._core.outliers import tamed
from .._core.types import AnyArray

MOST_PAIRS = 8  # There are always so many, or zeros in their place, so tables share programs.
_BINS = 16
_MOST_COLUMNS = 64  # The work is quadratic in those that are paired.
_FEW_ROWS = 1024  # They fix a median or the bins' edges.
_RISK = 0.01  # Of finding a pair where the effects add up.
_SHORTLIST = 300  # Those that are tried again once a pair has been taken.


class ColumnPairs(NamedTuple):
    """(u − slope · v) · (w₀ + w₁ v + w₂ / v), for two columns u and v that count from `zeros`.

    All are floats, as in `Measurements`. The weights w make a typical term about 1.
    """

    columns: Float[AnyArray, "2 pairs"]
    zeros: Float[AnyArray, "2 pairs"]
    slope: Float[AnyArray, " pairs"]
    weights: Float[AnyArray, "3 pairs"]
    least: Float[AnyArray, " pairs"]  # Below this size of v, 1 / v turns back toward 0.

    def __call__(self, X: Float[Any, "n p"]) -> Float[Any, "n pairs"]:
        u, v = (xp.take(X, self.columns[i].astype(np.int32), 1) - self.zeros[i] for i in (0, 1))
        w = self.weights
        return (u - self.slope * v) * (w[0] + w[1] * v + w[2] * v / (v**2 + self.least**2))

    @property
    def is_used(self) -> Bool[np.ndarray, " pairs"]:
        return np.any(self.weights, 0)

    def at(self, places: Any) -> "ColumnPairs":
        return ColumnPairs(*(part[..., places] for part in self))


def with_pairs(X: Float[Any, "n p"], pairs: ColumnPairs | None) -> Float[Any, "n _"]:
    return X if pairs is None else xp.hstack([pairs(X).astype(X.dtype), X])


def telling_pairs(
    X: Float[np.ndarray, "n p"],
    zeros: Float[np.ndarray, " p"],
    y: Float[np.ndarray, "n t"],
    groups: Int[np.ndarray, " n"] | None = None,
) -> ColumnPairs:
    """One at a time, the pair that best explains what a sum of curves in the others leaves of y.

    The rows must come shuffled. `zeros` says where each column's 0 is, and is NaN for no number.
    Rows in one of the `groups` may err together.
    """
    y, bins = y - y.mean(0), _binned(X)
    best = np.argsort(-_chi_squares(bins, y), kind="stable")[: 2 * _MOST_COLUMNS]
    numbers = [j for j in best if np.isfinite(zeros[j]) and len(np.unique(X[:, j])) >= 10]
    zero = np.zeros((3, MOST_PAIRS))
    none = ColumnPairs(zero[:2], zero[:2], zero[0], zero, zero[0] + 1)
    if len(numbers) < 2:
        return none
    pairs = _candidates(X[:_FEW_ROWS], zeros, np.sort(numbers[:_MOST_COLUMNS]))
    count = len(pairs.slope)
    parts = np.array_split(np.arange(count), -(-count // 256))
    own = np.vstack([_binned(pairs.at(part)(X)) for part in parts])
    # One that is nearly either of its columns would only refine that column's curve.
    echoes = [_agreement(own[:, :256], bins[each, :256]) for each in pairs.columns.astype(int)]
    left, taken = np.flatnonzero(np.maximum(*echoes) < 0.97), []
    curves = np.hstack([_ramps(column, 10) for column in X.T[best]])
    while len(left) and len(taken) < MOST_PAIRS:
        gram = curves.T @ curves + 10 * np.eye(curves.shape[1])
        scores = _chi_squares(own[left], rest := y - curves @ np.linalg.solve(gram, curves.T @ y))
        if not scores.max() > _design_effect(rest, groups) * chdtri(
            _BINS - 1, _RISK / count / y.shape[1]
        ):
            break
        first, *others = left[np.argsort(-scores, kind="stable")[:_SHORTLIST]]
        curves = np.c_[curves, _ramps(pairs.at([first])(X)[:, 0], _BINS)]
        left, taken = np.array(others, int), [*taken, first]
    found = (np.concatenate(parts, -1) for parts in zip(pairs.at(taken), none, strict=True))
    return ColumnPairs(*found).at(slice(MOST_PAIRS))


def _candidates(X: Float[np.ndarray, "n p"], zeros: np.ndarray, numbers: np.ndarray) -> ColumnPairs:
    """A product, a ratio, a sum, a difference, and what is left of u by a robust line in v."""
    columns = numbers[np.array(np.triu_indices(len(numbers), 1))]
    (u, v), half = (X[:, each] - zeros[each] for each in columns), len(X) // 2
    rises, runs = (each[:half] - each[half : 2 * half] for each in (u, v))
    # Theil and Sen's slope, which is exact where most rows lie on the line.
    line = np.ma.median(np.ma.divide(rises, runs), 0).filled(0)
    spreads = tamed(X).std(0)[columns] + 1e-30
    even, (size_u, size_v) = spreads[0] / spreads[1], _size(X - np.nan_to_num(zeros))[columns]
    slopes = np.array([0 * even, 0 * even, line, even, -even])
    weights = np.zeros((3, *slopes.shape))
    weights[1, 0], weights[2, 1] = 1 / (size_u * size_v), size_v / size_u
    weights[0, 2:] = 1 / (size_u + abs(slopes[2:]) * size_v)
    columns, least = np.tile(columns, len(slopes)), np.tile(1e-3 * size_v, len(slopes))
    return ColumnPairs(1.0 * columns, zeros[columns], slopes.ravel(), weights.reshape(3, -1), least)


def _size(X: Float[np.ndarray, "n p"]) -> Float[np.ndarray, " p"]:
    return np.ma.median(np.ma.masked_equal(abs(X), 0), 0).filled(1)


def _binned(X: Float[np.ndarray, "n p"]) -> Int[np.ndarray, "p n"]:
    """Values that differ only by rounding share a bin."""
    ordered = np.sort(X[:_FEW_ROWS], 0)
    edges = ordered[np.arange(1, _BINS) * len(ordered) // _BINS] + 1e-9
    return sum((edge < X for edge in edges), np.zeros(X.shape, np.int8)).T.copy()


def _chi_squares(bins: Int[np.ndarray, "p n"], y: Float[np.ndarray, "n t"]) -> np.ndarray:
    """Each bin's sum has its own variance, so no tail counts for much. The largest of the t."""

    def of(own: np.ndarray, z: np.ndarray, squares: np.ndarray) -> float:
        return (np.bincount(own, z) ** 2 / (np.bincount(own, squares) + squares.mean())).sum()

    return np.max([[of(own, z, s) for own in bins] for z in y.T for s in [z * z + 1e-300]], 0)


def _design_effect(y: Float[np.ndarray, "n t"], groups: np.ndarray | None) -> float:
    """How many times more a sum varies than one of independent rows would (Kish 1965)."""
    if groups is None or not y.any():
        return 1
    return max(np.square([np.bincount(groups, z) for z in y.T]).sum() / np.square(y).sum(), 1)


def _agreement(a: Int[np.ndarray, "p n"], b: Int[np.ndarray, "p n"]) -> Float[np.ndarray, " p"]:
    a, b = (each - each.mean(1, keepdims=True) for each in (a, b))
    return abs((a * b).mean(1)) / (a.std(1) * b.std(1) + 1e-30)


def _ramps(x: Float[np.ndarray, " n"], count: int) -> Float[np.ndarray, "n ramps"]:
    knots = np.unique(np.quantile(x, np.linspace(0, 1, count + 1), method="nearest").round(9))
    ramps = np.clip((x[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return ramps - ramps.mean(0)
