"""Minimise a family's loss plus a penalty, by proximal Newton steps (Lee, Sun and Saunders 2014).

Each Newton step is a penalised least-squares problem, for the solver of those. The unknowns that
the penalty leaves out, such as an intercept, are eliminated from it.
"""

import abc
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from jaxtyping import Array, Float, Int

from .._core import xp
from .._core.control import either, while_loop
from .._core.linalg import divide, eps
from .._core.programs import compiled, fetched
from .._core.threads import one_blas_thread
from .descent import AtLam, Descent, Limits, Settings
from .fista import Point
from .line_search import MAX_NEWTON_STEPS, PATIENCE, backtrack, damped, is_still
from .path import Origin, Position, SetStride, Solved, Solver, row, solve_in_turn
from .problem import SMALL, Bounded, Loss, Penalty, Quadratic
from .stride import QuadraticSolver

_FORCING = 0.02  # Each step's own problem is solved to this share of the gap.
_NEAR = 0.05  # From a smaller gap, one step can end the work, if its own problem is solved in full.
_FINE = 0.7  # Between lams of a smaller ratio, the last move says little about the next.


class Local(NamedTuple):
    """The loss near a point, with the free unknowns at their best for each w."""

    gradient: Float[Array, "blocks ..."]
    pearson: Any = None  # Σ gradient² / curvature, over the rows.
    free_gain: Any = None  # What moving the free unknowns alone would save.
    details: Any = None
    misfit: Any = 0  # The same sum, of the distance from those gradients to the dual point.


class Smooth(Loss):
    """A loss of predictors that are linear in w and in the free unknowns.

    Its `at_zero`, `slope` and `scale` need only be of about the right size. One that `suits_numpy`
    also has the public methods that `HostLoss` adds.
    """

    unit: Float[Array, ""]  # A change in a predictor that its row would feel.
    first_free: Float[Array, "..."]  # Where the free unknowns start.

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

    def about(self, curvature: Quadratic, local: Local, w: Array) -> Quadratic:
        """The quadratic with that Hessian, and with this loss's size and gradient at w."""
        product = curvature.curvature(w)
        at_zero = self.at_zero + abs((w * (product / 2 - local.gradient)).sum())
        return replace(curvature, at_zero=at_zero, slope=product - local.gradient)

    def shrinkage_cost(self, shrink: Array, w: Array, gradient: Array) -> Array:
        return (1 - shrink) * self.at_zero  # By convexity.


class _Nearby(Bounded):
    """A `Smooth` loss near a point, where it is also known that no KL divergence exceeds χ²."""

    local: Local

    def shrinkage_cost(self, shrink: Array, w: Array, gradient: Array) -> Array:
        pearson, misfit = self.local.pearson, self.local.misfit
        by_chi = (1 - shrink) * pearson + 2 * (misfit * pearson) ** 0.5
        return misfit + (1 - shrink) * xp.fmin(self.at_zero, by_chi)


class Estimate(NamedTuple):
    w: Float[Array, "blocks ..."]
    gradient: Float[Array, "blocks ..."]
    free: Float[Array, "..."]
    # The host carries the predictors along, which saves it a product. Others leave them empty.
    eta: Float[Array, "..."]


class _Reached(NamedTuple):
    solved: Solved  # Its steps are the inner solver's.
    pace: tuple[Array, Array]  # The damping, and FISTA's step size.
    local: Local  # A program returns only its gradient.
    eta: Array

    @property
    def point(self) -> Estimate:
        return Estimate(self.solved.w, self.local.gradient, self.solved.free, self.eta)


