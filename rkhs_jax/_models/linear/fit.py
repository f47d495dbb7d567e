"""The results of the linear models."""

import dataclasses
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ..._core.checks import as_matrix, is_sparse
from ..._core.frames import in_fitted_order
from ..._core.linalg import einsum
from ..._core.text import listed
from ..._core.types import BasisLike
from ..fit import SHARED, IterativeFit, SmootherFit, reported
from .data import Inputs, expanded


class LinearFit(SmootherFit):
    """`coef` has one entry for each column of X or, with a basis, for each of its features.

    A grid puts an axis before every result, and several targets put one after.
    """

    coef: Float[Array, "..."]
    intercept: Float[Array, "..."]
    _level: Float[Array, "..."]  # The prediction at `_origin`.
    _origin: Float[Array, " p"] = eqx.field(metadata=SHARED)
    _scale: Float[Array, " p"] = eqx.field(metadata=SHARED)
    basis: BasisLike | None = eqx.field(default=None, kw_only=True, metadata=SHARED)
    _columns: int = eqx.field(default=0, kw_only=True, static=True)

    @property
    def support(self) -> Bool[Array, "..."]:
        return jnp.abs(self.coef) > 0

    def _columns_to_print(self) -> dict[str, Any]:
        columns = super()._columns_to_print()
        if self.coef.ndim > self.lam.ndim + 1:
            return columns
        rows = np.reshape(np.asarray(self.coef), (self.lam.size, -1))
        coef = [listed([f"{value:.3g}" for value in row], 5) for row in rows]
        return columns | {"intercept": np.ravel(self.intercept), "coef": coef}

    def predict(self, X: ArrayLike) -> Float[Array, "..."]:
        X = as_matrix(
            in_fitted_order(X, self.feature_names),
            self._columns,
            self.coef.dtype,
            sparse=self.basis is None,
        )
        if is_sparse(X):
            coef = np.moveaxis(np.asarray(self.coef), self.lam.ndim, 0)
            moved = np.reshape(X @ coef.reshape(len(coef), -1), (-1, *coef.shape[1:]))
            return jnp.moveaxis(moved + self.intercept, 0, self.lam.ndim)
        features = expanded(self.basis, X)
        return _predict(features, self._origin, self.coef, self._level, self.lam)


@jax.jit
def _predict(features: Array, origin: Array, coef: Array, level: Array, lam: Array) -> Array:
    grid, targets = "l" * lam.ndim, "t" * (level.ndim - lam.ndim)
    moved = einsum(f"np,{grid}p{targets}->{grid}n{targets}", features - origin, coef)
    return moved + jnp.expand_dims(level, lam.ndim)


class LeastSquaresFit(LinearFit):
    """The Gaussian maximum-likelihood fit.

    Attributes:
        rank: Of the columns, after centring if there is an intercept, which is not counted.
        noise_variance: The maximum-likelihood estimate: the residual sum of squares over n.
        residual_sd: The root of the unbiased estimate, whose divisor is n less the number of
            parameters. It is NaN if none is left.
        standard_errors: Of `coef`, from `residual_sd`. `intercept_se` is the intercept's.
    """

    rank: Int[Array, ""]
    noise_variance: Float[Array, "*targets"]
    residual_sd: Float[Array, "*targets"]
    log_likelihood: Float[Array, "*targets"]
    standard_errors: Float[Array, "p *targets"]
    intercept_se: Float[Array, "*targets"]


class SparseFit(LinearFit, IterativeFit):
    """For a penalty with no duality gap, `gap` is the distance from stationarity."""


AnyLinearFit = TypeVar("AnyLinearFit", bound=LinearFit)


def on_raw_inputs(fit: AnyLinearFit, inputs: Inputs) -> AnyLinearFit:
    """The fit as the user gets it: with its basis, and a warning if it is not ok."""
    return reported(dataclasses.replace(fit, basis=inputs.basis, _columns=inputs.columns))
