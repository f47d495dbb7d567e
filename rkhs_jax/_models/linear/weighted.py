"""A penalty as the user gave it, with a weight for each feature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float

from ..._core import xp
from ..._core.callables import as_pytree
from ..._core.checks import as_weights
from ..._core.control import without_derivative
from ..._core.errors import InputError
from ..._core.programs import reachable
from ..._core.types import PenaltyLike, Tree
from ..._parts import bases, penalties
from ..._solvers.problem import Penalty, Quadratic
from .data import Data, Inputs
from .penalties import CustomPenalty, Folded, Grouped, Net


class WeightedPenalty(NamedTuple):
    """A public penalty, and a weight for each feature."""

    part: Any
    weights: Float[Array, " p"]
    given: bool
    group: np.ndarray | None = None

    @property
    def is_custom(self) -> bool:
        return self.group is None and not isinstance(self.part, penalties.Separable)

    def padded(self, size: int) -> "WeightedPenalty":
        p = len(self.weights)
        group = None if self.group is None else np.r_[self.group, p:size].astype(np.int32)
        return self._replace(
            weights=xp.append(self.weights, np.ones(size - p, self.weights.dtype)), group=group
        )

    def by_class(self, classes: int) -> "WeightedPenalty":
        """A column's group holds its coefficients of every class."""
        group = None if self.group is None else xp.repeat(self.group, classes)
        return self._replace(weights=xp.repeat(self.weights, classes), group=group)

    def is_valid(self) -> Array:
        valid = (self.weights >= 0).all()
        return (
            valid & self.part.is_in_range() if isinstance(self.part, penalties.Separable) else valid
        )

    def for_solver(self, loss: Callable[[], Quadratic]) -> Penalty:
        # An excluded column is zeroed in the loss, so any finite weight keeps it out.
        weights = xp.where(xp.isinf(self.weights), 1, self.weights)
        if self.group is not None:
            return Grouped(weights, xp.asarray(self.group), len(weights))
        if self.is_custom:
            return CustomPenalty.for_loss(self.part, loss())
        if not self.part.convex:
            return Folded(weights, self.part)
        return Net(weights, self.part, xp.asarray(self.part.l1_ratio, weights.dtype))


def as_weighted(penalty: PenaltyLike, weights: Any, data: Data, inputs: Inputs) -> WeightedPenalty:
    p, dtype, given = data.features.shape[1], data.features.dtype, weights is not None
    if isinstance(penalty, penalties.Group):
        group = _over_features(np.array(penalty.ranks, np.int32), p, inputs)
        sizes = np.bincount(group)
        weights = weights if given else np.sqrt(sizes)
        weights = as_weights(weights, "penalty_weights", len(sizes), "group", dtype)
        return WeightedPenalty(None, reachable(weights)[group], given, group)
    penalties.check_penalty(penalty)
    weights = as_weights(weights if given else np.ones(p), "penalty_weights", p, "column", dtype)
    if isinstance(penalty, penalties.Separable):
        return WeightedPenalty(penalty, weights, given)
    if given:
        raise InputError("penalty_weights needs one of rk.penalties; put the weights in your own.")
    return WeightedPenalty(as_pytree(penalty), weights, given)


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


def as_constants(inputs: Tree) -> Tree:
    """Differentiating a sparse model's inputs raises."""
    arrays, rest = eqx.partition(inputs, eqx.is_array)
    refusal = "Iterative models have no derivative. rk.glm, rk.ridge and rk.kernel_ridge do."
    return eqx.combine(without_derivative(arrays, refusal), rest)
