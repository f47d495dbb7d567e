"""Proximal Newton steps at every lam of a grid."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._core import grid, xp
from .._core.control import anywhere, cond, either, while_loop
from .._core.device import routes
from .._core.jobs import batch_size, map_jobs
from .._core.linalg import divide, eps
from .._core.programs import compiled, fetched
from .._core.progress import counting
from .._core.status import Status, first_failure
from .._core.threads import one_blas_thread
from .descent import Settings
from .path import SolvedPath, usable_lams
from .problem import SMALL, Penalty
from .proximal_newton import Estimate, Reached, Smooth, newton

_FINE = 0.7  # Between lams of at least this ratio, the last move foretells the next.
_MARGIN = 0.97  # Of lam. A block whose foretold entry is above this joins the working set.
_ROOM = 1.4
_FEWEST_NEWCOMERS = 64  # Far from a solution most blocks want in, and few will stay.

Solve = Callable[[Array, Estimate, Array], Reached]  # From lam, a guess and its likely gradient.


class _Kept(NamedTuple):
    w: Float[Array, "grid blocks ..."]
    free: Float[Array, "grid ..."]
    objective: Float[Array, " grid"]
    gap: Float[Array, " grid"]
    steps: Int[Array, " grid"]
    runs_off: Bool[Array, " grid"]

    @classmethod
    def of(cls, found: Reached) -> "_Kept":
        return cls(found.at.w, found.at.free, *found[2:])


def newton_path(
    loss: Smooth,
    penalty: Penalty,
    lam: grid.Lam,
    settings: Settings,
    free: Array,
    *,
    may_be_free: bool,
) -> tuple[SolvedPath, Float[Array, "..."]]:
    """With the free unknowns, which start at `free`. `may_be_free` is as in `find_start`."""
    lam, settings, penalty = fetched((lam, settings, penalty))
    tol, one = settings.tol, xp.ones_like(settings.tol)
    # Where a step is cheap, go on to the solution itself: a small gap leaves loose coefficients.
    exact = xp.minimum(tol, eps(tol) ** 0.75)
    aim = exact if loss.slope.size <= SMALL else tol
    on_host = loss.suits_numpy and penalty.suits_numpy and not xp.is_traced(lam, settings, penalty)
    is_parallel = settings.driver == "parallel" or (
        settings.driver == "auto" and routes(loss).side_by_side
    )
    in_turn = replace(settings, driver="sequential")

    def run(lam: Array, guess: Estimate, aim: Array, hold: bool = False) -> Reached:
        arguments = loss, penalty, lam, guess, in_turn, aim, hold
        return newton(*arguments)[0] if on_host else fetched(_reach(*arguments))

    solve: Solve = (
        _Screen(loss, penalty, in_turn, aim) if on_host else lambda lam, at, _: run(lam, at, aim)
    )
    with one_blas_thread(but_numpys=loss.gains_by_threads) if on_host else nullcontext():
        zero = xp.zeros_like(fetched(loss.slope))
        origin, is_free = (
            run(one, Estimate(zero, free, one, one), exact, True),
            penalty.weights == 0,
        )
        if may_be_free and (xp.is_traced(is_free) or is_free.any()):
            origin = solve(one * float(np.finfo(one.dtype).max) ** 0.5, origin.at, origin.gradient)
        lam_max = fetched(xp.where(is_free, 0, penalty.entry_points(origin.gradient)).max())
        lam = grid.absolute(lam, penalty.grid_top(lam_max))
        lams = usable_lams(lam, lam_max)
        if is_parallel and penalty.convex:
            begun = fetched(_side_by_side(loss, penalty, lams, lam_max, origin, settings, aim))
            failed = begun.gap > tol
            failed = anywhere(failed) if xp.is_traced(failed) else failed.any()
            kept = cond(failed, lambda: _walk(solve, penalty, lams, lam_max, origin), lambda: begun)
        else:
            kept = _walk(solve, penalty, lams, lam_max, origin)
    w, free, objective, gap, steps, runs_off = (p.reshape(lam.shape + p.shape[1:]) for p in kept)
    status = first_failure(
        (grid.is_valid(lam), Status.BAD_INPUT),
        (xp.isfinite(objective) & xp.isfinite(gap), Status.NOT_FINITE),
        (gap <= tol, Status.MAX_STEPS),
        (~runs_off, Status.SEPARABLE),
    )
    return SolvedPath(lam, w, objective, gap, steps, status, lam_max), free


@compiled
def _reach(*arguments: object) -> Reached:
    return newton(*arguments)[0]  # pyright: ignore[reportArgumentType]


@compiled
def _side_by_side(
    loss: Smooth,
    penalty: Penalty,
    lams: Array,
    lam_max: Array,
    origin: Reached,
    settings: Settings,
    aim: Array,
) -> _Kept:
    def solve(lam: Array) -> _Kept:
        found, _ = newton(loss, penalty, lam, origin.at, replace(settings, driver="parallel"), aim)
        return _Kept.of(either(lam >= lam_max, origin, found))

    return map_jobs(solve, lams, batch_size(loss.workspace, lams))


def _walk(solve: Solve, penalty: Penalty, lams: Array, lam_max: Array, origin: Reached) -> _Kept:
    """From the largest lam down, each from the two solutions before it."""
    order, count = xp.argsort(-lams), len(lams)
    known = xp.concatenate([lam_max[None], lam_max[None], lams[order]])

    def solve_next(
        carry: tuple[Array, Reached, Reached, _Kept],
    ) -> tuple[Array, Reached, Reached, _Kept]:
        index, last, before, kept = carry
        earlier, latest, lam = known[index + np.arange(3)]
        reach = divide(latest - lam, earlier - latest)
        reach = xp.where(penalty.convex & (reach < 2) & (lam > _FINE * latest), reach, 0)
        w, free, gradient = (
            new + reach * (new - old)
            for new, old in zip(
                (*last.at[:2], last.gradient), (*before.at[:2], before.gradient), strict=True
            )
        )
        guess = last.at._replace(w=penalty.without_crossing(last.at.w, w), free=free)
        found = cond(lam >= lam_max, lambda: origin, lambda: solve(lam, guess, gradient))
        kept = _Kept(
            *(xp.with_rows(a, order[index], b) for a, b in zip(kept, _Kept.of(found), strict=True))
        )
        advance(int(xp.on_host(index)))
        return index + 1, either(xp.isfinite(found.gap), found, origin), last, kept

    with counting("Fitting the path", count) as advance:
        blank = jax.tree.map(lambda a: xp.zeros_like(a, shape=(count, *a.shape)), _Kept.of(origin))
        start = xp.zeros_like(order[0]), origin, origin, blank
        return while_loop(lambda carry: carry[0] < count, solve_next, start)[3]


@dataclass(eq=False)
class _Screen:
    """On the host, a working set of any size: the blocks that are in, and those likely to be."""

    loss: Smooth
    penalty: Penalty
    settings: Settings
    aim: Float[Array, ""]

    part: Any = None
    blocks: Any = None

    def __call__(self, lam: Array, guess: Estimate, gradient: Array) -> Reached:
        inside, spent = np.zeros(len(gradient), bool), 0 * self.settings.max_steps
        entries = self.penalty.entry_points(gradient)
        while True:
            part, blocks = self._covering(inside | (guess.w != 0), entries, lam)
            settings = replace(self.settings, max_steps=self.settings.max_steps - spent)
            start = guess._replace(w=guess.w[blocks])
            found, local = newton(part, self.penalty.take(blocks), lam, start, settings, self.aim)
            guess = found.at._replace(w=xp.with_rows(np.zeros_like(guess.w), blocks, found.at.w))
            gradient = local.gradient if part is self.loss else self.loss.gradient(local)
            entries, spent = self.penalty.entry_points(gradient), spent + found.steps
            inside[blocks] = True
            # While no block outside wants in, the working set's gap is that of the whole problem.
            excess = np.where(inside, 0, entries).max()
            if not (excess > lam and spent < self.settings.max_steps):
                gap = np.maximum(found.gap, 1 - lam / excess) if excess > lam else found.gap
                return found._replace(at=guess, gradient=gradient, gap=gap, steps=spent)

    def _covering(
        self, inside: np.ndarray, entries: Array, lam: Array
    ) -> tuple[Smooth, np.ndarray]:
        inside = inside | np.isinf(entries)
        waiting = np.sort(entries[~inside & (entries > _MARGIN * lam)])
        waiting = waiting[-max(_FEWEST_NEWCOMERS, int(inside.sum())) :]
        inside |= entries >= (waiting[0] if len(waiting) else entries.max())
        is_dear = self.loss.is_dear(count := int(inside.sum()))
        if not (is_dear and self.part and inside[self.blocks].sum() == count):
            if is_dear:  # With room to grow, it and its Hessian serve several lams.
                inside |= entries >= np.sort(entries)[-min(int(_ROOM * count), len(entries))]
            self.part, self.blocks = self.loss.take(inside)
        return self.part, self.blocks
