"""From a linear model's arguments to a plain least-squares problem, and back to its units."""

import copy
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..._core import weights
from ..._core.callables import as_pytree, unwrapped
from ..._core.checks import as_data, as_flag, as_float
from ..._core.errors import InputError
from ..._core.linalg import all_finite, dot, einsum, sqrt
from ..._core.memory import require_memory
from ..._parts import bases


class Data(NamedTuple):
    """The checked arguments that all linear models share."""

    features: Float[Array, "n p"]
    y: Float[Array, "n *targets"]
    sample_weight: weights.Weights
    intercept: bool
    standardize: bool


class Inputs(NamedTuple):
    """How raw rows become features. A user's basis may not be traceable, so it stays out of jit."""

    basis: Any
    columns: int


def as_linear_data(
    X: Any, y: Any, sample_weight: Any, intercept: Any, standardize: Any, basis: Any
) -> tuple[Data, Inputs]:
    X, y = as_data(X, y, many_targets=True, transfer=basis is not None)
    sample_weight = weights.as_sample_weight(sample_weight, X)
    if basis is not None:
        basis = _fitted(unwrapped(basis), X, sample_weight)
    features = expanded(basis, X)
    n, p = features.shape
    job = f"A linear model on {n:,} rows by {p:,} columns"
    require_memory(3 * n * p, X.dtype, job, "Use float32, or fewer rows.")
    flags = as_flag(intercept, "intercept"), as_flag(standardize, "standardize")
    return Data(features, y, sample_weight, *flags), Inputs(basis, X.shape[1])


def _fitted(basis: Any, X: Float[Array, "n p"], sample_weight: weights.Weights) -> Any:
    if isinstance(basis, type) or not (callable(basis) and hasattr(basis, "fit")):
        raise InputError(
            f"basis must have fit(X) and __call__(X), as rk.bases.Spline() does; got {basis!r}."
        )
    if isinstance(basis, bases.Basis):
        return basis.fit(weights.present_rows(X, sample_weight))
    own: Any = copy.copy(basis)  # Its `fit` may work in place.
    fitted = own.fit(X)
    return as_pytree(own if fitted is None else fitted)


def expanded(basis: Any, X: Float[Array, "n columns"]) -> Float[Array, "n p"]:
    if basis is None:
        return X
    features = as_float(basis(X), "The basis's features", X.dtype)
    if features.ndim != 2 or len(features) != len(X):
        raise InputError(f"The basis must return shape ({len(X)}, features); got {features.shape}.")
    return features


class Units(NamedTuple):
    """What was done to the data. The coefficients are w / scale."""

    scale: Float[Array, " p"]
    origin: Float[Array, " p"]  # Predicting from here keeps the digits of a column far from 0.
    mean_offset: Float[Array, " p"]  # The means, less the origin.
    y_mean: Float[Array, " t"]
    valid: Bool[Array, ""]

    def restore(self, w: Float[Array, "*grid p t"], y: Array) -> dict[str, Any]:
        """The fields that every linear fit has."""
        coef = jnp.where(self.valid, w, jnp.nan) / self.scale[:, None]
        level = self.y_mean - einsum("p,...pt->...t", self.mean_offset, coef)
        intercept = level - einsum("p,...pt->...t", self.origin, coef)
        fields = {"coef": coef, "intercept": intercept, "_level": level}
        fields = {name: like_target(value, y) for name, value in fields.items()}
        return fields | {"_origin": self.origin, "_scale": self.scale}


class Design(NamedTuple):
    """The loss is ‖b − A w‖² / 2."""

    A: Float[Array, "n p"]
    b: Float[Array, "n t"]
    share: Float[Array, " n"]
    units: Units


def like_target(values: Float[Array, "... t"], y: Float[Array, "n *targets"]) -> Array:
    """Without the last axis if y has none."""
    return values[..., 0] if y.ndim == 1 else values


def design(data: Data) -> Design:
    X, y = data.features, data.y.reshape(len(data.y), -1)
    share = weights.shares(data.sample_weight, X)
    origin, offset, spread = _centre(X, data.sample_weight)
    y_origin, y_offset, y_spread = _centre(y, data.sample_weight)
    valid = all_finite(offset, y_offset) & weights.are_valid(data.sample_weight)
    scale = sqrt(dot(share, jnp.square(spread))) if data.standardize else jnp.ones_like(origin)
    scale = jnp.where(scale > 0, scale, 1)
    y_mean = y_origin + y_offset
    if data.intercept:
        X, y = spread, y_spread
    else:
        origin, offset, y_mean = map(jnp.zeros_like, (origin, offset, y_mean))
    # LAPACK may never return from a matrix that holds an infinity.
    A, b = (jnp.where(valid, sqrt(share)[:, None] * part, 0) for part in (X / scale, y))
    return Design(A, b, share, Units(scale, origin, offset, y_mean, valid))


def _centre(X: Float[Array, "n p"], sample_weight: weights.Weights) -> tuple[Array, Array, Array]:
    origin = weights.near_mean(X, sample_weight)
    offset = ((X - origin) * weights.shares(sample_weight, X)[:, None]).sum(0)
    return origin, offset, X - origin - offset
