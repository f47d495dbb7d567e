"""Columns' ranks, and an order of the rows that depends on nothing else."""

from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from .table import Table

_KEY_COLUMNS = 256  # Worked on at once, which bounds the memory.


def quantiles_of(X: Float[np.ndarray, "n *width"]) -> Float[np.ndarray, "n *width"]:
    """Strictly between 0 and 1. Ties share their mean."""
    rows = np.ascontiguousarray(X.reshape(len(X), -1).T)
    order, n = np.argsort(rows, axis=1), len(X)
    steps = np.diff(np.take_along_axis(rows, order, 1), axis=1) > 0
    places = np.tile((np.arange(n) + 0.5) / n, (len(rows), 1))
    for tied in np.flatnonzero(~steps.all(1)):
        runs = np.r_[0, np.cumsum(steps[tied])]
        places[tied] = (np.bincount(runs, places[tied]) / np.bincount(runs))[runs]
    quantiles = np.empty_like(places)
    np.put_along_axis(quantiles, order, places, 1)
    return quantiles.T.reshape(X.shape)


def shuffled(table: Table, seed: int) -> Table:
    """Its rows in a random order that is the same for any order and units of rows and columns."""
    order = _by_content(table)[np.random.default_rng(seed).permutation(len(table.y))]
    table = table.on_rows(order)
    if (clusters := table.dependence.clusters) is None:
        return table
    return replace(table, dependence=replace(table.dependence, clusters=pd.factorize(clusters)[0]))


def _by_content(table: Table) -> Int[np.ndarray, " n"]:
    """By the target's rank and, among its ties, by a hash of the columns' ranks."""

    def whole_ranks(X: np.ndarray) -> np.ndarray:
        return np.rint(2 * len(X) * quantiles_of(X)).astype(np.uint64)

    target, keys = whole_ranks(table.y), np.zeros(len(table.y), np.uint64)
    if len(np.unique(target)) < len(target):
        for first in range(0, table.X.shape[1], _KEY_COLUMNS):
            ranks = whole_ranks(table.X[:, first : first + _KEY_COLUMNS])
            # Sums of whole numbers do not depend on their order, even when they overflow.
            keys += ranks @ _hashed(_hashed(target) @ ranks)
    return np.lexsort((keys, target))


def _hashed(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values)  # pyright: ignore
