"""The user's X and y as a data frame and a column, and columns found by name."""

from collections import Counter
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from .._core.checks import nearest
from .._core.errors import InputError
from .._core.frames import (
    ENCODING,
    collected,
    column_names,
    encoding_of,
    matching,
    paired_by_position,
)
from .._core.text import listed, quoted
from .._core.types import Labels, Numbers

_GLANCE = 50  # Rows, which show that most columns have more values than an event can.


@runtime_checkable
class _Convertible(Protocol):
    def to_pandas(self) -> pd.DataFrame: ...


TableLike = pd.DataFrame | dict[str, Any] | _Convertible | Numbers
TargetLike = str | pd.Series | pd.DataFrame | Numbers | Labels


def find_column(wanted: object, names: Iterable[str], role: str) -> str:
    """The name that `wanted` means, regardless of case and spacing."""
    wanted, names = str(wanted), list(names)
    matches = matching(wanted, names)
    if len(matches) == 1:
        return matches[0]
    if matches:
        either = listed([*map(quoted, matches)])
        raise InputError(f"The {role} {quoted(wanted)} could be {either}; give its exact name.")
    suggestions = listed([quoted(name) for name in nearest(wanted, names)])
    raise InputError(f"Unknown {role} {quoted(wanted)}. The nearest names are {suggestions}.")


def as_frame(X: TableLike) -> pd.DataFrame:
    """X with text for names and row numbers for an index. An array's columns are x0, x1, ..."""
    X = in_pandas(X)
    if column_names(X) is not None:
        frame = pd.DataFrame(X)
        frame.attrs = {ENCODING: encoding} if (encoding := encoding_of(X)) else {}
    else:
        array = with_gaps(X)
        if array.ndim != 2:
            raise InputError(
                f"X must be a data frame or have shape (rows, columns); got shape {array.shape}."
            )
        frame = pd.DataFrame(array).add_prefix("x").infer_objects()
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1).reset_index(drop=True)
    refuse_repeated_names(list(frame.columns))
    return frame


def as_column(values: Any) -> pd.Series:
    """A vector, or a table of one column, with row numbers for an index."""
    values = in_pandas(values)
    if isinstance(values, pd.DataFrame):
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(values).reset_index(drop=True)
    return pd.Series(with_gaps(values).ravel()).infer_objects()


def in_pandas(table: Any) -> Any:
    """A table or column of polars, pyarrow or the like as pandas' own. All else stays as it is."""
    table = collected(table)
    if not isinstance(table, _Convertible):
        return table
    if type(table).__module__.startswith("polars.") and not find_spec("pyarrow"):
        return _from_polars(table)
    return table.to_pandas()


def _from_polars(table: Any) -> pd.DataFrame | pd.Series:
    """Its own conversion needs pyarrow."""
    if column_names(table) is not None:
        return pd.DataFrame({column.name: _from_polars(column) for column in table})
    kind = type(table.dtype).__name__
    dtype = pd.CategoricalDtype(list(table.dtype.categories), True) if kind == "Enum" else None
    cells = table.to_numpy() if table.dtype.is_numeric() else table.to_list()
    return pd.Series(cells, name=table.name, dtype="category" if kind == "Categorical" else dtype)


def with_gaps(values: Any) -> np.ndarray:
    """As an array, in which masked cells are missing."""
    if isinstance(values, list | tuple):  # NumPy would turn a mix of numbers and text into text.
        return np.array(values, object)
    if not np.ma.is_masked(values):
        return np.asarray(values)
    if values.dtype.kind == "f":
        return values.filled(np.nan)
    cells = values.data.astype(object)
    cells[values.mask] = None
    return cells


def refuse_repeated_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"{count} columns are named {quoted(name)}. Rename all but one.")


def frame_and_target(X: TableLike, y: TargetLike) -> tuple[pd.DataFrame, pd.Series]:
    frame = as_frame(X)
    if frame.empty:
        raise InputError(f"The table is empty: it has shape {frame.shape}.")
    if isinstance(y, str):
        name = find_column(y, frame.columns, "target")
        if frame.shape[1] == 1:
            raise InputError(f"The table has no column but the target, {quoted(name)}.")
        return frame.drop(columns=name), frame.loc[:, name]
    y = in_pandas(y)
    if np.ndim(y) not in (1, 2) or np.shape(y)[1:] not in ((), (1,)):
        raise InputError(f"y must be one column, or a column's name; got shape {np.shape(y)}.")
    if (rows := np.shape(y)[0]) != len(frame):
        raise InputError(f"X has {len(frame)} rows but y has {rows}.")
    paired_by_position(X=X, y=y)
    y = as_column(y)
    if y.name in frame.columns and frame[y.name].equals(y):
        raise InputError(f"The target {quoted(y.name)} is also a column of X; pass its name as y.")
    return frame, y.rename("y" if y.name in (None, "") else y.name)


def companion(frame: pd.DataFrame, given: Any, role: str, source: Any = None) -> pd.Series:
    """A column that goes with the target, given by its name or its values.

    `source` is the table as the user gave it, whose row labels the values must not contradict.
    """
    paired_by_position(**{"X": source, role: given})
    if isinstance(given, str):
        return frame.loc[:, find_column(given, frame.columns, f"{role} column")]
    if np.shape(given := in_pandas(given)) not in ((len(frame),), (len(frame), 1)):
        raise InputError(
            f"{role} needs one value per row, {len(frame)} in all; got {np.shape(given)}."
        )
    return as_column(given).rename(role)


def sources_of(event: pd.Series, name: object, frame: pd.DataFrame) -> list[str]:
    """The columns that are the event in other words, or that it took its `name` from."""
    known = event.notna()

    def is_source(column: pd.Series) -> bool:
        if column.name == name or len(set(map(str, column[:_GLANCE]))) > 3:
            return column.name == name
        return np.array_equal(pd.factorize(column[known])[0], pd.factorize(event[known])[0])

    return [str(label) for label, column in frame.items() if is_source(column)]


def without_dropped(frame: pd.DataFrame, target: str, drop: str | list[str] | None) -> pd.DataFrame:
    drop = [drop] if isinstance(drop, str) else drop
    dropped = [find_column(name, frame.columns, "column to drop") for name in drop or ()]
    if find_column(target, frame.columns, "target") in dropped:
        raise InputError(f"{quoted(target)} is the target, so it cannot be dropped.")
    return frame.drop(columns=dropped)
