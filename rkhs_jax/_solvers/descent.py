"""The steps at one lam: bursts of FISTA and, where the Hessian is at hand, Newton steps.

FISTA finds which coefficients are zero in a few steps, and then crawls if the other columns are
correlated. Away from zero the penalty is smooth, so one linear solve does what is left.
"""

from functools import partial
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
from .._core.linalg import dot, eps
from .._core.padding import padded_size
from .._core.triangular import solve_among
from .fista import FistaState, Point, fista_step
from .problem import SMALL, Penalty, Piecewise, Quadratic, per_block

_SHORTEST_BURST = 10  # FISTA needs about this many steps to find which coefficients are zero.
_HOST_SIZE = 200  # In NumPy, a Newton step on so many coefficients costs one of FISTA's.
_UNJUDGED = 4  # In NumPy a gap costs half a step, so a long burst works out one in so many.
_BRIEF_SIZE = 10_000  # A GPU's steps on more are long enough that none should be wasted.
_LENGTHS = (1, 0.5, 0.25, 0.1, 0.03)  # A backtracking search, tried all at once.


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


class AtLam(NamedTuple):
    loss: Quadratic
    penalty: Penalty
    lam: Float[Array, ""]
    limits: Limits
    alone: bool  # Not side by side with other lams.

    @property
    def takes_newton_steps(self) -> bool:
        """Side by side, only small factorisations pay."""
        is_smooth = self.loss.hessian is not None and isinstance(self.penalty, Piecewise)
        return is_smooth and (self.alone or len(self.loss.scale) <= SMALL)

    def descend(self, start: Descent) -> Descent:
        """Bursts and Newton steps in turn, until the limits end it."""

        def advance(now: Descent) -> Descent:
            now, wanted = self.burst(now)
            return self.polish(now, wanted, persists=True) if self.takes_newton_steps else now

        return while_loop(self.limits.allow, advance, start)

    def burst(self, start: Descent) -> tuple[Descent, Bool[Array, ""]]:
        """FISTA for about the cost of a Newton step, and whether one would now pay.

        An infinite gap is one that is not known yet. Where there are no Newton steps, it goes on.
        """
        loss, penalty, lam, limits, alone = self
        size, has_newton = padded_size(len(loss.scale)), self.takes_newton_steps
        on_host = xp.on_host(*start.point)
        shortest = 1 + (size // _HOST_SIZE) ** 2 if on_host else max(_SHORTEST_BURST, size // 16)
        # Bursts lengthen, so that FISTA keeps its momentum where Newton steps do not help.
        length = xp.maximum(shortest, start.steps // 4)
        skips_zeros = alone and not (on_host or routes().side_by_side)
        curvature = loss.sparse_curvature if skips_zeros else loss.curvature
        scale = per_block(loss.scale, start.point.w)
        fista = partial(fista_step, lambda w, steps: penalty.prox(w, lam, steps), scale)

        def unfinished(carry: tuple[Descent, FistaState, Array]) -> Array:
            return limits.allow(carry[0]) & ~(has_newton & (carry[0].steps - start.steps >= length))

        def advance(carry: tuple[Descent, FistaState, Array]) -> tuple[Descent, FistaState, Array]:
            now, state, first_gap = carry
            w, state = fista(now.point, state, quadratic=True)
            # At lam_max the start is the solution, and rounding should not move it from zero.
            w = xp.where((lam >= limits.lam_max) & (now.steps == 0), now.point.w, w)
            point = Point(w, curvature(w) - loss.slope)
            is_due = has_newton or not on_host or now.steps % _UNJUDGED == 0
            gap = penalty.gap(loss, *point, lam) if is_due else now.gap
            first_gap = xp.where(xp.isinf(first_gap), gap, first_gap)
            return Descent(point, gap, now.steps + 1, state.step), state, first_gap

        carry = start, FistaState.at(start.point.w, start.step), start.gap
        run = _SHORTEST_BURST if routes().side_by_side and start.point.w.size <= _BRIEF_SIZE else 1
        end, _, first_gap = while_loop(unfinished, advance, carry, run)
        # A large solve pays only if one more burst like this would not finish.
        slow = end.gap**2 > limits.tol * xp.maximum(first_gap, end.gap)
        may_go_on = (end.steps < limits.max_steps) & (lam < limits.lam_max)
        return end, has_newton & (start.steps < end.steps) & may_go_on & (slow | (size <= SMALL))

    def polish(self, start: Descent, wanted: Array, persists: bool = False) -> Descent:
        """Newton steps, if they are wanted, for as long as each halves the gap.

        If it `persists`, also for as long as each takes a coefficient to zero.
        """
        (loss, penalty, lam, limits, _), tol = self, self.limits.tol
        # Where a solve is cheap, go on to the solution: a small gap leaves loose coefficients.
        if len(loss.scale) <= SMALL and not xp.on_host(*start.point):
            limits = limits._replace(tol=xp.minimum(tol, 100 * eps(lam)))

        def solve(carry: tuple[Descent, Array]) -> tuple[Descent, Array]:
            now, point = carry[0], self._newton_step(carry[0].point)
            after = Descent(point, penalty.gap(loss, *point, lam), now.steps + 1, now.step)
            after = either((now.gap <= tol) & ~(after.gap <= tol), now, after)
            drops = persists and (after.point.w != 0).sum() < (now.point.w != 0).sum()
            return after, ((after.gap < now.gap / 2) | drops) & limits.allow(after)

        return while_loop(lambda carry: carry[1], solve, (start, wanted))[0]

    def _newton_step(self, now: Point) -> Point:
        """On the nonzero coefficients, which stop at zero. It is no worse than `now`."""
        H, penalty, lam = self.loss.hessian, self.penalty, self.lam
        assert H is not None and isinstance(penalty, Piecewise)
        slope, bend = penalty.derivatives(now.w, lam)
        # The damping turns a singular system into a long move that leaves the fit as it is.
        damping = 100 * eps(now.w) * self.loss.scale
        system = (H, bend + damping) if bend.ndim == 1 else (H + bend, damping)
        move = -solve_among(now.w != 0, *system, now.gradient + slope)

        to_zero = penalty.steps_to_zero(now.w, move)
        is_exact = xp.on_host(move) and penalty.is_quadratic
        if is_exact and (to_zero > 1).all() and xp.isfinite(move).all():
            return Point(now.w + move, now.gradient + dot(move, H))  # The least on this face.
        lengths = xp.append(np.array(_LENGTHS, lam.dtype), xp.minimum(to_zero.min(), 1))[:, None]
        moves = xp.where(lengths < to_zero, lengths * move, -now.w)
        gradient_changes = dot(moves, H)
        before = penalty.value(now.w, lam)
        change = (moves * (now.gradient + gradient_changes / 2)).sum(1)
        change += penalty.values(now.w + moves, lam) - before
        # Near the solution the gain is lost in rounding, and the whole step is still right.
        change -= (np.arange(len(moves)) == 0) * (4 * eps(now.w) * before)
        best = xp.argmin(xp.where(xp.isnan(change), np.inf, change))
        after = Point(now.w + moves[best], now.gradient + gradient_changes[best])
        return either(change[best] <= 0, after, now)
