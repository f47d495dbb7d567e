"""The steps at one lam: bursts of FISTA and, where the Hessian is at hand, Newton steps."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .._core import xp
from .._core.checks import as_count, as_positive, is_traced, one_of
from .._core.control import either, while_loop
from .._core.device import routes
from .._core.frozen import Frozen, static
from .._core.linalg import eps
from .._core.padding import padded_size
from .fista import FistaState, Point, fista_step
from .newton import newton_step
from .problem import SMALL, Penalty, Piecewise, Quadratic, per_block

_SHORTEST_BURST = 10  # FISTA needs about this many steps to find which coefficients are zero.
_HOST_SIZE = (
    200  # In NumPy, a Newton step on so many coefficients costs as little as one of FISTA's.
)


class Settings(Frozen):
    tol: Float[Array, ""]
    max_steps: Int[Array, ""]
    driver: str = static()  # A user's choice, or "whole" for no working sets.


def as_settings(
    tol: ArrayLike | None, max_steps: Any, driver: str, dtype: DTypeLike | None
) -> Settings:
    """Check a model's solver options, and fill in the defaults for this dtype."""
    one_of(driver, "driver", ("auto", "sequential", "parallel"))
    if tol is None:
        tol = 1e-6 if dtype == jnp.float64 else 1e-4
    if not is_traced(max_steps):
        max_steps = min(as_count(max_steps, "max_steps"), 2**31 - 2)
    return Settings(as_positive(tol, "tol", dtype), xp.asarray(max_steps, np.int32), driver)


class Descent(NamedTuple):
    point: Point
    gap: Float[Array, ""]
    steps: Int[Array, ""]
    step: Float[Array, ""]


class Limits(NamedTuple):
    lam_max: Float[Array, ""]
    tol: Float[Array, ""]
    max_steps: Int[Array, ""]

    def allow(self, now: Descent) -> Bool[Array, ""]:
        """Whether to go on. A NaN gap ends a descent too."""
        return (now.gap > self.tol) & (now.steps < self.max_steps)


def takes_newton_steps(loss: Quadratic, penalty: Penalty, alone: bool) -> bool:
    """Side by side, only small factorisations pay."""
    is_smooth = loss.hessian is not None and isinstance(penalty, Piecewise)
    return is_smooth and (alone or len(loss.scale) <= SMALL)


def burst(
    loss: Quadratic, penalty: Penalty, lam: Array, start: Descent, limits: Limits, alone: bool
) -> tuple[Descent, Bool[Array, ""]]:
    """FISTA for about the cost of a Newton step, and whether one would now pay.

    An infinite gap is one that is not known yet. Where there are no Newton steps, it goes on.
    """
    size, has_newton = padded_size(len(loss.scale)), takes_newton_steps(loss, penalty, alone)
    on_host = xp.on_host(*start.point)
    shortest = 1 + (size // _HOST_SIZE) ** 2 if on_host else max(_SHORTEST_BURST, size // 16)
    # Bursts lengthen, so that FISTA keeps its momentum where Newton steps do not help.
    length = xp.maximum(shortest, start.steps // 4)
    skips_zeros = alone and not (on_host or routes().side_by_side)
    curvature = loss.sparse_curvature if skips_zeros else loss.curvature
    scale = per_block(loss.scale, start.point.w)

    def prox(w: Array, steps: Array) -> Array:
        return penalty.prox(w, lam, steps)

    def unfinished(carry: tuple[Descent, FistaState, Array]) -> Array:
        return limits.allow(carry[0]) & ~(has_newton & (carry[0].steps - start.steps >= length))

    def advance(carry: tuple[Descent, FistaState, Array]) -> tuple[Descent, FistaState, Array]:
        now, state, first_gap = carry
        w, state = fista_step(prox, scale, now.point, state, quadratic=True)
        # At lam_max the start is the solution, and rounding should not move it from zero.
        w = xp.where((lam >= limits.lam_max) & (now.steps == 0), now.point.w, w)
        point = Point(w, curvature(w) - loss.slope)
        gap = penalty.gap(loss, *point, lam)
        first_gap = xp.where(xp.isinf(first_gap), gap, first_gap)
        return Descent(point, gap, now.steps + 1, state.step), state, first_gap

    carry = start, FistaState.at(start.point.w, start.step), start.gap
    end, _, first_gap = while_loop(unfinished, advance, carry)
    # A large solve pays only if one more burst like this would not finish.
    slow = end.gap**2 > limits.tol * xp.maximum(first_gap, end.gap)
    has_moved = (start.steps < end.steps) & (end.steps < limits.max_steps) & (lam < limits.lam_max)
    return end, has_newton & has_moved & (slow | (size <= SMALL))


def polish(
    loss: Quadratic,
    penalty: Piecewise,
    lam: Array,
    start: Descent,
    limits: Limits,
    wanted: Array,
    persists: bool = False,
) -> Descent:
    """Newton steps, if they are wanted, for as long as each halves the gap.

    If it `persists`, also for as long as each takes a coefficient to zero.
    """
    tol = limits.tol
    # Where a solve is cheap, go on to the solution itself: a small gap leaves loose coefficients.
    if len(loss.scale) <= SMALL and not xp.on_host(*start.point):
        limits = limits._replace(tol=xp.minimum(tol, 100 * eps(lam)))

    def solve(carry: tuple[Descent, Array]) -> tuple[Descent, Array]:
        now, _ = carry
        point = newton_step(loss, penalty, lam, now.point)
        after = Descent(point, penalty.gap(loss, *point, lam), now.steps + 1, now.step)
        after = either((now.gap <= tol) & ~(after.gap <= tol), now, after)
        drops = persists and (after.point.w != 0).sum() < (now.point.w != 0).sum()
        return after, ((after.gap < now.gap / 2) | drops) & limits.allow(after)

    return while_loop(lambda carry: carry[1], solve, (start, wanted))[0]


def descend(
    loss: Quadratic, penalty: Penalty, lam: Array, start: Descent, limits: Limits, alone: bool
) -> Descent:
    """Both in turn, until the limits end it."""

    def advance(now: Descent) -> Descent:
        now, wanted = burst(loss, penalty, lam, now, limits, alone)
        if isinstance(penalty, Piecewise) and takes_newton_steps(loss, penalty, alone):
            return polish(loss, penalty, lam, now, limits, wanted, persists=True)
        return now

    return while_loop(limits.allow, advance, start)
