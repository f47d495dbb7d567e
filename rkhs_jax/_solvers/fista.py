"""Accelerated proximal gradient, in the form of an optax transformation."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Float

from .._core import xp
from .._core.control import either

_GROWTH, _BACKOFF = 1.05, 0.8  # Of the step: slow to grow, since a failed step is wasted.


class Point(NamedTuple):
    w: Array
    gradient: Array

    def beyond(self, last: "Point", reach: Array) -> "Point":
        """The move from `last` to here, extended by `reach` times itself."""
        return Point(*(new + reach * (new - old) for new, old in zip(self, last, strict=True)))


class FistaState(NamedTuple):
    accepted: Point
    lookahead: Point
    momentum: Float[Array, ""]
    step: Float[Array, ""]


class Transformation(NamedTuple):
    """As optax's `GradientTransformation`, whose import would add a twentieth to a first call."""

    init: Callable[[Array], FistaState]
    update: Callable[[Array, FistaState, Array], tuple[Array, FistaState]]


def fista(
    prox: Callable[[Array, Array], Array], scale: Array, step: Float[Array, ""]
) -> Transformation:
    """FISTA (Beck and Teboulle) with gradient restart (O'Donoghue and Candès), for a quadratic.

    `prox(w, steps)` is the penalty's proximal map. `scale` broadcasts against w and stands in for
    the Hessian's diagonal: each coordinate moves by `step / scale` times its gradient.

    The parameters are always the output of `prox`, so their zeros are exact. A quadratic's gradient
    is affine, so its value at the lookahead is extrapolated like the lookahead itself. The same
    gradients give the curvature along the last move, so the step adapts to the columns in use,
    with no Lipschitz constant and no second product.
    """

    def init(params: Any) -> FistaState:
        start = Point(params, xp.zeros_like(params))
        return FistaState(start, start, xp.zeros_like(step), step)

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Array, FistaState]:
        trial, last = Point(params, updates), state.accepted
        move = trial.w - state.lookahead.w
        length = xp.sum(scale * move * move)
        curvature = xp.sum(move * (trial.gradient - state.lookahead.gradient))
        # The scaled Hessian's trace bounds its curvature, so only rounding can fail this step.
        safe_step = 1 / params.size
        accept = (state.step * curvature <= length) | (state.step <= safe_step)

        uphill = xp.sum(scale * move * (trial.w - last.w)) < 0
        momentum = xp.where(uphill, 1, state.momentum)
        following = (1 + xp.sqrt(1 + 4 * momentum**2)) / 2
        inertia = xp.maximum(momentum - 1, 0) / following
        lookahead = trial.beyond(last, inertia)
        longer = xp.where(curvature > 0, _GROWTH * state.step, state.step)
        forward = FistaState(trial, lookahead, following, longer)

        shorter = xp.maximum(_BACKOFF * length / curvature, safe_step)
        retry = state._replace(step=shorter)
        state = either(accept, forward, retry)

        steps = state.step / scale
        return prox(state.lookahead.w - steps * state.lookahead.gradient, steps) - params, state

    return Transformation(init, update)
