"""A model function, its data and its options, ready to be refitted on subsets of the rows."""

import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from .._core import grid
from .._core.callables import as_pytree
from .._core.checks import as_data, as_key, as_labels, is_traced, numeric
from .._core.errors import InputError
from .._core.linalg import on_cpu
from .._core.memory import batch_size
from .._core.weights import Weights, as_sample_weight
from .._models import linear
from .._models.kernel_ridge import kernel_ridge
from .._models.linear.design import Data
from .._models.linear.sums import Sums
from .._parts import bases, sketches

_SPARSE = (linear.lasso, linear.elastic_net, linear.group_lasso, linear.penalized)


class Trial(eqx.Module):
    model: Callable[..., Any]
    X: Float[Array, "n p"]
    y: Float[Array, "n *targets"]
    sample_weight: Weights
    options: dict[str, Any]
    takes_key: bool = eqx.field(static=True)

    def fit(
        self,
        lam: Any,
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
        return self.model(X, y, lam, **self.keywords(key, weights))

    def keywords(self, key: PRNGKeyArray, weights: Weights) -> dict[str, Any]:
        extras = {"sample_weight": weights, "key": key if self.takes_key else None}
        return self.options | {name: value for name, value in extras.items() if value is not None}

    @property
    def ignores_weightless_rows(self) -> bool:
        """Whether a row of weight 0 is sure to leave no trace on the fit."""
        if self.model is kernel_ridge:
            # Past 2,000 rows the default kernel depends on which rows are evenly spaced.
            steady = self.options.get("kernel") is not None or len(self.X) <= 2000
            plain = self.options.get("sketch") is None and self.options.get("parts", 1) == 1
            return steady and plain
        own_basis = not isinstance(self.options.get("basis"), bases.Basis | None)
        return self.model in (_least_squares, linear.ridge, *_SPARSE) and not own_basis

    def sums(self, lam: Any) -> Sums | None:
        """The table's sums, if fits on subsets of its rows are best made from them."""
        if self.model not in _SPARSE or self.options.get("basis") is not None:
            return None
        data = Data(self.X, self.y, self.sample_weight, intercept=True, standardize=False)
        return None if is_traced(self, lam) else Sums.of(data, 100 if lam is None else len(lam))

    def map(self, function: Callable[[Any], Any], jobs: Any) -> Any:
        """`function` of each job: side by side on an accelerator, and in turn on a CPU."""
        if on_cpu():
            return jax.lax.map(function, jobs)
        n, p = self.X.shape
        # The model is a black box, so allow each fit a grid of n × n and n × p workspaces.
        together = batch_size(100 * n * (min(n, 10_000) + p), self.X.dtype)
        if self.model in (_least_squares, linear.ridge, *_SPARSE):
            together = batch_size(8 * n * p + 2000 * (n + p), self.X.dtype)
        return jax.lax.map(function, jobs, batch_size=min(together, len(jax.tree.leaves(jobs)[0])))


def as_trial(model: Any, X: Any, y: Any, options: dict[str, Any], *, min_rows: int) -> Trial:
    if not callable(model):
        raise InputError(f"model must be a function (X, y, lam), such as rk.lasso; got {model!r}.")
    if isinstance(model, functools.partial) and not model.args:
        model, options = model.func, model.keywords | options  # Its weights need subsetting too.
    if model is linear.least_squares:
        model = _least_squares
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
    return Trial(model, X, y, weights, options, takes_key)


def as_grid(lam: Any, trial: Trial) -> Float[Array, " grid"] | None:
    lam = grid.as_lam(lam, trial.X.dtype)
    return None if lam is None else jnp.atleast_1d(lam)


def tuning_key(key: Any) -> PRNGKeyArray:
    key = jax.random.key(0) if key is None else as_key(key, "Tuning")
    is_typed = jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key)
    return key if is_typed else jax.random.wrap_key_data(key)


def _least_squares(X: Array, y: Array, lam: Any, **options: Any) -> Any:
    """Least squares as a grid of one fit."""
    if lam is not None and np.size(lam) > 1:
        raise InputError("least_squares has no lam to tune; leave lam out, or use rk.ridge.")
    return linear.least_squares(X, y, **options).map_grid(lambda part: part[None])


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
