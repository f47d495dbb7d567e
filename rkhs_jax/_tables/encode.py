"""From the user's X and y to standardised float64 arrays, saying what was done on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from .._core.device import require_memory
from .._core.errors import InputError
from .._core.text import Notices, Pending, listed, quoted
from .._core.types import Labels
from .frames import TableLike, TargetLike, find_column, frame_and_target
from .schema import Schema, Target, has_names
from .variables import Category, Number, Unusable, Variable, as_labels, as_variable, is_empty

MIN_ROWS, _FEWEST_CLUSTERS = 10, 5  # Enough to hold out five folds.


@dataclass(frozen=True)
class Table:
    X: Float[np.ndarray, "n width"]
    y: Float[np.ndarray, " n"]  # All zero if the target is constant.
    schema: Schema
    clusters: Int[np.ndarray, " n"] | None = None  # Rows with one label are repeated measures.

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.schema.variables

    @property
    def is_short(self) -> bool:
        """Whether fitting p numbers could flatter an RMSE by over 3%, which is p / n."""
        return self.units < 30 * len(self.variables)

    @property
    def units(self) -> int:
        """How many independent rows or clusters there are."""
        return len(self.y if self.clusters is None else np.unique(self.clusters))

    def keeping(self, chosen: Bool[np.ndarray, " variables"]) -> "Table":
        names = {self.variables[index].name for index in np.flatnonzero(chosen)}
        return replace(self, X=self.X[:, chosen[self.owners]], schema=self.schema.keeping(names))

    def on_rows(self, rows: np.ndarray) -> "Table":
        clusters = None if self.clusters is None else self.clusters[rows]
        return Table(self.X[rows], self.y[rows], self.schema, clusters)

    def random_folds(self, folds: int, rng: np.random.Generator) -> Int[np.ndarray, " n"]:
        """A random number below `folds` for each row, the same throughout a cluster."""
        units = np.arange(len(self.y)) if self.clusters is None else self.clusters
        units = np.unique(units, return_inverse=True)[1]
        return (rng.permutation(units.max() + 1) % folds)[units]

    @cached_property
    def owners(self) -> Int[np.ndarray, " width"]:
        """For each column of X, the index of the variable that it encodes."""
        return np.repeat(
            np.arange(len(self.variables)), np.array([each.width for each in self.variables], int)
        )


def encode(
    X: TableLike,
    y: TargetLike,
    categorical: Sequence[str] | str,
    date_format: str | None,
    notices: Notices,
    clusters: str | Labels | None = None,
) -> Table:
    """`clusters` is a label for each row, or the name of the column that holds them."""
    frame, target = frame_and_target(X, y)
    names = [str(name) for name in frame.columns]
    categorical = [categorical] if isinstance(categorical, str | int) else categorical
    coded = {find_column(name, names, "categorical column") for name in categorical}

    labels = find_column(clusters, names, "clusters column") if isinstance(clusters, str) else None
    missing = is_empty(target)
    if len(frame) - missing.sum() < MIN_ROWS:
        raise InputError(
            f"Too few rows: {len(frame) - missing.sum()} have a target, "
            f"and at least {MIN_ROWS} are needed."
        )
    given = clusters if labels is None else frame[labels]
    codes = None if given is None else _cluster_codes(np.asarray(given, object), missing)
    said = Pending()  # So that a mistake in a later column is the only message.
    if missing.any():
        said.add(f"Dropped {missing.sum():,} of {len(frame):,} rows, which have no target.")
    frame, target = frame.loc[~missing], target.loc[~missing]
    named = has_names(X)
    y, meaning = encode_target(target, date_format, said)

    variables, set_aside, gaps = [], {}, {Number: [], Category: []}
    for name, column in frame.items():
        name = str(name)
        try:
            if name == labels:
                raise Unusable("the clusters' labels")
            variable = as_variable(name, column, name in coded, date_format, said)
        except Unusable as reason:
            set_aside[name] = str(reason)
            continue
        variables.append(variable)
        if empty := is_empty(column).sum():
            gaps[type(variable)].append(f"{quoted(name)} ({empty:,})")
    reasons = listed([f"{quoted(name)} ({reason})" for name, reason in set_aside.items()])
    if not variables:
        raise InputError(f"No column is left to use beside the target. Set aside: {reasons}.")
    if set_aside:
        said.add(f"Set aside: {reasons}.")
    if gaps[Number]:
        said.add(f"Empty cells were given the column's median: {listed(gaps[Number])}.")
    if gaps[Category]:
        said.add(f"Empty cells count as a level of their own: {listed(gaps[Category])}.")

    width = sum(variable.width for variable in variables)
    job = f"A table of {len(frame):,} rows by {width:,} encoded columns"
    require_memory(3 * len(frame) * width, y, job, "Drop the columns with the most levels.")
    X = np.hstack([variable.encode(frame[variable.name]) for variable in variables])
    for message in said:
        notices.add(message)
    return Table(X, y, Schema(tuple(names), tuple(variables), meaning, set_aside, named), codes)


def _cluster_codes(given: np.ndarray, dropped: Bool[np.ndarray, " n"]) -> Int[np.ndarray, " kept"]:
    if given.shape != dropped.shape:
        raise InputError(
            f"clusters needs one label per row, {len(dropped)} in all; got {given.shape}."
        )
    labels = as_labels(pd.Series(given), ignore_case=False)[~dropped]
    if (labels == "").any():
        raise InputError(f"clusters has no label for {(labels == '').sum():,} of the rows.")
    codes = pd.factorize(labels)[0]
    if codes.max() + 1 < _FEWEST_CLUSTERS:
        raise InputError(
            f"clusters has only {codes.max() + 1} labels, and needs {_FEWEST_CLUSTERS}. "
            "With so few, make them a categorical column and keep it."
        )
    return codes


def encode_target(
    column: pd.Series, date_format: str | None, notices: Notices
) -> tuple[Float[np.ndarray, " n"], Target]:
    name, distinct = str(column.name), column.nunique()
    try:
        variable = as_variable(name, column, False, date_format, notices)
    except Unusable as reason:
        if str(reason) == "constant":
            notices.add(f"The target {quoted(name)} is constant.")
            value = column.iloc[0] if column.dtype.kind in "biuf" else 0
            return np.zeros(len(column)), Target(name, float(value), 0.0)
        variable = None
    if variable is None or (isinstance(variable, Category) and len(variable.levels) > 2):
        raise InputError(
            f"The target {quoted(name)} is text with {distinct:,} levels. "
            "It must be numbers, or have just two values."
        )
    if isinstance(variable, Category) or distinct == 2:
        low, high = sorted(variable.levels if isinstance(variable, Category) else column.unique())
        notices.add(
            f"The target {quoted(name)} has two values, fitted as 0 ({quoted(low)}) "
            f"and 1 ({quoted(high)})."
        )
    y = variable.encode(column)[:, 0]
    if isinstance(variable, Number) and distinct > 2:
        return y, Target(name, variable.mean, variable.sd)
    share = float(np.mean(y > 0))
    return y, Target(name, share, (share * (1 - share)) ** 0.5)
