"""Whether a variable is needed, given some others, by either of two tests.

The F tests of its effects use all the rows, and are the more powerful for simple effects. The
likelihood ratio of the kernels with and without it needs no guess at the effect's form.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from .conditional import Conditional, Test
from .design import Variables, excess_kurtosis, with_, without
from .effects import MARGIN, SHORTLIST, TESTED, ranked
from .evidence import Scorer

_TAILS = 3  # How fast the threshold rises with kurtosis; it keeps the level on heavy-tailed noise.
# Of the level. The F tests get the rest. They overlap, so a false column uses about 0.7 in all.
_OF_LIKELIHOOD = 0.25


class Thresholds(NamedTuple):
    """Bonferroni's correction for so many `candidates` or, with `fdr`, Benjamini and Hochberg's."""

    level: float
    candidates: int
    fdr: bool

    def level_at(self, rank: int) -> float:
        """The level, over all the candidates, for the variable that enters `rank`-th."""
        return self.level * (max(rank, 1) if self.fdr else 1)

    def at(self, rank: int) -> float:
        """The χ²₁ quantile by which that variable must lower the deviance."""
        return float(chdtri(1, min(self.level_at(rank) / max(self.candidates, 1), 1)))

    def total(self, count: int) -> float:
        return math.fsum(self.at(rank) for rank in range(1, count + 1))

    def share(self, share: float) -> "Thresholds":
        return self._replace(level=share * self.level)


class Criteria:
    """The variables `keep` are in every set, and are never tested."""

    def __init__(self, scorer: Scorer, thresholds: Thresholds, keep: Variables) -> None:
        self.scorer, self.design, self.y = scorer, scorer.design, scorer.y
        self.thresholds, self.keep = thresholds, keep
        self.tests: dict[tuple[Variables, int], Test] = {}
        self.model = lru_cache(2)(self._model_of)

    def _model_of(self, variables: Variables) -> Conditional:
        return Conditional(self.design, self.y, self.scorer[variables], self.thresholds.fdr)

    def log_level(self, size: int) -> float:
        """For the F tests of a variable in a set of this size."""
        # For a first column the likelihood finds little that the tests do not, so they get more.
        share = 1 - _OF_LIKELIHOOD * (0.4 if size == 1 else 1)
        return math.log(share * self.thresholds.level_at(size - len(self.keep)))

    def penalty(self, variables: Variables) -> float:
        return self.thresholds.share(_OF_LIKELIHOOD).total(len(variables) - len(self.keep))

    def penalised_deviance(self, variables: Variables) -> float:
        return self.scorer[variables].deviance + self.penalty(variables)

    def fits_better(self, larger: Variables, smaller: Variables) -> bool:
        """The likelihood ratio test, which a few extreme rows alone cannot pass."""
        whole, less = self.scorer[larger], self.scorer[smaller]
        threshold = self.penalty(larger) - self.penalty(smaller)
        # The χ² quantile assumes normal noise. With long tails, chance gains are larger.
        kurtosis = np.clip(excess_kurtosis(less.residuals), 0, 10)
        for_tails = threshold * _TAILS * kurtosis / len(less.residuals) ** 0.5
        if less.deviance - whole.deviance < threshold + for_tails:
            return False
        # A likelihood also gains by widening its variance on the right rows, so the errors must
        # fall too, and not on two rows alone. Those of dependent rows need not: a row's own
        # subject or its neighbours in time predict it.
        gains = np.sort(less.residuals**2 - whole.residuals**2)[:-2]
        fall = gains.sum() / max(np.mean(less.residuals**2), 1e-300)
        return bool(self.design.dependence) or fall >= min(for_tails, threshold / 2)

    def test(self, given: Variables, variable: int) -> Test:
        """The F test of the variable's most significant effect."""
        if (given, variable) not in self.tests:
            model = self.model(given)
            candidates = ranked(model.screen().singly(variable), TESTED, SHORTLIST)
            close = [each for each in candidates if each.log_p < candidates[0].log_p + 2 * MARGIN]
            best = min(map(model.test, close), key=lambda test: test.log_p)
            self.tests[given, variable] = best._replace(directions=best.directions[:0].copy())
        return self.tests[given, variable]

    def swaps(self, best: Variables) -> dict[tuple[int, int], float]:
        """The fall in deviance from exchanging `old` for a `new` variable that is like it."""
        pairs = []
        for old in without(best, *self.keep):
            fit, alike = self.scorer[best], self.design.look_alikes(old, best)
            start = fit._replace(scales=fit.scales | dict.fromkeys(alike, fit.scales[old]))
            self.scorer.fit([with_(without(best, old), new) for new in alike], start)
            pairs += [(old, new) for new in alike]
        return {pair: self._gain_by_swap(best, *pair) for pair in pairs}

    def _gain_by_swap(self, best: Variables, old: int, new: int) -> float:
        rest = without(best, old)
        if self.fits_better(best, rest):
            return self.scorer[best].deviance - self.scorer[with_(rest, new)].deviance
        return 2 * (self.test(rest, old).log_p - self.test(rest, new).log_p)
