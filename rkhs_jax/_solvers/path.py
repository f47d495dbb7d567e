"""Minimise a loss plus a penalty at every lam of a grid.

A `Solver` knows how to solve a few neighbouring lams, which is a stride. The rest is the same for
every loss, and is here. On an accelerator the lams go side by side from a cold start. On a CPU they
go from the largest down, each from an extrapolated guess, on a working set of the blocks that are
in the model or near it (Friedman, Hastie and Tibshirani 2010).
"""

import abc
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int

from .._core import grid, xp
from .._core.control import cond, each, either, while_loop
from .._core.device import routes
from .._core.frozen import Frozen
from .._core.jobs import batch_size, map_jobs
from .._core.linalg import divide, eps
from .._core.programs import compiled, fetched
from .._core.progress import counting
from .._core.status import Status, first_failure
from .descent import Settings
from .fista import beyond
from .problem import ANY_SIZE, Penalty, Quadratic, per_block

# A stride goes this many times as far as the gradients outside would allow if they stood still.
# They fall with lam, and a stride that goes too far loses only its last solutions.
_DARING = 2
# A set of any size takes the blocks whose gradients are foreseen to reach this share of lam, since
# they cost less than a second solve would. But far from a solution most blocks want in and few will
# stay, so it takes no more than it has already, or than the second number.
_MARGIN, _FEWEST_NEWCOMERS = 0.95, 64
_ROOM = 1.1  # It is larger by this, so that its Hessian serves more lams.
_SHORTEST_STRIDE = 8  # A set of any size is changed before a block outside cuts a stride to less.


class Solved(NamedTuple):
    w: Float[Array, "..."]
    objective: Float[Array, "*grid"]
    gap: Float[Array, "*grid"]
    steps: Int[Array, "*grid"]
    free: Any = None  # Unknowns that the penalty does not see, such as a family's intercept.
    runs_off: Any = None  # Whether the optimum seems to be at infinity, where it can be.


class Position(NamedTuple):
    """Both points are named tuples that have `w` and `gradient`."""

    guess: Any  # At the solution for the current lam.
    previous: Any  # The solution for the lam before.
    steps: Int[Array, ""]  # Spent on the current lam.
    pace: Any  # The step size, and whatever else the solver adapts as it goes.

    def moved_on(self, lams: Float[Array, " 3"], extrapolate: Any) -> "Position":
        """To the last of `lams`, once the guess solves the middle one.

        Solutions move smoothly with lam, a LASSO's in straight lines, so extend the last move.
        """
        reach = divide(lams[1] - lams[2], lams[0] - lams[1])
        reach = either(extrapolate & (reach < 2), reach, 0 * lams[1])
        guess = beyond(self.guess, self.previous, reach)
        return Position(guess, self.guess, 0 * self.steps, self.pace)

    def among(self, blocks: Int[Array, " size"]) -> "Position":
        cut = (p._replace(w=p.w[blocks], gradient=p.gradient[blocks]) for p in self[:2])
        return Position._make((*cut, self.steps, self.pace))


class Origin(NamedTuple):
    """The solution from lam_max up."""

    position: Position
    solved: Solved
    lam_max: Float[Array, ""]


# From lams, a count and a start: the solutions as whole points, their results, and the pace.
SetStride = Callable[[Array, Array, Position], tuple[Any, Solved, Any]]


