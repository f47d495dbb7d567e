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
ENCODING = "rkhs_jax.encoding"  # In the `attrs` of a frame from `rk.encode`.


class EncodedNames(Names):
    """Those of a frame from `rk.encode`. The raw table has them too, over other numbers."""

    encoding: str


def as_names(names: Iterable[Any], encoding: str | None) -> Names:
    if encoding is None:
        return tuple(map(str, names))
    encoded = EncodedNames(map(str, names))
    encoded.encoding = encoding
    return encoded


def encoding_of(X: Any) -> str | None:
    return X.attrs.get(ENCODING) if hasattr(X, "iloc") else None


def require_same_encoding(X: Any, fitted: Names | None) -> None:
    given, encoding = column_names(X), encoding_of(X)
    if not isinstance(fitted, EncodedNames) or given is None or encoding == fitted.encoding:
        return
    has_indicators = any("=" in name for name in set(fitted) & set(given))
    if encoding or not (has_indicators or _are_positions(given)):
        raise InputError(
            "The model was fitted on columns from rk.encode. New rows need the transform of what "
            "that returned. If these have had it already, pass them as an array."
        )


def collected(X: Any) -> Any:
    """A lazy frame's rows. All else stays as it is."""
    return X.collect() if hasattr(type(X), "collect") else X


def column_names(X: Any) -> Names | None:
    X = X.collect_schema() if hasattr(type(X), "collect_schema") else X
    if isinstance(X, dict):
        return tuple(map(str, X))
    # Asking the class, since a pandas frame or series has an attribute for each of its labels.
    found = (getattr(X, name) for name in ("column_names", "columns") if hasattr(type(X), name))
    return next((as_names(names, encoding_of(X)) for names in found), None)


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
    require_same_encoding(X := collected(X), fitted)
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
    if len(given) == len(fitted) and _are_positions(given):
        return X
    is_encoded = any(name.partition("=")[0] in places for name in found.keys() - places)
    hint = " To take its columns in order, pass an array." * (len(given) == len(fitted))
    hint = " New rows need the transform of what rk.encode returned." if is_encoded else hint
    raise InputError(f"X lacks columns that the model was fitted on: {missing}.{hint}")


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


def paired_by_position(**given: Any) -> list[str]:
    """A notice for each pandas argument whose row labels are not those of the first.

    The same labels in another order are refused, since the rows could be paired either way.
    """
    indexes = {name: each.index for name, each in given.items() if hasattr(each, "iloc")}
    first, notices = next(iter(indexes), ""), []
    for name, index in indexes.items():
        if len(index) != len(indexes[first]) or index.equals(indexes[first]):
            continue
        if set(index) == set(indexes[first]):
            raise InputError(
                f"{first} and {name} have the same index labels in different orders. Pair the rows "
                f"by label with {name}.loc[{first}.index], or by position with {name}.to_numpy()."
            )
        notices.append(
            f"The index of {name} differs from that of {first}, so rows are paired by position."
        )
    return notices


def warn_if_misaligned(X: Any, **others: Any) -> None:
    for message in paired_by_position(X=X, **others):
        warn(message)
