"""Solve at a few lams in turn, each from the solutions before it."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._core import xp
from .._core.control import either, while_loop
from .._core.linalg import divide
from .._core.programs import compiled, fetched
from .descent import Descent, Limits, burst, polish, takes_newton_steps
from .fista import Point, beyond
from .problem import Penalty, Piecewise, Quadratic


class Solved(NamedTuple):
    w: Float[Array, "..."]
    objective: Float[Array, "*grid"]
    gap: Float[Array, "*grid"]
    steps: Int[Array, "*grid"]


class Position(NamedTuple):
    guess: Point  # At the solution for the current lam.
    previous: Point  # The solution for the lam before.
    steps: Int[Array, ""]  # Spent on the current lam.
    step: Float[Array, ""]

    def moved_on(self, lams: Float[Array, " 3"], convex: bool) -> "Position":
        """To the last of `lams`, once the guess solves the middle one.

        Solutions move smoothly with lam, a LASSO's in straight lines, so extend the last move.
        """
        reach = divide(lams[1] - lams[2], lams[0] - lams[1])
        reach = xp.where(convex & (reach < 2), reach, 0)
        return Position(
            beyond(self.guess, self.previous, reach), self.guess, 0 * self.steps, self.step
        )


class _Stride(NamedTuple):
    place: Int[Array, ""]  # Of the current lam in the stride.
    now: Descent
    previous: Point
    solved: Solved
    wants_newton: Bool[Array, ""]


def stride(
    loss: Quadratic,
    penalty: Penalty,
    lams: Float[Array, " longest+2"],
    count: Int[Array, ""],
    start: Position,
    limits: Limits,
    alone: bool = True,
) -> tuple[Position, Solved]:
    """At lams[1] to lams[count]. The rest of the results are zeros.

    A large Newton step is quicker on the host, which can leave the zeros out. Then only the bursts
    between such steps are compiled.
    """
    arguments = loss, penalty, lams, count, start, limits, alone
    if xp.is_traced(arguments) or (loss.suits_numpy and penalty.suits_numpy):
        return _stride(*arguments)
    return fetched(compiled(_stride)(*arguments))


def _stride(
    loss: Quadratic,
    penalty: Penalty,
    lams: Array,
    count: Array,
    start: Position,
    limits: Limits,
    alone: bool,
) -> tuple[Position, Solved]:
    blank = Solved(start.guess.w, limits.tol, limits.tol, start.steps)
    blank = jax.tree.map(lambda one: xp.zeros_like(one, shape=(len(lams) - 2, *one.shape)), blank)
    at = _Stride(0 * count, _begin(start), start.previous, blank, count < 0)
    bursts = partial(
        _bursts if xp.is_traced(at) else compiled(_bursts),
        loss,
        penalty,
        lams,
        count,
        limits,
        alone,
    )

    def with_newton_steps(at: _Stride) -> _Stride:
        assert isinstance(penalty, Piecewise)
        at = fetched(bursts(at))
        now = polish(loss, penalty, lams[at.place + 1], at.now, limits, at.wants_newton)
        return at._replace(now=now, wants_newton=count < 0)

    if takes_newton_steps(loss, penalty, alone):
        at = while_loop(lambda at: at.place < count, with_newton_steps, at)
    else:
        at = bursts(at)
    return Position(at.now.point, at.previous, at.now.steps, at.now.step), at.solved


def _begin(position: Position) -> Descent:
    """An extrapolated guess has not been through the prox, so it always takes a step."""
    return Descent(position.guess, position.step * np.inf, position.steps, position.step)


def _bursts(
    loss: Quadratic,
    penalty: Penalty,
    lams: Array,
    count: Array,
    limits: Limits,
    alone: bool,
    start: _Stride,
) -> _Stride:
    """From one lam to the next, until the last is solved or a Newton step is wanted."""

    def advance(at: _Stride) -> _Stride:
        near = jax.lax.dynamic_slice_in_dim(lams, at.place, 3)
        now, wants_newton = burst(loss, penalty, near[1], at.now, limits, alone)
        objective = loss.value(*now.point) + penalty.value(now.point.w, near[1])
        result = Solved(now.point.w, objective, now.gap, now.steps)
        store = partial(jax.lax.dynamic_update_index_in_dim, index=at.place, axis=0)
        solved, done = jax.tree.map(store, at.solved, result), ~(wants_newton | limits.allow(now))
        ahead = Position(now.point, at.previous, now.steps, now.step).moved_on(near, penalty.convex)
        now, previous = either(done, (_begin(ahead), ahead.previous), (now, at.previous))
        return _Stride(at.place + done, now, previous, solved, wants_newton)

    return jax.lax.while_loop(lambda at: (at.place < count) & ~at.wants_newton, advance, start)
