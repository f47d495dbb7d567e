"""Rows that repeat one another."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from .._core import xp
from .._core.errors import InputError
from .._core.linalg import dot
from .._core.text import Notices
from .table import MIN_ROWS, Table

_FEW = 4  # Columns. They tell most tables' rows apart.


def fingerprints(X: Float[Any, "n width"]) -> Float[Any, " n"]:
    """One number for each row, which only equal rows share."""
    if not xp.on_host(X):
        return dot(X, _weights(X))
    total = np.zeros(len(X))
    # Column by column, since a product's rounding depends on where in X a row stands.
    for column, weight in zip(X.T, _weights(X), strict=True):
        total += weight * column
    return total


def _weights(X: Any) -> Float[Any, " width"]:
    return np.random.default_rng(0).normal(size=X.shape[1])


def distinct_rows(table: Table, notices: Notices) -> Table:
    rows, n = first_copies(table), len(table.y)
    if len(rows) < MIN_ROWS:
        raise InputError(f"Too few rows: {len(rows)} are distinct, and {MIN_ROWS} are needed.")
    if len(rows) < n:
        notices.add(f"{n - len(rows):,} of {n:,} rows copy an earlier one, and count once.")
    return table if len(rows) == n else table.on_rows(rows)


def first_copies(table: Table) -> Int[np.ndarray, " rows"]:
    """Each distinct row once, if equal rows are too unlikely to be chance. Otherwise all rows."""
    return np.flatnonzero(originals(table) == np.arange(len(table.y)))


def originals(table: Table) -> Int[np.ndarray, " n"]:
    """For each row, the first that it copies."""
    n, mix = len(table.y), _weights(table.X)
    if len(pd.unique(fingerprints(table.X[:, :_FEW]) + np.pi * table.y)) == n:
        return np.arange(n)
    which, distinct = pd.factorize(fingerprints(table.X) + np.pi * table.y)
    if len(distinct) == n:
        return np.arange(n)

    def log_chance_of_a_tie(values: np.ndarray) -> float:
        return np.log(np.square(np.unique(values, return_counts=True)[1] / n).sum())

    variables = np.add.reduceat(table.X * mix, table.firsts, 1)
    by_chance = sum(map(log_chance_of_a_tie, [table.y, *variables.T])) + 2 * np.log(n)
    if by_chance >= np.log(max(1, (n - len(distinct)) / 10)):
        return np.arange(n)
    return np.unique(which, return_index=True)[1][which]
