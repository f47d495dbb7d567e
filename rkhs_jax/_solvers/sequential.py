"""The driver for a CPU: walk down the grid with warm starts, on a working set of blocks.

Each stride solves a few lams on one working set. All else is bookkeeping, which the host does where
it can. Working sets come in a few sizes. The walk stays at one size until its
blocks no longer fit, and keeps one set until a block outside it wants in.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int

from .._core import xp
from .._core.control import cond, each, either, while_loop
from .._core.programs import compiled, fetched
from .._core.progress import counting
from .._core.threads import one_blas_thread
from .descent import Limits, Settings
from .fista import Point
from .problem import Penalty, Quadratic, per_block
from .stride import Position, Solved, stride

# A stride goes this many times as far as the gradients outside would allow if they stood still.
# They fall with lam, and a stride that goes too far loses only its last solutions.
_DARING = 2
_THREADED_ENTRIES = 2e7  # With a smaller matrix, BLAS's threads only take the cores from XLA's.


class _Progress(NamedTuple):
    at: Int[Array, ""]  # Which lam is being solved.
    position: Position
    solved: Solved  # With room for a last stride to overrun.


def solve_sequentially(
    loss: Quadratic,
    penalty: Penalty,
    lams: Float[Array, " grid"],
    lam_max: Float[Array, ""],
    origin: Point,
    settings: Settings,
    begun: Solved | None = None,
) -> Solved:
    """With `begun`, the walk takes over after the lams that are solved, until it too fails."""
    order = xp.argsort(-lams)
    begun = jax.tree.map(lambda part: part[order], fetched(begun))
    problem = loss, *fetched((penalty, lams[order], lam_max, settings, loss.slope, begun, origin))
    arrays, rest = eqx.partition(problem, eqx.is_array)

    def run(arrays: Any) -> Solved:
        *parts, origin = eqx.combine(arrays, rest)
        with counting("Fitting the path", len(lams)) as advance:
            return _Walk(*parts, advance=advance).run(origin)

    if xp.is_traced(arrays):
        # Mapped problems would each wait for the slowest at every size, so vmap runs them in turn.
        solved = sequential_vmap(run)(arrays)
    else:
        is_large = max(array.size for array in jax.tree.leaves(arrays)) > _THREADED_ENTRIES
        with nullcontext() if is_large else one_blas_thread():
            solved = run(arrays)
    return jax.tree.map(lambda part: part[xp.argsort(order)], solved)


@dataclass(eq=False)
class _Walk:
    loss: Quadratic
    penalty: Penalty
    lams: Float[Array, " grid"]  # Descending.
    lam_max: Float[Array, ""]
    settings: Settings
    slope: Float[Array, "blocks ..."]
    begun: Solved | None
    advance: Callable[[int], None]

    def run(self, origin: Point) -> Solved:
        now = self._start(origin)
        has_sets = self.penalty.has_blocks and self.settings.driver != "whole"
        for size in self.loss.working_sizes if has_sets else ():
            on_one_set = partial(self._walk_on_one_set, size=size)
            now = while_loop(partial(self._fits, size=size), on_one_set, now)
        if not xp.is_traced(now) and self._unfinished(now):
            self.loss = self.loss.as_compiled()
        now = while_loop(self._unfinished, self._stride_on_all, now)
        solved = jax.tree.map(lambda part: part[: len(self.lams)], now.solved)
        if self.begun is None:
            return solved
        is_better = (np.arange(len(self.lams)) < now.at) & (solved.gap < self.begun.gap)
        return jax.tree.map(
            lambda a, b: xp.where(per_block(is_better, a), a, b), solved, self.begun
        )

    def _start(self, origin: Point) -> _Progress:
        zeros, solved = xp.zeros_like(self.lams), self.begun
        at: Any = np.int32(0)
        if solved is None:
            solutions = xp.zeros_like(origin.w, shape=zeros.shape + origin.w.shape)
            solved = Solved(solutions, zeros, zeros, zeros.astype(np.int32))
        else:
            at = xp.argmax(xp.append(solved.gap > self.settings.tol, True)).astype(np.int32)
            w = solved.w[at - 1]
            origin = either(at > 0, Point(w, fetched(_gradient(self.loss, w))), origin)
        room = np.arange(len(zeros) + self.loss.longest_stride) % len(zeros)
        position = Position(origin, origin, 0 * at, zeros[0] + 1)
        return _Progress(at, position, jax.tree.map(lambda part: part[room], solved))

    @property
    def _limits(self) -> Limits:
        return Limits(self.lam_max, self.settings.tol, self.settings.max_steps)

    def _unfinished(self, now: _Progress) -> Bool[Array, ""]:
        if self.begun is None:
            return now.at < len(self.lams)
        has_failed = (now.at > 0) & (now.solved.gap[now.at - 1] > self.settings.tol)
        return (now.at < len(self.lams)) & ~has_failed

    def _window(self, now: _Progress) -> Float[Array, " stride+2"]:
        """The lams of a stride, between the one before and the one after."""
        places = now.at + np.arange(-1, self.loss.longest_stride + 1, dtype=np.int32)
        return xp.where(places < 0, self.lam_max, xp.take(self.lams, places, mode="clip"))

    def _priority(self, now: _Progress) -> Float[Array, " blocks"]:
        """Above the current lam for the blocks that want in, and infinite for those that are in."""
        guess, previous = now.position[:2]
        nonzero = ((guess.w != 0) | (previous.w != 0)).reshape(len(guess.w), -1).any(1)
        return xp.where(nonzero, np.inf, self.penalty.entry_points(guess.gradient))

    def _fits(self, now: _Progress, size: int) -> Bool[Array, ""]:
        priority = self._priority(now)
        inside = xp.isinf(priority).sum()
        # Far from the solution most blocks want in, and few will stay: admit some at a time.
        waiting = xp.minimum((priority > self._window(now)[1]).sum() - inside, size // 4)
        return self._unfinished(now) & (inside + waiting <= size)

    def _walk_on_one_set(self, now: _Progress, size: int) -> _Progress:
        blocks = xp.largest(self._priority(now) / self.lam_max, size)
        outside = xp.with_rows(np.ones(len(self.slope), bool), blocks, False)
        (loss, curvatures), penalty = self.loss.take(blocks), self.penalty.take(blocks)

        def next_entry(gradient: Array) -> Float[Array, ""]:
            return xp.where(outside, self.penalty.entry_points(gradient), 0).max()

        def take_stride(carry: tuple[_Progress, Array]) -> tuple[_Progress, Array]:
            now, lams = carry[0], self._window(carry[0])
            margin = next_entry(now.position.guess.gradient) / lams[1]
            count = self._count(now, (lams[1:-1] >= lams[1] * margin**_DARING).sum())
            guess, previous = jax.tree.map(lambda part: part[blocks], now.position[:2])
            start = now.position._replace(guess=guess, previous=previous)
            end, found = stride(loss, penalty, lams, count, start, self._limits)
            if xp.on_host(count, found.w):
                found = jax.tree.map(lambda part: part[:count], found)

            # Solutions stand up to the first one that a block outside would change.
            points = Point(
                each(lambda w: xp.with_rows(xp.zeros_like(self.slope), blocks, w), found.w),
                fetched(curvatures(found.w)) - self.slope,
            )
            places = np.arange(len(found.w), dtype=np.int32)
            excess = each(next_entry, points.gradient) / lams[1 + places]
            last = xp.argmax((excess > 1) | (places == count - 1)).astype(np.int32)
            now = self._settle(now, points, found, last, excess[last], end.step)
            is_safe = next_entry(now.position.guess.gradient) <= self._window(now)[1]
            return now, self._unfinished(now) & is_safe

        return while_loop(lambda carry: carry[1], take_stride, (now, self._unfinished(now)))[0]

    def _settle(
        self, now: _Progress, points: Point, found: Solved, last: Array, excess: Array, step: Array
    ) -> _Progress:
        """Keep the solutions before `last`, and that one too unless more work would help.

        While no block outside wants in, the working set's gap is that of the whole problem.
        """
        lams, tol = self._window(now)[last + np.arange(3)], self.settings.tol
        point, previous = (
            jax.tree.map(lambda p, i=i: p[i], points) for i in (last, last - (last > 0))
        )
        previous = either(last > 0, previous, now.position.previous)
        is_spent, is_retry = found.steps[last] >= self.settings.max_steps, now.position.steps > 0
        # Copies of a column all want in by a rounding error, and may be too many to admit.
        may_end = is_spent | (is_retry & (last == 0) & (excess < 1 + tol**0.5))
        gap = cond(
            (excess > 1) & may_end,
            lambda: fetched(_gap(self.loss, self.penalty, point, lams[1])),
            lambda: xp.where(excess > 1, np.inf, found.gap[last]).astype(tol.dtype),
        )
        done, here = ~(gap > tol) | is_spent, Position(point, previous, found.steps[last], step)
        position = either(done, here.moved_on(lams, self.penalty.convex), here)
        gaps = xp.where(np.arange(len(found.gap)) == last, gap, found.gap)
        return self._record(now, found._replace(w=points.w, gap=gaps), last + done, position)

    def _stride_on_all(self, now: _Progress) -> _Progress:
        count, lams = self._count(now, self.loss.longest_stride), self._window(now)
        end, found = stride(self.loss, self.penalty, lams, count, now.position, self._limits)
        return self._record(now, found, count, end)

    def _count(self, now: _Progress, wanted: Any) -> Int[Array, ""]:
        return xp.minimum(xp.maximum(wanted, 1), len(self.lams) - now.at).astype(np.int32)

    def _record(self, now: _Progress, found: Solved, count: Array, end: Position) -> _Progress:
        rows = now.at + np.arange(len(found.w), dtype=np.int32)
        solved = jax.tree.map(lambda all_, new: xp.with_rows(all_, rows, new), now.solved, found)
        self.advance(int(count) if xp.on_host(count) else 0)
        return _Progress(now.at + count, end, solved)


@compiled
def _gap(loss: Quadratic, penalty: Penalty, point: Point, lam: Array) -> Array:
    return penalty.gap(loss, *point, lam)


@compiled
def _gradient(loss: Quadratic, w: Array) -> Array:
    return loss.gradient(w)
