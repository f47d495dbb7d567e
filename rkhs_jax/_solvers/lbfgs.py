"""L-BFGS as an optax transformation that needs only one value and gradient for each update.

optax's own line searches call the function inside the update, so it must be one compiled program.
This one spreads its search over the updates, so the host can run it, and compile only the function.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from .._core import xp
from .._core.control import either
from .._core.linalg import divide, dot, sqrt
from .._core.triangular import solve_lower

_DECREASE, _CURVATURE = 1e-3, 0.9  # Wolfe's conditions (Nocedal and Wright 2006, section 3.1).
_MEMORY = 30  # Steps. They cost nothing beside a likelihood.

Vector = Float[Array, " size"]


class _Line(NamedTuple):
    """A search for a step in (low, high) along `direction` from `origin`."""

    moves: Float[Array, "memory size"]  # The latest first, and zeros where there are none yet.
    changes: Float[Array, "memory size"]  # Of the gradient, over each of those moves.
    origin: Vector
    direction: Vector
    value: Float[Array, ""]  # At the origin,
    gradient: Vector  # as this is.
    step: Float[Array, ""]
    low: Float[Array, ""]
    high: Float[Array, ""]


def _quasi_newton_direction(S: Array, Y: Array, gradient: Vector) -> Vector:
    """The two-loop recursion, as two triangular solves (Byrd, Nocedal and Schnabel 1994)."""
    curvatures = (S * Y).sum(1)
    lower = xp.tril(dot(S, Y.T)) + xp.diag(curvatures == 0)
    first_scale = 1 / xp.maximum(sqrt(dot(gradient, gradient)), 1)
    scale = xp.where(curvatures[0] > 0, divide(curvatures[0], dot(Y[0], Y[0])), first_scale)
    alpha = solve_lower(lower, dot(S, gradient))
    rest = scale * (gradient - dot(alpha, Y))
    return -rest - dot(solve_lower(lower, curvatures * alpha - dot(Y, rest), transposed=True), S)


def _flat(tree: Any) -> Vector:
    return xp.hstack([leaf.ravel() for leaf in jax.tree.leaves(tree)])


def _init(params: Any) -> _Line:
    x = _flat(params)
    none, zero = xp.zeros_like(x, shape=(_MEMORY, len(x))), xp.zeros_like(x[0])
    return _Line(none, none, x, 0 * x, zero + np.inf, 0 * x, zero, zero, zero)


def _update(updates: Any, state: Any, params: Any = None, **extras: Any) -> Any:
    x, gradient, value = _flat(params), _flat(updates), extras["value"]
    first_slope, slope = dot(state.gradient, state.direction), dot(gradient, state.direction)
    rise, foreseen = value - state.value, state.step * first_slope
    is_lower = (rise <= _DECREASE * foreseen) & xp.isfinite(slope)

    moves = xp.vstack([x - state.origin, state.moves[:-1]])
    changes = xp.vstack([gradient - state.gradient, state.changes[:-1]])
    direction, zero = _quasi_newton_direction(moves, changes, gradient), xp.zeros_like(value)
    new_line = _Line(moves, changes, x, direction, value, gradient, zero + 1, zero, zero + np.inf)

    low, high = either(is_lower, (state.step, state.high), (state.low, state.step))
    # The least of the parabola through both values, with the origin's slope.
    least = xp.nan_to_num(-foreseen * state.step / (2 * (rise - foreseen)))
    inside = xp.clip(least, low + (high - low) / 10, (low + high) / 2)
    same_line = state._replace(step=xp.where(high < np.inf, inside, 4 * low), low=low, high=high)

    line = either(is_lower & (slope >= _CURVATURE * first_slope), new_line, same_line)
    leaves, structure = jax.tree.flatten(params)
    edges = np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int)
    parts = structure.unflatten(xp.split(line.origin + line.step * line.direction - x, edges))
    return jax.tree.map(lambda part, like: part.reshape(like.shape), parts, params), line


LBFGS = optax.GradientTransformationExtraArgs(_init, _update)
