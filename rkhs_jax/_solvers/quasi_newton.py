"""Minimise a smooth function of a few parameters, by optax's L-BFGS with backtracking."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

_LONGEST_MOVE = 2.0  # The parameters are logarithms.


class _Search(NamedTuple):
    x: Float[Array, " size"]
    value: Float[Array, ""]
    gradient: Float[Array, " size"]
    move: Float[Array, " size"]
    memory: Any
    stalls: Int[Array, ""]
    evaluations: Int[Array, ""]


def minimise(
    value_and_gradient: Callable[[Array], tuple[Array, Array]],
    start: Float[Array, " size"],
    *,
    tol: ArrayLike,
    max_evaluations: ArrayLike,
) -> tuple[Float[Array, " size"], Float[Array, ""]]:
    """Stop once two steps in a row gain less than `tol`. A NaN counts as too long a step.

    The function appears once in the program, where optax's line searches compile it several times.
    """
    directions = optax.scale_by_lbfgs(memory_size=10)

    def unfinished(now: _Search) -> Bool[Array, ""]:
        return (now.stalls < 2) & (now.evaluations < max_evaluations)

    def advance(now: _Search) -> _Search:
        x = now.x + now.move
        value, gradient = value_and_gradient(x)
        promised = -jnp.sum(now.gradient * now.move)
        uphill: Any
        uphill, memory = directions.update(gradient, now.memory, x)
        # Where the function curves downward the memory misleads, so forget it.
        sound = jnp.sum(uphill * gradient) > 0
        uphill = jnp.where(sound, uphill, gradient / jnp.maximum(jnp.linalg.norm(gradient), 1))
        memory = jax.tree.map(lambda a, b: jnp.where(sound, a, b), memory, directions.init(x))
        move = -uphill / jnp.maximum(jnp.abs(uphill).max() / _LONGEST_MOVE, 1)
        stalls = jnp.where(now.value - value < tol, now.stalls + 1, 0)
        forward = _Search(x, value, gradient, move, memory, stalls, now.evaluations + 1)
        stalls = jnp.where(promised > tol / 10, now.stalls, 2)
        shorter = now._replace(move=now.move / 3, stalls=stalls, evaluations=now.evaluations + 1)
        accept = (value <= now.value - 1e-4 * promised) & jnp.isfinite(gradient).all()
        return jax.tree.map(lambda a, b: jnp.where(accept, a, b), forward, shorter)

    zero, count = jnp.zeros_like(start), jnp.int32(0)
    unknown = jnp.full((), jnp.inf, start.dtype)
    first = _Search(start, unknown, zero, zero, directions.init(start), count, count)
    end = jax.lax.while_loop(unfinished, advance, first)
    return end.x, end.value
