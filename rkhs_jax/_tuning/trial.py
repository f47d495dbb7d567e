"""A model function, its data and its options, ready to be refitted on subsets of the rows."""

import functools
import inspect
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from operator import getitem
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from .._core import grid, xp
from .._core.callables import as_pytree
from .._core.checks import as_data, as_float, as_key, as_labels, is_sparse, is_traced, numeric
from .._core.control import stacked
from .._core.device import RESULT_COPIES, routes
from .._core.errors import InputError, quietly
from .._core.grid import LamLike
from .._core.jobs import even_batch, jobs_at_once, map_jobs
from .._core.padding import padded_size, resized
from .._core.programs import compiled, derived, fetched, is_eager, reachable
from .._core.progress import counting
from .._core.types import AnyArray, Tree
from .._core.weights import Weights, as_sample_weight
from .._models.shortcuts import Model, Shortcuts, Summary
from .._models.targets import as_strata, as_target
from .._parts import sketches
from .._parts.families import GAUSSIAN, KnownFamily, Multinomial
from .measures import Measure, ScoreLike, Truth

Use = Callable[[Any, Any], Tree]


class Subset(NamedTuple):
    """The rows of one refit."""

    key: PRNGKeyArray
    rows: Int[Array, " rows"]
    present: Bool[Array, " rows"] | None = None  # Which rows are not padding, if any are.
    tested: Int[Array, " tested"] | None = None


