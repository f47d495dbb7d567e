"""Minimise a family's loss plus a penalty with a proximal map, at one lam.

Each Newton step is a penalised least-squares problem, for the solver of those. The unknowns that
the penalty leaves out, such as an intercept, are eliminated from it.
"""

import abc
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._core import xp
from .._core.control import while_loop
from .._core.frozen import Frozen
from .._core.linalg import divide, eps, sqrt
from .descent import Descent, Limits, Settings, descend
from .fista import Point
from .line_search import MAX_NEWTON_STEPS, PATIENCE, backtrack, damped, is_still
from .problem import Loss, Penalty, Quadratic
from .sequential import solve_sequentially

_FORCING = 0.02  # Each step's own problem is solved to this share of the gap.


class Local(NamedTuple):
    """The loss near a point, with the free unknowns at their best for each w."""

    gradient: Float[Array, "blocks ..."]
    pearson: Float[Array, ""]  # Σ gradient² / curvature, over the rows.
    free_gain: Float[Array, ""]  # What moving the free unknowns alone would save.
    details: Any


class Smooth(Frozen):
    """A loss of predictors that are linear in w and in the free unknowns."""

    size: Float[Array, ""]  # What the gap is relative to.
    unit: Float[Array, ""]  # A change in a predictor that its row would feel.
    slope: Float[Array, "blocks ..."]  # About the size of the gradient at zero.
    scale: Float[Array, " blocks"]  # About the Hessian's diagonal there.

    @abc.abstractmethod
    def predictors(self, w: Array, free: Array) -> Array: ...

    @abc.abstractmethod
    def value(self, eta: Array, free: Array) -> Float[Array, ""]: ...

    @abc.abstractmethod
    def near(self, eta: Array, free: Array, damping: Array) -> Local: ...

    @abc.abstractmethod
    def model(self, local: Local, w: Array) -> Quadratic:
        """The second-order expansion about w. See `about`."""

    @abc.abstractmethod
    def completed(self, local: Local, move: Array) -> tuple[Array, Array]:
        """The moves of the free unknowns and of the predictors that go with this one of w."""

    @property
    def suits_numpy(self) -> bool:
        """Whether it lies on the host, and has `take` and `gradient`."""
        return False

    @property
    def gains_by_threads(self) -> bool:
        """Whether its products on the host are large enough for BLAS's threads."""
        return False

    @property
    @abc.abstractmethod
    def workspace(self) -> int:
        """About how many entries of memory one lam needs."""

    def is_dear(self, blocks: int) -> bool:
        """Whether the Hessian of so many costs more than a few steps with an older one."""
        return False

    def take(self, wanted: Bool[np.ndarray, " blocks"]) -> tuple[Self, Int[np.ndarray, " some"]]:
        """The loss on at least these blocks, and which they are."""
        raise NotImplementedError

    def gradient(self, local: Local) -> Float[Array, "blocks ..."]:
        """In all the blocks, given what a part found."""
        raise NotImplementedError

    def about(self, curvature: Quadratic, local: Local, w: Array) -> Quadratic:
        """The quadratic with that Hessian, whose value at w is `size` and gradient this loss's."""
        product = curvature.curvature(w)
        at_zero = self.size + abs((w * (product / 2 - local.gradient)).sum())
        return replace(curvature, at_zero=at_zero, slope=product - local.gradient)


class _Tangent(Loss):
    pearson: Float[Array, ""]

    def shrinkage_cost(self, shrink: Array, w: Array, gradient: Array) -> Array:
        """The first bound holds by convexity, and the second since no KL divergence exceeds χ²."""
        return (1 - shrink) * xp.fmin(self.at_zero, (1 - shrink) * self.pearson)


class Estimate(NamedTuple):
    w: Float[Array, "blocks ..."]
    free: Float[Array, "..."]
    damping: Float[Array, ""]
    step: Float[Array, ""]  # FISTA's.


class Reached(NamedTuple):
    at: Estimate
    gradient: Float[Array, "blocks ..."]
    objective: Float[Array, ""]
    gap: Float[Array, ""]
    steps: Int[Array, ""]  # The inner solver's.
    runs_off: Bool[Array, ""]  # Whether the optimum seems to be at infinity.


class _Newton(NamedTuple):
    reached: Reached
    eta: Array
    local: Local
    last_gap: Float[Array, ""]
    rounds: Int[Array, ""]
    idle: Int[Array, ""]  # Rounds that began within tolerance.


