"""The result of gradient learning."""

from dataclasses import replace
from functools import partial
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from ..._core import xp
from ..._core.checks import as_matrix
from ..._core.distances import squared_distances
from ..._core.draws import Count
from ..._core.frames import DataFrame, in_fitted_order, names_or_positions
from ..._core.linalg import centred, dot, einsum, typical_row
from ..._core.neighbors import smallest
from ..._core.padding import by_rows, padded_size, resized, resized_along
from ..._core.programs import FEW_ROWS, compiled, derived, is_eager
from ..._core.tiles import map_tiles
from ..._core.types import AnyArray
from ..._core.unrounded import from_float64
from ..._parts.kernels import Kernel
from ..fit import SHARED, IterativeFit
from .basis import GradientBasis
from .metric import Stretch, stretched
from .pairs import weighted_pairs
from .problem import pair_slope


class GradientFit(IterativeFit):
    """An estimate g of the regression function's gradient, with whole columns exactly zero.

    Attributes:
        support: Which columns of g are not zero.
        penalty_weights, kernel, bandwidth, neighbors: As given, or the defaults that were used.
    """

    _T: Float[Array, "*grid p m"]
    penalty_weights: Float[Array, " p"] = eqx.field(metadata=SHARED)
    kernel: Kernel = eqx.field(metadata=SHARED)
    bandwidth: Float[Array, ""] = eqx.field(metadata=SHARED)
    _basis: GradientBasis = eqx.field(metadata=SHARED)
    _X: Float[Array, "n p"] = eqx.field(metadata=SHARED)
    _y: Float[Array, " n"] = eqx.field(metadata=SHARED)
    neighbors: int | None = eqx.field(static=True)
    _heights: Float[Array, "*grid n"] | None = None  # For two classes, f at the training rows.
    _stretch: Stretch | None = eqx.field(default=None, metadata=SHARED)

    @property
    def metric(self) -> Float[Array, "p p"] | None:
        """M, if `refits` learned one: a squared distance is then (x − z)ᵀ M (x − z)."""
        return None if self._stretch is None else derived(lambda A: dot(A, A), self._stretch)

    @property
    def support(self) -> Bool[Array, "*grid p"]:
        return derived(lambda T: (T != 0).any(-1), self._T)

    @property
    def importance(self) -> Float[Array, "*grid p"]:
        """The root mean square of each column of the gradient, over the training rows."""
        return derived(lambda T: xp.sqrt(xp.square(T).sum(-1) / self._y.shape[-1]), self._T)

    def to_frame(self) -> DataFrame:
        """`importance`, with a row for each column of X. A grid adds a level of lam."""
        self._require_concrete("to_frame")
        names = names_or_positions(self.feature_names, self._X.shape[1])
        return self._by_column("importance", self.importance, names, {})

    @from_float64
    def gradient(self, X: ArrayLike) -> Float[Array, "*grid rows p"]:
        """g at each row of X."""
        X = self._as_rows(X)
        return by_rows(partial(_gradient, self._padded(X)[0]), X, self.lam.ndim)

    @from_float64
    def _linear_predictor(self, X: ArrayLike) -> Float[Array, "*grid rows"]:
        """The w-weighted mean of y_i + g(x_i)ᵀ(x − x_i) over the training rows.

        With `neighbors=k`, over the k nearest of them. For two classes, f(x_i) stands for y_i.
        """
        X = self._as_rows(X)
        return by_rows(partial(_predict, *self._padded(X)), X, self.lam.ndim)

    def _as_rows(self, X: ArrayLike) -> Float[Array, "rows p"]:
        X = in_fitted_order(X, self.feature_names)
        X = as_matrix(X, self._X.shape[-1], self._X.dtype, transfer=False)
        self.kernel.check_rows(X)
        return X

    def _padded(self, X: AnyArray) -> tuple[Self, Count]:
        """This fit as it is compiled for use at X, and how many of its rows are real."""
        n, (m, centres) = len(self._y), self._basis.to_alpha.shape
        if not is_eager(self, X):
            return self, n
        sizes = (padded_size(size) if size == n else size for size in (n, m, centres))
        return replace(self, feature_names=None)._resized(*sizes), np.int32(n)

    def _resized(self, n: int, m: int, centres: int) -> Self:
        old = self._basis
        basis = old._replace(
            U=resized(old.U, n, m),
            s=resized(old.s, m, mode="edge"),
            centres=resized(old.centres, centres, mode="edge"),
            to_alpha=resized(old.to_alpha, m, centres),
        )
        X, y = (resized(array, n, mode="edge") for array in (self._X, self._y))
        heights = None if self._heights is None else resized_along(self._heights, -1, n)
        T = resized_along(self._T, -1, m)
        return replace(self, _T=T, _basis=basis, _X=X, _y=y, _heights=heights)


def lam_max_for(fit: GradientFit, targets: Float[np.ndarray, "batch n"]) -> Float[Array, " batch"]:
    """What lam_max would be, with no penalty weights, for other targets on the same rows."""
    fit, n = fit._padded(targets)
    program = compiled(_lam_max_for, optimised=len(fit._y) > FEW_ROWS)
    return program(fit, n, resized(targets, None, len(fit._y)))


def _lam_max_for(fit: GradientFit, n: Count, targets: Array) -> Array:
    pairs = weighted_pairs(centred(fit._X), n, fit.bandwidth, fit.neighbors, fit._stretch)
    basis = fit._basis

    def for_target(y: Array) -> Array:
        return jnp.linalg.norm(pair_slope(pairs, y, basis.U) * basis.s, axis=1).max()

    return jax.lax.map(for_target, targets)


@compiled
def _gradient(fit: GradientFit, X: Array) -> Array:
    centres, to_alpha = fit._basis.centres, fit._basis.to_alpha
    gram = fit.kernel.unchecked_gram
    features = map_tiles(lambda rows: dot(gram(rows, centres), to_alpha.T), X, width=len(centres))
    return einsum("im,...pm->...ip", features, fit._T)


@compiled
def _predict(fit: GradientFit, n: Count, X: Array) -> Array:
    centre, U = typical_row(fit._X), fit._basis.U
    known, T = fit._X - centre, fit._T.reshape(-1, *fit._T.shape[-2:])
    # Each expansion is a plane: its height at the centre, plus g(x_i)ᵀx.
    heights = fit._y if fit._heights is None else fit._heights.reshape(len(T), -1)
    heights -= jax.lax.map(lambda T: (dot(known, T) * U).sum(1), T)
    places = stretched(known, fit._stretch)

    def on_tile(rows: Array) -> Array:
        squares = squared_distances(stretched(rows, fit._stretch), places)
        squares = jnp.where(jnp.arange(len(known)) < n, squares, jnp.inf)
        if fit.neighbors is not None:
            values, where = smallest(squares, fit.neighbors)
            far = jnp.full_like(squares, jnp.inf)
            squares = far.at[jnp.arange(len(rows))[:, None], where].set(values)
        share = jax.nn.softmax(-squares / fit.bandwidth**2, axis=1)
        return dot(share, heights.T) + einsum("ip,lpm,im->il", rows, T, dot(share, U))

    width = len(known) + len(T) * min(T.shape[1:])
    return map_tiles(on_tile, X - centre, width=width).T.reshape(*fit.lam.shape, len(X))
