"""A model of all the rows of a long table: a sketched kernel, and single terms for what it misses.

One pass sums the cross products of all these features. Any subset of the terms can then be scored
without the rows.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ...._core.linalg import cross_product, dot
from ...._core.triangular import jittered_cholesky, lower_inverse
from ...._models.gaussian_process.likelihood import Likelihood
from ...._parts import kernels
from ...threads import in_threads
from .scores import Scores

CENTRES = 300  # Half of the sample that the kernel's scales come from.
_TILE, _TERM_STEP = 2000, 128  # Rows and terms are padded to these, so one program serves.
_RIDGES = np.geomspace(1e-7, 1e5, 25)


class Term(NamedTuple):
    """A product of columns; or one column, as it is or through cos(π · wave · quantile)."""

    columns: tuple[int, ...]
    wave: int = 0

    def values(self, scores: Scores, rows: slice = slice(None)) -> Float[np.ndarray, " rows"]:
        column, *others = self.columns
        if others:
            return scores.units[rows, self.columns].prod(1)
        if self.wave:
            return np.cos(np.float32(np.pi * self.wave) * scores.quantiles[rows, column])
        return scores.X[rows, column]


class Sums:
    """Cross products of the kernel's features, then the terms, a constant and the target."""

    def __init__(
        self, scores: Scores, scaled: np.ndarray, centres: np.ndarray, terms: Sequence[Term]
    ) -> None:
        self.scores, self.terms, self._scaled = scores, list(terms), scaled
        self._centres, self._whitener = centres, _whitener(centres)
        self._firsts = range(0, len(scores.y), _TILE)
        G = sum(in_threads([partial(self._sum, first) for first in self._firsts]))
        m, used = len(centres), np.r_[: len(terms), -2, -1]
        assert isinstance(G, np.ndarray)
        d, self._V = np.linalg.eigh(G[:m, :m])
        self._d, self._cross = np.maximum(d, 0), self._V.T @ G[:m, m:][:, used]
        self._rest = G[m:, m:][np.ix_(used, used)]

    def _sum(self, first: int) -> np.ndarray:
        return np.asarray(_sum_tile(*self._tile(first)), float)

    def _tile(self, first: int) -> tuple[np.ndarray | Array, ...]:
        width = (len(self.terms) + 1) // _TERM_STEP * _TERM_STEP + _TERM_STEP
        rows, size = slice(first, first + _TILE), min(_TILE, len(self.scores.y) - first)
        others = np.zeros((width, _TILE))
        for index, term in enumerate(self.terms):
            others[index, :size] = term.values(self.scores, rows)
        others[-2, :size], others[-1, :size] = 1, self.scores.y[rows]
        scaled = np.pad(self._scaled[rows], ((0, _TILE - size), (0, 0)))
        return scaled, others, self._centres, self._whitener

    def beyond_kernel(self, ridge: float) -> tuple[Float[np.ndarray, "rest rest"], float]:
        """The cross products that the kernel and the constant leave, and the kernel's log det."""
        left = self._rest - self._cross.T @ (self._cross / (self._d + ridge)[:, None])
        return regressed_on(left, -2), float(np.log1p(self._d / ridge).sum())

    def best_ridge(self, chosen: Sequence[int]) -> float:
        def deviance(ridge: float) -> float:
            left, log_det = self.beyond_kernel(ridge)
            left = left[np.ix_([*chosen, -1], [*chosen, -1])]
            for index in range(len(chosen)):
                left = regressed_on(left, index)
            misfit = np.maximum(left[-1, -1], 1e-30)
            return float(Likelihood(len(self.scores.y), misfit, np.asarray(log_det)).deviance())

        return min(_RIDGES, key=deviance)

    def residuals(self, chosen: Sequence[int], ridge: float) -> Float[np.ndarray, " n"]:
        used, shrunk = [*chosen, -2], self._cross / (self._d + ridge)[:, None]
        left = self._rest - self._cross.T @ shrunk
        weights = np.linalg.lstsq(left[np.ix_(used, used)], left[used, -1])[0]
        theta = self._V @ (shrunk[:, -1] - shrunk[:, used] @ weights)
        tiles = [
            others[-1] - weights @ others[np.array(used)] - _on_kernel(scaled, *basis, theta)
            for scaled, others, *basis in map(self._tile, self._firsts)
        ]
        return np.hstack(tiles)[: len(self.scores.y)]


def regressed_on(products: Float[np.ndarray, "k k"], index: int) -> Float[np.ndarray, "k k"]:
    """The cross products once everything has been regressed on one of the features."""
    column = products[:, index]
    return products - np.outer(column, column) / max(column[index], 1e-12)


@jax.jit
def _whitener(centres: Array) -> Array:
    _, lower = jittered_cholesky(kernels.Gaussian(1.0).unchecked_gram(centres, centres))
    return lower_inverse(lower)


@jax.jit
def _sum_tile(scaled: Array, others: Array, centres: Array, whitener: Array) -> Array:
    features = (
        dot(kernels.Gaussian(1.0).unchecked_gram(scaled, centres), whitener.T) * others[-2, :, None]
    )
    return cross_product(jnp.hstack([features, others.T]))


@jax.jit
def _on_kernel(scaled: Array, centres: Array, whitener: Array, theta: Array) -> Array:
    return dot(kernels.Gaussian(1.0).unchecked_gram(scaled, centres), dot(theta, whitener))