class Solver(Frozen):
    loss: Any
    penalty: Penalty
    settings: Settings
    origin: Any = None  # `solve_path` fills it in.

    @abc.abstractmethod
    def solve_free(self, has_free_blocks: bool) -> tuple[Position, Solved]:
        """With every penalised block at zero."""

    @abc.abstractmethod
    def stride(
        self, lams: Float[Array, " longest+2"], count: Array, start: Position, alone: bool = True
    ) -> tuple[Position, Solved]:
        """Solve at lams[1] to lams[count], and move on to the next. Side by side is not `alone`."""

    @abc.abstractmethod
    def on_set(self, blocks: Int[Array, " size"]) -> tuple[Int[Array, " more"], SetStride]:
        """A working set that has at least these blocks, and a stride with the others at zero."""

    @abc.abstractmethod
    def point(self, solved: Solved) -> Any:
        """One solution, as a guess."""

    @abc.abstractmethod
    def blas_threads(self) -> AbstractContextManager[Any]:
        """The limit on the host's threads while it works."""

    def moved_on(self, here: Position, lams: Float[Array, " 3"]) -> Position:
        return here.moved_on(lams, self.penalty.convex)

    @property
    def on_host(self) -> bool:
        return self.loss.suits_numpy and self.penalty.suits_numpy


class SolvedPath(NamedTuple):
    """Several targets put an axis after every result but `lam` and `lam_max`."""

    lam: Float[Array, "*grid"]
    lam_max: Float[Array, ""]
    solved: Solved
    status: Int[Array, "*grid"]

    def fields(self) -> dict[str, Any]:
        """Those of an `IterativeFit`, but for its status."""
        results = {name: getattr(self.solved, name) for name in ("objective", "gap", "steps")}
        return results | {"lam": self.lam, "lam_max": self.lam_max}


def solve_path(solver: Solver, lam: grid.Lam, *, may_be_free: bool) -> SolvedPath:
    """`may_be_free` says whether a penalty weight can be 0, which a trace would hide.

    For several targets on one grid, the loss's `at_zero` and `slope` lead with an axis of them.
    """
    loss, (penalty, settings, lam) = solver.loss, fetched((solver.penalty, solver.settings, lam))
    # Arithmetic on NumPy's scalars is ten times as quick as on its arrays with no axes.
    penalty, settings = jax.tree.map(
        lambda a: a[()] if isinstance(a, np.ndarray) else a, (penalty, settings)
    )
    solver, is_free = replace(solver, penalty=penalty, settings=settings), penalty.weights == 0

    def by_target(function: Callable[[Solver], Any], origins: Origin | None = None) -> Any:
        def for_one(job: Any) -> Any:
            own = replace(loss, at_zero=job[0], slope=job[1])
            return function(replace(solver, loss=own, origin=job[2]))

        if not loss.at_zero.ndim:
            return function(replace(solver, origin=origins))
        return each(for_one, (*fetched((loss.at_zero, loss.slope)), origins), in_turn=True)

    def find_origin(solver: Solver) -> Origin:
        has_free = may_be_free and bool(xp.is_traced(is_free) or is_free.any())
        at, solved = solver.solve_free(has_free)
        entries = xp.where(is_free, 0, penalty.entry_points(at.guess.gradient))
        return Origin(at, solved, fetched(entries.max()))

    with nullcontext() if xp.is_traced(solver) else solver.blas_threads():
        origins = by_target(find_origin)
        lam_max = origins.lam_max.max()
        lams = grid.absolute(lam, penalty.grid_top(lam_max))
        solved = by_target(partial(_solve_grid, lams), origins)
    status = first_failure(
        (grid.is_valid(lams), Status.BAD_INPUT),
        (xp.isfinite(solved.objective) & xp.isfinite(solved.gap), Status.NOT_FINITE),
        (solved.gap <= settings.tol, Status.MAX_STEPS),
        (solved.runs_off is None or ~solved.runs_off, Status.SEPARABLE),
    )
    if loss.at_zero.ndim:
        solved, status = jax.tree.map(lambda part: xp.moveaxis(part, 0, -1), solved), status.max(0)
    return SolvedPath(lams, lam_max, solved, status)


