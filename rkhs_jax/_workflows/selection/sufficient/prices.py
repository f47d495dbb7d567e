"""What a column must gain, in −2 log marginal likelihood, to be worth keeping."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri


class Prices(NamedTuple):
    level: float
    candidates: int
    fdr: bool

    def of(self, rank: int, choices: float | None = None) -> float:
        """The χ² quantile for the column that enters `rank`-th, as the best of `choices`.

        This is Bonferroni's threshold or, for the false discovery rate, Benjamini and Hochberg's.
        """
        share = self.level * (max(rank, 1) if self.fdr else 1) / max(choices or self.candidates, 1)
        return float(chdtri(1, min(share, 1)))

    def total(self, count: int) -> float:
        return float(np.sum([self.of(rank) for rank in range(1, count + 1)]))
