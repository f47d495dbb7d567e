"""Find the subjects of repeated measures that nobody named, and columns that only number rows."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.spatial.distance import cdist

from .._core.text import listed, quoted
from .copies import fingerprints
from .outcomes import Column
from .ranks import quantiles_of

FEWEST_CLUSTERS = 5  # Enough to hold out five folds.
_FEWEST_UNNAMED = 13  # So that months are no subjects.
_MOST_VISITS = 20  # A subject's rows, on average. More make a category, unless it is called an id.
_MOST_ROWS, _MOST_COLUMNS, _PROBES = 20_000, 200, 500  # Samples of these sizes show as much.
_CONSTANT = 0.9  # A trait's correlation from one row of a subject to another.
_MANY_VALUES = 8
_ID = re.compile(r"(?i:(^|[^a-z])id|(subject|patient|participant)s?)[^A-Za-z]*$|[a-z]I[dD]$")


class RawColumn(NamedTuple):
    name: str
    values: Column  # Numbers, or places among its levels. A gap is NaN.
    kind: str  # "text", "number", or that of a time.


class Subjects(NamedTuple):
    labels: Int[np.ndarray, " n"]
    sign: str  # What gave them away, for the report.
    column: str | None = None  # The one whose values label them.
    only_labels: bool = False  # Whether that column says nothing else.


def find_subjects(columns: list[RawColumn], y: Column) -> Subjects | None:
    """Those of a column whose values repeat with other columns' values, or else near copies."""
    some = columns[:_MOST_COLUMNS] + [c for c in columns[_MOST_COLUMNS:] if c.kind == "text"]
    X = np.column_stack([*(each.values[:_MOST_ROWS] for each in some), y[:_MOST_ROWS]])
    X = np.where(np.isnan(X), X.min(0, initial=0, where=~np.isnan(X)) - 1, X)
    # A copy is no second visit. Shuffled, since neighbours in a sorted file are alike anyway.
    distinct = np.unique(fingerprints(X / (abs(X).max(0) + 1e-300)), return_index=True)[1]
    X, found = X[np.random.default_rng(0).permutation(distinct)], []
    for index, column in enumerate(some):
        if column.kind in ("text", "number") and (traits := _traits(X, index, some)) is not None:
            is_label = column.kind == "text" or bool(_ID.search(column.name))
            is_label = is_label or (_is_numbering(X[:, index]) and not _are_related(X, index))
            found.append((is_label, len(np.unique(X[:, index])), -index, traits))
    if not found:
        return _near_copies([each for each in some if each.kind == "number"], X, y)
    is_label, _, index, traits = max(found)
    name, values, _ = some[-index]
    shown = listed([quoted(some[each].name) for each in traits], 3) or "the target"
    labels = pd.factorize(values)[0]
    labels[labels < 0] = labels.max() + 1 + np.arange(np.count_nonzero(labels < 0))
    return Subjects(labels, f"known by {quoted(name)} with {shown}", name, is_label)


def numbers_the_sorted_rows(column: RawColumn, y: Column) -> bool:
    """Whether it is the row number of a file that was sorted by its target."""
    if column.kind != "number" or not _is_numbering(column.values[:_MOST_ROWS], len(y)):
        return False
    if not pd.Index(column.values).is_unique:
        return False
    steps = np.diff(y[np.argsort(column.values)])
    if not steps.any():
        return False
    if np.count_nonzero(steps) == len(np.unique(y)) - 1 < len(y) / 2:
        return True  # Each value is in one run, as classes are in any order.
    # The gaps in a sorted sample are uneven, where those of a function of the column are smooth.
    is_uneven = np.median(abs(np.diff(steps))) > 0.3 * np.median(abs(steps))
    return bool(is_uneven and (steps.min() >= 0 or steps.max() <= 0))


def _is_numbering(values: Column, count: int | None = None) -> bool:
    """Whole numbers that run on with few gaps, as those of a sample from a numbered file do."""
    if (values % 1).any():
        return False
    return bool(np.ptp(values) < 3 * (count or len(np.unique(values))))


