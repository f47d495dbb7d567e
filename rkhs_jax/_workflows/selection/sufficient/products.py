"""The pairs or triples of columns whose products best explain a residual, by matrix products."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Float, Int

from ...._core.threads import in_threads
from .design import Design
from .effects import Effect, Shape

TILE = 2**22  # Entries in one step's arrays.
_MOST_ENTRIES = 2**25  # In the polynomials that are held at once.
_PRODUCTS_A_ROW, _MOST_PRODUCTS = 5 * 10**6, 5 * 10**9  # What may be spent on degrees above 1.
_BEST = 3  # Of each shape.

Indices = Int[np.ndarray, " few"]
Tuples = Int[np.ndarray, "tuples size"]


def tuples_of(columns: Indices, size: int) -> Tuples:
    """Single columns or pairs, in the order of their last columns."""
    if size == 1:
        return columns[:, None]
    later, earlier = np.tril_indices(len(columns), -1)
    return np.c_[columns[earlier], columns[later]]


def within_budget(
    shapes: list[Shape], firsts: Tuples, lasts: Indices, n: int, in_order: bool
) -> list[Shape]:
    """Those of low enough degree for so many rows and columns."""
    size = firsts.shape[1] + 1
    work = len(firsts) * len(lasts) * n * (size - 1) ** 2 / (size if in_order else 1)
    by_time = (min(_PRODUCTS_A_ROW * n, _MOST_PRODUCTS) / work) ** (1 / size)
    degree = max(min(by_time, _MOST_ENTRIES / (n * len(lasts))), 1)
    return [shape for shape in shapes if shape.highest <= degree]


def best_products(
    design: Design,
    residuals: Float[np.ndarray, " n"],
    firsts: Tuples,
    lasts: Indices,
    shapes: list[Shape],
    in_order: bool,
    squared: Callable[[np.ndarray, Indices], np.ndarray],
) -> list[tuple[float, Effect]]:
    """Each of `firsts` is tried with each of `lasts`, or `in_order` with the later ones only.

    `squared` turns products into χ². Their last axes are the degree, and these of `lasts`.
    """
    n, size, degree = len(residuals), firsts.shape[1] + 1, max(shape.highest for shape in shapes)
    used, places = np.unique(firsts, return_inverse=True)
    left, right = (design.polynomials(each, degree) for each in (used, lasts))
    right, places = right.transpose(1, 0, 2).reshape(-1, n), places.reshape(firsts.shape)
    fits = TILE // (degree ** (size - 1) * max(n, len(right)))
    step = max(min(fits, -(-len(firsts) // 4)), 32)

    def on_tile(tile: slice) -> list[tuple[float, Effect]]:
        start = np.searchsorted(lasts, firsts[tile, -1].min(), "right") if in_order else 0
        if not len(own := lasts[start:]):
            return []
        V = left[:, places[tile, 0]] * residuals
        V = V if size == 2 else V[:, None] * left[:, places[tile, 1]]
        products = V.reshape(-1, n) @ right[start * degree :].T
        products = products.reshape(*V.shape[:-1], len(own), degree).swapaxes(-1, -2)
        squares = np.moveaxis(squared(products, own), -2, -3)  # Degrees first, then columns.
        allowed = own > firsts[tile, -1:] if in_order else True
        return [
            (chi, Effect((*firsts[tile][a], own[b]), shape))
            for shape in shapes
            for chi, a, b in _largest(squares[shape.places].sum(tuple(range(size))) * allowed)
        ]

    tiles = [partial(on_tile, slice(a, a + step)) for a in range(0, len(firsts), step)]
    tops = sorted(itertools.chain(*in_threads(tiles)), key=lambda top: -top[0])
    return [top for shape in shapes for top in [t for t in tops if t[1].shape is shape][:_BEST]]


def _largest(chi: Float[np.ndarray, "rows columns"]) -> list[tuple[float, int, int]]:
    """Each row's largest entry and its place, for the best few rows."""
    at = chi.argmax(1)
    best = chi[np.arange(len(chi)), at]
    rows = map(int, np.argsort(-best, kind="stable")[:_BEST])
    return [(best[row], row, at[row]) for row in rows if best[row] > 0]
