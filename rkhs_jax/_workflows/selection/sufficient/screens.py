"""Cheap tests of which columns could explain a residual. They only nominate, so float32 will do.

Each is a squared sum over its own sum of squares, which is about χ² whatever the noise's spread.
They are a few products each, which the host does in less time than compiling them would take.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist

from ...threads import in_threads

WAVES, TRIPLE_POOL = 8, 100  # Up to four cycles; and 160,000 triples, which is one product.
_TILE = 1024  # Rows or columns at a time, which bounds the memory.


class Screens(NamedTuple):
    waves: Float[np.ndarray, "waves width"]  # Each column alone, through cos(πk · quantile).
    pair: Float[np.ndarray, " width"]  # Each column's best product with another,
    partner: Int[np.ndarray, " width"]  # and which that is.
    triple: Float[np.ndarray, " few"]  # The best products of three,
    triples: Int[np.ndarray, "few 3"]  # and their columns.


def screen(quantiles: np.ndarray, units: np.ndarray, residuals: np.ndarray) -> Screens:
    r, U = (residuals - residuals.mean()).astype(np.float32), units.astype(np.float32, copy=False)
    width, U2 = U.shape[1], np.square(U)

    def wave(k: int) -> np.ndarray:
        waves = np.cos(np.float32(np.pi * k) * quantiles)
        waves -= waves.mean(0)
        return _chi_square(r @ waves, r**2 @ np.square(waves) + 1e-6)

    def best_partners(first: int) -> tuple[np.ndarray, np.ndarray]:
        V = U[:, first : first + _TILE] * r[:, None]
        chi = _chi_square(V.T @ U, np.square(V).T @ U2)
        np.fill_diagonal(chi[:, first:], 0)
        return chi.max(1), chi.argmax(1)

    tiles = in_threads([partial(best_partners, first) for first in range(0, width, _TILE)])
    pair, partner = map(np.hstack, zip(*tiles, strict=True))
    # A column in a pure interaction moves the size of the residual, if not its mean.
    size = np.argsort(np.argsort(np.abs(r))).astype(np.float32) - (len(r) - 1) / 2
    pool = np.argsort(-size @ U2, kind="stable")[:TRIPLE_POOL]
    triple, triples = _best_triples(np.ascontiguousarray(U[:, pool].T), r)
    waves = np.stack([wave(k) for k in range(1, WAVES + 1)])
    return Screens(waves, pair, partner, triple, pool[triples])


def _best_triples(P: Float[np.ndarray, "pool n"], r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best third column for each pair, for the three best pairs."""
    P2 = np.square(P)

    def with_first(first: int) -> np.ndarray:
        weighted, later = P[first] * r, slice(first + 1, None)
        squares = (P2[later] * weighted**2) @ P2[later].T
        chi = np.triu(_chi_square((P[later] * weighted) @ P[later].T, squares), 1)
        second = np.arange(first + 1, len(P))
        return np.c_[chi.max(1), np.full(len(chi), first), second, second[chi.argmax(1)]]

    found = np.vstack([*map(with_first, range(len(P) - 1)), np.zeros((1, 4))])
    best = found[np.argsort(-found[:, 0], kind="stable")[:3]]
    return best[:, 0], best[:, 1:].astype(int)


def _chi_square(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
    return np.square(products) / np.where(squares > 0, squares, np.inf)


def given(
    scaled: np.ndarray, units: np.ndarray, residuals: np.ndarray
) -> Float[np.ndarray, " width"]:
    """How well each column explains the residual with a slope that varies with the active ones."""
    nearness = np.exp(-cdist(scaled, scaled, "sqeuclidean") / 2).astype(np.float32)
    V = units * residuals[:, None].astype(np.float32)
    return (V * (nearness @ V)).sum(0) / np.maximum(np.square(V).sum(0), 1e-30)
