"""Compute in a chosen precision without touching JAX's global setting."""

from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.experimental

from .checks import one_of


def computing_in(dtype: str) -> AbstractContextManager[Any]:
    """A context, local to this thread, in which JAX's default float is `dtype`."""
    one_of(dtype, "dtype", ("float64", "float32"))
    # The context moved to the top level in JAX 0.8.
    home: Any = jax if hasattr(jax, "enable_x64") else jax.experimental
    return home.enable_x64(dtype == "float64")
