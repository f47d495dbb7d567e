"""A family with its rows: the mean loss as a function of the linear predictors."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float

from .._core import weights, xp
from .._core.frozen import Frozen
from .._core.linalg import divide, dot, eps, softmax, sqrt
from .._parts.families import Cox, KnownFamily, Multinomial
from .curvature import Independent, RowCurvature, Softmax
from .risk_sets import AmongRisks, RiskSets


class Observed(NamedTuple):
    """It travels as one array, so that whatever pads, splits or shards y does so to all three."""

    offset: Float[Array, "n k"]
    stratum: Float[Array, "n 1"]
    y: Float[Array, "n t"]

    @classmethod
    def unpacked(cls, packed: Float[Array, "n _"], family: KnownFamily) -> "Observed":
        k = family._width
        return cls(packed[:, :k], packed[:, k : k + 1], packed[:, k + 1 :])

    def packed(self) -> Float[Array, "n _"]:
        return xp.concatenate(self, 1)


class Slopes(NamedTuple):
    gradient: Float[Array, "n k"]
    curvature: RowCurvature

    def pearson(self, residual: Float[Array, "n k"] | None = None) -> Float[Array, ""]:
        """Σ residual² / curvature, by default of the gradient."""
        residual = self.gradient if residual is None else residual
        return (residual * divide(residual, self.curvature.diagonal)).sum()


class Response(Frozen):
    """Its predictors leave out the offset and `level`, so that zero is a good place to start."""

    family: KnownFamily
    y: Float[Array, "n t"]
    offset: Float[Array, "n k"]
    share: Float[Array, " n"]
    rows: Float[Array, ""]
    level: Float[Array, " k"]
    valid: Bool[Array, ""]

    @staticmethod
    def of(family: KnownFamily, packed: Array, given: weights.Weights, centred: bool) -> "Response":
        """`centred` says that a constant may be added to the predictors."""
        valid = xp.isfinite(packed).all() & weights.are_valid(given)
        offset, stratum, y = Observed.unpacked(weights.present_rows(packed, given), family)
        valid &= family._allows(y).all()
        share, rows = weights.shares(given, y), weights.total(given, y)
        level = xp.zeros_like(offset[0])
        if centred:
            level = family._start(*xp.stop_gradient((y, offset, share)))
        offset, valid = offset + level, valid & xp.isfinite(level).all()
        if family._is_location:
            y, offset = y - offset, xp.zeros_like(offset)
        fields = family, y, offset, share, rows, level
        if isinstance(family, Cox):
            sets = RiskSets.of(y[:, 0], y[:, 1], stratum[:, 0], share * rows)
            return PartialLikelihood(*fields, valid & (sets.events > 0).any(), sets)
        return (_Classes if isinstance(family, Multinomial) else Response)(*fields, valid)

    def losses(self, eta: Float[Array, "n k"]) -> Float[Array, " n"]:
        """Half of each row's deviance, times its share."""
        return self.share * self.family._losses(self._whole(eta), self.y)

    def value(self, eta: Float[Array, "n k"]) -> Float[Array, ""]:
        return self.losses(eta).sum()

    def slopes(self, eta: Float[Array, "n k"], damping: Array | float = 0.0) -> Slopes:
        """Where the loss is straight or concave, `damping` times a secant stands for its bend."""
        eta, share = self._whole(eta), self.share[:, None]
        slope, bend = self.family._derivatives(eta, self.y)
        if not (xp.on_host(bend) and bend.min() > 0):
            secant = abs(divide(slope, eta - self.y[:, :1]))
            bend = xp.where(bend > 0, bend, damping * secant)
        return Slopes(share * slope, Independent(share * bend))

    def scores(self, eta: Float[Array, "n k"], change: Float[Array, "n k"]) -> Float[Array, " n"]:
        """Each row's part of the loss's slope along `change`, which is linear in its weight."""
        return (self.slopes(eta).gradient * change).sum(1)

    def at_start(self) -> Slopes:
        return self.slopes(xp.zeros_like(self.offset), 1.0)

    def size(self, start: Slopes) -> Float[Array, ""]:
        """What tolerances are relative to: the loss at the start, where `start` was taken."""
        bend = start.curvature.diagonal.sum()
        if self.family._is_own:  # Its loss may hold any constant.
            return self.unit(start) ** 2 * bend / 2
        rounding = 0 if self.family._is_location else 1e4 * eps(bend) * bend
        return xp.maximum(self.value(xp.zeros_like(self.offset)), rounding)

    def unit(self, start: Slopes) -> Float[Array, ""]:
        """A change in a predictor that its row would feel."""
        if not (self.family._is_location or self.family._is_own):
            return xp.ones_like(self.rows)
        slopes = divide(start.gradient[:, 0], self.share * start.curvature.diagonal.sum())
        return sqrt(dot(self.share, slopes**2))

    def typical_curvature(self) -> Float[Array, ""]:
        """A row's, at the start. A penalty has to be set against this."""
        return xp.stop_gradient(self.at_start().curvature.diagonal.sum(0).mean())

    def identified(self, w: Float[Array, "m k"]) -> Float[Array, "m k"]:
        """Less any part that moves the predictors and not the loss."""
        return w

    def _whole(self, eta: Array) -> Array:
        if xp.on_host(self.share) and self.share.min() > 0:
            return eta + self.offset
        return xp.where(self.share[:, None] > 0, eta + self.offset, 0)


class _Classes(Response):
    def slopes(self, eta: Array, damping: Array | float = 0.0) -> Slopes:
        p, share = softmax(self._whole(eta)), self.share[:, None]
        is_own = self.y == np.arange(p.shape[1])
        others = xp.where(is_own, 0, p)  # Their sum keeps the digits that 1 − p would lose.
        gradient = xp.where(is_own, -others.sum(1, keepdims=True), p)
        return Slopes(share * gradient, Softmax(share * p * (1 - p), share, p))

    def identified(self, w: Array) -> Array:
        return w - w.mean(1, keepdims=True)


class PartialLikelihood(Response):
    """Cox's, in which each row's loss depends on the others that are at risk."""

    sets: RiskSets

    def losses(self, eta: Array) -> Array:
        return self.sets.at(self._whole(eta)[:, 0]).losses() / self.rows

    def slopes(self, eta: Array, damping: Array | float = 0.0) -> Slopes:
        sets, risks = self.sets, self.sets.at(self._whole(eta)[:, 0])
        tied_share = sets.tied_weight / self.rows
        due = risks.shared_out(tied_share)
        gradient = due - sets.events / self.rows
        curvature = AmongRisks(due[sets.place, None], risks, tied_share)
        return Slopes(gradient[sets.place, None], curvature)

    def scores(self, eta: Array, change: Array) -> Array:
        risks = self.sets.at(self._whole(eta)[:, 0])
        return -risks.score_residuals(change[self.sets.order, 0])[self.sets.place] / self.rows

    def size(self, start: Slopes) -> Array:
        """The share of rows with an event, since a partial likelihood has no natural zero."""
        return self.sets.events.sum() / self.rows
