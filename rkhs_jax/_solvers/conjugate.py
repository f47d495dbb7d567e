"""Preconditioned conjugate gradients, on several right-hand sides at once."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._core.linalg import divide

LinearMap = Callable[[Float[Array, "m t"]], Float[Array, "m t"]]
CG_STEPS = 1000  # Only a guard, so that the loop ends if rounding stalls it.


class Iterate(NamedTuple):
    x: Float[Array, "m t"]
    residual: Float[Array, "m t"]
    direction: Float[Array, "m t"]
    energy: Float[Array, " t"]  # rᵀP⁻¹r, which estimates the squared error in the system's norm.
    steps: Int[Array, ""]


def conjugate_gradients(
    multiply: LinearMap,
    precondition: LinearMap,
    b: Float[Array, "m t"],
    tol: Array | float,
    max_steps: Array | int,
    metric: LinearMap = lambda v: v,
    axis: int | None = 0,
) -> tuple[Float[Array, "m t"], Float[Array, ""], Int[Array, ""]]:
    """The solution, its worst residual relative to b's, and the number of steps.

    Both maps must be symmetric in the inner product uᵀ metric(v). Each column of b is a system of
    its own, unless `axis` is None.
    """
    first = precondition(b)
    start = Iterate(jnp.zeros_like(b), b, first, (b * metric(first)).sum(axis), jnp.int32(0))

    def error(now: Iterate) -> Array:
        return jnp.sqrt(divide(jnp.abs(now.energy), start.energy)).max()

    def advance(now: Iterate) -> Iterate:
        product = multiply(now.direction)
        length = divide(now.energy, (metric(now.direction) * product).sum(axis))
        residual = now.residual - length * product
        preconditioned = precondition(residual)
        energy = (residual * metric(preconditioned)).sum(axis)
        direction = preconditioned + divide(energy, now.energy) * now.direction
        return Iterate(now.x + length * now.direction, residual, direction, energy, now.steps + 1)

    end = jax.lax.while_loop(
        lambda now: (error(now) > tol) & (now.steps < max_steps), advance, start
    )
    return end.x, error(end), end.steps
