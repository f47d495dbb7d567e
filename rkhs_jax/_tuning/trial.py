"""A model function, its data and its options, ready to be refitted on subsets of the rows."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, PyTree

from .._core import grid
from .._core.callables import as_pytree
from .._core.checks import as_data, as_key, as_labels, is_traced, numeric
from .._core.device import jobs_at_once, map_jobs
from .._core.errors import InputError
from .._core.grid import LamLike
from .._core.types import Tree
from .._core.weights import Weights, as_sample_weight
from .._models.shortcuts import Model, Shortcuts, Summary
from .._parts import sketches


class Trial(eqx.Module):
    model: Model
    X: Float[Array, "n p"]
    y: Float[Array, "n *targets"]
    sample_weight: Weights
    options: dict[str, Any]
    takes_key: bool = eqx.field(static=True)
    takes_lam: bool = eqx.field(static=True)

    def fit(
        self,
        lam: grid.Lam | np.ndarray | None,
        key: PRNGKeyArray,
        rows: Int[Array, " rows"] | None = None,
        present: Bool[Array, " rows"] | None = None,
    ) -> Any:
        """The fit on `rows`, of which any that are not `present` get a weight of 0."""
        X, y, weights = jax.tree.map(
            lambda data: data if rows is None else data[rows], (self.X, self.y, self.sample_weight)
        )
        if present is not None:
            weights = present * (jnp.ones((), X.dtype) if weights is None else weights)
        if self.takes_lam:
            return self.model(X, y, lam, **self.keywords(key, weights))
        if lam is not None and grid.size(lam) > 1:
            raise InputError("This model has no lam to tune; leave lam out, or use rk.ridge.")
        fit = self.model(X, y, **self.keywords(key, weights))
        return fit.map_grid(lambda part: part[None])  # A grid of one.

    def keywords(self, key: PRNGKeyArray, weights: Weights) -> dict[str, Any]:
        extras = {"sample_weight": weights, "key": key if self.takes_key else None}
        return self.options | {name: value for name, value in extras.items() if value is not None}

    @property
    def shortcuts(self) -> Shortcuts:
        return Shortcuts.of(self.model)

    def summary(self, lam: Array | None) -> Summary | None:
        """What the model takes in place of X, if fits on subsets of the rows are best made so."""
        if self.shortcuts.summary is None or is_traced(self, lam):
            return None
        options = self.options | {"sample_weight": self.sample_weight}
        return self.shortcuts.summary(self.X, self.y, lam, options)

    def map(self, function: Callable[[Any], Tree], jobs: PyTree) -> Tree:
        """`function` of each job: side by side on an accelerator, and in turn on a CPU."""
        return map_jobs(
            function, jobs, jobs_at_once(self.shortcuts.workspace(*self.X.shape), self.X)
        )


def as_trial(
    model: Any, X: ArrayLike, y: ArrayLike, options: dict[str, Any], *, min_rows: int
) -> Trial:
    if not callable(model):
        raise InputError(f"model must be a function (X, y, lam), such as rk.lasso; got {model!r}.")
    if isinstance(model, functools.partial) and not model.args:
        model, options = model.func, model.keywords | options  # Its weights need subsetting too.
    X, y = as_data(X, y, min_rows=min_rows, many_targets=True)
    parameters = inspect.signature(model).parameters
    sketch = options.get("sketch", getattr(parameters.get("sketch"), "default", None))
    if isinstance(sketch, sketches.Rows | sketches.Matrix):
        raise InputError(
            f"sketches.{type(sketch).__name__} is tied to all the rows, and tuning fits subsets "
            "of them. Use a random sketch, such as Subsample(m) or Gaussian(m)."
        )
    options = dict(options)
    weights = as_sample_weight(options.pop("sample_weight", None), X)
    options = {name: _for_jit(name, value) for name, value in options.items()}
    forwards = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    takes_key = "key" in parameters or (forwards and bool({"sketch", "parts"} & set(options)))
    positional = [each for each in parameters.values() if each.kind < each.KEYWORD_ONLY]
    takes_lam = len(positional) > 2 or any(each.kind is each.VAR_POSITIONAL for each in positional)
    return Trial(model, X, y, weights, options, takes_key, takes_lam)


def as_grid(lam: LamLike, trial: Trial) -> Float[Array, " grid"] | None:
    return jax.tree.map(jnp.atleast_1d, grid.as_lam(lam, trial.X.dtype))


def tuning_key(key: PRNGKeyArray | None) -> PRNGKeyArray:
    key = jax.random.key(0) if key is None else as_key(key, "Tuning")
    is_typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return key if is_typed else jax.random.wrap_key_data(key)


def _for_jit(name: str, value: Any) -> Any:
    """Labels static, and numbers as arrays, so that new values do not recompile."""
    if value is None:
        return None
    if name == "groups":
        return tuple(as_labels(value, name).tolist())
    if isinstance(value, float) or name in ("penalty_weights", "penalty_matrix"):
        return numeric(value, name)
    is_part = name in ("kernel", "sketch", "penalty", "basis")
    return as_pytree(value) if is_part and not isinstance(value, Hashable) else value
