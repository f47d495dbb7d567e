"""Minimise a deviance in a few logarithms, by Fisher's scoring with damping and bounds."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._core.linalg import dot
from .._core.types import AnyArray

_TOL, _MAX_STEPS = 0.1, 30  # A tenth is nothing beside the χ² thresholds that deviances meet.
_LONGEST_MOVE = 2  # A factor of 7, beyond which the quadratic model says little.


class Evaluation(NamedTuple):
    theta: Float[Array, " parameters"]
    deviance: Float[Array, ""]
    slope: Float[Array, " parameters"]
    information: Float[Array, "parameters parameters"]
    residuals: Float[Array, " n"]


def minimise(
    evaluate: Callable[[Array], Evaluation], theta: Array, low: AnyArray, high: AnyArray
) -> Evaluation:
    def advance(
        carry: tuple[Evaluation, Array, Array, Array],
    ) -> tuple[Evaluation, Array, Array, Array]:
        best, proposal, caution, steps = carry
        tried = evaluate(proposal)
        better = tried.deviance < best.deviance
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), tried, best)
        caution = jnp.where(better, jnp.maximum(caution / 2, 0.5), 4 * caution)
        pinned = jnp.where(best.slope > 0, best.theta <= low, best.theta >= high)
        # Damping each parameter by its own slope bounds its step, however flat the cost is in it.
        damping = jnp.where(pinned, 1e12, caution * (jnp.abs(best.slope) + 0.01))
        move = jnp.linalg.solve(best.information + jnp.diag(damping), -best.slope)
        move = jnp.clip(move, -_LONGEST_MOVE, _LONGEST_MOVE)
        return best, jnp.clip(best.theta + move, low, high), caution, steps + 1

    def unfinished(carry: tuple[Evaluation, Array, Array, Array]) -> Array:
        best, proposal, _, steps = carry
        promised = jnp.abs(dot(best.slope, best.theta - proposal))
        return (steps == 0) | ((promised > _TOL) & (steps < _MAX_STEPS))

    unknown = jnp.full((), jnp.inf, theta.dtype)
    first = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, theta))
    start = (
        first._replace(theta=theta, deviance=unknown),
        theta,
        jnp.ones_like(unknown),
        jnp.int32(0),
    )
    return jax.lax.while_loop(unfinished, advance, start)[0]
