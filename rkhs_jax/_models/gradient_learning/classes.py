"""Gradient learning for two classes, after Ye and Xie (2012).

Row j's log odds are predicted from row i as f(x_i) − g(x_i)ᵀ(x_i − x_j). The free unknowns are f's
coordinates in the gradient's basis, and then its intercept.
"""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..._core.linalg import divide, dot, eps
from ..._core.triangular import cholesky, lower_inverse
from ..._parts.families import Binomial
from ..._solvers.problem import Quadratic
from ..._solvers.proximal_newton import Local, Smooth
from .basis import GradientBasis
from .pairs import Curvature, Pairs
from .problem import PairLoss, typical_diagonal

_FAMILY = Binomial()


class _Eliminated(Curvature):
    """What is left of `inner` if f follows every move of g to its best."""

    inner: Curvature
    cross: Float[Array, "n p"]  # Between each row's f and its g.
    white: Float[Array, "n m+1"]  # f's basis, in which its own Hessian is the identity.

    def __call__(self, G: Array) -> Array:
        return self.inner(G) - self._through_f(G)

    def on_sparse(self, columns: Array, used: Array) -> Array:
        return self.inner.on_sparse(columns, used) - self._through_f(columns.T).T

    def take(self, columns: Array) -> Curvature:
        return _Eliminated(self.inner.take(columns), self.cross[:, columns], self.white)

    @property
    def of_rows(self) -> Curvature:
        return self.inner

    def _through_f(self, G: Array) -> Array:
        return self.cross * dot(self.white, dot((self.cross * G).sum(1), self.white))[:, None]


class _Near(NamedTuple):
    reweighted: Pairs
    cross: Float[Array, "n p"]
    whitener: Float[Array, "m+1 m+1"]
    shift: Float[Array, " m+1"]  # The best move of f alone.


class PairLogistic(Smooth):
    pairs: Pairs
    labels: Float[Array, "n others"]  # y_j.
    U: Float[Array, "n m"]
    ridges: Float[Array, " m+1"]

    @classmethod
    def of(
        cls, pairs: Pairs, y: Array, real: Bool[Array, " n"], basis: GradientBasis, ridge: Array
    ) -> "PairLogistic":
        labels, U = y[:, None] - pairs.differences(y), basis.U
        rate = jnp.sum(y * real) / real.sum()
        level = jnp.log(rate / (1 - rate))
        size = jnp.sum(pairs.W * _FAMILY.loss(level, labels))
        slope = dot(pairs.gather((labels - rate) / 2).T, U)
        scale = rate * (1 - rate) / 2 * typical_diagonal(pairs, U)
        ridges = jnp.append(ridge / basis.s**2, 0)
        free = jnp.zeros_like(ridges).at[-1].set(level)
        return cls(size, slope, scale, jnp.ones_like(size), free, pairs, labels, U, ridges)

    @property
    def _basis(self) -> Float[Array, "n m+1"]:
        return jnp.pad(self.U, ((0, 0), (0, 1)), constant_values=1)

    def predictors(self, w: Array, free: Array) -> Array:
        return dot(self._basis, free)[:, None] - self.pairs.along(dot(self.U, w.T))

    def value(self, eta: Array, free: Array) -> Array:
        return jnp.sum(self.pairs.W * _FAMILY.loss(eta, self.labels)) + dot(self.ridges, free**2)

    def near(self, eta: Array, free: Array, damping: Array) -> Local:
        r, h = (self.pairs.W * part for part in _FAMILY._derivatives(eta, self.labels))
        F, reweighted = self._basis, replace(self.pairs, W=h / 2)
        H = dot(F.T * h.sum(1), F) + jnp.diag(2 * self.ridges)
        whitener = lower_inverse(cholesky(H + 10 * eps(H) * jnp.diag(jnp.diag(H))))
        white = dot(whitener, dot(r.sum(1), F) + 2 * self.ridges * free)
        shift, ones = -dot(white, whitener), jnp.ones_like(r)
        residual = r + h * dot(F, shift)[:, None]
        gradient = -dot(replace(self.pairs, W=residual / 2).gather(ones).T, self.U)
        pearson = jnp.sum(r * divide(r, h)) + dot(self.ridges, free**2)
        details = _Near(reweighted, reweighted.gather(ones), whitener, shift)
        return Local(gradient, pearson, dot(white, white) / 2, details)

    def model(self, local: Local, w: Array) -> Quadratic:
        pairs, cross, whitener, _ = local.details
        by_row = _Eliminated(pairs.fastest(), cross, dot(self._basis, whitener.T))
        scale = typical_diagonal(pairs, self.U)
        return self.about(PairLoss(self.at_zero, self.slope, scale, self.U, by_row), local, w)

    def completed(self, local: Local, move: Array) -> tuple[Array, Array]:
        _, cross, whitener, shift = local.details
        pull = dot((cross * dot(self.U, move.T)).sum(1), self._basis)
        shift += dot(dot(whitener, pull), whitener)
        return shift, self.predictors(move, shift)

    @property
    def workspace(self) -> int:
        (n, m), p = self.U.shape, len(self.slope)
        return 12 * self.labels.size + 3 * n * m + 8 * n * p + 2 * n * min(p, 64) ** 2
