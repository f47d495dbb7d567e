"""The solver for squared error: a few lams in turn by FISTA, each from the solutions before it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._core import xp
from .._core.control import each, either, while_loop
from .._core.linalg import eps
from .._core.programs import compiled, fetched
from .._core.threads import one_blas_thread
from .conjugate import CG_STEPS, conjugate_gradients
from .descent import AtLam, Descent, Limits
from .fista import Point
from .path import Position, SetStride, Solved, Solver, row
from .problem import Penalty, Quadratic, per_block

_THREADED_ENTRIES = 2e7  # With a smaller matrix, BLAS's threads only take the cores from XLA's.


class QuadraticSolver(Solver):
    def solve_free(self, has_free_blocks: bool) -> tuple[Position, Solved]:
        if has_free_blocks:
            return self.starting_at(fetched(_fit_free_blocks(self.loss, self.penalty)))
        slope = fetched(self.loss.slope)
        return self.starting_at(Point(xp.zeros_like(slope), -slope))

    def starting_at(self, point: Point) -> tuple[Position, Solved]:
        zero, none = xp.zeros_like(self.settings.tol), 0 * self.settings.max_steps
        return Position(point, point, none, zero + 1), Solved(point.w, zero, zero, none)

    def stride(
        self, lams: Array, count: Array, start: Position, alone: bool = True
    ) -> tuple[Position, Solved]:
        """A large Newton step is quicker on the host, which can leave the zeros out.

        Then only the bursts between such steps are compiled.
        """
        limits = Limits(self.origin.lam_max, self.settings.tol, self.settings.max_steps)
        stride = _Stride(self.loss, self.penalty, lams, count, limits, alone)
        if self.on_host or xp.is_traced(stride, start):
            return stride.run(start)
        return fetched(compiled(_Stride.run)(stride, start))

    def on_set(self, blocks: Array) -> tuple[Array, SetStride]:
        (loss, curvatures), slope = self.loss.take(blocks), fetched(self.loss.slope)
        part = replace(self, loss=loss, penalty=self.penalty.take(blocks))

        def stride(lams: Array, count: Array, start: Position) -> tuple[Point, Solved, Array]:
            end, found = part.stride(lams, count, start.among(blocks))
            if xp.on_host(count, found.w):
                found = row(found, slice(count))
            w = each(lambda w: xp.with_rows(xp.zeros_like(slope), blocks, w), found.w)
            return Point(w, fetched(curvatures(found.w)) - slope), found, end.pace

        return blocks, stride

    def point(self, solved: Solved) -> Point:
        return Point(solved.w, fetched(compiled(Quadratic.gradient)(self.loss, solved.w)))

    def blas_threads(self) -> AbstractContextManager[Any]:
        is_large = max(map(np.size, jax.tree.leaves(self.loss))) > _THREADED_ENTRIES
        return nullcontext() if is_large else one_blas_thread()


@compiled
def _fit_free_blocks(loss: Quadratic, penalty: Penalty) -> Point:
    """Least squares on the unpenalised blocks, with the others at zero."""
    units = per_block(jnp.where(penalty.weights == 0, loss.scale**-0.5, 0), loss.slope)

    def multiply(v: Array) -> Array:
        return units * loss.curvature(units * v)

    b, tol = units * loss.slope, eps(units) ** 0.75
    w = units * conjugate_gradients(multiply, lambda r: r, b, tol, CG_STEPS, axis=None)[0]
    return Point(w, loss.gradient(w))


class _Place(NamedTuple):
    lam: Int[Array, ""]  # Its index in the stride.
    now: Descent
    previous: Point
    solved: Solved
    wants_newton: Bool[Array, ""]


class _Stride(NamedTuple):
    loss: Quadratic
    penalty: Penalty
    lams: Float[Array, " longest+2"]
    length: Int[Array, ""]
    limits: Limits
    alone: bool

    def run(self, start: Position) -> tuple[Position, Solved]:
        """The results past `length` are zeros."""
        one = Solved(start.guess.w, self.limits.tol, self.limits.tol, start.steps)
        blank = jax.tree.map(lambda a: xp.zeros_like(a, shape=(len(self.lams) - 2, *a.shape)), one)
        at = _Place(0 * self.length, _begin(start), start.previous, blank, self.length < 0)
        bursts = partial(_Stride.bursts if xp.is_traced(at) else compiled(_Stride.bursts), self)

        def with_newton_steps(at: _Place) -> _Place:
            at = fetched(bursts(at))
            now = self._at(self.lams[at.lam + 1]).polish(at.now, at.wants_newton)
            return at._replace(now=now, wants_newton=self.length < 0)

        if self._at(self.limits.lam_max).takes_newton_steps:
            at = while_loop(lambda at: at.lam < self.length, with_newton_steps, at)
        else:
            at = bursts(at)
        return Position(at.now.point, at.previous, at.now.steps, at.now.step), at.solved

    def bursts(self, start: _Place) -> _Place:
        """From one lam to the next, until the last is solved or a Newton step is wanted."""

        def advance(at: _Place) -> _Place:
            near = jax.lax.dynamic_slice_in_dim(self.lams, at.lam, 3)
            now, wants_newton = self._at(near[1]).burst(at.now)
            objective = self.loss.value(*now.point) + self.penalty.value(now.point.w, near[1])
            result = Solved(now.point.w, objective, now.gap, now.steps)
            store = partial(jax.lax.dynamic_update_index_in_dim, index=at.lam, axis=0)
            solved = jax.tree.map(store, at.solved, result)
            here = Position(now.point, at.previous, now.steps, now.step)
            ahead = here.moved_on(near, self.penalty.convex)
            done = ~(wants_newton | self.limits.allow(now))
            now, previous = either(done, (_begin(ahead), ahead.previous), (now, at.previous))
            return _Place(at.lam + done, now, previous, solved, wants_newton)

        return while_loop(lambda at: (at.lam < self.length) & ~at.wants_newton, advance, start)

    def _at(self, lam: Array) -> AtLam:
        return AtLam(self.loss, self.penalty, lam, self.limits, self.alone)


def _begin(position: Position) -> Descent:
    """An extrapolated guess has not been through the prox, so it always takes a step."""
    return Descent(position.guess, position.pace * np.inf, position.steps, position.pace)
