"""A Newton step on the coefficients that are not zero.

FISTA finds which those are in a few steps, and then crawls if their columns are correlated. Away
from zero the penalty is smooth, so one linear solve does what is left.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._core.linalg import dot, eps
from .._core.triangular import cholesky, solve_factored
from .fista import Point
from .problem import Piecewise, Quadratic

_LENGTHS = (1, 0.5, 0.25, 0.1, 0.03)  # A backtracking search, tried all at once.


def newton_step(loss: Quadratic, penalty: Piecewise, lam: Float[Array, ""], now: Point) -> Point:
    """A point that is no worse than `now`. Coefficients stop at zero and do not cross it."""
    inside, H = now.w != 0, loss.hessian
    assert H is not None
    slope, penalty_hessian = penalty.derivatives(now.w, lam)
    # The damping turns a singular system into a long move that leaves the fit as it is.
    diagonal = jnp.where(inside, 100 * eps(now.w), 1) * loss.scale
    hessian = jnp.where(inside[:, None] & inside, H + penalty_hessian, 0) + jnp.diag(diagonal)
    factor = cholesky(hessian)
    move = -solve_factored(factor, jnp.where(inside, now.gradient + slope, 0))

    steps_to_zero = penalty.steps_to_zero(now.w, move)
    lengths = jnp.append(jnp.array(_LENGTHS, lam.dtype), jnp.minimum(steps_to_zero.min(), 1))[
        :, None
    ]
    moves = jnp.where(lengths < steps_to_zero, lengths * move, -now.w)
    gradient_changes = dot(moves, H)
    before = penalty.value(now.w, lam)
    change = jnp.sum(moves * (now.gradient + gradient_changes / 2), axis=1)
    change += jax.vmap(penalty.value, (0, None))(now.w + moves, lam) - before
    # Near the solution the gain is lost in rounding, and the whole step is still right.
    change = change.at[0].add(-4 * eps(now.w) * before)
    best = jnp.argmin(jnp.nan_to_num(change, nan=jnp.inf))
    after = Point(now.w + moves[best], now.gradient + gradient_changes[best])
    return jax.tree.map(lambda new, old: jnp.where(change[best] <= 0, new, old), after, now)
