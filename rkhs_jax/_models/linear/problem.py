"""The least-squares problem that the linear models solve, and the way back to the user's units."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..._core import weights, xp
from ..._core.control import cond
from ..._core.linalg import all_finite, divide, dot, einsum, eps, sparse_sum, sqrt
from ..._core.padding import padded_size, resized, resized_along
from ..._core.programs import aligned, light
from ..._solvers.problem import SMALL, Quadratic
from .data import Data
from .matrices import Dense, DesignMatrix, Gram

# Each size is compiled, so they are few. The first holds the support of most wide problems, and
# since products skip the zeros, it serves a small support too.
_WORKING_SIZES, _NARROW_SIZES = (640, 1536, 4096), (64, 288)
_WHOLE_GRAM = 1536  # A Gram matrix up to this size is its own working set.


class Moments(NamedTuple):
    """Weighted means over the rows, of x = X − origin and of y less its own origin."""

    origin: Float[Array, " p"]
    y_origin: Float[Array, " t"]
    x: Float[Array, " p"]
    y: Float[Array, " t"]
    xx: Float[Array, " p"]
    yy: Float[Array, " t"]
    yx: Float[Array, "t p"]
    matrix: DesignMatrix
    valid: Bool[Array, ""]


def means(X: Any, Y: Any, share: Any) -> tuple[Any, Any, Any, Any]:
    """Those of x, y, y² and yx, for JAX, NumPy and SciPy arrays alike."""
    return dot(share, X), dot(share, Y), dot(share, Y * Y), dot(Y.T * share, X)


def moments(data: Data, least_squares: bool = True) -> Moments:
    """About the means, so that float32 keeps the digits of a column far from zero.

    Only `least_squares` has targets here, and its weights in the matrix. Newton's method for the
    other families takes columns out again and again, so the host lays each in one run of memory.
    """
    X, given, share = data.features, data.sample_weight, weights.shares(data.sample_weight, data.y)
    Y = data.y.reshape(len(X), -1) if least_squares else data.y[:, :0]
    origin = first = xp.stop_gradient(X[xp.argmax(share)])
    y_origin, by_columns = weights.near_mean(Y, given), xp.on_host(X) and not least_squares
    # Less a row of its own, a constant column is exactly 0.
    X = _by_columns(X, first) if by_columns else X - first
    if not (by_columns and X.dtype == np.float64):  # There that row is near enough to the means.
        origin = first + xp.stop_gradient(dot(share, X))
        X -= origin - first
    x, y, yy, yx = means(X, Y - y_origin, share)
    root, valid = xp.ones_like(share), all_finite(x, y) & weights.are_valid(given)
    if least_squares:
        X *= (root := sqrt(share))[:, None]
        xx = einsum("np,np->p", X, X) if xp.on_host(X) else xp.square(X).sum(0)
    else:
        xx = Dense(X.T, root).squares_times(share[:, None])[:, 0]
    return Moments(origin, y_origin, x, y, xx, yy, yx, Dense(X.T, root), valid)


def _by_columns(X: Any, row: Any) -> Any:
    """X − row in Fortran's order, made a few rows at a time so that they stay in the cache."""
    copy = np.empty(X.shape, X.dtype, order="F")
    for start in range(0, len(X), 64):
        copy[start : start + 64] = X[start : start + 64] - row
    return copy


class Units(NamedTuple):
    """What was done to the data. The coefficients are w / scale."""

    scale: Float[Array, " p"]
    origin: Float[Array, " p"]  # Predicting from here keeps the digits of a column far from 0.
    mean_offset: Float[Array, " p"]  # The means, less the origin.
    y_mean: Float[Array, " t"]
    valid: Bool[Array, ""]

    def restore(self, w: Float[Array, "*grid p t"], y: Array) -> dict[str, Any]:
        """The fields that every linear fit has."""
        coef = xp.where(self.valid, w, jnp.nan) / self.scale[:, None]
        level = self.y_mean - einsum("p,...pt->...t", self.mean_offset, coef)
        intercept = level - einsum("p,...pt->...t", self.origin, coef)
        fields = {"coef": coef, "intercept": intercept, "_level": level}
        fields = {name: like_target(value, y) for name, value in fields.items()}
        return fields | {"_origin": self.origin, "_scale": self.scale}


def like_target(values: Float[Array, "... t"], y: Float[Array, "n *targets"]) -> Array:
    """Without the last axis if y has none."""
    return values[..., 0] if y.ndim == 1 else values