def _are_related(X: Float[np.ndarray, "n p"], index: int) -> bool:
    """Whether the target, which is the last column, rises or falls with this one's values."""
    values, firsts = np.unique(X[:, index], return_index=True)
    related = _correlation(*quantiles_of(X[firsts][:, [index, -1]]).T)
    return bool(abs(related) * len(values) ** 0.5 > 3.3)


def _traits(X: Float[np.ndarray, "n p"], index: int, columns: list[RawColumn]) -> list[int] | None:
    """The columns that stay as they are along this one's values, if those label subjects."""
    order = np.argsort(X[:, index], kind="stable")
    is_same = np.diff(X[order, index]) == 0
    sizes, is_id = np.bincount(np.cumsum(np.r_[0, ~is_same])), bool(_ID.search(columns[index].name))
    repeated = np.count_nonzero(sizes > 1)
    if repeated < (FEWEST_CLUSTERS if is_id else _FEWEST_UNNAMED) or (sizes.max() > len(X) / 2):
        return None
    # If one value holds many of the rows, as a zero or a commonest level does, it is no subject.
    is_category = sizes.mean() > _MOST_VISITS or sizes.max() > max(len(X) / 8, _MOST_VISITS)
    if not is_id and (is_category or is_same.mean() < 0.25):
        return None

    def likeness(are_paired: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        places = np.flatnonzero(are_paired)[:: -(-are_paired.sum() // _PROBES)]
        U = quantiles_of(X[order[np.r_[places, places + 1]]])
        is_varied = (np.median(U, axis=0) != U).sum(0) >= 2 * _MANY_VALUES
        return _correlation(*np.split(U, 2)), is_varied, len(places)

    within, is_varied, pairs = likeness(is_same)
    is_alike = within[-1] * pairs**0.5 > 2
    is_trait = is_varied & (within > max(_CONSTANT, np.tanh(5.5 / pairs**0.5)))
    if columns[index].kind == "number" and not is_id:
        # A column that only restates this one, or is a curve in it, changes little along it.
        is_trait &= is_alike & (likeness(~is_same)[0] < 0.6)
    traits = [each for each in np.flatnonzero(is_trait[:-1]).tolist() if each != index]
    return traits if traits or (is_id and is_alike and sizes.mean() <= _MOST_VISITS) else None


def _near_copies(columns: list[RawColumn], distinct: np.ndarray, y: Column) -> Subjects | None:
    """Clumps, if most rows are in one that is far tighter than the distance to any other."""
    n = len(y)
    smooth = [c.values for c in columns if len(np.unique(c.values[:_PROBES])) > min(n, _PROBES) / 4]
    if len(smooth) < 3 or not len(distinct) >= 2 * _FEWEST_UNNAMED or n > _MOST_ROWS:
        return None
    U = quantiles_of(np.nan_to_num(np.column_stack(smooth)))
    distances = np.sort(cdist(U[np.argsort(y)[:: -(-n // 100)]], U), axis=1)
    near = np.median(distances[:, 1 : 1 + min(_MOST_VISITS + 1, n // 8)], axis=0)
    gaps = near[1:] / np.where(near[:-1] > 0, near[:-1], np.inf)
    if gaps.max() < 3:
        return None
    from scipy.sparse.csgraph import connected_components  # Slow to import.

    radius = near[gaps.argmax() + 1] / gaps.max() ** 0.5
    tiles = [coo_array(cdist(U[at : at + _PROBES], U) < radius) for at in range(0, n, _PROBES)]
    rows = np.hstack([tile.row + _PROBES * place for place, tile in enumerate(tiles)])
    links = coo_array((1 + 0 * rows, (rows, np.hstack([tile.col for tile in tiles]))), (n, n))
    count, labels = connected_components(links, directed=False)
    return Subjects(labels, "as near copies") if count >= _FEWEST_UNNAMED else None


def _correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a - a.mean(0), b - b.mean(0)
    return (a * b).sum(0) / np.maximum(np.sqrt((a * a).sum(0) * (b * b).sum(0)), 1e-12)
