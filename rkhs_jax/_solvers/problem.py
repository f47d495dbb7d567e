"""What the proximal-gradient solver needs to know of a loss and a penalty.

The unknown w has one block per entry of its first axis. A block is in the model or out as a whole.
"""

import abc
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from .._core import xp
from .._core.control import each
from .._core.frozen import Frozen
from .._core.linalg import divide, eps
from .._core.types import AnyArray

SMALL = 256  # Up to this many coefficients, factorising the Hessian costs only a few steps.
ANY_SIZE = 0  # Of a working set. The host compiles nothing, and so takes just what it needs.


def per_block(values: Array, w: Float[Array, "blocks ..."]) -> Array:
    """One value a block, shaped to broadcast against w."""
    return values.reshape(len(values), *[1] * (w.ndim - 1))


class Bounded(Frozen):
    """What the duality gap needs to know of a loss."""

    at_zero: Float[Array, ""]  # The loss at w = 0, to which the gap is relative.
    slope: Float[Array, "blocks ..."]  # Minus its gradient there.
    scale: Float[Array, " blocks"]  # The mean of H's diagonal in each block, or 1 where that is 0.

    @abc.abstractmethod
    def shrinkage_cost(self, shrink: Array, w: Array, gradient: Array) -> Float[Array, ""]:
        """The loss's part of the gap, if the dual point is the residual times `shrink`."""


class Loss(Bounded):
    """What the walk along a path needs to know too."""

    @property
    @abc.abstractmethod
    def workspace(self) -> int:
        """About how many entries of memory one lam needs."""

    @property
    def working_sizes(self) -> tuple[int, ...]:
        """The rising numbers of blocks at which a working set saves enough to be worth having."""
        return ()

    @property
    def suits_numpy(self) -> bool:
        """Whether it lies on the host, and its Newton steps gain by being there."""
        return False

    @property
    def longest_stride(self) -> int:
        """How many lams to solve before the host looks, or the blocks outside are checked."""
        return 1

    def as_compiled(self) -> "Loss":
        """The same loss, in the shapes and the place that suit many calls of one program."""
        return self


class Quadratic(Loss):
    """A least-squares loss, written as at_zero − ⟨slope, w⟩ + ⟨w, H w⟩ / 2."""

    @abc.abstractmethod
    def curvature(self, w: Array) -> Array:
        """H w."""

    @abc.abstractmethod
    def take(self, blocks: Int[Array, " size"]) -> tuple["Quadratic", Callable[[Array], Array]]:
        """The loss with every other block held at zero, and the whole H w for a stack of its w."""

    @property
    def hessian(self) -> Float[Array, "blocks blocks"] | None:
        """H, if w is a vector and H is at hand."""
        return None

    def sparse_curvature(self, w: Array) -> Array:
        """H w, for one w with many zeros, on a CPU."""
        return self.curvature(w)

    def gradient(self, w: Array) -> Array:
        return self.curvature(w) - self.slope

    def value(self, w: Array, gradient: Array) -> Float[Array, ""]:
        return xp.maximum(self.at_zero + (w * (gradient - self.slope)).sum() / 2, 0)

    def shrinkage_cost(self, shrink: Array, w: Array, gradient: Array) -> Array:
        return (1 - shrink) ** 2 * self.value(w, gradient)


