"""Approximate score tests of very many effects, which shortlist a few for the exact test.

For a residual r of length 1, the statistic is χ² = Σ (rᵀt)² over an effect's terms t. That takes
the terms to be uncorrelated, and so needs only matrix products, for which float32 will do.
"""

import itertools
import math
from functools import cached_property, partial
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import chdtrc

from ..._core.device import ROUTES
from ..._core.threads import in_threads
from ..gaussian_process.lengthscales import unit_gram
from . import effects
from .design import MAX_ENTRIES, RELATED, SAMPLE_ROWS, Design, Indices, largest_first
from .effects import LINE, MAX_DEGREE, SHORTLIST, Candidate, Effect, Shape, log_tail, shapes_in

TILE = ROUTES["cpu"].tile
MANY = 16  # Variables in a model, past which work on every pair of them costs too much.
_PRODUCTS_A_ROW = 5 * 10**6  # Multiplications for degrees above 1, which else would take most time.
_TRIPLE_POOLS = 100, 40  # Columns. The triples of the second can afford to be tried with curves.

Tuples = Int[np.ndarray, "tuples size"]


class Screen:
    """For the residuals of a model with the columns `inside`, the most relevant first.

    With `linear`, most of the level goes to lines. `new` counts an effect's columns not `inside`.
    `absorbed` is the share of each column that the model explains otherwise than by its columns.
    """

    def __init__(
        self, design: Design, residuals: np.ndarray, inside: Indices, linear: bool, absorbed: Any
    ) -> None:
        self.design, self.inside, self._linear, self._absorbed = design, inside, linear, absorbed
        self.outside = np.setdiff1d(np.arange(len(design.owners)), inside)
        centred = residuals - residuals.mean()
        self._r = (centred / max(np.linalg.norm(centred), 1e-300)).astype(np.float32)

    def within(self) -> list[Candidate]:
        """Effects that the model's own columns could still have."""
        inside, few = np.sort(self.inside), np.sort(self.inside[:MANY])
        return [
            *self._curves(inside, new=0),
            *self._products(inside[:, None], inside, new=0),
            *self._products(_pairs(few), few, new=0),
        ]

    def singly(self, variable: int | None = None) -> list[Candidate]:
        """Effects of this or any one new variable: alone, or with one or two of the model's."""
        columns = self.outside if variable is None else self.design.columns(variable)
        return [
            *self._lines(columns),
            *self._curves(columns, new=1),
            *self._products(self.inside[:, None], columns, new=1),
            *self._products(_pairs(self.inside[:MANY]), columns, new=1),
        ]

    def jointly(self) -> list[Candidate]:
        """Effects of two or three new columns, which may have none alone."""
        # A column in a pure interaction moves the size of the residual, if not its mean.
        size = np.argsort(np.argsort(np.abs(self._r))).astype(np.float32) - (len(self._r) - 1) / 2
        moves = np.abs(np.square(self.design.units) @ size)[self.outside]
        pool, few = (np.sort(self.outside[largest_first(moves, count)]) for count in _TRIPLE_POOLS)
        mixed = [(old, new) for new in pool for old in self.inside[:MANY]]
        pools = [pool, few] if len(pool) > _TRIPLE_POOLS[0] / 2 else [pool]
        return [
            *self._products(self.outside[:, None], self.outside, new=2),
            *self._products(np.array(mixed, int).reshape(-1, 2), pool, new=2),
            *(each for own in pools for each in self._products(_pairs(own), own, new=3)),
        ]

    def by_kernel(self, scaled: Float[np.ndarray, "n few"]) -> Indices:
        """The columns that best explain the residual with a slope that varies over the model's."""
        rows = slice(SAMPLE_ROWS)
        K = unit_gram(scaled[rows], scaled[rows]).astype(np.float32)
        V = self.design.units[self.outside, rows] * self._r[rows]
        score = (V * (V @ K)).sum(1) / np.maximum(np.square(V).sum(1), 1e-30)
        return self.outside[largest_first(score, SHORTLIST // 2)]

    def related(self) -> list[Candidate]:
        """Curves in the columns that the model's own predict best, whose χ² is understated."""
        if not len(self.inside):
            return []
        columns = self.outside[self.design.degrees[self.outside] > 2]
        squares = self.design.polynomials(columns, 2)[1]
        shares = self._explained[columns] + self._r_squared(squares)
        best, by_chance = largest_first(shares, SHORTLIST), 4 * len(self.inside) / len(self._r)
        return [
            self._candidate(0, 1, 1, Effect((column,), shape))
            for column in columns[best[shares[best] > RELATED + by_chance]]
            for shape in shapes_in(1)[1:3]
        ]

    @cached_property
    def _explained(self) -> Float[np.ndarray, " width"]:
        """Each outside column's R² on the model's. Its score has a variance of 1 − R²."""
        share = np.minimum(np.maximum(self._r_squared(self.design.units), self._absorbed), 0.99)
        share[self.inside] = 0
        return share

    def _r_squared(self, terms: Float[np.ndarray, "few n"]) -> Float[np.ndarray, " few"]:
        own = self.design.units[self.inside]
        values, vectors = np.linalg.eigh(own @ own.T)
        white = (vectors / np.sqrt(np.maximum(values, 1e-3))).T @ (own @ terms.T)
        return np.square(white).sum(0) / len(self._r)

    def _squares(self, products: np.ndarray, columns: Indices, new: int) -> np.ndarray:
        """Each term's χ², from its rᵀt. The last two axes are the degrees and these columns."""
        squares = np.square(products, out=products)
        if new == 1 and (len(self.inside) or self.design.dependence):
            squares /= 1 - self._explained[columns] ** np.arange(1, squares.shape[-2] + 1)[:, None]
        return squares

    def _candidate(self, chi: float, terms: int, new: int, effect: Effect) -> Candidate:
        size = len(effect.shape.degrees)
        log_share = effects.log_share_of(max(size, 1), new, len(self.inside), len(self.outside))
        log_share += math.log(effect.shape.share)
        if self._linear and new:
            log_share = log_share - math.log(3) if size else math.log(0.8 / len(self.outside))
        log_p = float(log_tail(chdtrc(max(terms, 1), float(chi)), float(chi)))
        return Candidate(log_p - log_share, log_share, effect)

    def _lines(self, columns: Indices) -> list[Candidate]:
        design, owners = self.design, self.design.owners[columns]
        X = design.X if 4 * len(columns) > len(design.owners) else design.X[:, columns]
        products = (self._r @ X)[columns] if X is design.X else self._r @ X
        chi = np.bincount(owners, self._squares(products[None], columns, new=1)[0])
        widths = np.bincount(owners)
        # A column with two values has no curves, so its line has their share too.
        shares = np.bincount(owners, np.where(design.degrees[columns] > 1, LINE.share, 1))
        present = np.flatnonzero(widths)
        log_p = log_tail(chdtrc(widths, chi), chi)[present]
        best = map(int, present[largest_first(-log_p, 2 * SHORTLIST)])
        lines = {j: Effect((*columns[owners == j],), Shape((), shares[j])) for j in best}
        return [self._candidate(chi[j], int(widths[j]), 1, effect) for j, effect in lines.items()]

    def _curves(self, columns: Indices, new: int) -> list[Candidate]:
        design, found = self.design, []
        columns = columns[design.degrees[columns] > 1]
        if not len(columns):
            return []

        def on_tile(tile: Indices) -> np.ndarray:
            return design.polynomials(tile, MAX_DEGREE) @ self._r

        count = min(-(-len(columns) * len(self._r) * MAX_DEGREE // TILE), len(columns))
        products = in_threads([partial(on_tile, tile) for tile in np.array_split(columns, count)])
        squares = self._squares(np.hstack(products), columns, new)
        for shape in shapes_in(1):
            chi, (low, high) = squares[shape.places].sum(0), shape.degrees[0]
            for j in map(int, largest_first(chi, SHORTLIST)):
                terms = min(high, int(design.degrees[columns[j]])) - low + 1
                found.append(self._candidate(chi[j], terms, new, Effect((columns[j],), shape)))
        return found

    def _products(self, firsts: Tuples, lasts: Indices, new: int) -> list[Candidate]:
        """Each of `firsts` with each of `lasts`, or unless `new` is 1, with the later ones only."""
        if not (len(firsts) and len(lasts)):
            return []
        n, size = len(self._r), firsts.shape[1] + 1
        work = len(firsts) * len(lasts) * n * (size - 1) ** 2 / (1 if new == 1 else size)
        by_time = (_PRODUCTS_A_ROW * min(n, SAMPLE_ROWS) / work) ** (1 / size)
        degree = max(min(by_time, MAX_ENTRIES / (n * len(lasts))), 1)
        shapes = [shape for shape in shapes_in(size) if shape.highest <= degree]
        tops = sorted(self._largest(firsts, lasts, new, shapes), key=lambda top: -top[0])
        found = [
            self._candidate(chi, shape.terms, new, effect)
            for shape in shapes
            for chi, effect in [top for top in tops if top[1].shape is shape][: SHORTLIST // 2]
        ]
        if len(shapes) < len(shapes_in(size)) and self._on_sample:
            found += self._on_sample._products(firsts, lasts, new)
        return found

    def _largest(
        self, firsts: Tuples, lasts: Indices, new: int, shapes: list[Shape]
    ) -> list[tuple[float, Effect]]:
        """The largest few χ² of each shape, in each tile of `firsts`."""
        n, size, degree = len(self._r), firsts.shape[1] + 1, max(each.highest for each in shapes)
        used, places = np.unique(firsts, return_inverse=True)
        left, right = (self.design.polynomials(each, degree) for each in (used, lasts))
        right, places = right.transpose(1, 0, 2).reshape(-1, n), places.reshape(firsts.shape)
        room = TILE // (degree ** (size - 1) * max(n, len(right)))
        step = max(min(room, -(-len(firsts) // 4)), 32)

        def on_tile(tile: slice) -> list[tuple[float, Effect]]:
            start = 0 if new == 1 else np.searchsorted(lasts, firsts[tile, -1].min(), "right")
            if not len(own := lasts[start:]):
                return []
            V = left[:, places[tile, 0]] * self._r
            V = V if size == 2 else V[:, None] * left[:, places[tile, 1]]
            products = V.reshape(-1, n) @ right[start * degree :].T
            products = products.reshape(*V.shape[:-1], len(own), degree).swapaxes(-1, -2)
            squares = np.moveaxis(self._squares(products, own, new), -2, -3)  # Degrees first.
            allowed, found = new == 1 or own > firsts[tile, -1:], []
            for shape in shapes:
                chi = squares[shape.places].sum(tuple(range(size))) * allowed
                partner = chi.argmax(1)
                best = chi[np.arange(len(chi)), partner]
                for row in map(int, largest_first(best, SHORTLIST // 2)):
                    effect = Effect((*firsts[tile][row], int(own[partner[row]])), shape)
                    found.append((best[row], effect))
            return [top for top in found if top[0] > 0]

        tiles = [partial(on_tile, slice(a, a + step)) for a in range(0, len(firsts), step)]
        return list(itertools.chain(*in_threads(tiles)))

    @cached_property
    def _on_sample(self) -> "Screen | None":
        """On part of a long table, which can afford higher degrees than the whole."""
        if len(self._r) <= 2 * (rows := 10 * SAMPLE_ROWS):
            return None
        design = self.design.on_rows(np.arange(rows))
        return Screen(design, self._r[:rows], self.inside, self._linear, self._absorbed)


def _pairs(columns: Indices) -> Tuples:
    """In the order of their last columns."""
    later, earlier = np.tril_indices(len(columns), -1)
    return np.c_[columns[earlier], columns[later]]
