"""L-BFGS as an optax transformation that needs only one value and gradient for each update.

optax's own line searches call the function inside the update, so it must be one compiled program.
This one spreads its search over the updates, and the host can then evaluate the function in parts.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from .._core.control import either

_DECREASE, _CURVATURE = 1e-3, 0.9  # Wolfe's conditions (Nocedal and Wright 2006, section 3.1).
_DIRECTIONS: Any = optax.scale_by_lbfgs(memory_size=30)


class _Line(NamedTuple):
    """A search for a step in (low, high) along `direction` from `origin`."""

    memory: Any
    origin: Float[Array, " size"]
    direction: Float[Array, " size"]
    value: Float[Array, ""]  # At the origin,
    slope: Float[Array, ""]  # and along the direction there.
    step: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]


def _init(params: Any) -> _Line:
    x = ravel_pytree(params)[0]
    zero = jnp.zeros((), x.dtype)
    return _Line(_DIRECTIONS.init(x), x, 0 * x, zero + jnp.inf, zero, zero, zero, zero)


def _update(updates: Any, state: Any, params: Any = None, **extras: Any) -> Any:
    (x, unravel), gradient, value = ravel_pytree(params), ravel_pytree(updates)[0], extras["value"]
    slope, rise = jnp.vdot(gradient, state.direction), value - state.value
    is_lower = (rise <= _DECREASE * state.step * state.slope) & jnp.isfinite(slope)

    uphill, memory = _DIRECTIONS.update(gradient, state.memory, x)
    bracket = jnp.array([1, 0, jnp.inf], x.dtype)
    new_line = _Line(memory, x, -uphill, value, -jnp.vdot(gradient, uphill), *bracket)

    low, high = either(is_lower, (state.step, state.high), (state.low, state.step))
    # The least of the parabola through both values, with the origin's slope.
    least = jnp.nan_to_num(-state.slope * state.step**2 / (2 * (rise - state.slope * state.step)))
    inside = jnp.clip(least, low + (high - low) / 10, (low + high) / 2)
    same_line = state._replace(step=jnp.where(high < jnp.inf, inside, 4 * low), low=low, high=high)

    line = either(is_lower & (slope >= _CURVATURE * state.slope), new_line, same_line)
    return unravel(line.origin + line.step * line.direction - x), line


LBFGS = optax.GradientTransformationExtraArgs(_init, _update)
