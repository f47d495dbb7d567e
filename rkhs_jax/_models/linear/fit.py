"""The results of the linear models."""

import dataclasses
from functools import partial
from typing import Any, TypeVar

import equinox as eqx
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ..._core import xp
from ..._core.checks import as_matrix, is_sparse
from ..._core.device import routes
from ..._core.frames import in_fitted_order
from ..._core.linalg import dot
from ..._core.padding import by_rows, resized_along
from ..._core.programs import derived, light, placed, reachable
from ..._core.text import listed
from ..._core.types import BasisLike
from ..fit import SHARED, IterativeFit, SmootherFit, reported
from .data import Inputs, expanded


class LinearFit(SmootherFit):
    """`coef` has one entry for each column of X or, with a basis, for each of its features.

    A grid puts an axis before every result, and several targets or classes put one after.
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
        return derived(lambda coef: abs(coef) > 0, self.coef)

    def _columns_to_print(self) -> dict[str, Any]:
        columns = super()._columns_to_print()
        if self.coef.ndim > self.lam.ndim + 1:
            return columns
        rows = np.reshape(np.asarray(self.coef), (self.lam.size, -1))
        coef = [listed([f"{value:.3g}" for value in row], 5) for row in rows]
        return columns | {"intercept": np.ravel(self.intercept), "coef": coef}

    @property
    def _typical_predictor(self) -> Float[Array, "*grid"]:
        """About the mean over the training rows."""
        return self._level

    def _linear_predictor(self, X: ArrayLike) -> Float[Array, "..."]:
        X = as_matrix(
            in_fitted_order(X, self.feature_names),
            self._columns,
            self.coef.dtype,
            transfer=False,
            sparse=self.basis is None,
        )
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


class GLMFit(LinearFit):
    """The maximum-likelihood fit of any family.

    Attributes:
        rank: Of the columns, after centring if there is an intercept, which is not counted.
        deviance: For Cox, −2 log partial likelihood. `null_deviance` is that with no columns.
        dispersion: Pearson's estimate for the Gaussian and gamma, and Huber's for his. Otherwise 1.
        standard_errors: Of `coef`. `intercept_se` is the intercept's.
    """

    rank: Int[Array, ""]
    deviance: Float[Array, ""]
    null_deviance: Float[Array, ""]
    dispersion: Float[Array, ""]
    standard_errors: Float[Array, "p *classes"]
    intercept_se: Float[Array, "*classes"]

    def _columns_to_print(self) -> dict[str, Any]:
        return {"deviance": np.ravel(self.deviance)} | super()._columns_to_print()


class SparseFit(LinearFit, IterativeFit):
    """For a penalty with no duality gap, `gap` is the distance from stationarity."""


AnyLinearFit = TypeVar("AnyLinearFit", bound=LinearFit)


def on_raw_inputs(fit: AnyLinearFit, inputs: Inputs) -> AnyLinearFit:
    """The fit as the user gets it: unpadded, with its basis, and a warning if it is not ok."""
    (n, p), grid = inputs.shape, fit.lam.ndim
    axes = {"coef": grid, "_origin": 0, "_scale": 0, "standard_errors": 0}
    fields = {
        name: resized_along(vars(fit)[name], axes[name], p) for name in axes.keys() & vars(fit)
    }
    fit = dataclasses.replace(fit, **fields, basis=inputs.basis, _columns=inputs.columns)
    return reported(placed(fit.with_rows_left_out(n), like=inputs.home))
