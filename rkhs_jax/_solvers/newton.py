"""A Newton step on the coefficients that are not zero.

FISTA finds which those are in a few steps, and then crawls if their columns are correlated. Away
from zero the penalty is smooth, so one linear solve does what is left.
"""

import numpy as np
from jaxtyping import Array, Float

from .._core import xp
from .._core.control import either
from .._core.linalg import dot, eps
from .._core.triangular import solve_among
from .fista import Point
from .problem import Piecewise, Quadratic

_LENGTHS = (1, 0.5, 0.25, 0.1, 0.03)  # A backtracking search, tried all at once.


def newton_step(loss: Quadratic, penalty: Piecewise, lam: Float[Array, ""], now: Point) -> Point:
    """A point that is no worse than `now`. Coefficients stop at zero and do not cross it."""
    inside, H = now.w != 0, loss.hessian
    assert H is not None
    slope, bend = penalty.derivatives(now.w, lam)
    # The damping turns a singular system into a long move that leaves the fit as it is.
    damping = 100 * eps(now.w) * loss.scale
    system = (H, bend + damping) if bend.ndim == 1 else (H + bend, damping)
    move = -solve_among(inside, *system, now.gradient + slope)

    steps_to_zero = penalty.steps_to_zero(now.w, move)
    if (
        xp.on_host(move)
        and penalty.is_quadratic
        and (steps_to_zero > 1).all()
        and np.isfinite(move).all()
    ):
        return Point(now.w + move, now.gradient + dot(move, H))  # It is the least on this face.
    lengths = xp.append(np.array(_LENGTHS, lam.dtype), xp.minimum(steps_to_zero.min(), 1))[:, None]
    moves = xp.where(lengths < steps_to_zero, lengths * move, -now.w)
    gradient_changes = dot(moves, H)
    before = penalty.value(now.w, lam)
    change = (moves * (now.gradient + gradient_changes / 2)).sum(1)
    change += penalty.values(now.w + moves, lam) - before
    # Near the solution the gain is lost in rounding, and the whole step is still right.
    change -= (np.arange(len(moves)) == 0) * (4 * eps(now.w) * before)
    best = xp.argmin(xp.where(xp.isnan(change), np.inf, change))
    after = Point(now.w + moves[best], now.gradient + gradient_changes[best])
    return either(change[best] <= 0, after, now)
