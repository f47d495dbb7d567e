"""The results of the linear models."""

import dataclasses
from functools import partial
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from ..._core import xp
from ..._core.checks import as_matrix, is_sparse
from ..._core.device import routes
from ..._core.errors import InputError
from ..._core.frames import Axes, DataFrame, Names, in_fitted_order, names_or_positions
from ..._core.linalg import dot
from ..._core.padding import by_rows, resized_along
from ..._core.programs import derived, light, placed, reachable
from ..._core.text import listed
from ..._core.types import BasisLike
from ..._core.unrounded import from_float64
from ..._parts.bases import Basis
from ..fit import SHARED, IterativeFit, SmootherFit, reported
from ..targets import is_gaussian
from .data import Inputs, expanded


class LinearFit(SmootherFit):
    """`coef` has one entry for each column of X or, with a basis, for each of its features.

    A grid puts an axis before every result, and several targets or classes put one after.

    Attributes:
        coef, intercept: w and b, in the original units even if the fit was standardised.
        support: Which of `coef` are not zero.
        basis: The fitted basis, or None.
        target_names: Of the columns of y, if it was a frame of several targets.
    """

    coef: Float[Array, "..."]
    intercept: Float[Array, "..."]
    _level: Float[Array, "..."]  # The prediction at `_origin`.
    _origin: Float[Array, " p"] = eqx.field(metadata=SHARED)
    _scale: Float[Array, " p"] = eqx.field(metadata=SHARED)
    basis: BasisLike | None = eqx.field(default=None, kw_only=True, metadata=SHARED)
    _columns: int = eqx.field(default=0, kw_only=True, static=True)
    target_names: Names | None = eqx.field(default=None, kw_only=True, static=True)

    @property
    def support(self) -> Bool[Array, "..."]:
        return derived(lambda coef: abs(coef) > 0, self.coef)

    def to_frame(self) -> DataFrame:
        """`coef`, with a row for each column of X, or for each feature of a basis.

        A grid adds a level of lam to the frame's columns, and several targets or classes another.
        """
        self._require_concrete("to_frame")
        return self._by_column("coef", self.coef, self._coef_names, self._target_axis)

    @from_float64
    def gradient(self, X: ArrayLike) -> Float[Array, "..."]:
        """The slope of the linear predictor in each column, at each row of X."""
        X, grid = self._as_rows(X), self.lam.ndim
        if self.basis is None:
            return derived(lambda w: xp.stack([w], grid).repeat(X.shape[0], grid), self.coef)
        steps = (jnp.broadcast_to(step, X.shape) for step in np.eye(self._columns, dtype=X.dtype))
        try:
            slopes = [jax.jvp(self._at_rows, (jnp.asarray(X),), (step,))[1] for step in steps]
        except jax.errors.JAXTypeError:
            raise InputError("gradient needs a basis that is written in jax.numpy.") from None
        return jnp.stack(slopes, grid + 1)

    @property
    def _coef_names(self) -> Names:
        columns = names_or_positions(self.feature_names, self._columns)
        if isinstance(self.basis, Basis):
            return self.basis.feature_names(columns)
        width = self.coef.shape[self.lam.ndim]
        return columns if self.basis is None else tuple(f"feature[{j}]" for j in range(width))

    @property
    def _target_axis(self) -> Axes:
        if self.coef.ndim == self.lam.ndim + 1:
            return {}
        labels = self.target_names or range(self.coef.shape[-1])
        return {"target" if is_gaussian(self.family) else "class": labels}

    def _columns_to_print(self) -> dict[str, Any]:
        columns = super()._columns_to_print()
        if self.coef.ndim > self.lam.ndim + 1:
            return columns
        rows = np.reshape(np.asarray(self.coef), (self.lam.size, -1))
        coef = [listed([f"{value:.3g}" for value in row], 5) for row in rows]
        return columns | {"intercept": np.ravel(self.intercept), "coef": coef}

    @property
    def _typical_predictor(self) -> Float[Array, "*grid"]:
        """For Cox: about the mean over the training rows."""
        return self._level

    @from_float64
    def _linear_predictor(self, X: ArrayLike) -> Float[Array, "..."]:
        return self._at_rows(self._as_rows(X))

    def _as_rows(self, X: ArrayLike) -> Float[Array, "rows columns"]:
        X, sparse = in_fitted_order(X, self.feature_names), self.basis is None
        return as_matrix(X, self._columns, self.coef.dtype, transfer=False, sparse=sparse)

    def _at_rows(self, X: Float[Array, "rows columns"]) -> Float[Array, "..."]:
        if is_sparse(X):
            coef = np.moveaxis(np.asarray(self.coef), self.lam.ndim, 0)
            moved = np.reshape(X @ coef.reshape(len(coef), -1), (-1, *coef.shape[1:]))
            predicted = xp.moveaxis(moved + reachable(self.intercept), 0, self.lam.ndim)
            return placed(predicted, like=self.coef)
        features = expanded(self.basis, X)
        predict = partial(_predict, self._origin, self.coef, self._level, self.lam.ndim)
        if routes(self.coef).numpy:
            return placed(predict(features), like=self.coef)
        return by_rows(predict, features, self.lam.ndim)


@light
def _predict(origin: Array, coef: Array, level: Array, grid: int, features: Array) -> Array:
    coef = xp.moveaxis(coef, grid, 0)
    moved = dot(features - origin, coef.reshape(len(coef), -1))
    return xp.moveaxis(moved.reshape(len(moved), *level.shape) + level, 0, grid)


class SparseFit(LinearFit, IterativeFit):
    """For a penalty with no duality gap, `gap` is the distance from stationarity."""


AnyLinearFit = TypeVar("AnyLinearFit", bound=LinearFit)


def joined(fits: list[AnyLinearFit], *also: str) -> AnyLinearFit:
    """The fit of several targets, from that of each. `also` names more fields that differ."""
    if len(fits) == 1:
        return fits[0]
    names = "coef", "intercept", "_level", "status", *also
    fields = {name: jnp.stack([getattr(fit, name) for fit in fits], -1) for name in names}
    return dataclasses.replace(fits[0], **fields | {"status": fields["status"].max(-1)})


def on_raw_inputs(fit: AnyLinearFit, inputs: Inputs) -> AnyLinearFit:
    """The fit as the user gets it: unpadded, with its basis, and a warning if it is not ok."""
    (n, p), grid = inputs.shape, fit.lam.ndim
    axes = {"coef": grid, "_origin": 0, "_scale": 0, "standard_errors": 0}
    fields = {key: resized_along(a, axes[key], p) for key, a in vars(fit).items() if key in axes}
    fit = dataclasses.replace(fit, **fields, basis=inputs.basis, _columns=inputs.columns)
    return reported(placed(fit.with_rows_left_out(n), like=inputs.home))
