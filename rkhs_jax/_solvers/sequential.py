"""The driver for a CPU: walk down the grid with warm starts, on a working set of blocks.

Working sets come in a few fixed sizes. The walk stays at one size until its blocks no longer fit,
and keeps one set until a block outside it wants in. Every solution is checked on all blocks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.custom_batching import sequential_vmap
from jaxtyping import Array, Bool, Float, Int

from .._core.linalg import divide
from .descent import Settings, descend
from .fista import Point
from .problem import Penalty, Quadratic


class Solved(NamedTuple):
    w: Float[Array, "..."]
    objective: Float[Array, "*grid"]
    gap: Float[Array, "*grid"]
    steps: Int[Array, "*grid"]


class _Progress(NamedTuple):
    at: Int[Array, ""]  # Which lam is being solved.
    point: Point  # The best guess at its solution.
    previous: Point  # The solution at the lam before.
    steps: Int[Array, ""]
    step: Float[Array, ""]
    solved: Solved


def solve_sequentially(
    loss: Quadratic,
    penalty: Penalty,
    lams: Float[Array, " grid"],
    lam_max: Float[Array, ""],
    origin: Point,
    settings: Settings,
) -> Solved:
    order = jnp.argsort(-lams)
    arrays, rest = eqx.partition((loss, penalty, lams[order], lam_max, settings), eqx.is_array)
    # Mapped problems would each wait for the slowest at every size, so vmap runs them in turn.
    run = sequential_vmap(lambda arrays, origin: _Walk(*eqx.combine(arrays, rest)).run(origin))
    return jax.tree.map(lambda part: part[jnp.argsort(order)], run(arrays, origin))


@dataclass(eq=False)
class _Walk:
    loss: Quadratic
    penalty: Penalty
    lams: Float[Array, " grid"]  # Descending.
    lam_max: Float[Array, ""]
    settings: Settings

    def run(self, origin: Point) -> Solved:
        zeros = jnp.zeros_like(self.lams)
        solutions = jnp.zeros(zeros.shape + origin.w.shape, zeros.dtype)
        solved = Solved(solutions, zeros, zeros, zeros.astype(jnp.int32))
        now = _Progress(jnp.int32(0), origin, origin, jnp.int32(0), zeros[0] + 1, solved)
        for size in self.loss.working_sizes if self.penalty.has_blocks else ():
            now = self._walk_at_size(now, size)
        return jax.lax.while_loop(self._unfinished, self._solve_on_all, now).solved

    def _unfinished(self, now: _Progress) -> Bool[Array, ""]:
        return now.at < len(self.lams)

    def _priority(self, now: _Progress) -> Float[Array, " blocks"]:
        """Above the current lam for the blocks that want in, and infinite for those that are in."""
        nonzero = (now.point.w != 0).reshape(len(now.point.w), -1).any(1)
        return jnp.where(nonzero, jnp.inf, self.penalty.entry_points(now.point.gradient))

    def _walk_at_size(self, now: _Progress, size: int) -> _Progress:
        def fits(now: _Progress) -> Array:
            priority = self._priority(now)
            inside = jnp.isinf(priority).sum()
            # Far from the solution most blocks want in, and few will stay: admit some at a time.
            waiting = jnp.minimum((priority > self.lams[now.at]).sum() - inside, size // 4)
            return self._unfinished(now) & (inside + waiting <= size)

        def walk_on_one_set(now: _Progress) -> _Progress:
            priority = self._priority(now) / self.lam_max
            # top_k is fast on a CPU only in float32.
            blocks = jnp.sort(jax.lax.top_k(priority.astype(jnp.float32), size)[1])
            outside = jnp.ones(len(priority), bool).at[blocks].set(False)
            loss, penalty = self.loss.take(blocks), self.penalty.take(blocks)
            curvature = self.loss.curvature_from(blocks)

            def solve(carry: tuple[_Progress, Array]) -> tuple[_Progress, Array]:
                now, _ = carry
                start = jax.tree.map(lambda part: part[blocks], now.point)
                now, end, _ = self._descend(now, loss, penalty, start, self.settings.tol / 2)
                w = jnp.zeros_like(now.point.w).at[blocks].set(end.w)
                point = Point(w, curvature(w) - self.loss.slope)
                gap = self.penalty.gap(self.loss, *point, self.lams[now.at])
                now = self._record(now, point, gap)
                wanted = self._priority(now) > self.lams[now.at]
                return now, self._unfinished(now) & ~(wanted & outside).any()

            return jax.lax.while_loop(lambda carry: carry[1], solve, (now, jnp.array(True)))[0]

        return jax.lax.while_loop(fits, walk_on_one_set, now)

    def _solve_on_all(self, now: _Progress) -> _Progress:
        now, point, gap = self._descend(now, self.loss, self.penalty, now.point, self.settings.tol)
        return self._record(now, point, gap)

    def _descend(
        self, now: _Progress, loss: Quadratic, penalty: Penalty, start: Point, tol: Array
    ) -> tuple[_Progress, Point, Array]:
        lam = self.lams[now.at]
        end = descend(
            loss,
            penalty,
            lam,
            start,
            now.step,
            tol=tol,
            min_steps=lam < self.lam_max,  # An extrapolated start has not been through the prox.
            max_steps=self.settings.max_steps - now.steps,
        )
        steps = now.steps + jnp.maximum(end.steps, 1)
        return now._replace(steps=steps, step=end.step), end.point, end.gap

    def _record(self, now: _Progress, point: Point, gap: Array) -> _Progress:
        """Store the result at this lam, and move to the next unless more work would help."""
        index, lam = now.at, self.lams[now.at]
        objective = self.loss.value(*point) + self.penalty.value(point.w, lam)
        result = Solved(point.w, objective, gap, now.steps)
        solved = jax.tree.map(lambda each, one: each.at[index].set(one), now.solved, result)
        done = ~(gap > self.settings.tol) | (now.steps >= self.settings.max_steps)

        # Solutions move smoothly with lam, a LASSO's in straight lines, so extend the last move.
        before = jnp.where(index > 0, self.lams[index - 1], self.lam_max)
        stride = divide(lam - self.lams[jnp.minimum(index + 1, len(self.lams) - 1)], before - lam)
        stride = jnp.where(done & self.penalty.convex & (stride < 2), stride, 0)
        guess = jax.tree.map(lambda new, old: new + stride * (new - old), point, now.previous)
        previous = jax.tree.map(lambda new, old: jnp.where(done, new, old), point, now.previous)
        return _Progress(index + done, guess, previous, now.steps * ~done, now.step, solved)
