"""Gradient learning's loss and penalty in T, which holds one row t_l for each column of X."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core import xp
from ..._core.linalg import divide, dot, eps
from ..._core.programs import compiled
from ..._solvers.problem import Penalty, Quadratic
from .pairs import HESSIAN_COLUMNS, Curvature, Pairs, RowHessians

_MAX_NEWTON_STEPS = 50  # A guard: the steps converge quadratically.
_BRIEF_ROWS = 4096  # With no more, a whole path on a few columns takes about a second.


class PairLoss(Quadratic):
    """The pairs' loss at the gradients G = U Tᵀ."""

    U: Float[Array, "n m"]
    by_row: Curvature

    def curvature(self, w: Array) -> Array:
        return dot(self.by_row(dot(self.U, w.T)).T, self.U)

    def sparse_curvature(self, w: Array) -> Array:
        return dot(self.by_row.on_sparse(dot(w, self.U.T), (w != 0).any(1)), self.U)

    def fastest(self) -> "PairLoss":
        assert isinstance(self.by_row, Pairs)
        return replace(self, by_row=self.by_row.fastest())

    def take(self, blocks: Array) -> tuple["PairLoss", Callable[[Array], Array]]:
        return _take(self, blocks), partial(_curvatures, self, blocks)

    @property
    def longest_stride(self) -> int:
        is_brief = isinstance(self.by_row.of_rows, RowHessians)
        return 32 if is_brief and len(self.U) <= _BRIEF_ROWS else 1

    @property
    def working_sizes(self) -> tuple[int, ...]:
        if isinstance(self.by_row.of_rows, RowHessians):
            return ()
        sizes = (16, HESSIAN_COLUMNS, 256, 1024, 4096)
        return tuple(size for size in sizes if 1.5 * size <= len(self.slope))

    @property
    def workspace(self) -> int:
        n, p = len(self.U), len(self.slope)
        pairs = self.by_row.W.size if isinstance(self.by_row, Pairs) else 0
        return 4 * n * p + 2 * pairs


@compiled
def _take(loss: PairLoss, blocks: Array) -> PairLoss:
    by_row = loss.by_row.take(blocks)
    return PairLoss(loss.at_zero, loss.slope[blocks], loss.scale[blocks], loss.U, by_row)


@compiled
def _curvatures(loss: PairLoss, blocks: Array, stack: Array) -> Array:
    return loss.curvature(jnp.zeros_like(loss.slope).at[blocks].set(stack[0]))[None]


def pair_loss(pairs: Pairs, y: Float[Array, " n"], U: Float[Array, "n m"]) -> PairLoss:
    dy = pairs.differences(y)
    at_zero, scale = jnp.sum(pairs.W * dy**2), typical_diagonal(pairs, U)
    return PairLoss(at_zero, pair_slope(pairs, y, U), scale, U, pairs)


def typical_diagonal(pairs: Pairs, U: Float[Array, "n m"]) -> Float[Array, " p"]:
    scale = dot(jnp.square(U).sum(1), pairs.diagonal())
    return jnp.where(scale > 0, scale / jnp.square(U).sum(), 1)


def pair_slope(pairs: Pairs, y: Float[Array, " n"], U: Float[Array, "n m"]) -> Float[Array, "p m"]:
    """Minus the gradient of the loss at T = 0."""
    return dot(pairs.gather(pairs.differences(y)).T, U)


class WhitenedGroups(Penalty):
    """lam Σ_l π_l ‖t_l / s‖."""

    s: Float[Array, " m"]

    def value(self, w: Array, lam: Array) -> Array:
        norms = jnp.linalg.norm(w / self.s, axis=1)
        return jnp.sum(jnp.where(norms == 0, 0, self.thresholds(lam) * norms))

    def dual_norms(self, gradient: Array) -> Array:
        return xp.sqrt(xp.square(gradient * self.s).sum(1))

    def prox(self, w: Array, lam: Array, steps: Array) -> Array:
        """t = w s²ρ / (s²ρ + τ), where ρ = ‖t / s‖ solves ‖s w / (s²ρ + τ)‖ = 1.

        The reciprocal of that norm is concave in ρ and nearly linear, as in a trust-region
        problem, so Newton's method on it climbs to the root in a few steps.
        """
        # In units where ‖s w‖ and the largest s are 1, nothing overflows in float32.
        size = self.dual_norms(w)[:, None]
        tau = self.thresholds(lam)[:, None] * steps / size
        shrinks = (tau > 0) & (tau < 1)
        squares = jnp.where(shrinks, jnp.square(w * self.s / size), 1 / w.shape[1])
        s2, safe_tau = jnp.square(self.s / self.s.max()), jnp.where(shrinks, tau, 0.5)

        def newton(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            rho, _, count = carry
            inverse = 1 / (s2 * rho + safe_tau)
            terms = squares * inverse**2
            square = terms.sum(1, keepdims=True)
            excess = jnp.sqrt(square) - 1
            rho += divide(excess * square, (terms * s2 * inverse).sum(1, keepdims=True))
            return rho, jnp.where(shrinks, excess, 0).max(), count + 1

        def unfinished(carry: tuple[Array, Array, Array]) -> Array:
            # The step just taken squared the excess that was measured before it.
            return (carry[1] > eps(w) ** 0.5) & (carry[2] < _MAX_NEWTON_STEPS)

        # By Jensen's inequality this start is below the root.
        rho = (1 - safe_tau) / (squares * s2).sum(1, keepdims=True)
        rho, *_ = jax.lax.while_loop(unfinished, newton, (rho, jnp.ones((), w.dtype), jnp.int32(0)))
        kept = s2 * rho / (s2 * rho + safe_tau)
        return jnp.where(shrinks, w * kept, jnp.where(tau == 0, w, 0))
