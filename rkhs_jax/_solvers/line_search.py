"""What both of the damped Newton methods need: a step's length, and a sign of separation."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Array, Bool, Float

from .._core import xp
from .._core.control import either, while_loop
from .._core.linalg import eps

MAX_NEWTON_STEPS = 200  # Nearly separable classes gain about one unit of log odds in each.
# So many steps that gain nothing and yet keep moving show that the optimum is at infinity.
PATIENCE = 3
_SHORTEST = 2.0**-60  # A step on an exponential loss can be too long by almost any factor.


def backtrack(
    objective: Callable[[Array], Array], before: Float[Array, ""], size: Float[Array, ""]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """The first of 1, 1/2, 1/4, ... where the objective is no worse, or else 0; and its value."""
    bar, whole = before + 30 * eps(before) * (abs(before) + size), xp.ones_like(before)[()]
    first = 2 * whole, np.inf * whole  # So that a program traces the objective only once.
    if xp.on_host(bar) and (first := (whole, objective(whole)))[1] <= bar:  # As it mostly is.
        return first
    length, after = while_loop(
        lambda tried: ~(tried[1] <= bar) & (tried[0] > _SHORTEST),
        lambda tried: (tried[0] / 2, objective(tried[0] / 2)),
        first,
    )
    return either(after <= bar, (length, after), (0 * length, before))


def damped(damping: Float[Array, ""], length: Float[Array, ""]) -> Float[Array, ""]:
    """Less after a whole step, and more after a short one, as Levenberg and Marquardt do."""
    moved = damping / either(length == 1, 10, length + 0.01)
    return xp.minimum(xp.maximum(moved, eps(length)), 1)


def is_still(move: Array, eta: Array, unit: Float[Array, ""]) -> Bool[Array, ""]:
    return (abs(move) <= eps(eta) ** 0.25 * (abs(eta) + unit)).all()
