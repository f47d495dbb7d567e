"""`jax.numpy` for JAX's arrays and tracers, and NumPy for the host's, which compiles nothing.

Mathematics that is written with these functions serves both.
"""

import builtins
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.tree_util import tree_leaves
from jaxtyping import Array, PyTree

if TYPE_CHECKING:
    from jax.numpy import *  # noqa: F403  # pyright: ignore[reportWildcardImportFromLibrary]
else:

    def __getattr__(name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        by_numpy, by_jax = getattr(np, name), getattr(jnp, name)

        def either(*arguments: Any, **keywords: Any) -> Any:
            is_plain = _PLAIN.issuperset(map(type, arguments))
            return (by_numpy if is_plain or on_host(*arguments) else by_jax)(*arguments, **keywords)

        return globals().setdefault(name, either)


# Asking whether something is a `jax.Array` takes longer than much of NumPy's own work.
_PLAIN = frozenset(
    {np.ndarray, np.float64, np.float32, np.int32, np.bool_, int, float, builtins.bool}
)


def on_host(*arrays: Any) -> builtins.bool:
    for array in arrays:
        if type(array) not in _PLAIN and (
            isinstance(array, jax.Array)
            or (isinstance(array, list | tuple) and not on_host(*array))
        ):
            return False
    return True


def is_traced(*trees: PyTree) -> builtins.bool:
    kinds = set(map(type, tree_leaves(trees))) - _PLAIN
    return builtins.bool(kinds) and builtins.any(issubclass(kind, Tracer) for kind in kinds)


def stop_gradient(tree: Any) -> Any:
    return jax.tree.map(lambda a: jax.lax.stop_gradient(a) if is_traced(a) else a, tree)


def special(*arrays: Any) -> Any:
    """SciPy's special functions for the host's arrays, and JAX's for any others."""
    if not on_host(*arrays):
        return jax.scipy.special
    import scipy.special  # Slow to import.

    return scipy.special


def cummax(values: Any) -> Array:
    accumulate: Any = np.maximum.accumulate if on_host(values) else jax.lax.cummax
    return accumulate(values)


def with_rows(array: Any, rows: Any, values: Any) -> Array:
    """`array` with these rows set to `values`. On the host that is done in place."""
    if not on_host(array, rows, values):
        return jnp.asarray(array).at[rows].set(values)
    array[rows] = values
    return array


def with_added_diagonal(matrix: Any, value: Any) -> Array:
    """On the host that is done in place."""
    if not on_host(matrix):
        return matrix + value * jnp.eye(len(matrix), dtype=matrix.dtype)
    matrix[np.diag_indices(len(matrix))] += value
    return matrix


def segment_sum(values: Any, segments: Any, count: int) -> Array:
    if not on_host(values, segments):
        return jax.ops.segment_sum(values, segments, count)
    if values.ndim == 1 and values.dtype == np.float64:
        return cast(Any, np.bincount(segments, values, count))
    totals: Any = np.zeros((count, *values.shape[1:]), values.dtype)
    np.add.at(totals, segments, values)
    return totals


def segment_max(values: Any, segments: Any, count: int, least: int) -> Array:
    found: Any = np.full(count, least, values.dtype)
    if not on_host(values, segments):
        return jnp.asarray(found).at[segments].max(values)
    np.maximum.at(found, segments, values)
    return found


def largest(values: Any, count: int) -> Array:
    """Where the largest values are, in rising order of place."""
    values = values.astype(np.float32)  # top_k is fast on a CPU only in float32.
    if not on_host(values):
        return jnp.sort(jax.lax.top_k(values, count)[1])
    places: Any = np.sort(np.argsort(-values, kind="stable")[:count]).astype(np.int32)
    return places
