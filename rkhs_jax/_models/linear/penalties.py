"""The public penalties with their weights, as the iterative solver needs them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.callables import as_pytree, unwrapped
from ..._core.checks import as_float, as_weights
from ..._core.errors import InputError
from ..._core.frozen import static
from ..._core.linalg import divide, sqrt
from ..._core.programs import compiled, reachable
from ..._core.types import AnyArray, PenaltyLike
from ..._parts import bases, penalties
from ..._solvers.problem import Bounded, Penalty, Piecewise, Quadratic
from .data import Inputs

_POWER_STEPS = 20  # They only set a first step size, which the solver adapts.


class Coordinatewise(Piecewise):
    def dual_norms(self, gradient: Array) -> Array:
        return abs(gradient)

    def without_crossing(self, w: Array, moved: Array) -> Array:
        return xp.where(w * moved > 0, moved, 0)

    def steps_to_zero(self, w: Array, move: Array) -> Array:
        return xp.where(w * move < 0, -w / move, jnp.inf)


class Net(Coordinatewise):
    """The elastic net is a LASSO whose loss has a ridge term."""

    l1_ratio: Float[Array, ""]
    suits_numpy = is_quadratic = True

    def is_valid(self) -> Array:
        return super().is_valid() & penalties.ElasticNet._allows(self.l1_ratio)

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
    """SCAD or MCP."""

    part: penalties.Separable

    @property
    def convex(self) -> bool:
        return False

    def is_valid(self) -> Array:
        return super().is_valid() & self.part._allows(*jax.tree.leaves(self.part))

    def value(self, w: Array, lam: Array) -> Array:
        return self.part.value(w, lam * self.weights)

    def prox(self, w: Array, lam: Array, steps: Array) -> Array:
        return self.part.prox(w, lam * self.weights, steps)

    def derivatives(self, w: Array, lam: Array) -> tuple[Array, Array]:
        return jax.jvp(jax.grad(lambda w: self.value(w, lam)), (w,), (jnp.ones_like(w),))

    def gap(self, loss: Bounded, w: Array, gradient: Array, lam: Array) -> Array:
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
        if not xp.on_host(self.group, blocks):
            return Grouped(self.weights[blocks], self.group[blocks], self.count)
        group: Any = np.unique(self.group[blocks], return_inverse=True)[1].astype(np.int32)
        return Grouped(self.weights[blocks], group, len(group))

    def padded(self, size: int) -> "Grouped":
        group: Any = np.r_[self.group, len(self.group) : size].astype(np.int32)
        return Grouped(super().padded(size).weights, group, size)

    def derivatives(self, w: Array, lam: Array) -> tuple[Array, Array]:
        norms, thresholds = self.dual_norms(w), self.thresholds(lam)
        direction = divide(w, norms)
        radial = (self.group[:, None] == self.group) * xp.outer(direction, direction)
        across = xp.diag(xp.ones_like(w)) - radial
        return thresholds * direction, divide(thresholds, norms)[:, None] * across

    def without_crossing(self, w: Array, moved: Array) -> Array:
        return xp.where((w != 0) & (self.steps_to_zero(w, moved - w) > 1), moved, 0)

    def steps_to_zero(self, w: Array, move: Array) -> Array:
        inward = -self._totals(w * move)
        return xp.where((inward > 0) & (self.weights > 0), self._totals(w**2) / inward, jnp.inf)


class CustomPenalty(Penalty):
    """A user's own. It sees the whole of w, and one step for all coordinates."""

    part: Any
    probe: Any = None  # From `short_step`.
    has_blocks = False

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

    def gap(self, loss: Bounded, w: Array, gradient: Array, lam: Array) -> Array:
        """How far a proximal step moves w, beside how far the first one could."""
        move = self.prox(w - self.probe * gradient, lam, self.probe) - w
        first = jnp.abs(loss.slope).max()
        return jnp.abs(move).max() / self.probe / jnp.where(first > 0, first, 1)


@compiled
def short_step(loss: Quadratic) -> Float[Array, ""]:
    """Half the reciprocal of the Hessian's largest eigenvalue, by the power method."""

    def multiply(_: Array, v: Array) -> Array:
        return loss.curvature(divide(v, jnp.linalg.norm(v)))

    start = jnp.cos(jnp.arange(len(loss.scale), dtype=loss.scale.dtype))
    largest = jnp.linalg.norm(jax.lax.fori_loop(0, _POWER_STEPS, multiply, start))
    return 0.5 / jnp.where(largest > 0, largest, 1)


def as_penalty(penalty: PenaltyLike, weights: Any, inputs: Inputs, dtype: Any) -> Penalty:
    """With a weight for each feature."""
    p, given = inputs.shape[1], weights is not None
    if isinstance(penalty, penalties.Group):
        group: Any = _over_features(np.array(penalty.ranks, np.int32), p, inputs)
        sizes = np.bincount(group)
        weights = weights if given else np.sqrt(sizes)
        weights = as_weights(weights, "penalty_weights", len(sizes), "group", dtype)
        return Grouped(reachable(weights)[group], group, p)
    penalties.check_penalty(penalty)
    weights = as_weights(weights if given else np.ones(p), "penalty_weights", p, "column", dtype)
    if isinstance(penalty, penalties.ElasticNet):
        return Net(weights, as_float(penalty.l1_ratio, "l1_ratio", dtype))
    if isinstance(penalty, penalties.Separable):
        return Folded(weights, penalty)
    if given:
        raise InputError("penalty_weights needs one of rk.penalties; put the weights in your own.")
    return CustomPenalty(weights, as_pytree(penalty))


def _over_features(group: np.ndarray, p: int, inputs: Inputs) -> np.ndarray:
    """Labels may be given for the raw columns, if each feature comes from one of them."""
    if len(group) == p:
        return group
    basis = inputs.basis
    owners = basis.feature_owners(inputs.columns) if isinstance(basis, bases.Basis) else None
    if owners is not None and len(group) == inputs.columns:
        return group[owners]
    of = "column" if inputs.basis is None else "feature of this basis"
    raise InputError(f"groups needs one label per {of}, {p} in all; got {len(group)}.")
