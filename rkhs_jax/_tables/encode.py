"""From the user's X and y to standardised float64 arrays, saying what was done on the way."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from .._core.checks import nearest
from .._core.memory import require_memory
from .._core.text import Notices, listed, quoted
from .layout import refuse_repeated_names
from .variables import Category, Number, Unusable, Variable, as_variable, is_empty

MIN_ROWS = 10


@dataclass(frozen=True)
class Table:
    X: Float[np.ndarray, "n width"]
    y: Float[np.ndarray, " n"]  # All zero if the target is constant.
    names: tuple[str, ...]  # Every column given, used or not.
    variables: tuple[Variable, ...]
    target: str
    set_aside: dict[str, str]  # Name to reason.

    @property
    def owners(self) -> Int[np.ndarray, " width"]:
        """For each column of X, the index of the variable that it encodes."""
        return np.repeat(np.arange(len(self.variables)), [each.width for each in self.variables])


def encode(X: Any, y: Any, categorical: Any, date_format: str | None, notices: Notices) -> Table:
    frame, target = _frame_and_target(X, y)
    names = [str(name) for name in frame.columns]
    categorical = [categorical] if isinstance(categorical, str | int) else categorical
    coded = {find_column(name, names, "categorical column") for name in categorical}

    missing = is_empty(target)
    if len(frame) - missing.sum() < MIN_ROWS:
        raise ValueError(
            f"Too few rows: {len(frame) - missing.sum()} have a target, "
            f"and at least {MIN_ROWS} are needed."
        )
    said = _Pending()
    if missing.any():
        said.add(f"Dropped {missing.sum():,} of {len(frame):,} rows, which have no target.")
    frame, target = frame.loc[~missing], target.loc[~missing]
    y = _encode_target(target, date_format, said)

    variables, set_aside, gaps = [], {}, {Number: [], Category: []}
    for name, column in frame.items():
        name = str(name)
        try:
            variable = as_variable(name, column, name in coded, date_format, said)
        except Unusable as reason:
            set_aside[name] = str(reason)
            continue
        variables.append(variable)
        if empty := is_empty(column).sum():
            gaps[type(variable)].append(f"{quoted(name)} ({empty:,})")
    reasons = listed([f"{quoted(name)} ({reason})" for name, reason in set_aside.items()])
    if not variables:
        raise ValueError(f"No column is left to use beside the target. Set aside: {reasons}.")
    if set_aside:
        said.add(f"Set aside: {reasons}.")
    if gaps[Number]:
        said.add(f"Empty cells were given the column's median: {listed(gaps[Number])}.")
    if gaps[Category]:
        said.add(f"Empty cells count as a level of their own: {listed(gaps[Category])}.")

    width = sum(variable.width for variable in variables)
    job = f"A table of {len(frame):,} rows by {width:,} encoded columns"
    require_memory(3 * len(frame) * width, float, job, "Drop the columns with the most levels.")
    X = np.hstack([variable.encode(frame[variable.name]) for variable in variables])
    for message in said:
        notices.add(message)
    return Table(X, y, tuple(names), tuple(variables), str(target.name), set_aside)


class _Pending(Notices):
    """Notices held back, so that a mistake in a later column is the only message."""

    def add(self, message: str) -> None:
        self.append(message)


def find_column(wanted: object, names: Iterable[str], role: str) -> str:
    """The name that `wanted` means, regardless of case and outer spaces."""
    wanted, names = str(wanted), list(names)
    if wanted in names:
        return wanted
    matches = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(
            f"The {role} {quoted(wanted)} could be {listed([*map(quoted, matches)])}; "
            "give its exact name."
        )
    suggestions = listed([quoted(name) for name in nearest(wanted, names)])
    raise ValueError(f"Unknown {role} {quoted(wanted)}. The nearest names are {suggestions}.")


def as_frame(X: Any) -> pd.DataFrame:
    """X with text for names and row numbers for an index. An array's columns are x0, x1, ..."""
    if isinstance(X, pd.DataFrame | dict):
        frame = pd.DataFrame(X)
    elif hasattr(X, "to_pandas"):
        frame = pd.DataFrame(X.to_pandas())
    else:
        array = np.asarray(X)
        if array.ndim != 2:
            raise ValueError(
                f"X must be a data frame or have shape (rows, columns); got shape {array.shape}."
            )
        frame = pd.DataFrame(array).add_prefix("x").infer_objects()
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1).reset_index(drop=True)
    refuse_repeated_names(list(frame.columns))
    return frame


def _frame_and_target(X: Any, y: Any) -> tuple[pd.DataFrame, pd.Series]:
    frame = as_frame(X)
    if frame.empty:
        raise ValueError(f"The table is empty: it has shape {frame.shape}.")
    if isinstance(y, str):
        name = find_column(y, frame.columns, "target")
        if frame.shape[1] == 1:
            raise ValueError(f"The table has no column but the target, {quoted(name)}.")
        return frame.drop(columns=name), frame.loc[:, name]
    if np.ndim(y) not in (1, 2) or np.shape(y)[1:] not in ((), (1,)):
        raise ValueError(f"y must be one column, or a column's name; got shape {np.shape(y)}.")
    if len(y) != len(frame):
        raise ValueError(f"X has {len(frame)} rows but y has {len(y)}.")
    if isinstance(y, pd.DataFrame):
        y = y.iloc[:, 0]
    if not isinstance(y, pd.Series):
        cells = np.asarray(y, object if isinstance(y, list | tuple) else None)
        y = pd.Series(cells.ravel()).infer_objects()
    elif (
        isinstance(X, pd.DataFrame) and not y.index.equals(X.index) and set(y.index) == set(X.index)
    ):
        raise ValueError(
            "X and y have the same row labels in different orders; use y.loc[X.index]."
        )
    y = y.reset_index(drop=True)
    if y.name in frame.columns and frame[y.name].equals(y):
        raise ValueError(f"The target {quoted(y.name)} is also a column of X; pass its name as y.")
    return frame, y.rename("y" if y.name is None else y.name)


def _encode_target(
    column: pd.Series, date_format: str | None, notices: Notices
) -> Float[np.ndarray, " n"]:
    name, distinct = str(column.name), column.nunique()
    try:
        variable = as_variable(name, column, False, date_format, notices)
    except Unusable as reason:
        if str(reason) == "constant":
            notices.add(f"The target {quoted(name)} is constant.")
            return np.zeros(len(column))
        variable = None
    if variable is None or (isinstance(variable, Category) and len(variable.levels) > 2):
        raise ValueError(
            f"The target {quoted(name)} is text with {distinct:,} levels. "
            "It must be numbers, or have just two values."
        )
    if isinstance(variable, Category) or distinct == 2:
        low, high = sorted(variable.levels if isinstance(variable, Category) else column.unique())
        notices.add(
            f"The target {quoted(name)} has two values, fitted as 0 ({quoted(low)}) "
            f"and 1 ({quoted(high)})."
        )
    return variable.encode(column)[:, 0]
