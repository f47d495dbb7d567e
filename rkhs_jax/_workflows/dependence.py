"""Whether the target depends on the columns at all.

Stability picks the steadiest set of columns even in pure noise, so it needs this gate before it.
"""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from .._models.gradient_learning.model import Task, set_up
from .._models.gradient_learning.problem import pair_slope


def independence_p_value(task: Task, level: float, key: PRNGKeyArray) -> Float[Array, ""]:
    """The share of shuffled targets whose lam_max is as large as the real one's."""
    return _p_value(task, key, max(199, math.ceil(2 / level) - 1))


@eqx.filter_jit
def _p_value(task: Task, key: PRNGKeyArray, shuffles: int) -> Float[Array, ""]:
    _, _, pairs, basis = set_up(task)

    def lam_max(y: Array) -> Array:
        return jnp.linalg.norm(pair_slope(pairs, y, basis.U) * basis.s, axis=1).max()

    def shuffled(key: PRNGKeyArray) -> Array:
        return lam_max(jax.random.permutation(key, task.y))

    larger = jax.lax.map(shuffled, jax.random.split(key, shuffles)) >= lam_max(task.y)
    return (1 + larger.sum()) / (1 + shuffles)
