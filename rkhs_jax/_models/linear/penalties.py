"""The public penalties with their weights, as the iterative solver needs them."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.callables import unwrapped
from ..._core.frozen import static
from ..._core.linalg import divide, sqrt
from ..._core.programs import compiled
from ..._core.types import AnyArray
from ..._parts import penalties
from ..._solvers.problem import Loss, Penalty, Piecewise, Quadratic

_POWER_STEPS = 20  # They only set a first step size, which the solver adapts.


class Coordinatewise(Piecewise):
    part: penalties.Separable

    def value(self, w: Array, lam: Array) -> Array:
        return self.part.value(w, lam * self.weights)

    def prox(self, w: Array, lam: Array, steps: Array) -> Array:
        return self.part.prox(w, lam * self.weights, steps)

    def dual_norms(self, gradient: Array) -> Array:
        return xp.abs(gradient)

    def steps_to_zero(self, w: Array, move: Array) -> Array:
        return xp.where(w * move < 0, -w / move, jnp.inf)


class Net(Coordinatewise):
    """The elastic net is a LASSO whose loss has a ridge term."""

    l1_ratio: Float[Array, ""]
    suits_numpy = is_quadratic = True

    def value(self, w: Array, lam: Array) -> Array:
        return penalties.net_cost(abs(w), lam * self.weights, self.l1_ratio).sum(-1)

    def values(self, stack: Array, lam: Array) -> Array:
        return self.value(stack, lam)

    def prox(self, w: Array, lam: Array, steps: Array) -> Array:
        size = penalties.net_shrink(abs(w), steps * (lam * self.weights), self.l1_ratio)
        return xp.where(size == 0, 0, xp.sign(w) * size)

    def derivatives(self, w: Array, lam: Array) -> tuple[Array, Array]:
        return self.thresholds(lam) * xp.sign(w) + self.ridge(lam) * w, self.ridge(lam)

    def thresholds(self, lam: Array) -> Array:
        return lam * self.l1_ratio * self.weights

    def ridge(self, lam: Array) -> Array:
        return lam * (1 - self.l1_ratio) * self.weights

    def entry_points(self, gradient: Array) -> Array:
        return super().entry_points(gradient) / xp.maximum(self.l1_ratio, 1e-16)

    def grid_top(self, lam_max: Array) -> Array:
        # Near pure ridge lam_max runs off to infinity, so start where glmnet does.
        return lam_max * xp.clip(1000 * self.l1_ratio, 1e-13, 1)


class Folded(Coordinatewise):
    @property
    def convex(self) -> bool:
        return False

    def derivatives(self, w: Array, lam: Array) -> tuple[Array, Array]:
        return jax.jvp(jax.grad(lambda w: self.value(w, lam)), (w,), (jnp.ones_like(w),))

    def gap(self, loss: Loss, w: Array, gradient: Array, lam: Array) -> Array:
        """The worst miss of an optimality condition, as a correlation with the target."""
        inside = gradient + jax.grad(self.value)(w, lam)
        miss = jnp.where(w == 0, jnp.abs(gradient) - self.thresholds(lam), jnp.abs(inside))
        return divide(jnp.maximum(miss / jnp.sqrt(loss.scale), 0).max(), sqrt(2 * loss.at_zero))


class Grouped(Piecewise):
    """Each coordinate is a block that knows its group, so that groups may have any sizes."""

    group: Int[Array, " p"]
    count: int = static()
    suits_numpy = True

    def _totals(self, values: Array) -> Float[Array, " p"]:
        return xp.segment_sum(values, self.group, self.count)[self.group]

    def dual_norms(self, gradient: Array) -> Array:
        return sqrt(self._totals(gradient**2))

    def value(self, w: Array, lam: Array) -> Array:
        return lam * xp.sum(self.weights * divide(w**2, self.dual_norms(w)))

    def prox(self, w: Array, lam: Array, steps: Array) -> Array:
        norms = self.dual_norms(w)
        left = norms - steps * self.thresholds(lam)
        return xp.where(left <= 0, 0, w * divide(left, norms))

    def step_scales(self, diagonal: Array) -> Array:
        return super().step_scales(self._totals(diagonal) / self._totals(xp.ones_like(diagonal)))

    def take(self, blocks: AnyArray) -> "Grouped":
        return Grouped(self.weights[blocks], self.group[blocks], self.count)

    def derivatives(self, w: Array, lam: Array) -> tuple[Array, Array]:
        norms, thresholds = self.dual_norms(w), self.thresholds(lam)
        direction = divide(w, norms)
        radial = (self.group[:, None] == self.group) * xp.outer(direction, direction)
        across = xp.diag(xp.ones_like(w)) - radial
        return thresholds * direction, divide(thresholds, norms)[:, None] * across

    def steps_to_zero(self, w: Array, move: Array) -> Array:
        inward = -self._totals(w * move)
        return xp.where((inward > 0) & (self.weights > 0), self._totals(w**2) / inward, jnp.inf)


class CustomPenalty(Penalty):
    """A user's own. It sees the whole of w, and one step for all coordinates."""

    part: Any
    probe: Float[Array, ""]  # A step that is shorter than any the solver takes.
    has_blocks = False

    @classmethod
    def for_loss(cls, part: Any, loss: Quadratic) -> "CustomPenalty":
        return cls(xp.ones_like(loss.scale), part, _short_step(loss))

    @property
    def convex(self) -> bool:
        return bool(getattr(unwrapped(self.part), "convex", False))

    def value(self, w: Array, lam: Array) -> Array:
        return jnp.sum(unwrapped(self.part).value(w, lam)).astype(w.dtype)

    def prox(self, w: Array, lam: Array, steps: Array) -> Array:
        return jnp.asarray(unwrapped(self.part).prox(w, lam, steps.max()), w.dtype)

    def dual_norms(self, gradient: Array) -> Array:
        lam_max = getattr(unwrapped(self.part), "lam_max", lambda _: jnp.inf)
        return jnp.full_like(gradient, lam_max(jnp.asarray(gradient)))

    def step_scales(self, diagonal: Array) -> Array:
        return super().step_scales(xp.full_like(diagonal, diagonal.mean()))

    def gap(self, loss: Loss, w: Array, gradient: Array, lam: Array) -> Array:
        """How far a proximal step moves w, beside how far the first one could."""
        move = self.prox(w - self.probe * gradient, lam, self.probe) - w
        first = jnp.abs(loss.slope).max()
        return jnp.abs(move).max() / self.probe / jnp.where(first > 0, first, 1)


@compiled
def _short_step(loss: Quadratic) -> Float[Array, ""]:
    def multiply(_: Array, v: Array) -> Array:
        return loss.curvature(divide(v, jnp.linalg.norm(v)))

    start = jnp.cos(jnp.arange(len(loss.scale), dtype=loss.scale.dtype))
    largest = jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, multiply, start))
    return 0.5 / jnp.where(largest > 0, largest, 1)
