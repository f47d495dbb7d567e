"""Solve at one lam."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from .._core.checks import as_count, as_positive, is_traced, one_of
from .._core.linalg import on_cpu
from .fista import Point, fista
from .problem import Penalty, Quadratic, per_block


class Settings(eqx.Module):
    tol: Float[Array, ""]
    max_steps: Int[Array, ""]
    driver: str = eqx.field(static=True)


def as_settings(tol: ArrayLike | None, max_steps: Any, driver: str, dtype: Any) -> Settings:
    """Check a model's solver options, and fill in the defaults for this dtype and device."""
    one_of(driver, "driver", ("auto", "sequential", "parallel"))
    if driver == "auto":
        driver = "sequential" if on_cpu() else "parallel"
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
) -> Descent:
    """Run FISTA until the gap is at most `tol`. A NaN gap ends it too."""
    optimiser = fista(
        lambda w, steps: penalty.prox(w, lam, steps), per_block(loss.scale, start.w), step
    )

    def unfinished(carry: tuple[Descent, Any]) -> Array:
        now, _ = carry
        return (now.steps < min_steps) | ((now.gap > tol) & (now.steps < max_steps))

    def advance(carry: tuple[Descent, Any]) -> tuple[Descent, Any]:
        now, state = carry
        updates, state = optimiser.update(now.point.gradient, state, now.point.w)
        w: Any = optax.apply_updates(now.point.w, updates)
        point = Point(w, loss.gradient(w))
        return Descent(point, penalty.gap(loss, *point, lam), now.steps + 1, state.step), state  # pyright: ignore[reportAttributeAccessIssue]

    first = Descent(start, penalty.gap(loss, *start, lam), jnp.int32(0), step)
    return jax.lax.while_loop(unfinished, advance, (first, optimiser.init(start.w)))[0]