class Penalty(Frozen):
    """lam Σ weight · norm(block), unless a subclass says otherwise."""

    weights: Float[Array, " blocks"]
    suits_numpy: ClassVar[bool] = False  # Whether its methods can work on the host's arrays.
    has_blocks: ClassVar[bool] = True  # Whether blocks enter one by one, so working sets apply.

    @abc.abstractmethod
    def value(self, w: Array, lam: Array) -> Float[Array, ""]: ...

    @abc.abstractmethod
    def prox(self, w: Array, lam: Array, steps: Array) -> Array: ...

    @abc.abstractmethod
    def dual_norms(self, gradient: Array) -> Float[Array, " blocks"]:
        """A block at zero stays there while this is at most its threshold."""

    @property
    def convex(self) -> bool:
        return True

    def step_scales(self, diagonal: Float[Array, " blocks"]) -> Float[Array, " blocks"]:
        """The nearest to the Hessian's diagonal that `prox` can take steps by."""
        return xp.where(diagonal > 0, diagonal, 1)

    def grid_top(self, lam_max: Array) -> Float[Array, ""]:
        return lam_max

    def ridge(self, lam: Array) -> Array | float:
        """The part of `value` that is ridge · w² / 2, which the gap counts as loss."""
        return 0.0

    def take(self, blocks: Int[AnyArray, " size"]) -> Self:
        return replace(self, weights=self.weights[blocks])

    def padded(self, size: int) -> Self:
        added = xp.ones_like(self.weights, shape=(size - len(self.weights),))
        return replace(self, weights=xp.append(self.weights, added))

    def is_valid(self) -> Bool[Array, ""]:
        """For the values that a trace hid from the checks of arguments."""
        return (self.weights >= 0).all()

    def without_crossing(self, w: Array, moved: Array) -> Array:
        """`moved`, but for the blocks that were zero or would have passed through it."""
        return xp.where(per_block((w * moved).reshape(len(w), -1).sum(1) > 0, w), moved, 0)

    def thresholds(self, lam: Array) -> Float[Array, " blocks"]:
        return xp.where(xp.isinf(self.weights), jnp.inf, lam * self.weights)

    def entry_points(self, gradient: Array) -> Float[Array, " blocks"]:
        """The lam below which each block would leave zero, were the gradient to stay as it is.

        It is infinite at a weight of 0, even for a gradient of 0.
        """
        return (self.dual_norms(gradient) + (self.weights == 0)) / self.weights

    def gap(self, loss: Bounded, w: Array, gradient: Array, lam: Array) -> Float[Array, ""]:
        """The duality gap over the loss at zero.

        The dual point is the residual, scaled until it is feasible. No scaling makes it so for the
        unpenalised blocks. They add the convexity bound ‖gradient‖ · ‖w − optimum‖, in which the
        distance is an estimate.
        """
        ridge_gradient = self.ridge(lam) * w
        smooth, unridged = (ridge_gradient * w).sum() / 2, gradient
        gradient, thresholds = gradient + ridge_gradient, self.thresholds(lam)
        free = thresholds <= 100 * eps(w) * self.dual_norms(loss.slope)
        excess, products, of_free = self.dual_norms(gradient) / thresholds, gradient * w, 0
        if not xp.on_host(free) or free.any():
            excess, products = xp.where(free, 0, excess), xp.where(per_block(free, w), 0, products)
            of_free = _unpenalised_gap(loss, w, gradient, free)
        shrink = 1 / xp.maximum(excess.max(), 1)
        gap = loss.shrinkage_cost(shrink, w, unridged) + (1 - shrink) ** 2 * smooth
        gap += self.value(w, lam) - smooth + shrink * products.sum()
        return divide(xp.maximum(gap, 0) + of_free, loss.at_zero)


class Piecewise(Penalty):
    """A penalty on a vector w that is smooth until a coefficient reaches zero."""

    is_quadratic: ClassVar[bool] = False  # Between its kinks.

    @abc.abstractmethod
    def derivatives(self, w: Array, lam: Array) -> tuple[Array, Float[Array, "blocks *blocks"]]:
        """The gradient, and the Hessian or its diagonal. They count only where w is not zero."""

    @abc.abstractmethod
    def steps_to_zero(self, w: Array, move: Array) -> Float[Array, " blocks"]:
        """How many times `move` each coefficient can go before it should stop at zero."""

    def values(self, stack: Float[Array, "stack blocks"], lam: Array) -> Float[Array, " stack"]:
        return each(lambda w: self.value(w, lam), stack)


def _unpenalised_gap(loss: Bounded, w: Array, gradient: Array, free: Array) -> Float[Array, ""]:
    free, scale = per_block(free, w), per_block(loss.scale, w)
    gradient_norm = xp.sqrt(xp.sum(xp.where(free, gradient**2 / scale, 0)))
    distance = xp.sqrt(xp.sum(xp.where(free, scale * w**2, 0))) + xp.sqrt(2 * loss.at_zero)
    return gradient_norm * distance