class NewtonSolver(Solver):
    """For a `Smooth` loss. Only on a working set is a stride more than one lam."""

    def solve_free(self, has_free_blocks: bool) -> tuple[Position, Solved]:
        slope, free = fetched((self.loss.slope, self.loss.first_free))
        one, none = xp.ones_like(self.settings.tol), 0 * self.settings.max_steps
        point = Estimate(xp.zeros_like(slope), -slope, free, free[:0])
        found = self._newton(one, Position(point, point, none, (one, one)), hold=True)
        if has_free_blocks:
            lam, start = one * float(np.finfo(one.dtype).max) ** 0.5, found.point
            at = Position(start, start, none, found.pace)
            if self.on_host:
                stride: Any = self.on_set(xp.flatnonzero(self.penalty.weights == 0))[1]
                points, solved, pace = stride(np.full(3, lam), 1, at)
                point, solved = row(points, 0), row(solved._replace(w=points.w), 0)
                return Position(point, point, none, pace), solved
            found = self._newton(lam, at)
        return Position(found.point, found.point, none, found.pace), found.solved

    def stride(
        self, lams: Array, count: Array, start: Position, alone: bool = True
    ) -> tuple[Position, Solved]:
        at, solved, lam_max = self.origin
        point, pace, is_origin = at.guess, at.pace, lams[1] >= lam_max
        if xp.is_traced(is_origin) or not is_origin:  # Under vmap a `cond` would copy X for each.
            found = self._newton(lams[1], start, alone=alone)
            reached = found.point, found.solved, found.pace
            point, solved, pace = either(is_origin, (point, solved, pace), reached)
        end = self.moved_on(Position(point, start.previous, solved.steps, pace), lams)
        return end, row(solved, np.newaxis)

    def on_set(self, blocks: Array) -> tuple[Array, SetStride]:
        loss, blocks = self.loss.take(blocks)
        origin = self.origin and self.origin._replace(position=self.origin.position.among(blocks))
        part = replace(self, loss=loss, penalty=self.penalty.take(blocks), origin=origin)

        def stride(lams: Array, count: Any, start: Position) -> tuple[Estimate, Solved, Any]:
            if origin and lams[1] >= origin.lam_max:
                at, solved, _ = self.origin
                return row(at.guess, np.newaxis), row(solved, np.newaxis), at.pace
            here, found = start.among(blocks), []
            for place in range(count):
                ceiling = found[-1].solved.objective if found else None
                found.append(end := part._newton(lams[place + 1], here, ceiling=ceiling))
                here = Position(end.point, here.previous, end.solved.steps, end.pace)
                here = part.moved_on(here, lams[place : place + 3])
            solved = Solved._make(map(np.array, zip(*(end.solved for end in found), strict=True)))
            w: Any = np.zeros((count, len(start.guess.w)), solved.w.dtype)
            w[:, blocks] = solved.w
            gradients = self.loss.gradients([end.local for end in found])
            gradients[:, blocks] = [end.local.gradient for end in found]
            eta: Any = np.array([end.eta for end in found])
            return Estimate(w, gradients, solved.free, eta), solved, here.pace

        return blocks, stride

    def point(self, solved: Solved) -> Estimate:
        """Only the host's working sets read a guess's gradient, and they start from the origin."""
        return self.origin.position.guess._replace(w=solved.w, free=solved.free)

    def blas_threads(self) -> AbstractContextManager[Any]:
        return one_blas_thread(self.loss.gains_by_threads) if self.on_host else nullcontext()

    def moved_on(self, here: Position, lams: Array) -> Position:
        ahead = here.moved_on(lams, self.penalty.convex & (lams[2] > _FINE * lams[1]))
        if self.penalty.convex:
            far, gradient, free, eta = ahead.guess
            w = self.penalty.without_crossing(here.guess.w, far)
            if eta.size and (w != far).any():
                eta = eta + self.loss.predictors(w - far, 0 * free)
            ahead = ahead._replace(guess=Estimate(w, gradient, free, eta))
        safe = self.origin.position if self.origin else here
        return either(xp.isfinite(ahead.guess.gradient).all(), ahead, safe)

    def _newton(
        self,
        lam: Array,
        start: Position,
        alone: bool = True,
        hold: bool = False,
        ceiling: Any = None,
    ) -> _Reached:
        tol = self.settings.tol
        is_small = self.loss.is_small if self.on_host else self.loss.slope.size <= SMALL
        # Where a step is cheap, go on to the solution: a small gap leaves loose coefficients.
        aim = xp.minimum(tol, eps(tol) ** 0.75) if hold or is_small else tol
        if self.on_host:
            return _newton(self.loss, self.penalty, lam, start, self.settings, aim, hold, ceiling)
        settings = replace(self.settings, driver="sequential" if alone else "parallel")
        start = start._replace(previous=None)  # Or a program would copy it in.
        program = compiled(_newton)
        return fetched(program(self.loss, self.penalty, lam, start, settings, aim, hold, ceiling))


class _Round(NamedTuple):
    reached: _Reached
    last_gap: Float[Array, ""]
    rounds: Int[Array, ""]
    idle: Int[Array, ""]  # Rounds that began within tolerance.


