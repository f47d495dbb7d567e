"""A plain call on float64 data computes in float64, whatever JAX's setting.

Its result is rounded to the arrays that the caller's own code uses. A fit also keeps a float64 copy
of itself on the host, which its methods work from.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, ClassVar, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from .checks import numeric
from .device import as_default
from .frames import collected, column_names
from .precision import by_row_in_float64, choosing, chosen_dtype, computing_in
from .programs import fetched, is_eager, placed
from .rounding import NeedsFloat64
from .types import Tree
from .xp import is_traced

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Method = TypeVar("Method", bound=Callable[..., Any])


class Roundable:
    """The copy is no part of the pytree, so a fit that is traced or altered goes without it."""

    _float64: ClassVar[Any] = None


def keeps_digits(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function of `X`. float32 data stays in float32, unless that would spoil it."""
    parameters = list(inspect.signature(function).parameters)
    run: Any = function

    @functools.wraps(function)
    def call(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        given: dict[str, Any] = dict(zip(parameters, args, strict=False)) | keywords
        if "X" not in given or len(given) < len(args) + len(keywords):  # Python says what is amiss.
            return function(*args, **keywords)
        # A second try or a search would find an iterator spent, and JAX takes none for a leaf.
        given = {k: list(v) if isinstance(v, Iterator) else v for k, v in given.items()}
        if chosen_dtype.get() or not is_eager(given):
            return run(**given)
        X = given["X"] = collected(given["X"])
        own = _dtype(X)  # Whole numbers have no precision of their own, and take the target's.
        own = _dtype(collected(given.get("y"))) if own.kind in "biu" else own
        if is_short := own.itemsize <= 4 and own.kind not in "biu":
            with suppress(NeedsFloat64), choosing("float32"):
                return run(**given)
        with computing_in("float64"):
            if is_short:
                X = (X if hasattr(X, "astype") else numeric(X, "X")).astype(float)
            result = run(**given | {"X": X})
        if jax.dtypes.canonicalize_dtype(float) == np.float64:
            return result
        # A user's kernel may have closed over a tracer, whose backward pass will be in float32.
        with as_default(X if isinstance(X, jax.Array) else ()):
            return run(**given) if is_traced(result) else rounded(result)

    return call


def _dtype(X: Any) -> np.dtype:
    if column_names(X) is not None and not isinstance(X, dict):
        X = numeric(X[:1], "X")
    return dtype if isinstance(dtype := getattr(X, "dtype", None), np.dtype) else np.dtype(float)


def rounded(tree: Tree) -> Tree:
    """With JAX's arrays in the caller's precision. One that is past its range goes to the host."""
    if hasattr(tree, "_in_own_precision"):  # A Gaussian process works from the host's arrays.
        return fetched(tree)

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Roundable):
            return rounded(leaf)
        is_array = isinstance(leaf, jax.Array) and isinstance(leaf.dtype, np.dtype)  # Not a key.
        return _in_range(np.asarray(leaf)) if is_array else leaf

    single = jax.tree.map(convert, tree, is_leaf=lambda p: p is not tree and _is_roundable(p))
    if _is_roundable(tree) and _dtypes(single) != _dtypes(tree):
        vars(single)["_float64"] = fetched(tree)
    return single


def unrounded(tree: Tree) -> Tree:
    """With each fit's float64 copy in its place."""

    def copy(part: Any) -> Any:
        return placed(part._float64) if _is_roundable(part) and part._float64 else part

    with computing_in("float64"):
        return jax.tree.map(copy, tree, is_leaf=_is_roundable)


def from_float64(method: Method) -> Method:
    """For a fit's method of the rows X, whose result has an axis for them after the grid's."""

    @functools.wraps(method)
    def call(self: Any, X: Any) -> Any:
        if (fit := self._float64) is None:
            return method(self, X)
        if is_traced(X):
            grid, X = fit.lam.ndim, jnp.asarray(X, float)
            found = by_row_in_float64(lambda X: jnp.moveaxis(method(fit, X), grid, 0), X)
            return jnp.moveaxis(found, 0, grid)
        usual = jax.dtypes.canonicalize_dtype(float)
        with computing_in("float64"):
            if is_traced(found := method(fit, X)):
                return found.astype(usual)
        with as_default(self):
            return _in_range(np.asarray(found))

    return call  # pyright: ignore[reportReturnType]


def _in_range(array: Any) -> Any:
    with np.errstate(over="raise"), suppress(FloatingPointError):
        return placed(array.astype(jax.dtypes.canonicalize_dtype(array.dtype)))
    return array


def _is_roundable(part: object) -> bool:
    return isinstance(part, Roundable)


def _dtypes(tree: Any) -> list[Any]:
    return [getattr(leaf, "dtype", None) for leaf in jax.tree.leaves(tree)]
