"""Turn arguments into arrays, and refuse bad ones.

Bad shapes and options always raise. Bad values raise when they are concrete; under a trace they
cannot be seen, so each model also folds them into its status.
"""

import difflib
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from . import xp
from .device import routes
from .errors import InputError
from .frames import as_array, collected, column_label, column_names
from .programs import reachable
from .rounding import check_float32
from .xp import is_traced

_GAPS = "Drop or fill the gaps, as rk.encode does."


def require(value: Any, holds: Callable[[np.ndarray], Any], message: str) -> None:
    """Raise, quoting the first offender, unless `holds` for every entry of a concrete value."""
    if is_traced(value):
        return
    value = np.asarray(value)
    good = holds(value)
    if not np.all(good):
        index = np.unravel_index(np.argmin(good), value.shape)
        place = f" at index {', '.join(map(str, index))}" if index else ""
        raise InputError(f"{message}; got {value[index]}{place}.")


def require_finite(array: Any, name: str) -> None:
    """An array on an accelerator is searched there, and copied only to name a fault."""
    if is_traced(array):
        return
    with jax.ensure_compile_time_eval():
        if not xp.isfinite(reachable(array)).all():
            require(array, np.isfinite, f"{name} must be finite")


def numeric(value: Any, name: str) -> Any:
    """A JAX array or tracer as it is, and anything else as a real NumPy array."""
    if is_traced(value):
        return jnp.asarray(value)
    if np.ma.is_masked(value):
        place = ", ".join(map(str, np.argwhere(np.atleast_1d(value.mask))[0]))
        raise InputError(f"{name} is masked at index {place}. {_GAPS}")
    if column_names(value) is not None and not isinstance(value, dict):
        return as_array(collected(value), name)
    if name == "y" and is_records(value):
        return np.column_stack([numeric(value[field], name) for field in time_and_event(value)])
    try:
        array = value if isinstance(value, jax.Array) else np.asarray(value)
        if array.dtype == object and value is not None:
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        hint = " rk.encode turns text into numbers." * (name == "y")
        raise InputError(f"{name} must be an array of numbers: {error}.{hint}") from None
    if array.dtype == object or array.dtype.kind in "cmMSU":
        raise InputError(f"{name} must hold real numbers; got dtype {array.dtype}.")
    return array


def is_records(y: Any) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def time_and_event(y: Any) -> list[str]:
    """Their fields in records, as scikit-survival has them."""
    fields = sorted(y.dtype.names, key=lambda field: y.dtype[field].kind == "b")
    if [y.dtype[field].kind == "b" for field in fields] != [False, True]:
        raise InputError(f"Records in y need a time and a boolean event; got {y.dtype}.")
    return fields


def as_float(value: Any, name: str, dtype: DTypeLike | None = None) -> Float[Array, "..."]:
    """A JAX array in `dtype`, or else in the float type that JAX gives it, 32 bits at least."""
    array = _cast(value, name, dtype)
    return on_device(array.copy() if isinstance(array, np.ndarray) else array)  # A fit may keep it.


def on_device(array: Any) -> Array:
    # A concrete value must stay concrete inside a caller's jit, or it could not be checked.
    if isinstance(array, jax.Array):
        return array
    with jax.ensure_compile_time_eval():
        return jax.device_put(array)


def _cast(value: Any, name: str, dtype: DTypeLike | None, to_fit: bool = False) -> Any:
    """As `as_float`, but what is on the host stays there, where a cast needs no compilation.

    What is `to_fit` must survive the cast.
    """
    array = numeric(value, name)
    if dtype is None:
        is_float = jnp.issubdtype(array.dtype, jnp.floating)
        dtype = jnp.promote_types(array.dtype, jnp.float32) if is_float else float
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    if to_fit and dtype == np.float32 and not is_traced(array):
        check_float32(array, name, value)
    if isinstance(array, np.ndarray):
        return array.astype(dtype, copy=False)
    if array.dtype == dtype and not array.weak_type:
        return array
    if not is_traced(array) and routes(array).numpy:
        return np.asarray(array, dtype)
    with jax.ensure_compile_time_eval():
        return jnp.asarray(array, dtype)


def as_parameter(value: Any) -> Float[Array, "..."]:
    """A part's number as an array that keeps every digit until the dtype of the data is known."""
    array = numeric(value, "a parameter")
    if jnp.issubdtype(array.dtype, jnp.floating):
        return array
    return array.astype(float)


def is_sparse(X: object) -> bool:
    """Whether X is one of SciPy's sparse matrices, without importing them."""
    return hasattr(X, "tocsr")