def _newton(
    loss: Smooth,
    penalty: Penalty,
    lam: Float[Array, ""],
    start: Position,
    settings: Settings,
    aim: Float[Array, ""],
    hold: bool,
    ceiling: Any,
) -> _Reached:
    """To `settings.tol`, and on to `aim` while that is quick. `hold` leaves w as it is.

    A `ceiling` is the objective at the lam before. A first step has only to end below that, so the
    start need not be judged.
    """
    # With a threshold on every block the objective grows without bound, so a small gap is proof.
    may_run_off = (penalty.thresholds(lam) == 0).any() | (not penalty.convex)

    on_host = loss.suits_numpy and not hold
    # The gap of the model's own dual point is the square of the error, and blind to separation.
    foresees = on_host and not may_run_off
    is_exact = foresees and aim < settings.tol

    def gap_at(w: Array, local: Local) -> Array:
        gap = xp.maximum(divide(local.free_gain, loss.at_zero), 0) ** 0.5
        there = _Nearby(loss.at_zero, loss.slope, loss.scale, local)
        return gap if hold else gap + penalty.gap(there, w, local.gradient, lam)

    def advance(now: _Round) -> _Round:
        (w, before, gap, steps, free, _), (damping, step), local, eta = now.reached
        target, used = Point(w, local.gradient) if hold else None, 0
        if on_host:
            is_stalled = now.rounds > 1 and not gap < now.last_gap / 2
            left = settings.max_steps - steps
            target, used = cast(Any, loss).pivoted(local, w, penalty, lam, left, is_stalled)
        if target is None:
            tol = aim / 3 if foresees and gap < _NEAR else xp.maximum(_FORCING * gap, aim / 3)
            inner = Settings(tol, settings.max_steps - steps - used, settings.driver)
            target, more, step = _minimiser(loss, penalty, lam, now.reached, inner)
            used += more
        move = target.w - w
        free_move, change = loss.completed(local, move)

        def objective(t: Array) -> Array:
            value = loss.value(now.reached.eta + t * change, free + t * free_move)
            return value if hold else value + penalty.value(w + t * move, lam)

        length, after = backtrack(objective, before + local.misfit, loss.at_zero)
        after = objective(length) if ceiling is not None and not length else after
        w = either(length == 1, target.w, w + length * move)  # Its zeros must stay exact.
        free, eta = free + length * free_move, eta + length * change
        damping = damped(damping, length)
        if foresees and length == 1:
            room = loss.at_zero * (10 * eps(aim) if is_exact else 0.6 * aim)
            local = cast(Any, loss).as_foreseen(local, target, move, change, eta, damping, room)
        else:
            local = loss.near(eta, free, damping)
        runs_off = may_run_off if foresees else may_run_off & ~is_still(change, eta, loss.unit)
        solved = Solved(w, after, gap_at(w, local), steps + used, free, runs_off)
        counts = now.rounds + 1, now.idle + (gap <= settings.tol)
        return _Round(_Reached(solved, (damping, step), local, eta), gap, *counts)

    def unfinished(now: _Round) -> Array:
        _, _, gap, steps, _, runs_off = now.reached.solved
        is_quick = (gap > aim) & (gap < now.last_gap / 2)
        wants_more = (runs_off | is_quick) & (now.idle < PATIENCE) & (gap < np.inf)
        has_time = (now.rounds < MAX_NEWTON_STEPS) & (steps < settings.max_steps)
        return has_time & ((gap > settings.tol) | wants_more)

    (w, _, free, eta), none = start.guess, 0 * start.steps
    eta = eta if eta.size else loss.predictors(w, free)
    local = loss.near(eta, free, start.pace[0])
    if ceiling is not None and foresees and not is_exact:
        gap, value = 2 * aim, ceiling + aim * loss.at_zero
    else:
        gap = gap_at(w, local)
        value = loss.value(eta, free) + (0 if hold else penalty.value(w, lam))
    first = _Reached(Solved(w, value, gap, start.steps, free, may_run_off), start.pace, local, eta)
    end = while_loop(unfinished, advance, _Round(first, 3 * gap, none, none)).reached
    if not (loss.suits_numpy and eta.dtype == np.float64):  # In float32 the rounding would add up.
        end = end._replace(eta=free[:0])
    return end if loss.suits_numpy else end._replace(local=Local(end.local.gradient))


def _minimiser(
    loss: Smooth, penalty: Penalty, lam: Array, at: _Reached, settings: Settings
) -> tuple[Point, Array, Array]:
    """Of the quadratic model plus the penalty, with the steps taken and FISTA's last step size."""
    point, step = Point(at.solved.w, at.local.gradient), at.pace[1]
    model = loss.model(at.local, point.w)
    model = replace(model, scale=penalty.step_scales(model.scale))
    # Rounding puts a floor under the model's gap, and the steps spent there would be lost.
    tol = xp.maximum(settings.tol * divide(loss.at_zero, model.at_zero), 10 * eps(lam))
    budget, above = xp.minimum(settings.max_steps, 1000), 2 * lam + (lam == 0)
    alone = settings.driver != "parallel"
    if xp.is_traced(point) and alone and penalty.has_blocks and model.working_sizes:
        inner = QuadraticSolver(model, penalty, Settings(tol, budget, settings.driver))
        inner = replace(inner, origin=Origin(*inner.starting_at(point), above))
        found = solve_in_turn(inner, lam[None])
        return inner.point(row(found, 0)), found.steps[0], step
    start = Descent(point, np.inf * step, 0 * budget, step)
    end = AtLam(model, penalty, lam, Limits(above, tol, budget), alone).descend(start)
    return end.point, end.steps, end.step
