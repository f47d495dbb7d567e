"""Solve at one lam."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float, Int

from .._core.checks import as_count, as_positive, is_traced, one_of
from .._core.linalg import eps
from .fista import Point, fista
from .newton import newton_step
from .problem import SMALL, Penalty, Piecewise, Quadratic, per_block

_SHORTEST_BURST = 10  # FISTA needs about this many steps to find which coefficients are zero.


class Settings(eqx.Module):
    tol: Float[Array, ""]
    max_steps: Int[Array, ""]
    driver: str = eqx.field(static=True)


def as_settings(
    tol: ArrayLike | None, max_steps: Any, driver: str, dtype: DTypeLike | None
) -> Settings:
    """Check a model's solver options, and fill in the defaults for this dtype."""
    one_of(driver, "driver", ("auto", "sequential", "parallel"))
    if tol is None:
        tol = 1e-6 if dtype == jnp.float64 else 1e-4
    if not is_traced(max_steps):
        max_steps = min(as_count(max_steps, "max_steps"), 2**31 - 2)
    return Settings(as_positive(tol, "tol", dtype), jnp.asarray(max_steps, jnp.int32), driver)


class Descent(NamedTuple):
    point: Point
    gap: Float[Array, ""]
    steps: Int[Array, ""]
    step: Float[Array, ""]


def descend(
    loss: Quadratic,
    penalty: Penalty,
    lam: Float[Array, ""],
    start: Point,
    step: Float[Array, ""],
    *,
    tol: Array,
    min_steps: Array,
    max_steps: Array,
    large_solves: bool = True,
) -> Descent:
    """Run FISTA until the gap is at most `tol`. A NaN gap ends it too.

    Where the Hessian is at hand, Newton steps follow each burst of FISTA that cost about as much.
    """

    def unfinished(now: Descent, limit: Array) -> Array:
        return (now.steps < min_steps) | ((now.gap > tol) & (now.steps < limit))

    def moved(now: Descent, point: Point, step: Array) -> Descent:
        return Descent(point, penalty.gap(loss, *point, lam), now.steps + 1, step)

    def burst(now: Descent, limit: Array) -> Descent:
        scale = per_block(loss.scale, start.w)
        optimiser = fista(lambda w, steps: penalty.prox(w, lam, steps), scale, now.step)

        def advance(carry: tuple[Descent, Any]) -> tuple[Descent, Any]:
            now, state = carry
            updates, state = optimiser.update(now.point.gradient, state, now.point.w)
            w: Any = optax.apply_updates(now.point.w, updates)
            return moved(now, Point(w, loss.gradient(w)), state.step), state  # pyright: ignore[reportAttributeAccessIssue]

        carry = now, optimiser.init(now.point.w)
        return jax.lax.while_loop(lambda carry: unfinished(carry[0], limit), advance, carry)[0]

    first = Descent(start, penalty.gap(loss, *start, lam), jnp.int32(0), step)
    is_small = len(loss.scale) <= SMALL
    if loss.hessian is None or not isinstance(penalty, Piecewise) or not (is_small or large_solves):
        return burst(first, max_steps)

    # Where a solve is cheap, go on to the solution itself: a small gap leaves loose coefficients.
    goal = jnp.minimum(tol, 100 * eps(lam)) if is_small else tol

    def solve(carry: tuple[Descent, Array]) -> tuple[Descent, Array]:
        now, _ = carry
        after = moved(now, newton_step(loss, penalty, lam, now.point), now.step)
        spoiled = (now.gap <= tol) & ~(after.gap <= tol)
        after = jax.tree.map(lambda old, new: jnp.where(spoiled, old, new), now, after)
        return after, (after.gap < now.gap / 2) & (after.gap > goal) & (after.steps < max_steps)

    def cycle(now: Descent) -> Descent:
        # Bursts lengthen, so that FISTA keeps its momentum where Newton steps do not help.
        length = jnp.maximum(max(_SHORTEST_BURST, len(loss.scale) // 16), now.steps // 4)
        before = now.gap
        now = burst(now, now.steps + jnp.minimum(length, max_steps - now.steps))
        # A solve pays only if one more burst like this would not finish.
        slow = now.gap**2 > tol * jnp.maximum(before, now.gap)
        wanted = (now.steps < max_steps) & (slow | is_small)
        return jax.lax.while_loop(lambda carry: carry[1], solve, (now, wanted))[0]

    return jax.lax.while_loop(lambda now: unfinished(now, max_steps), cycle, first)
