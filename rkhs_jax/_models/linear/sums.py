"""A tall table's loss, from sums that BLAS makes on the host, where the table lies.

There XᵀX is most of the work. BLAS forms one triangle of it; XLA would copy X twice and form both.
Sums can also be taken apart, so leaving rows out costs only a product over those rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ..._core.checks import is_traced
from ..._core.linalg import on_cpu
from .design import Data, Units
from .losses import Gram, wants_gram

_LARGE = 10**6
_LEAST_SPREAD = 1e-6  # The share of a sum of squares that subtractions must leave.


@dataclass(frozen=True)
class Sums:
    """The sparse models take this in place of X."""

    X: Float[np.ndarray, "n p"]
    Y: Float[np.ndarray, "n 1+t"]  # Ones, and then the targets less `y_origin`.
    y_origin: Float[np.ndarray, " t"]
    xx: Float[np.ndarray, "p p"]
    yx: Float[np.ndarray, "1+t p"]
    yy: Float[np.ndarray, "1+t 1+t"]

    @classmethod
    def of(cls, data: Data, lams: int) -> "Sums | None":
        """None unless they would be both quicker and accurate."""
        suits = data.features.dtype == np.float64 and data.sample_weight is None
        large = data.features.size >= _LARGE and wants_gram(data, lams)
        if is_traced(data) or not (on_cpu() and suits and large):
            return None
        X, y = np.asarray(data.features), np.asarray(data.y).reshape(len(data.y), -1)
        sample = X[:: max(1, len(X) // 200)]
        if not (100 * sample.std(0) > np.abs(sample).max(0)).all():
            return None  # Centring after the product would cancel too many digits.
        origin = y[0] + (y - y[0]).mean(0)
        Y = np.c_[np.ones(len(y)), y - origin]
        return cls(X, Y, origin, X.T @ X, Y.T @ X, Y.T @ Y)

    def without(self, rows: Int[np.ndarray, " rows"]) -> "Sums | None":
        """None if those rows hold nearly all of some column's spread."""
        X, Y = self.X[rows], self.Y[rows]
        rest = replace(self, xx=self.xx - X.T @ X, yx=self.yx - Y.T @ X, yy=self.yy - Y.T @ Y)
        totals, squares = rest._by_column()
        spread = squares - totals**2 / rest.yy[0, 0]
        return rest if (spread > _LEAST_SPREAD * self._by_column()[1]).all() else None

    def _by_column(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and sums of squares, of X's columns and the targets."""
        return np.r_[self.yx[0], self.yy[0, 1:]], np.r_[np.diag(self.xx), np.diag(self.yy)[1:]]

    def losses(self, data: Data) -> tuple[Gram, Units]:
        """What `squared_losses` gives on these rows."""
        n = self.yy[0, 0]
        H, mean, y_offset = self.xx / n, self.yx[0] / n, self.yy[0, 1:] / n
        scale = np.sqrt(np.diag(H) - mean**2) if data.standardize else np.ones_like(mean)
        slope = self.yx[1:] / n - np.outer(y_offset, mean)
        squares, y_mean = np.diag(self.yy)[1:] / n - y_offset**2, self.y_origin + y_offset
        if data.intercept:
            H -= np.outer(mean, mean)
        else:
            slope, squares = slope + np.outer(y_mean, mean), squares + y_mean**2
        if data.standardize:
            H /= np.outer(scale, scale)
        origin, y_mean = mean * data.intercept, y_mean * data.intercept
        fields: Any = squares / 2, slope / scale, np.diag(H), H
        units: Any = scale, origin, np.zeros_like(origin), y_mean, np.isfinite(mean).all()
        return Gram(*fields), Units(*units)
