"""The accelerated proximal gradient step, and the optax transformation that is made of it.

The solver calls `fista_step` itself, since importing optax would add 0.1 s to a first fit.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Float, PyTree

from .._core import xp
from .._core.checks import as_float, as_positive, require
from .._core.control import either
from .._core.errors import InputError
from .._core.types import PenaltyLike
from .._parts.penalties import check_penalty

if TYPE_CHECKING:
    import optax

Prox = Callable[[Array, Array], Array]
_GROWTH, _BACKOFF = 1.05, 0.8  # Of the step: slow to grow, since a failed step is wasted.
_DEEPEST_CUT = 0.1  # Far along a step, a loss such as Poisson's bends far more than it does here.


class Point(NamedTuple):
    w: Array
    gradient: Array


def beyond(point: Any, last: Any, reach: Array) -> Any:
    """point + reach · (point − last), in each field of two named tuples."""
    return point._make(new + reach * (new - old) for new, old in zip(point, last, strict=True))


class FistaState(NamedTuple):
    accepted: Point
    lookahead: Point
    momentum: Float[Array, ""]  # 0 until a point is accepted.
    step: Float[Array, ""]

    @classmethod
    def at(cls, w: Array, step: Float[Array, ""]) -> "FistaState":
        start = Point(w, xp.zeros_like(w))
        return cls(start, start, xp.zeros_like(step), step)


def fista_step(
    prox: Prox, scale: Any, trial: Point, state: FistaState, *, quadratic: bool
) -> tuple[Array, FistaState]:
    """FISTA (Beck and Teboulle) with gradient restart (O'Donoghue and Candès): the next w.

    `trial` is the last output, with the loss's gradient there. The gradient at the lookahead is
    extrapolated like the lookahead itself, and the two give the curvature along the last move. So
    the step size adapts with no Lipschitz constant and no second gradient.

    That is exact for a `quadratic`. Otherwise a trial stands only if its subgradient shows it to be
    no worse than the last, and is else replaced by a plain proximal step from there.
    """
    last, move = state.accepted, trial.w - state.lookahead.w
    change, progress = trial.gradient - state.lookahead.gradient, trial.w - last.w
    length, curvature = (scale * move * move).sum(), (move * change).sum()
    descent, is_short = (scale * move * progress).sum(), state.step * curvature <= length
    if quadratic:
        # The scaled Hessian's trace bounds its curvature, so only rounding can fail this step.
        shortest = 1 / trial.w.size
        accept, retry = is_short | (state.step <= shortest), state
    else:
        shortest = _DEEPEST_CUT * state.step
        is_better = is_short & (state.step * (change * progress).sum() <= descent)
        accept = xp.isfinite(curvature) & (is_better | (state.momentum == 0))
        retry = state._replace(lookahead=last, momentum=xp.minimum(state.momentum, 1))

    momentum = xp.where(descent < 0, 1, state.momentum)
    following = (1 + xp.sqrt(1 + 4 * momentum**2)) / 2
    lookahead = beyond(trial, last, xp.maximum(momentum - 1, 0) / following)
    longer = xp.where(curvature > 0, _GROWTH * state.step, state.step)
    shorter = xp.where(is_short, state.step, xp.fmax(_BACKOFF * length / curvature, shortest))
    forward = FistaState(trial, lookahead, following, longer)
    state = either(accept, forward, retry._replace(step=shorter))
    steps = state.step / scale
    return prox(state.lookahead.w - steps * state.lookahead.gradient, steps), state


def fista(prox: Prox, scale: ArrayLike, step: ArrayLike) -> "optax.GradientTransformation":
    """`fista_step` for any smooth convex loss, on the parameters flattened into one vector w.

    `prox(w, steps)` is the penalty's proximal map. `scale` broadcasts against w and stands in for
    the Hessian's diagonal: each coordinate moves by `step / scale` times its gradient.
    """
    import optax

    def init(params: PyTree) -> FistaState:
        w = ravel_pytree(params)[0]
        return FistaState.at(w, jnp.asarray(step, w.dtype))

    def update(updates: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, FistaState]:
        if params is None:
            raise InputError("A proximal step needs the parameters: update(grads, state, params).")
        w, unflatten = ravel_pytree(params)
        trial = Point(w, ravel_pytree(updates)[0].astype(w.dtype))
        moved, state = fista_step(prox, jnp.asarray(scale, w.dtype), trial, state, quadratic=False)
        return unflatten(moved.astype(w.dtype) - w), state

    return optax.GradientTransformation(init, update)


def proximal_gradient(
    penalty: PenaltyLike, lam: ArrayLike, *, step: ArrayLike = 1.0
) -> "optax.GradientTransformation":
    """An optax optimiser for loss(w) + penalty.value(w, lam), by FISTA with an adaptive step.

    Give `update` the gradient of the smooth loss alone, over all the rows, and the parameters.
    After `optax.apply_updates` their zeros are exact.

    Args:
        penalty: One of `rk.penalties`, or your own. Its w is all the parameters, flattened as by
            `jax.flatten_util.ravel_pytree`.
        lam: A number. With `L1`, `ElasticNet`, `SCAD` or `MCP` it may have one for each entry of
            w, so that a 0 leaves an intercept unpenalised.
        step: The first step size. It shrinks at once if it is too long, and else grows by 5%.
    """
    check_penalty(penalty)
    lams = as_float(lam, "lam")
    require(lams, lambda v: (v >= 0) & (v < jnp.inf), "lam must be finite and not negative")
    return fista(lambda w, size: penalty.prox(w, lams, size), 1, as_positive(step, "step", None))
