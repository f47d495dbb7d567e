"""A model function, its data and its options, ready to be refitted on subsets of the rows."""

import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .. import sketches
from .._core.checks import as_data, as_key, as_weights
from .._core.linalg import on_cpu
from .._core.memory import batch_size


class Trial(eqx.Module):
    model: Callable[..., Any]
    X: Float[Array, "n p"]
    y: Float[Array, "n *targets"]
    sample_weight: Float[Array, " n"] | None
    options: dict[str, Any]
    takes_key: bool = eqx.field(static=True)

    def fit(self, lam: Any, key: PRNGKeyArray, rows: Int[Array, " rows"] | None = None) -> Any:
        X, y, weights = jax.tree.map(
            lambda data: data if rows is None else data[rows], (self.X, self.y, self.sample_weight)
        )
        options = dict(self.options)
        if weights is not None:
            options["sample_weight"] = weights
        if self.takes_key:
            options["key"] = key
        return self.model(X, y, lam, **options)

    def map(self, function: Callable[[Any], Any], jobs: Any) -> Any:
        """`function` of each job: side by side on an accelerator, and in turn on a CPU."""
        if on_cpu():
            return jax.lax.map(function, jobs)
        n, p = self.X.shape
        # The model is a black box, so allow each fit a grid of n × n and n × p workspaces.
        together = batch_size(100 * n * (min(n, 10_000) + p), self.X.dtype)
        return jax.lax.map(function, jobs, batch_size=min(together, len(jax.tree.leaves(jobs)[0])))


def as_trial(model: Any, X: Any, y: Any, options: dict[str, Any], *, min_rows: int) -> Trial:
    if not callable(model):
        raise ValueError(f"model must be a function (X, y, lam), such as rk.lasso; got {model!r}.")
    X, y = as_data(X, y, min_rows=min_rows, many_targets=True)
    parameters = inspect.signature(model).parameters
    sketch = options.get("sketch", getattr(parameters.get("sketch"), "default", None))
    if isinstance(sketch, sketches.Rows | sketches.Matrix):
        raise ValueError(
            f"sketches.{type(sketch).__name__} is tied to all the rows, and tuning fits subsets "
            "of them. Use a random sketch, such as Subsample(m) or Gaussian(m)."
        )
    options = {name: _as_dynamic(value) for name, value in options.items()}
    weights = options.pop("sample_weight", None)
    if weights is not None:
        weights = as_weights(weights, "sample_weight", len(X), "row", X.dtype)
    forwards = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    takes_key = "key" in parameters or (forwards and bool({"sketch", "parts"} & set(options)))
    return Trial(model, X, y, weights, options, takes_key)


def tuning_key(key: Any) -> PRNGKeyArray:
    key = jax.random.key(0) if key is None else as_key(key, "Tuning")
    is_typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return key if is_typed else jax.random.wrap_key_data(key)


def _as_dynamic(value: Any) -> Any:
    """Floats as arrays, so that new values do not recompile."""
    return np.asarray(value) if isinstance(value, float) else value