class SquaredLoss(Quadratic):
    """‖b − A w‖² / 2."""

    matrix: DesignMatrix

    def curvature(self, w: Array) -> Array:
        return self.matrix.gram_times(w)

    def sparse_curvature(self, w: Array) -> Array:
        if (H := self.hessian) is None or len(w) <= SMALL:
            return self.curvature(w)
        # A product's terms cost about twice as much one by one.
        is_dense = (w != 0).sum() > 0.55 * len(w)
        return cond(is_dense, lambda: dot(H, w), lambda: sparse_sum(w != 0, lambda j: w[j] * H[j]))

    def take(self, blocks: Array) -> tuple["SquaredLoss", Callable[[Array], Array]]:
        part, factor = _take(self, blocks)
        return aligned(part), partial(_curvatures, self.matrix, factor)

    def padded(self) -> "SquaredLoss":
        """In its columns, unless it is so wide that only its working sets will be compiled."""
        if self.working_sizes >= _WORKING_SIZES[:1]:
            return self
        size = padded_size(len(self.scale))
        slope, scale = resized_along(self.slope, -1, size), resized(self.scale, size)
        return SquaredLoss(self.at_zero, slope, scale, self.matrix.padded(size))

    def as_compiled(self) -> "SquaredLoss":
        loss = replace(self, matrix=self.matrix.padded(len(self.scale)))
        return aligned(loss) if len(self.scale) > SMALL else loss

    @property
    def hessian(self) -> Array | None:
        return self.matrix.H if isinstance(self.matrix, Gram) else None

    @property
    def working_sizes(self) -> tuple[int, ...]:
        p, rank = padded_size(len(self.scale)), self.matrix.working_rank
        if not rank or p <= (SMALL if self.hessian is None else _WHOLE_GRAM):
            return ()
        largest = min(p / 2.5, max(3 * padded_size(rank), _NARROW_SIZES[-1]))
        sizes = tuple(size for size in _WORKING_SIZES if size <= largest)
        return sizes or tuple(size for size in _NARROW_SIZES if size <= largest)[-1:]

    @property
    def suits_numpy(self) -> bool:
        return isinstance(H := self.hessian, np.ndarray) and len(H) > SMALL

    @property
    def longest_stride(self) -> int:
        # A check of several solutions reads the matrix once, and so costs little more than one.
        return 8 if self.working_sizes else 32 if len(self.scale) > SMALL else 128

    @property
    def workspace(self) -> int:
        p = len(self.scale)
        return 4 * p * p if p <= SMALL else p + self.matrix.working_rank


@light
def _take(loss: SquaredLoss, blocks: Array) -> tuple[SquaredLoss, Array]:
    gram, factor = loss.matrix.take(blocks)
    return SquaredLoss(loss.at_zero, loss.slope[blocks], loss.scale[blocks], gram), factor


@light
def _curvatures(matrix: DesignMatrix, factor: Array, stack: Array) -> Array:
    return matrix.spread(dot(stack, factor))


def squared_losses(
    of: Moments, intercept: bool, standardize: bool, excluded: Bool[Array, " p"] | bool = False
) -> tuple[SquaredLoss, Units]:
    """`at_zero` and `slope` lead with an axis of targets, and `scale` may hold zeros."""
    variance, mean, y_mean = of.xx - of.x**2, of.origin + of.x, of.y_origin + of.y
    constant = variance <= 100 * eps(variance) * of.x**2
    variance = xp.where(constant, 0, variance)
    scale = sqrt(xp.where(constant | (not standardize), 1, variance))
    squares, slope = of.yy - of.y**2, of.yx - xp.outer(of.y, of.x)
    if intercept:
        shift, units = of.x, Units(scale, of.origin, of.x, y_mean, of.valid)
    else:
        shift, zeros = -of.origin, xp.zeros_like(mean)
        units = Units(scale, zeros, zeros, xp.zeros_like(y_mean), of.valid)
        variance, squares = variance + mean**2, squares + y_mean**2
        slope += xp.outer(y_mean, mean)
    factor = divide(1, xp.where(excluded, 0, scale))
    matrix, slope = of.matrix.rescaled(shift, factor), xp.where(variance > 0, slope * factor, 0)
    return SquaredLoss(squares / 2, slope, variance * factor**2, matrix), units


class WeightedDesign(NamedTuple):
    """The loss is ‖b − A w‖² / 2, for the solvers that decompose A."""

    A: Float[Array, "n p"]
    b: Float[Array, "n t"]
    share: Float[Array, " n"]
    units: Units


def design(data: Data) -> WeightedDesign:
    found = moments(data)
    loss, units = squared_losses(found, data.intercept, data.standardize)
    assert isinstance(loss.matrix, Dense)
    Y, root = data.y.reshape(len(data.y), -1), loss.matrix.root
    b = root[:, None] * (Y - found.y_origin - found.y if data.intercept else Y)
    # LAPACK may never return from a matrix that holds an infinity.
    A, b = (xp.where(units.valid, part, 0) for part in (loss.matrix.columns.T, b))
    return WeightedDesign(A, b, weights.shares(data.sample_weight, Y), units)
