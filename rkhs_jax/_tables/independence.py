"""Signs that a table's rows are not independent, which makes idle columns look relevant."""

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.spatial.distance import cdist

from .._core.text import Notices, listed, quoted
from .ranks import quantiles_of
from .table import Table

_FEWEST_ROWS = 30  # Fewer show any of these signs by chance.
_MOST_COLUMNS, _MOST_ROWS, _PROBES = 100, 20_000, 200  # Samples of these sizes show as much.
_NEIGHBOURS = 24  # A clump of rows is seen if it is smaller than this.
_LONELY_CHANCE = 0.05  # Of a neighbour being so near, for the density further out.
_SHARE_OF_COPIES = 0.25
_ALIKE = 0.3  # A correlation between rows below which little harm is done.
_TREND_DEGREE = 8  # A random walk keeps drifting about any trend as smooth as this.
_MANY_VALUES = 8  # Fewer are a design's levels, and not clusters or a series.
_ADVICE = (
    "Idle columns may then look relevant. If rows are repeated measures, name them with "
    "clusters= (--clusters)."
)


def note_dependent_rows(table: Table, notices: Notices) -> None:
    """At most one notice, of the first sign found. Named clusters settle the matter."""
    if table.clusters is not None or len(table.y) < _FEWEST_ROWS or not table.y.any():
        return
    rng = np.random.default_rng(0)
    columns = np.sort(rng.permutation(len(table.variables))[:_MOST_COLUMNS])
    X = table.X[:_MOST_ROWS, table.firsts[columns]]
    U, target = quantiles_of(X) - 0.5, quantiles_of(table.y[:_MOST_ROWS]) - 0.5

    def shown(places: list[int]) -> str:
        return listed([quoted(table.variables[each].name) for each in columns[places]], 4)

    if shared := _constant_together(X, U, target):
        notices.add(
            f"The rows fall into {len(np.unique(X[:, shared[0]])):,} groups in which "
            f"{shown(shared)} do not change, and the target is alike. {_ADVICE}"
        )
    elif (share := _near_copies(U, target, rng)) > _SHARE_OF_COPIES:
        notices.add(f"About {share:.0%} of the rows are near copies of another. {_ADVICE}")
    elif drifting := _drifting(U, target):
        notices.add(
            f"The target and {shown(drifting)} drift from row to row, as series do. Unrelated "
            "series look related, so use their differences, or name stretches of rows with "
            "clusters= (--clusters)."
        )


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a - a.mean(0), b - b.mean(0)
    return (a * b).sum(0) / np.maximum(np.sqrt((a * a).sum(0) * (b * b).sum(0)), 1e-12)


def _constant_together(X: np.ndarray, U: np.ndarray, target: np.ndarray) -> list[int]:
    """Columns that repeat their values on the same rows, as the traits of a cluster do."""
    codes = np.array([pd.factorize(column)[0] for column in X.T])
    counts = codes.max(1) + 1
    repeating = np.flatnonzero((counts >= _MANY_VALUES) & (counts <= len(X) / 2))
    for j in repeating[np.argsort(-counts[repeating], kind="stable")]:
        first = np.unique(codes[j], return_index=True)[1][codes[j]]
        later = first != np.arange(len(X))
        # If most rows share one value, as with a column that is mostly zero, they are no clusters.
        if np.bincount(codes[j]).max() > len(X) / 4:
            continue
        # A column that only restates this one, in other units or rounded, says nothing.
        others = [
            k
            for k in repeating
            if (codes[k][first] == codes[k]).all() and abs(_correlation(U[:, j], U[:, k])) < 0.9
        ]
        if others and _correlation(target[later], target[first[later]]) > _ALIKE:
            return [*map(int, [j, *others])]
    return []


def _near_copies(
    U: Float[np.ndarray, "n p"], target: np.ndarray, rng: np.random.Generator
) -> float:
    """The share of rows with a very near neighbour, beyond what shuffled columns have."""
    # By the target, so that the order of the rows does not matter.
    probes = np.argsort(target, kind="stable")[:: -(-len(U) // _PROBES)]
    k = min(_NEIGHBOURS, len(U) // 4)

    def clumped(U: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances = cdist(U[probes], U) + 1e-9
        distances[np.arange(len(probes)), probes] = np.inf
        places = [0, k - 1, 2 * k - 1]
        near, middle, far = np.partition(distances, places, axis=1)[:, places].T
        # The count of rows within a distance grows as its power: the table's own dimension.
        dimension = min(np.log(2) / max(np.median(np.log(far / middle)), 1e-3), U.shape[1])
        is_near = (k * (near / middle) ** dimension < _LONELY_CHANCE) & (near < middle / 2)
        return is_near, distances.argmin(1)

    is_near, nearest = clumped(U)
    if is_near.mean() <= _SHARE_OF_COPIES:
        return 0
    are_alike = _correlation(target[probes[is_near]], target[nearest[is_near]]) > _ALIKE
    return float(are_alike * (is_near.mean() - clumped(rng.permuted(U, axis=0))[0].mean()))


def _drifting(U: Float[np.ndarray, "n p"], target: np.ndarray) -> list[int]:
    """The columns that resemble their previous row, if the target does."""
    series = np.c_[target, U]
    steps = np.diff(series, axis=0)
    is_sorted = (steps >= 0).all(0) | (steps <= 0).all(0)
    if is_sorted[0] or np.count_nonzero(steps[:, 0]) < _MANY_VALUES:
        return []
    if is_sorted.any():  # Sorting independent rows gives a smooth trend, and no more.
        trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(U)), _TREND_DEGREE)
        series = series - trend @ np.linalg.lstsq(trend, series)[0]
    drifts = _correlation(series[1:], series[:-1]) > max(_ALIKE, 4 / len(U) ** 0.5)
    has_many = np.array([len(np.unique(column)) >= _MANY_VALUES for column in U.T])
    return np.flatnonzero(drifts[0] & (drifts & ~is_sorted)[1:] & has_many).tolist()