def as_matrix(
    X: Any,
    columns: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    transfer: bool = True,
    sparse: bool = False,
    to_fit: bool = False,
) -> Float[Array, "n p"]:
    """With `sparse`, such a matrix stays one, on the host."""
    given = X
    if is_sparse(X):
        if not sparse:
            raise InputError(
                "A sparse X can be given to the linear models, with no basis, to their predict and "
                "to cross_validate. Elsewhere, pass X.toarray()."
            )
        from scipy.sparse import csr_array  # Slow to import.

        X, transfer = csr_array(X), False
        X.data = _cast(X.data, "X", dtype)
    else:
        X = _cast(X, "X", dtype, to_fit)
    if X.ndim != 2:
        is_series = hasattr(type(given), "to_frame")
        column, row = ("X.to_frame()", "X.to_frame().T") if is_series else ("X[:, None]", "X[None]")
        raise InputError(
            f"X must have shape (rows, columns); got {X.shape}. "
            f"Use {column} for one column, or {row} for one row."
        )
    if columns is not None and X.shape[1] != columns:
        raise InputError(f"X has {X.shape[1]} columns, but the model was fitted on {columns}.")
    if column_names(given) is not None and not (finite := np.isfinite(X)).all():
        row, column = np.argwhere(~finite)[0].tolist()
        place = f"in row {row} of {column_label(given, column)}"
        raise InputError(f"X must be finite; got {X[row, column]} {place}. {_GAPS}")
    require_finite(X.data if is_sparse(X) else X, "X")
    return on_device(X) if transfer else X


def as_data(
    X: object,
    y: Any,
    *,
    min_rows: int = 1,
    many_targets: bool = False,
    transfer: bool = True,
    sparse: bool = False,
) -> tuple[Float[Array, "n p"], Float[Array, "n *targets"]]:
    """X and y in one dtype, which X decides. A y of shape (n, 1) is a vector.

    Without `transfer`, an X that is on the host is not copied to the device.
    """
    X = as_matrix(X, transfer=transfer, sparse=sparse, to_fit=True)
    n = X.shape[0]
    y = _cast(y, "y", X.dtype, to_fit=True)
    require_finite(y, "y")
    if y.ndim == 2 and y.shape[1] == 1:
        y = reachable(y)[:, 0]
    if y.ndim not in ((1, 2) if many_targets else (1,)) or 0 in y.shape[1:]:
        expected = "(rows,) or (rows, targets)" if many_targets else "(rows,)"
        raise InputError(f"y must have shape {expected}; got {y.shape}.")
    if len(y) != n:
        raise InputError(f"X has {n} rows but y has {len(y)}.")
    if n < min_rows:
        raise InputError(f"Too few rows: X has {n}, and at least {min_rows} are needed.")
    if X.shape[1] == 0:
        raise InputError("X has no columns.")
    return X, on_device(y)


def as_weights(
    weights: Any, name: str, count: int, of: str, dtype: DTypeLike | None
) -> Float[Array, " count"]:
    weights = as_float(weights, name, dtype)
    if weights.shape != (count,):
        raise InputError(f"{name} needs one value per {of}, {count} in all; got {weights.shape}.")
    require(weights, lambda w: w >= 0, f"{name} must not be negative or NaN")
    return weights


def as_positive(value: Any, name: str, dtype: DTypeLike | None) -> Float[Array, ""]:
    return as_scalar(as_float(value, name, dtype), name, lambda v: v > 0, "positive")


def as_scalar(value: Any, name: str, holds: Callable[[np.ndarray], Any], wanted: str) -> Array:
    """One number that belongs to a part, such as a penalty's shape."""
    value = as_parameter(value)
    if value.ndim:
        raise InputError(
            f"{name} must be one number; got shape {value.shape}. "
            "Use vmap to sweep, or search= in a tuner."
        )
    require(value, holds, f"{name} must be {wanted}")
    return value


def as_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def as_labels(labels: Any, name: str, count: int | None = None, of: str = "") -> np.ndarray:
    """Each label's rank among the distinct ones. Labels may be numbers or text."""
    if is_traced(labels):
        raise InputError(f"{name} fixes shapes, so it cannot be traced; close over it instead.")
    if np.ma.is_masked(labels):
        raise InputError(f"{name} has a masked label.")
    labels = np.asarray(labels)
    if labels.ndim != 1 or not labels.size or count not in (None, len(labels)):
        wanted = "a list of labels" if count is None else f"one label per {of}, {count} in all"
        raise InputError(f"{name} needs {wanted}; got shape {labels.shape}.")
    try:
        if np.any(labels != labels):
            raise TypeError
        return np.unique(labels, return_inverse=True)[1].astype(np.int32)
    except TypeError:
        raise InputError(f"{name} has a missing label, or mixes text with numbers.") from None


def as_count(value: object, name: str, least: int = 1, most: int | None = None) -> int:
    """A size that fixes shapes, and so has to be a plain integer."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, at least {least}; got {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {value}, past the limit of {most:,}.")
    return int(value)


def as_key(key: Any, needed_by: str) -> PRNGKeyArray:
    if key is None:
        raise InputError(f"{needed_by} is random, so it needs a key: pass key=jax.random.key(0).")
    if not hasattr(key, "dtype") or isinstance(key, np.generic):
        raise InputError(f"key must come from jax.random.key(seed); got {key!r}.")
    return key


def one_of(value: object, name: str, options: Iterable[str]) -> None:
    options = list(options)
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}.")


def nearest(word: str, known: Iterable[str], count: int = 3) -> list[str]:
    """The known names most like `word`, whatever their case, to suggest in a message."""
    folded = {name.casefold(): name for name in known}
    return [folded[name] for name in difflib.get_close_matches(word.casefold(), folded, count, 0)]
