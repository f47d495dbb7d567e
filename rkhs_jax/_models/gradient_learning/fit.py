"""The result of gradient learning."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from ..._core.checks import as_matrix
from ..._core.device import compiled
from ..._core.distances import squared_distances
from ..._core.frames import in_fitted_order
from ..._core.linalg import centred, dot, einsum, typical_row
from ..._core.neighbors import smallest
from ..._core.tiles import map_tiles
from ..._core.types import AnyArray
from ..._parts.kernels import Kernel
from ..fit import SHARED, IterativeFit
from .basis import GradientBasis
from .pairs import weighted_pairs
from .problem import pair_slope


class GradientFit(IterativeFit):
    """An estimate g of the regression function's gradient, with whole columns exactly zero."""

    _T: Float[Array, "*grid p m"]
    penalty_weights: Float[Array, " p"] = eqx.field(metadata=SHARED)
    kernel: Kernel = eqx.field(metadata=SHARED)
    bandwidth: Float[Array, ""] = eqx.field(metadata=SHARED)
    _basis: GradientBasis = eqx.field(metadata=SHARED)
    _X: Float[Array, "n p"] = eqx.field(metadata=SHARED)
    _y: Float[Array, " n"] = eqx.field(metadata=SHARED)
    neighbors: int | None = eqx.field(static=True)

    @property
    def support(self) -> Bool[Array, "*grid p"]:
        return (self._T != 0).any(-1)

    @property
    def importance(self) -> Float[Array, "*grid p"]:
        """The root mean square of each column of the gradient, over the training rows."""
        return jnp.linalg.norm(self._T, axis=-1) / self._y.shape[-1] ** 0.5

    def gradient(self, X: ArrayLike) -> Float[Array, "*grid rows p"]:
        """g at each row of X."""
        return _gradient(self, self._as_rows(X))

    def predict(self, X: ArrayLike) -> Float[Array, "*grid rows"]:
        """The w-weighted mean of y_i + g(x_i)ᵀ(x − x_i) over the training rows.

        With `neighbors=k`, over the k nearest of them.
        """
        return _predict(self, self._as_rows(X))

    def _as_rows(self, X: ArrayLike) -> Float[Array, "rows p"]:
        X = as_matrix(in_fitted_order(X, self.feature_names), self._X.shape[-1], self._X.dtype)
        self.kernel.check_rows(X)
        return X


@compiled
def lam_max_for(fit: GradientFit, targets: Float[AnyArray, "batch n"]) -> Float[Array, " batch"]:
    """What lam_max would be, with no penalty weights, for other targets on the same rows."""
    pairs, basis = weighted_pairs(centred(fit._X), fit.bandwidth, fit.neighbors), fit._basis

    def for_target(y: Array) -> Array:
        return jnp.linalg.norm(pair_slope(pairs, y, basis.U) * basis.s, axis=1).max()

    return jax.lax.map(for_target, targets)


@compiled
def _gradient(fit: GradientFit, X: Array) -> Array:
    centres, to_alpha = fit._basis.centres, fit._basis.to_alpha
    features = map_tiles(
        lambda rows: dot(fit.kernel.unchecked_gram(rows, centres), to_alpha.T),
        X,
        width=len(centres),
    )
    return einsum("im,...pm->...ip", features, fit._T)


@compiled
def _predict(fit: GradientFit, X: Array) -> Array:
    centre, U = typical_row(fit._X), fit._basis.U
    known, T = fit._X - centre, fit._T.reshape(-1, *fit._T.shape[-2:])
    # Each expansion is a plane: its height at the centre, plus g(x_i)ᵀx.
    heights = fit._y - jax.lax.map(lambda T: (dot(known, T) * U).sum(1), T)

    def on_tile(rows: Array) -> Array:
        squares = squared_distances(rows, known)
        if fit.neighbors is not None:
            values, where = smallest(squares, fit.neighbors)
            far = jnp.full_like(squares, jnp.inf)
            squares = far.at[jnp.arange(len(rows))[:, None], where].set(values)
        share = jax.nn.softmax(-squares / fit.bandwidth**2, axis=1)
        return dot(share, heights.T) + einsum("ip,lpm,im->il", rows, T, dot(share, U))

    width = len(known) + len(T) * min(T.shape[1:])
    return map_tiles(on_tile, X - centre, width=width).T.reshape(*fit.lam.shape, len(X))