def _solve_grid(lam: Float[Array, "*grid"], solver: Solver) -> Solved:
    valid, lam_max, driver = grid.is_valid(lam), solver.origin.lam_max, solver.settings.driver
    # A bad lam is solved as the largest good one, where it cannot spoil a warm start.
    lams = xp.where(valid, lam, xp.where(valid, lam, 0).max()).reshape(-1)
    lams = xp.where(valid.any(), lams, xp.where(xp.isinf(lam_max), 1, lam_max))
    # The origin solves every lam from lam_max up, however the caller rounded it.
    lams = xp.where(lams < lam_max * (1 - 32 * eps(lam)), lams, lam_max)
    abreast = routes(solver.loss).side_by_side if driver == "auto" else driver == "parallel"
    # Warm starts choose which local minimum a penalty that is not convex ends in.
    begun = _solve_side_by_side(solver, lams) if abreast and solver.penalty.convex else None
    solved = solve_in_turn(solver, lams, fetched(begun))
    return jax.tree.map(lambda part: part.reshape(lam.shape + part.shape[1:]), solved)


@compiled
def _solve_side_by_side(solver: Solver, lams: Float[Array, " grid"]) -> Solved:
    """Every lam from a cold start, so that a step is one large matrix product."""

    def solve(lam: Array) -> Solved:
        _, solved = solver.stride(jnp.full(3, lam), jnp.int32(1), solver.origin.position, False)
        return row(solved, 0)

    together = batch_size(solver.loss.workspace + 16 * solver.loss.slope.size, lams)
    return map_jobs(solve, lams, together)


def solve_in_turn(
    solver: Solver, lams: Float[Array, " grid"], begun: Solved | None = None
) -> Solved:
    """From the largest lam down.

    Cold starts can fail where warm ones would not. So with `begun`, the walk takes over after the
    lams that are solved. For squared error it stops if it too fails.
    """
    order = xp.argsort(-lams)
    arrays, rest = eqx.partition((solver, lams[order], row(begun, order)), eqx.is_array)

    def run(arrays: Any) -> Solved:
        with counting("Fitting the path", len(lams)) as advance:
            return _Walk(*eqx.combine(arrays, rest), advance=advance).run()

    # Mapped problems would each wait for the slowest in every stride, so vmap runs them in turn.
    in_turn = xp.is_traced(arrays) and isinstance(solver.loss, Quadratic)
    return row((sequential_vmap(run) if in_turn else run)(arrays), xp.argsort(order))


def row(stack: Any, index: Any) -> Any:
    """`index` of each field of a named tuple."""
    return stack and stack._make(None if part is None else part[index] for part in stack)


class _Progress(NamedTuple):
    at: Int[Array, ""]  # Which lam is being solved.
    position: Position
    solved: Solved  # With room for a last stride to overrun.