class Trial(eqx.Module):
    model: Model
    X: Float[Array, "n p"]
    y: Float[Array, "n *targets"]
    sample_weight: Weights
    options: dict[str, Any]
    by_row: dict[str, Array]  # The options that have a value for each row.
    takes_key: bool = eqx.field(static=True)
    takes_lam: bool = eqx.field(static=True)

    def fit(
        self,
        lam: grid.Lam | np.ndarray | None,
        key: PRNGKeyArray,
        rows: Int[AnyArray, " rows"] | None = None,
        present: Bool[Array, " rows"] | None = None,
    ) -> Any:
        """The fit on `rows`, of which any that are not `present` get a weight of 0."""
        data = self.X, self.y, self.sample_weight, self.by_row
        if rows is not None:
            data = jax.tree.map(lambda part: derived(getitem, part, rows), data)
        X, y, weights, by_row = data
        if present is not None:
            weights = present * (jnp.ones((), X.dtype) if weights is None else weights)
        if self.takes_lam:
            return self.model(X, y, lam, **self.keywords(key, weights) | by_row)
        if lam is not None and grid.size(lam) > 1:
            raise InputError("This model has no lam to tune; leave lam out, or use rk.ridge.")
        fit = self.model(X, y, **self.keywords(key, weights) | by_row)
        return fit.map_grid(lambda part: derived(getitem, part, None))  # A grid of one.

    def keywords(self, key: PRNGKeyArray, weights: Weights) -> dict[str, Any]:
        extras = {"sample_weight": weights, "key": key if self.takes_key else None}
        given = {name: value for name, value in extras.items() if value is not None}
        return self.options | self.by_row | given

    def target(self, path: Any) -> tuple[KnownFamily, Array, Array | None]:
        """The family of this fit, y as `as_target` has it, and the offset."""
        family, y = getattr(path, "family", None), self.y
        family = family if isinstance(family, KnownFamily) else GAUSSIAN
        offset, strata = map(self.by_row.get, ("offset", "strata"))
        if not hasattr(path, "linear_predictor"):
            return family, y, None
        with quietly():
            family, target = as_target(family, y, y, offset, strata, self.sample_weight)
        return family, target, offset

    def truth(self, path: Any, score: ScoreLike) -> Truth:
        family, target, offset = self.target(path)
        y = self.y
        if score == "concordance" and "strata" in self.by_row:
            y = derived(lambda *parts: xp.column_stack(parts), y, self.by_row["strata"]).astype(
                y.dtype
            )
        return Truth(family, Measure.of(score, family), y, target, offset, self.sample_weight)

    @property
    def predictors_per_row(self) -> int:
        """At least as many as a fit has."""
        return max(self.y.size // len(self.y), getattr(self.options.get("family"), "_width", 1))

    @property
    def side_by_side(self) -> bool:
        return routes(self.y).side_by_side and not is_sparse(self.X)

    @property
    def shortcuts(self) -> Shortcuts:
        return Shortcuts.of(self.model)

    def summary(self, lam: Array | None) -> Summary | None:
        """What the model takes in place of X, if fits on subsets of the rows are best made so."""
        if self.shortcuts.summary is None or is_traced(self, lam) or is_sparse(self.X):
            return None
        options = self.options | self.by_row | {"sample_weight": self.sample_weight}
        return self.shortcuts.summary(self.X, self.y, lam, options)

    @property
    def pads_folds(self) -> bool:
        """Whether refits of unequal size should share a program, by rows of weight 0.

        One by one, the host gives the model just its rows, and leaves any padding to it.
        """
        in_turn = not self.side_by_side and is_eager(self)
        return not in_turn and self.shortcuts.ignores_zero_weights(self.X, self.options)

    def refit(
        self, use: Use[Tree], lam: grid.Lam, subset: Callable[[Any], Subset], count: int
    ) -> Tree:
        """`use(fit, tested rows)` for each subset: side by side on an accelerator, else in turn."""
        n, p = self.X.shape
        by_lam = RESULT_COPIES * grid.size(lam) * (n + p) * self.predictors_per_row
        workspace = self.shortcuts.workspace(n, p, self.options) + by_lam
        at_once = jobs_at_once(workspace, self.y) if self.side_by_side else 1
        if not is_eager(self, lam):
            return map_jobs(lambda i: _refit(self, use, lam, subset(i)), jnp.arange(count), at_once)
        size, results, done = even_batch(count, at_once), [], 0
        with counting("Tuning", count) as advance, quietly():
            # A user's model or basis may be NumPy's, and fail in any way when it is traced. A fault
            # that is not the trace's is raised again in turn.
            with suppress(Exception):
                while self.side_by_side and done < count:
                    subsets = [subset(min(i, count - 1)) for i in range(done, done + size)]
                    results.append(fetched(self._refit_side_by_side(use, lam, stacked(subsets))))
                    done += size
                    advance(size)
            for index in range(done, count):
                results.append(stacked([fetched(_refit(self, use, lam, subset(index)))]))
                advance(1)
        return jax.tree.map(lambda *parts: xp.concatenate(parts)[:count], *results)

    def _refit_side_by_side(self, use: Use[Tree], lam: grid.Lam, subsets: Subset) -> Tree:
        def padded(array: Any, axis: int, mode: str = "edge") -> Any:
            return resized(array, *[None] * axis, padded_size(array.shape[axis]), mode=mode)

        data = self.X, self.y, self.sample_weight, self.by_row
        X, y, weights, by_row = jax.tree.map(lambda part: padded(part, 0), data)
        trial = replace(self, X=X, y=y, sample_weight=weights, by_row=by_row)
        key, rows, present, tested = subsets
        if trial.pads_folds:
            present = np.ones(rows.shape, bool) if present is None else present
            rows, present = padded(rows, 1), padded(present, 1, "constant")
        tested = None if tested is None else padded(tested, 1)
        return _refit_each(trial, use, lam, Subset(key, rows, present, tested))


def _refit(trial: Trial, use: Use[Tree], lam: grid.Lam, subset: Subset) -> Tree:
    tested = None if subset.tested is None else derived(getitem, trial.X, subset.tested)
    return use(trial.fit(lam, subset.key, subset.rows, subset.present), tested)


@compiled
def _refit_each(trial: Trial, use: Use[Tree], lam: grid.Lam, subsets: Subset) -> Tree:
    return map_jobs(functools.partial(_refit, trial, use, lam), subsets, len(subsets.rows))


def as_trial(
    model: Any, X: ArrayLike, y: ArrayLike, options: dict[str, Any], *, min_rows: int
) -> Trial:
    if not callable(model):
        raise InputError(f"model must be a function (X, y, lam), such as rk.lasso; got {model!r}.")
    if isinstance(model, functools.partial) and not model.args:
        model, options = model.func, model.keywords | options  # Its weights need subsetting too.
    X, y = as_data(X, y, min_rows=min_rows, many_targets=True, sparse=True)
    if is_sparse(X) and not is_eager(y, options):
        raise InputError("Tuning with a sparse X cannot be used under jit or vmap.")
    parameters = inspect.signature(model).parameters
    sketch = options.get("sketch", getattr(parameters.get("sketch"), "default", None))
    if isinstance(sketch, sketches.Rows | sketches.Matrix):
        raise InputError(
            f"sketches.{type(sketch).__name__} is tied to all the rows, and tuning fits subsets "
            "of them. Use a random sketch, such as Subsample(m) or Gaussian(m)."
        )
    options = dict(options)
    weights = as_sample_weight(options.pop("sample_weight", None), y)
    by_row = {}
    for name in "offset", "strata", "clusters":
        if np.shape(options.get(name, ()))[:1] == y.shape[:1]:
            value = options.pop(name)
            value = as_float(value, name, y.dtype) if name == "offset" else as_strata(value, len(y))
            by_row[name] = reachable(value)[:, 0] if value.shape[1:] == (1,) else value
    family = options.get("family")
    is_named = isinstance(family, str) and family.casefold() == "multinomial"
    if is_named or isinstance(family, Multinomial):  # Count the classes while y is not traced.
        options["family"] = as_target(family, y, y, None, None, weights)[0]
    options = {name: _for_jit(name, value) for name, value in options.items()}
    forwards = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    takes_key = "key" in parameters or (forwards and bool({"sketch", "parts"} & set(options)))
    positional = [each for each in parameters.values() if each.kind < each.KEYWORD_ONLY]
    takes_lam = len(positional) > 2 or any(each.kind is each.VAR_POSITIONAL for each in positional)
    return Trial(model, X, y, weights, options, by_row, takes_key, takes_lam)


def as_grid(lam: LamLike, trial: Trial) -> Float[Array, " grid"] | None:
    return jax.tree.map(functools.partial(derived, xp.atleast_1d), grid.as_lam(lam, trial.X.dtype))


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
    is_part = name in ("kernel", "sketch", "penalty", "basis", "family")
    return as_pytree(value) if is_part and not isinstance(value, Hashable) else value
