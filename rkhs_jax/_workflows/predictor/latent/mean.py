"""The mean of classes, counts or a hazard, at any rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from ...._tables.outcomes import Outcome
from ..expansion import Expansion, Patched
from .calibration import Calibration


class Member(NamedTuple):
    share: float
    fits: Expansion | Patched | None  # None if no column is used.
    calibration: Calibration

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n k"]:
        if self.fits is None or not len(X):
            return self.calibration(np.zeros((len(X), len(self.calibration.base))))
        return self.calibration(self.fits(X))

    def slopes(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n width k"]:
        if self.fits is None or not len(X):
            return np.zeros((*X.shape, len(self.calibration.base)))
        return np.stack([self.fits.slopes(X, w) for w in self.calibration.slopes(self.fits(X))], 2)


@dataclass(frozen=True)
class LatentMean:
    """A weighted average of one or two calibrated processes."""

    members: tuple[Member, ...]

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n k"]:
        return np.sum([member.share * member(X) for member in self.members], 0)

    def slopes(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n width k"]:
        return np.sum([member.share * member.slopes(X) for member in self.members], 0)


@dataclass(frozen=True)
class Standardised:
    """The mean in standard deviations of its target, or else the log hazard."""

    mean: LatentMean
    outcome: Outcome

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.mean(X) / self._unit if self.outcome.event is None else np.log(self.mean(X))

    def slopes(self, X: np.ndarray) -> np.ndarray:
        return self.mean.slopes(X) / (
            self._unit if self.outcome.event is None else self.mean(X)[:, None]
        )

    @property
    def _unit(self) -> float:
        y, exposure = self.outcome.y, self.outcome.exposure
        if self.outcome.classes:
            base = self.mean.members[0].calibration.base
            return float(np.sqrt(base @ (1 - base)))
        return float(y.std() or 1) / (1 if exposure is None else float(exposure.mean()))
