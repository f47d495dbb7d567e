"""The names and row labels of a frame from pandas, polars or pyarrow, none imported to read one."""

import contextlib
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .errors import InputError, warn
from .text import listed, quoted

if TYPE_CHECKING:
    from pandas import DataFrame
else:
    DataFrame = Any

Names = tuple[str, ...]
Axes = dict[str, Sequence[Any]]  # Each axis's name, with its labels.


def collected(X: Any) -> Any:
    """A lazy frame's rows. All else stays as it is."""
    return X.collect() if hasattr(type(X), "collect") else X


def column_names(X: Any) -> Names | None:
    X = X.collect_schema() if hasattr(type(X), "collect_schema") else X
    if isinstance(X, dict):
        return tuple(map(str, X))
    # Asking the class, since a pandas frame or series has an attribute for each of its labels.
    found = (getattr(X, name) for name in ("column_names", "columns") if hasattr(type(X), name))
    return next((tuple(map(str, names)) for names in found), None)


def column_label(X: object, index: int) -> str:
    names = column_names(X)
    return f"column {index if names is None else quoted(names[index])}"


def matching(wanted: str, names: Iterable[str]) -> list[str]:
    """The name itself, or else those that differ from it only in case and spacing."""

    def folded(name: str) -> list[str]:
        return unicodedata.normalize("NFC", name).casefold().split()

    names, plain = list(names), folded(wanted)
    return [wanted] if wanted in names else [name for name in names if folded(name) == plain]


def in_fitted_order(X: Any, fitted: Names | None) -> Any:
    """A frame's columns as a fit had them. An array's are taken to be in that order."""
    X = collected(X)
    given = column_names(X)
    if fitted is None or given is None or given == fitted:
        return X
    places = {name: place for place, name in enumerate(given)}
    found = {name: _place(name, places, fitted) for name in fitted}
    repeated = [name for names in (given, fitted) for name in found if names.count(name) > 1]
    if repeated:
        raise InputError(f"Several columns are named {quoted(repeated[0])}, so pass an array.")
    missing = listed([quoted(name) for name, place in found.items() if place is None])
    if not missing:
        return _columns(X, [place for place in found.values() if place is not None])
    moved = any(place not in (None, own) for own, place in enumerate(found.values()))
    if moved or len(given) != len(fitted):
        is_encoded = any(name.partition("=")[0] in places for name in found.keys() - places)
        hint = " New rows need the transform of what rk.encode returned." * is_encoded
        raise InputError(f"X lacks columns that the model was fitted on: {missing}.{hint}")
    if not _are_positions(given):
        warn(f"X has no column named {missing}, so its columns are taken in order.")
    return X


def _place(name: str, places: dict[str, int], fitted: Names) -> int | None:
    if name in places:
        return places[name]
    alike = [each for each in matching(name, places) if each not in fitted]
    return places[alike[0]] if len(alike) == 1 else None


def _are_positions(names: Names) -> bool:
    return names == tuple(map(str, range(len(names))))


def _columns(X: Any, places: Sequence[int]) -> Any:
    if hasattr(X, "iloc"):
        return X.iloc[:, places]
    return X.select(places) if hasattr(X, "column_names") else X[:, places]


def as_array(X: Any, name: str) -> np.ndarray:
    """A frame of numbers, with NaN for its gaps."""
    if hasattr(X, "iloc"):  # polars would turn dates into numbers, to match the other columns.
        with contextlib.suppress(TypeError, ValueError):
            return _real(X)
    columns = [np.empty((len(X), 0), np.float32)]
    for index in range(len(column_names(X) or ())):
        try:
            columns.append(_real(_columns(X, [index])))
        except (TypeError, ValueError):
            raise InputError(
                f"{name} must hold real numbers, but its {column_label(X, index)} does not. "
                "rk.encode turns text and dates into numbers."
            ) from None
    return np.hstack(columns)


def _real(X: Any) -> np.ndarray:
    array = np.asarray(X)
    if array.dtype.kind in "cmMSU":
        raise TypeError
    if array.dtype == object and hasattr(X, "isna"):
        array = np.where(X.isna(), np.nan, array)
    return array.astype(float) if array.dtype == object else array


def names_or_positions(names: Names | None, count: int) -> Names:
    return names or tuple(f"x{place}" for place in range(count))


def data_frame(
    columns: dict[Any, Any], names: Names | None = None, axes: Axes | None = None
) -> DataFrame:
    """What `to_frame` returns. `names` label the rows, and `axes` the arrays' other axes."""
    import pandas as pd  # The models need it for nothing else.

    index = None if names is None else pd.Index(names, name="column")
    if not axes:
        return pd.DataFrame(columns, index)
    labels = pd.MultiIndex.from_product([[*columns], *axes.values()], names=[None, *axes])
    return pd.DataFrame(np.hstack([a.reshape(len(a), -1) for a in columns.values()]), index, labels)


def misaligned(X: Any, **others: Any) -> list[str]:
    """A warning for each pandas argument whose row labels are not those of X."""
    if not hasattr(X, "iloc"):
        return []
    return [
        f"The index of {name} differs from that of X, and rows are paired by position. "
        f"To pair them by label, pass {name}.loc[X.index]."
        for name, other in others.items()
        if hasattr(other, "iloc") and len(other) == len(X) and not other.index.equals(X.index)
    ]


def warn_if_misaligned(X: Any, **others: Any) -> None:
    for message in misaligned(X, **others):
        warn(message)