def newton(
    loss: Smooth,
    penalty: Penalty,
    lam: Float[Array, ""],
    start: Estimate,
    settings: Settings,
    aim: Float[Array, ""],
    hold: bool = False,
) -> tuple[Reached, Local]:
    """To `settings.tol`, and on to `aim` while that is quick. `hold` leaves w as it is."""
    # With a threshold on every block the objective grows without bound, so a small gap is proof.
    may_run_off = (penalty.thresholds(lam) == 0).any() | (not penalty.convex)

    def look(at: Estimate, eta: Array) -> tuple[Local, Array]:
        local = loss.near(eta, at.free, at.damping)
        tangent = _Tangent(loss.size, loss.slope, loss.scale, local.pearson)
        gap = sqrt(divide(local.free_gain, loss.size))
        return local, gap if hold else gap + penalty.gap(tangent, at.w, local.gradient, lam)

    def advance(now: _Newton) -> _Newton:
        (at, _, before, gap, steps, _), budget = now.reached, settings.max_steps - now.reached.steps
        target, used, step = at.w, 0, at.step
        if not hold:
            inner = Settings(xp.maximum(_FORCING * gap, aim / 3), budget, settings.driver)
            target, used, step = _minimiser(loss, penalty, lam, at, now.local, inner)
        move = target - at.w
        free_move, change = loss.completed(now.local, move)

        def objective(t: Array) -> Array:
            value = loss.value(now.eta + t * change, at.free + t * free_move)
            return value if hold else value + penalty.value(at.w + t * move, lam)

        length, after = backtrack(objective, before, loss.size)
        w = xp.where(length == 1, target, at.w + length * move)  # Its zeros must stay exact.
        at = Estimate(w, at.free + length * free_move, damped(at.damping, length), step)
        eta = now.eta + length * change
        local, new_gap = look(at, eta)
        runs_off = may_run_off & ~is_still(change, eta, loss.unit)
        reached = Reached(at, local.gradient, after, new_gap, steps + used, runs_off)
        return _Newton(reached, eta, local, gap, now.rounds + 1, now.idle + (gap <= settings.tol))

    def unfinished(now: _Newton) -> Array:
        gap = now.reached.gap
        is_quick = (gap > aim) & (gap < now.last_gap / 2)
        wants_more = (now.reached.runs_off | is_quick) & (now.idle < PATIENCE) & (gap < np.inf)
        has_time = (now.rounds < MAX_NEWTON_STEPS) & (now.reached.steps < settings.max_steps)
        return has_time & ((gap > settings.tol) | wants_more)

    eta, none = loss.predictors(start.w, start.free), 0 * settings.max_steps
    local, gap = look(start, eta)
    value = loss.value(eta, start.free) + (0 if hold else penalty.value(start.w, lam))
    reached = Reached(start, local.gradient, value, gap, none, may_run_off)
    end = while_loop(unfinished, advance, _Newton(reached, eta, local, 3 * gap, none, none))
    return end.reached, end.local


def _minimiser(
    loss: Smooth, penalty: Penalty, lam: Array, at: Estimate, local: Local, settings: Settings
) -> tuple[Array, Array, Array]:
    """Of the quadratic model plus the penalty, with the steps taken and FISTA's last step size."""
    model, point = loss.model(local, at.w), Point(at.w, local.gradient)
    model = replace(model, scale=penalty.step_scales(model.scale))
    # Rounding puts a floor under the model's gap, and the steps spent there would be lost.
    tol = xp.maximum(settings.tol * divide(loss.size, model.at_zero), 10 * eps(lam))
    budget, above = xp.minimum(settings.max_steps, 1000), 2 * lam + (lam == 0)
    alone = settings.driver != "parallel"
    if xp.is_traced(at.w) and alone and penalty.has_blocks and model.working_sizes:
        inner = Settings(tol, budget, settings.driver)
        found = solve_sequentially(model, penalty, lam[None], above, point, inner)
        w, _, _, steps = jax.tree.map(lambda part: part[0], found)
        return w, steps, at.step
    start = Descent(point, np.inf * at.step, 0 * budget, at.step)
    end = descend(model, penalty, lam, start, Limits(above, tol, budget), alone)
    return end.point.w, end.steps, end.step
