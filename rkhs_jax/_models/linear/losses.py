"""The loss ‖b − A w‖² / 2, in the form that the iterative solver finds cheapest."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ..._core.checks import is_traced
from ..._core.linalg import cross_product, dot, on_cpu
from ..._solvers.problem import Explicit, Quadratic
from .design import Data, Units, design

_LARGE = 10**6
_ALWAYS_EXPLICIT = 256
_COLUMNS_PER_LAM = 100  # Forming AᵀA costs what one lam's products with A do, for this many.
_WORKING_SIZES = (64, 288, 640, 1536, 4096)


def _working_sizes(p: int, rank: int) -> tuple[int, ...]:
    if p <= _ALWAYS_EXPLICIT:
        return ()
    return tuple(size for size in _WORKING_SIZES if 2.5 * size <= p and size <= max(3 * rank, 288))


class Gram(Explicit):
    def take(self, blocks: Array) -> "Gram":
        return Gram(self.at_zero, self.slope[blocks], self.scale[blocks], self.H[blocks][:, blocks])

    def without(self, excluded: Bool[Array, " p"]) -> "Gram":
        """The loss with these columns zeroed."""
        H = jnp.where(excluded[:, None] | excluded, 0, self.H)
        return Gram(self.at_zero, self.slope * ~excluded, self.scale, H)

    @property
    def working_sizes(self) -> tuple[int, ...]:
        return _working_sizes(len(self.H), len(self.H))


class Columns(Quadratic):
    columns: Float[Array, "p n"]

    def curvature(self, w: Array) -> Array:
        return dot(self.columns, dot(w, self.columns))

    def take(self, blocks: Array) -> Gram:
        H = cross_product(self.columns[blocks].T)
        return Gram(self.at_zero, self.slope[blocks], self.scale[blocks], H)

    def without(self, excluded: Bool[Array, " p"]) -> "Columns":
        columns = jnp.where(excluded[:, None], 0, self.columns)
        return Columns(self.at_zero, self.slope * ~excluded, self.scale, columns)

    @property
    def working_sizes(self) -> tuple[int, ...]:
        return _working_sizes(*self.columns.shape)

    @property
    def workspace(self) -> int:
        return sum(self.columns.shape)


def squared_losses(data: Data, lams: int) -> tuple[Gram | Columns, Units]:
    """`at_zero` and `slope` lead with an axis of targets, and `scale` may hold zeros."""
    A, b, _, units = design(data)
    at_zero, slope = jnp.square(b).sum(0) / 2, dot(b.T, A)
    if _wants_gram(data, lams):
        H = cross_product(A)
        return Gram(at_zero, slope, jnp.diag(H), H), units
    return Columns(at_zero, slope, jnp.square(A).sum(0), A.T), units


def losses_on_host(data: Data, lams: int) -> tuple[Gram, Units] | None:
    """The same from one pass of BLAS over X where it lies, if that is both possible and accurate.

    On a tall table XᵀX is most of the work. BLAS forms one triangle of it; XLA would copy X twice
    and form both.
    """
    suits = data.features.dtype == np.float64 and data.sample_weight is None
    large = data.features.size >= _LARGE and _wants_gram(data, lams)
    if is_traced(data) or not (on_cpu() and suits and large):
        return None
    X, y, n = np.asarray(data.features), np.asarray(data.y).reshape(len(data.y), -1), len(data.y)
    sample = X[:: max(1, n // 200)]
    if not (100 * sample.std(0) > np.abs(sample).max(0)).all():
        return None  # Centring after the product would cancel too many digits.
    y_mean = y[0] + (y - y[0]).mean(0) if data.intercept else np.zeros_like(y[0])
    sums = np.vstack([np.ones(n), (y - y_mean).T]) @ X / n
    H, mean, slope = X.T @ X, sums[0], sums[1:]
    H /= n
    scale = np.sqrt(np.diag(H) - mean**2) if data.standardize else np.ones_like(mean)
    origin = mean * data.intercept
    if data.intercept:
        H -= np.outer(mean, mean)
    if data.standardize:
        H /= np.outer(scale, scale)
    fields: Any = np.square(y - y_mean).mean(0) / 2, slope / scale, np.diag(H), H
    units: Any = scale, origin, np.zeros_like(origin), y_mean, np.isfinite(mean).all()
    return Gram(*fields), Units(*units)


def _wants_gram(data: Data, lams: int) -> bool:
    n, p = data.features.shape
    return p <= _ALWAYS_EXPLICIT or p <= min(n, _COLUMNS_PER_LAM * lams * data.y.size // n)
