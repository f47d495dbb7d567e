"""Compute in a chosen precision without touching JAX's global setting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
from jaxtyping import Array, Float

from .checks import one_of

# Set by whatever has settled the precision of the work in hand, so that its parts do not again.
chosen_dtype: ContextVar[str | None] = ContextVar("chosen_dtype", default=None)


@contextmanager
def choosing(dtype: str) -> Iterator[None]:
    token = chosen_dtype.set(dtype)
    try:
        yield
    finally:
        chosen_dtype.reset(token)


@contextmanager
def computing_in(dtype: str) -> Iterator[None]:
    """A context, local to this thread, in which JAX's default float is `dtype`."""
    one_of(dtype, "dtype", ("float64", "float32"))
    # The context moved to the top level in JAX 0.8.
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
    with home.enable_x64(dtype == "float64"), choosing(dtype):
        yield


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def by_row_in_float64(function: Callable[[Array], Array], X: Float[Array, "n p"]) -> Array:
    """`function(X)` for a float32 trace, where each row's result depends on that row alone.

    A backward pass would run outside the context, so the slopes are worked out within it.
    """
    with computing_in("float64"):
        return function(X.astype(float)).astype(X.dtype)


@by_row_in_float64.defjvp
def _by_slopes(function: Callable[[Array], Array], primals: Any, tangents: Any) -> Any:
    (X,), (move,) = primals, tangents
    with computing_in("float64"):
        slopes = jax.jacrev(lambda X: function(X).sum(0))(X.astype(float)).astype(X.dtype)
    return by_row_in_float64(function, X), jnp.moveaxis((slopes * move).sum(-1), -1, 0)