@dataclass(eq=False)
class _Walk:
    """The bookkeeping between strides, which the host does unless it is traced.

    It stays at one size of working set until the blocks no longer fit, and keeps one set until a
    block outside it wants in.
    """

    solver: Solver
    lams: Float[Array, " grid"]  # Descending.
    begun: Solved | None
    advance: Callable[[int], None]
    tried: Any = -1, None  # The last set of any size, after the place where it ended.

    def run(self) -> Solved:
        now, loss = self._start(), self.solver.loss
        self._stride_places = np.arange(loss.longest_stride + 2, dtype=np.int32)
        last = xp.repeat(self.lams[-1:], loss.longest_stride + 1)
        self._flanked = xp.concatenate([self.solver.origin.lam_max[None], self.lams, last])
        has_sets = self.solver.penalty.has_blocks and self.solver.settings.driver != "whole"
        for size in loss.working_sizes if has_sets else ():
            on_one_set = partial(self._walk_on_one_set, size=size)
            now = while_loop(partial(self._fits, size=size), on_one_set, now)
        if not xp.is_traced(now) and self._unfinished(now):
            self.solver = replace(self.solver, loss=loss.as_compiled())
        now = while_loop(self._unfinished, self._stride_on_all, now)
        solved = row(now.solved, slice(len(self.lams)))
        if self.begun is None:
            return solved
        better = (np.arange(len(self.lams)) < now.at) & (solved.gap < self.begun.gap)
        return jax.tree.map(lambda a, b: xp.where(per_block(better, a), a, b), solved, self.begun)

    def _start(self) -> _Progress:
        (position, first, _), solver = self.solver.origin, self.solver
        room = np.arange(len(self.lams) + solver.loss.longest_stride) % len(self.lams)
        if self.begun is None:
            blank = jax.tree.map(lambda a: xp.zeros_like(a, shape=room.shape + a.shape), first)
            return _Progress(0 * first.steps, position, blank)
        at = xp.argmax(xp.append(self.begun.gap > solver.settings.tol, True)).astype(np.int32)
        point = either(at > 0, solver.point(row(self.begun, at - 1)), position.guess)
        return _Progress(at, position._replace(guess=point, previous=point), row(self.begun, room))

    def _unfinished(self, now: _Progress) -> Bool[Array, ""]:
        if self.begun is None or not isinstance(self.solver.loss, Quadratic):
            return now.at < len(self.lams)
        has_failed = (now.at > 0) & (now.solved.gap[now.at - 1] > self.solver.settings.tol)
        return (now.at < len(self.lams)) & ~has_failed

    def _window(self, now: _Progress) -> Float[Array, " stride+2"]:
        """The lams of a stride, between the one before and the one after."""
        return self._flanked[now.at + self._stride_places]

    def _priority(self, now: _Progress) -> Float[Array, " blocks"]:
        """Above the current lam for the blocks that want in, and infinite for those that are in."""
        guess, previous = now.position[:2]
        nonzero = ((guess.w != 0) | (previous.w != 0)).reshape(len(guess.w), -1).any(1)
        entries = self.solver.penalty.entry_points(guess.gradient)
        if self.solver.loss.working_sizes == (ANY_SIZE,):
            entries = self._foreseen(now, entries)
        return xp.where(nonzero, np.inf, entries)

    def _foreseen(self, now: _Progress, entries: Any) -> Float[Array, " blocks"]:
        """The lams at which the blocks will enter, if their gradients go on moving as they are."""
        (before, lam, *_, far, _), (guess, previous, *_) = self._window(now), now.position
        reach = min(divide(lam - far, before - lam), self.solver.loss.longest_stride)
        later = self.solver.penalty.entry_points(beyond(guess, previous, reach).gradient)
        slack, slack_later = lam - entries, far - later / _MARGIN
        strides = slack / np.maximum(slack - slack_later, slack / 100)  # Until no slack is left.
        return np.where(slack > 0, lam - (lam - far) * strides, entries)

    def _fits(self, now: _Progress, size: int) -> Bool[Array, ""]:
        if size == ANY_SIZE:
            return self._unfinished(now)
        priority = self._priority(now)
        inside = xp.isinf(priority).sum()
        # Far from the solution most blocks want in, and few will stay: admit some at a time.
        waiting = xp.minimum((priority > self._window(now)[1]).sum() - inside, size // 4)
        return self._unfinished(now) & (inside + waiting <= size)

    def _working_set(self, now: _Progress, priority: Any, size: int) -> Any:
        if size != ANY_SIZE:
            return xp.largest(priority / self.solver.origin.lam_max, size)
        if now.at == self.tried[0]:  # At one lam the set only grows, so that the tries end.
            priority[self.tried[1]] = np.inf
        inside, wanted = np.isinf(priority).sum(), (priority > self._window(now)[-2]).sum()
        count = 10 + int(_ROOM * min(wanted, inside + max(_FEWEST_NEWCOMERS, inside)))
        least = len(priority) - min(count, len(priority))
        return np.flatnonzero(~(priority < np.partition(priority, least)[least]))

    def _walk_on_one_set(self, now: _Progress, size: int) -> _Progress:
        priority = self._priority(now)
        blocks, stride = self.solver.on_set(self._working_set(now, priority, size))
        outside = xp.with_rows(np.ones(len(priority), bool), blocks, False)
        ahead, daring = (_SHORTEST_STRIDE, 1) if size == ANY_SIZE else (1, _DARING)
        penalty = self.solver.penalty
        others = replace(penalty, weights=xp.where(outside, penalty.weights, np.inf))

        def take_stride(carry: tuple[_Progress, Array, Any]) -> tuple[_Progress, Array, Any]:
            (before, entry, _), lams = carry, self._window(carry[0])
            wanted = (lams[1:-1] >= lams[1] * (entry / lams[1]) ** daring).sum()
            count = self._count(before, wanted)
            points, found, pace = stride(lams, count, before.position)
            # Solutions stand up to the first one that a block outside would change.
            places = np.arange(len(found.w), dtype=np.int32)
            entries = each(lambda gradient: others.entry_points(gradient).max(), points.gradient)
            excess = entries / lams[1 + places]
            is_last = (excess > 1) | (places == xp.minimum(count, len(places)) - 1)
            last = xp.argmax(is_last).astype(np.int32)
            previous = either(last > 0, row(points, last - (last > 0)), before.position.previous)
            here = Position(row(points, last), previous, found.steps[last], pace)
            near = lams[last + np.arange(3)]
            now = self._settle(before, here, found._replace(w=points.w), near, last, excess[last])
            if size == ANY_SIZE:
                self.tried = before.at + last, blocks
            entry = xp.where(outside, self._priority(now), 0).max()
            return now, entry, self._unfinished(now) & (entry <= self._window(now)[ahead])

        start = now, xp.where(outside, priority, 0).max(), self._unfinished(now)
        return while_loop(lambda carry: carry[2], take_stride, start)[0]

    def _settle(
        self, now: _Progress, here: Position, found: Solved, lams: Array, last: Array, excess: Array
    ) -> _Progress:
        """Keep the solutions before `last`, and that one too unless more work would help.

        While no block outside wants in, the working set's gap is that of the whole problem.
        """
        solver, tol, is_short = self.solver, self.solver.settings.tol, excess > 1
        is_spent, is_retry = here.steps >= solver.settings.max_steps, now.position.steps > 0
        # Copies of a column all want in by a rounding error, and may be too many to admit.
        may_end = is_spent | (is_retry & (last == 0) & (excess < 1 + tol**0.5))
        whole_gap = _gap if solver.on_host else compiled(_gap)
        gap = cond(
            is_short & may_end,
            lambda: fetched(whole_gap(solver.loss, solver.penalty, here.guess, lams[1])),
            lambda: xp.where(is_short, np.inf, found.gap[last]).astype(tol.dtype),
        )
        done = ~(is_short & (gap > tol)) | is_spent
        gaps = xp.where(np.arange(len(found.gap)) == last, gap, found.gap)
        end = either(done, solver.moved_on(here, lams), here)
        return self._record(now, found._replace(gap=gaps), last + done, end)

    def _stride_on_all(self, now: _Progress) -> _Progress:
        count = self._count(now, self.solver.loss.longest_stride)
        end, found = self.solver.stride(self._window(now), count, now.position)
        return self._record(now, found, count, end)

    def _count(self, now: _Progress, wanted: Any) -> Int[Array, ""]:
        return xp.minimum(xp.maximum(wanted, 1), len(self.lams) - now.at).astype(np.int32)

    def _record(self, now: _Progress, found: Solved, count: Array, end: Position) -> _Progress:
        rows = now.at + np.arange(len(found.w), dtype=np.int32)
        solved = jax.tree.map(lambda all_, new: xp.with_rows(all_, rows, new), now.solved, found)
        self.advance(int(count) if xp.on_host(count) else 0)
        return _Progress(now.at + count, end, solved)


def _gap(loss: Any, penalty: Penalty, point: Any, lam: Array) -> Array:
    return penalty.gap(loss, point.w, point.gradient, lam)
