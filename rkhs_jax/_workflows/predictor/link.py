"""From fits of the target and of its root to one prediction, within what the target can be."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from ..._parts.tabular import skewness
from ..._tables.schema import Target

_SKEWED = 0.5  # The usual mark of a moderate skew.
_PRECISE = 0.01  # Of the variance, left unexplained: a simulation or a law, not a market.
_PILE, _FEWEST_IN_A_PILE = 0.02, 5  # So many rows at the very end show that it is a limit.


@dataclass(frozen=True)
class Link:
    """All in standard deviations from the target's mean."""

    low: float = -np.inf
    high: float = np.inf
    ceiling: float = np.inf  # On predictions, though not on observations.
    zero: float | None = None  # Where 0 lies, if the target's root is fitted too.
    root_share: float = 0.0
    root_variance: float = 0.0  # A mean is the square of the root's mean, plus this.

    @classmethod
    def of(cls, y: Float[np.ndarray, " n"], target: Target, plain: bool) -> "Link":
        """`plain` leaves a fit as it is, but for its sign."""
        zero, least = -target.mean / target.sd, max(_PILE * len(y), _FEWEST_IN_A_PILE)
        low, high = (
            float(end) if np.sum(y == end) >= least and not plain else far
            for end, far in ((y.min(), -np.inf), (y.max(), np.inf))
        )
        if y.min() < zero - 1e-12 * abs(zero) or skewness(y) < _SKEWED:
            return cls(low, high)
        # Half way from the least value seen to zero.
        low = max(low, float(y.min() + zero) / 2, zero)
        return cls(low, high) if plain else cls(low, high, float(y.max()), zero)

    def targets(self, y: Float[np.ndarray, " n"]) -> Float[np.ndarray, "n 2"]:
        return np.c_[y, y if self.zero is None else np.sqrt(np.maximum(y - self.zero, 0))]

    def blended(self, y: Float[np.ndarray, " n"], held_out: Float[np.ndarray, "n 2"]) -> "Link":
        """With the share of the root's fit that predicts these rows best."""
        if self.zero is None:
            return self
        variance = float(np.mean((self.targets(y) - held_out)[:, 1] ** 2))
        by_root = replace(self, root_share=1.0, root_variance=variance)
        plain, gap = self(held_out), by_root(held_out) - self(held_out)
        share = np.clip(gap @ (y - plain) / max(gap @ gap, 1e-30), 0, 1)
        link = replace(by_root, root_share=float(share))
        # Squaring a root magnifies any error past the data, so only a precise fit may go there.
        unbounded = replace(link, ceiling=np.inf)
        return unbounded if np.var(y - unbounded(held_out)) < _PRECISE * y.var() else link

    def __call__(self, fits: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, " n"]:
        by_root = (self.zero or 0) + np.maximum(fits[:, 1], 0) ** 2 + self.root_variance
        mean = fits[:, 0] + self.root_share * (by_root - fits[:, 0])
        return np.clip(mean, self.low, min(self.high, self.ceiling))

    def slopes(self, fits: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 2"]:
        mean, by_root = self(fits), 2 * self.root_share * np.maximum(fits[:, 1], 0)
        inside = (self.low < mean) & (mean < min(self.high, self.ceiling))
        return inside[:, None] * np.c_[np.full(len(fits), 1 - self.root_share), by_root]
