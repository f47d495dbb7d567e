"""Cheap guesses at which effects could explain a residual. They only nominate, so float32 will do.

Each takes an effect's terms to be uncorrelated, and so needs only their products with the residual.
The host does those in less time than compiling them would take.
"""

import math
from functools import cached_property, partial

import numpy as np
from jaxtyping import Float
from scipy.special import chdtrc

from ...._core.threads import in_threads
from ...._models.gaussian_process.lengthscales import unit_gram
from .design import MOST_DEGREE, Design
from .effects import CURVES, LINE, PAIRS, TRIPLES, Effect, Nominee, log_chances, log_tail
from .products import TILE, Indices, Tuples, best_products, tuples_of, within_budget

_TRIPLE_POOLS = 100, 40  # Columns. The triples of the second can afford to be tried with curves.
_PARTNERS = 16  # Of the model's columns, so many are tried in triples.
_BEST = 6  # Of each shape.
_FIRST_ROWS = 10_000  # Of a longer table, these are screened at the degrees that all cannot be.
_KERNEL_ROWS = 1000  # The screen by kernel costs their square for each column.
_RELATED = 0.2  # An R², above which a column is tested whatever its screen says.


class Screen:
    """For one residual, of a model with the columns `inside`, the most telling first."""

    def __init__(
        self, design: Design, residuals: np.ndarray, inside: Indices, linear: bool
    ) -> None:
        self.design, self.inside, self._linear = design, inside, linear
        self.outside = np.setdiff1d(np.arange(len(design.owners)), inside)
        centred = residuals - residuals.mean()
        self._r = (centred / max(np.linalg.norm(centred), 1e-300)).astype(np.float32)
        self._chances = log_chances(design, len(inside))

    def within(self) -> list[Nominee]:
        """Effects that the model's own columns could still have."""
        inside, few = np.sort(self.inside), np.sort(self.inside[:_PARTNERS])
        return [
            *self._curves(inside, new=0),
            *self._products(tuples_of(inside, 1), inside, new=0),
            *self._products(tuples_of(few, 2), few, new=0),
        ]

    def singly(self, columns: Indices | None = None) -> list[Nominee]:
        """Effects of one new column: alone, or with one or two of the model's."""
        columns = self.outside if columns is None else columns
        return [
            *self._lines(columns),
            *self._curves(columns, new=1),
            *self._products(tuples_of(self.inside, 1), columns, new=1),
            *self._products(tuples_of(self.inside[:_PARTNERS], 2), columns, new=1),
        ]

    def jointly(self) -> list[Nominee]:
        """Effects of two or three new columns, which may have none alone."""
        # A column in a pure interaction moves the size of the residual, if not its mean.
        size = np.argsort(np.argsort(np.abs(self._r))).astype(np.float32) - (len(self._r) - 1) / 2
        moves = np.abs(np.square(self.design.units) @ size)[self.outside]
        likeliest = self.outside[np.argsort(-moves, kind="stable")]
        pool, few = (np.sort(likeliest[:count]) for count in _TRIPLE_POOLS)
        mixed = [(old, new) for new in pool for old in self.inside[:_PARTNERS]]
        pools = [pool, few] if len(pool) > _TRIPLE_POOLS[0] / 2 else [pool]
        return [
            *self._products(tuples_of(self.outside, 1), self.outside, new=2),
            *self._products(np.array(mixed, int).reshape(-1, 2), pool, new=2),
            *(each for own in pools for each in self._products(tuples_of(own, 2), own, new=3)),
        ]

    def by_kernel(self, scaled: Float[np.ndarray, "n few"], count: int) -> Indices:
        """The columns that best explain the residual with a slope that varies over the model's."""
        rows = slice(_KERNEL_ROWS)
        nearness = unit_gram(scaled[rows], scaled[rows]).astype(np.float32)
        V = self.design.units[self.outside, rows] * self._r[rows]
        score = (V * (V @ nearness)).sum(1) / np.maximum(np.square(V).sum(1), 1e-30)
        return self.outside[np.argsort(-score, kind="stable")[:count]]

    def related(self) -> list[Nominee]:
        """Curves in the columns that the model's own predict best, which screens understate."""
        if not len(self.inside):
            return []
        columns = self.outside[self.design.degrees[self.outside] > 2]
        squares = self.design.polynomials(columns, 2)[1]
        shares = self._explained[columns] + self._share_inside(squares)
        best = np.argsort(-shares, kind="stable")[:_BEST]
        chance = 4 * len(self.inside) / len(self._r)
        return [
            self._nominee(0, 1, 1, Effect((column,), shape), shape.share)
            for column in columns[best[shares[best] > _RELATED + chance]]
            for shape in CURVES[1:3]
        ]

    @cached_property
    def _explained(self) -> Float[np.ndarray, " width"]:
        """The share of each column that the model's columns hold. Its score varies so much less."""
        share = np.minimum(self._share_inside(self.design.units), 0.99)
        share[self.inside] = 0
        return share

    def _share_inside(self, terms: Float[np.ndarray, "few n"]) -> Float[np.ndarray, " few"]:
        own = self.design.units[self.inside]
        values, vectors = np.linalg.eigh(own @ own.T)
        white = (vectors / np.sqrt(np.maximum(values, 1e-3))).T @ (own @ terms.T)
        return np.square(white).sum(0) / len(self._r)

    def _squares(self, products: np.ndarray, columns: Indices, new: int) -> np.ndarray:
        """The last two axes are the degrees and these columns."""
        squares = np.square(products, out=products)
        if new == 1 and len(self.inside):
            squares /= 1 - self._explained[columns] ** np.arange(1, squares.shape[-2] + 1)[:, None]
        return squares

    def _nominee(self, chi: float, terms: int, new: int, effect: Effect, share: float) -> Nominee:
        is_line = not effect.shape.degrees
        log_share = self._chances[1 if is_line else len(effect.columns), new] + math.log(share)
        if self._linear and new:
            log_share = math.log(0.8 / len(self.outside)) if is_line else log_share - math.log(3)
        log_p = float(log_tail(chdtrc(max(terms, 1), float(chi)), float(chi)))
        return Nominee(log_p - log_share, log_share, effect)

    def _lines(self, columns: Indices) -> list[Nominee]:
        design, owners = self.design, self.design.owners[columns]
        X = design.X if 4 * len(columns) > len(design.owners) else design.X[:, columns]
        products = self._r @ X
        products = products[columns] if X is design.X else products
        chi = np.bincount(owners, self._squares(products[None], columns, new=1)[0])
        widths = np.bincount(owners)
        # A column with two values has no curves, so its line has their share too.
        shares = np.bincount(owners, np.where(design.degrees[columns] > 1, LINE.share, 1))
        present = np.flatnonzero(widths)
        order = np.argsort(log_tail(chdtrc(widths, chi), chi)[present], kind="stable")
        return [
            self._nominee(
                chi[j], widths[j], 1, Effect(tuple(columns[owners == j]), LINE), shares[j]
            )
            for j in map(int, present[order[: 2 * _BEST]])
        ]

    def _curves(self, columns: Indices, new: int) -> list[Nominee]:
        design, found = self.design, []
        columns = columns[design.degrees[columns] > 1]
        if not len(columns):
            return []

        def on_tile(tile: Indices) -> np.ndarray:
            return design.polynomials(tile, MOST_DEGREE) @ self._r

        tiles = np.array_split(
            columns, min(-(-len(columns) * len(self._r) * MOST_DEGREE // TILE), len(columns))
        )
        squares = self._squares(
            np.hstack(in_threads([partial(on_tile, t) for t in tiles])), columns, new
        )
        for shape in CURVES:
            chi, (low, high) = squares[shape.places].sum(0), shape.degrees[0]
            for j in map(int, np.argsort(-chi, kind="stable")[:_BEST]):
                terms = min(high, int(design.degrees[columns[j]])) - low + 1
                found.append(
                    self._nominee(chi[j], terms, new, Effect((columns[j],), shape), shape.share)
                )
        return found

    def _products(self, firsts: Tuples, lasts: Indices, new: int) -> list[Nominee]:
        if not (len(firsts) and len(lasts)):
            return []
        shapes, in_order = PAIRS if firsts.shape[1] == 1 else TRIPLES, new != 1
        affordable = within_budget(shapes, firsts, lasts, len(self._r), in_order)
        best = best_products(
            self.design,
            self._r,
            firsts,
            lasts,
            affordable,
            in_order,
            partial(self._squares, new=new),
        )
        found = [
            self._nominee(chi, effect.shape.terms, new, effect, effect.shape.share)
            for chi, effect in best
        ]
        if len(affordable) < len(shapes) and len(self._r) > 2 * _FIRST_ROWS:
            found += self._on_first_rows._products(firsts, lasts, new)
        return found

    @cached_property
    def _on_first_rows(self) -> "Screen":
        design = self.design.on_rows(np.arange(_FIRST_ROWS))
        return Screen(design, self._r[:_FIRST_ROWS], self.inside, self._linear)
