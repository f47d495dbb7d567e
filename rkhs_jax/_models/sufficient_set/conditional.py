"""Generalised least squares on all the rows given some columns, and F tests of further effects.

The rows' covariance is the kernel's, within blocks of neighbours. Lines in the columns, and any
effect that is added, are common to all the blocks, so a weak one has the power of the whole table.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import betainc

from ..._core.threads import in_threads
from ..gaussian_process.lengthscales import MAX_STEPS, NOISE_FLOOR, unit_gram, whitener
from .design import Design
from .effects import TESTED, Candidate, log_tail, ranked
from .evidence import FEWEST_UNITS, Evidence, blocks_of_clusters, blocks_of_neighbours
from .screens import Screen

KERNEL_ROWS = 1024  # The most in one kernel matrix, which is then factorised in under 0.1 s.
_COLLINEAR = 1e-9  # Of a term's sum of squares. Less than this is left only by rounding.
_HIGH_LEVERAGE = 0.2  # That of five rows which a term singles out.
_REFINING_LEVEL = 0.05  # For terms in the model's own columns, where a false one costs little.

Terms = Float[np.ndarray, "n terms"]


class Test(NamedTuple):
    log_p: float  # log(p / share), as a candidate's is.
    deviance: float  # The fall in −2 log likelihood that the effect would give.
    candidate: Candidate
    directions: Terms  # Orthonormal and whitened.


class Conditional:
    """The regression of y on the variables of `fit`. With `linear`, its screens favour lines.

    Attributes:
        residuals: Whitened, by W with WᵀW the inverse of the rows' covariance.
        alpha: Wᵀ residuals, whose product with a term is that term's score.
        precisions: The inverse variance of each row, given all the others.
    """

    def __init__(self, design: Design, y: np.ndarray, fit: Evidence, linear: bool = False) -> None:
        n, dependence, scaled = len(y), design.dependence, design.scaled(fit.scales)
        # A longer table has shorter blocks, so that the time grows slowly.
        size = int(np.clip(KERNEL_ROWS * (KERNEL_ROWS / n) ** 0.8, FEWEST_UNITS, KERNEL_ROWS))
        if dependence:
            blocks = blocks_of_clusters(dependence.units, size)
        else:
            blocks = blocks_of_neighbours(scaled, size) if fit.scales else []
        clusters = dependence.clusters
        pieces = 0 if clusters is None else sum(len(np.unique(clusters[rows])) for rows in blocks)
        self._splits_clusters = clusters is not None and pieces > len(np.unique(clusters))
        self._blocks, self.precisions = [], np.ones(n)
        for rows in blocks:
            K = unit_gram(scaled[rows], scaled[rows])
            W, _ = whitener(K, dependence.on_rows(rows), fit.variances)
            self._blocks.append((rows, W))
            self.precisions[rows] = np.einsum("ij,ij->j", W, W)

        self.design, self._linear = design, linear
        self.inside = design.columns(*fit.by_relevance(fit.scales))
        self.residuals, self._added = self.whiten(y), np.zeros((n, 0))
        self._add(_basis(self.unit_residuals(np.c_[np.ones(n), design.X[:, self.inside]])))
        # Add what the kernel misses in its own columns, or columns like them would get the credit.
        for _ in range(MAX_STEPS if len(self.inside) else 0):
            promising = [each for each in ranked(self.screen().within(), TESTED) if each.log_p < 0]
            if not self.add_significant(promising, np.log(_REFINING_LEVEL)):
                break

    def screen(self) -> Screen:
        return Screen(self.design, self.alpha, self.inside, self._linear, self._absorbed)

    @cached_property
    def _absorbed(self) -> Float[np.ndarray, " width"] | float:
        """The share of each column that the subjects' effects or the drift can stand in for."""
        if not self.design.dependence:
            return 0.0
        left = np.square(self.unexplained(self.whiten(self.design.units.T))).sum(0)
        return 1 - np.minimum(left / max(self.precisions.sum(), 1e-300), 1)

    def whiten(self, values: np.ndarray, transposed: bool = False) -> np.ndarray:
        white = np.array(values, float, order="C")
        for rows, W in self._blocks:
            white[rows] = (W.T if transposed else W) @ white.take(rows, 0)
        return white

    def unexplained(self, white: np.ndarray) -> np.ndarray:
        """The residuals of whitened values on the model's terms."""
        return white - self._added @ (self._added.T @ white)

    def unit_residuals(self, terms: Terms) -> Terms:
        """The same of each term, once it is whitened and scaled to length 1."""
        white = self.whiten(terms)
        return self.unexplained(white / np.maximum(np.linalg.norm(white, axis=0), 1e-300))

    def _add(self, directions: Terms) -> None:
        """The arrays are replaced, so a shallow copy of the model stays as it was."""
        self._added = np.c_[self._added, directions]
        self.residuals = self.residuals - directions @ (self.residuals @ directions)
        back = self.whiten(np.c_[self.residuals, directions], transposed=True)
        self.alpha = back[:, 0]
        self.precisions = self.precisions - np.square(back[:, 1:]).sum(1)

    def test(self, candidate: Candidate) -> Test:
        """The F test, with at least the variance that shuffling the column would give its score."""
        return self._test(candidate, self.unit_residuals(self.design.terms(candidate.effect)))

    def _test(self, candidate: Candidate, unexplained: Terms) -> Test:
        U, e = _basis(unexplained), self.residuals
        freedom, terms = len(e) - self._added.shape[1], U.shape[1]
        if not 0 < terms < freedom:
            return Test(-candidate.log_share, 0, candidate, U[:, :0])
        shuffled = self.alpha @ self.alpha / max(self.precisions.sum(), 1e-300)
        noise = max(e @ e / freedom, shuffled, NOISE_FLOOR) * self._inflation(U)
        left = max(1 - np.square(e @ U).sum() / (freedom * noise), 1e-300)
        deviance = -freedom * np.log(left)
        log_p = log_tail(betainc((freedom - terms) / 2, terms / 2, left), deviance)
        return Test(float(log_p) - candidate.log_share, float(deviance), candidate, U)

    def _inflation(self, U: Terms) -> float:
        """The sandwich estimate of the scores' variance, over that for even noise. At least 1."""
        e, clusters = self.residuals, self.design.dependence.clusters
        if clusters is not None and self._splits_clusters:
            sums = np.array([np.bincount(clusters, u * e) for u in U.T])
            return max(1, float(np.square(sums).sum() / U.shape[1] / np.mean(e**2)))
        # An effect must not count as uneven noise, but on a few rows it cannot be told from that.
        leverages = np.square(U).sum(1)
        left = e - (U @ (e @ U)) * np.maximum(1 - np.square(leverages / _HIGH_LEVERAGE), 0)
        shares, leverages = left**2 / max(np.mean(left**2), 1e-300), leverages / U.shape[1]
        # Less its standard error, or chance alone would cost power where the noise is even.
        return max(1, float(leverages @ shares - len(e) ** 0.5 * leverages.std() * shares.std()))

    def add_significant(self, candidates: list[Candidate], log_level: float) -> list[Candidate]:
        """Forward selection, in which each is tested given those before it. Returns those added."""
        added, tests = [], in_threads([partial(self.test, each) for each in candidates])
        while tests:
            best, *others = sorted(tests, key=lambda test: test.log_p)
            if best.log_p >= log_level or not (new := best.directions).size:
                break
            self._add(new)
            added.append(best.candidate)
            rivals = (
                (test.candidate, test.directions) for test in others if test.log_p < log_level
            )
            tests = [self._test(candidate, U - new @ (new.T @ U)) for candidate, U in rivals]
        return added


def _basis(terms: Terms) -> Terms:
    """An orthonormal one, of what is left of terms that had a length of 1."""
    values, vectors = np.linalg.eigh(terms.T @ terms)
    kept = values > _COLLINEAR
    return terms @ (vectors[:, kept] / np.sqrt(values[kept]))
