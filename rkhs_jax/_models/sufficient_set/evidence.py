"""The marginal likelihood of sets of variables, each under a Gaussian kernel with its best scales.

It is summed over a few blocks of rows, which are the same for every set.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from ..._core.dependence import Dependence
from ..._core.threads import in_threads
from ..gaussian_process.lengthscales import NOISE_FLOOR, Variances, most_likely
from .design import SAMPLE_ROWS, Design, Indices, Variables

BLOCK_ROWS = 400  # A search makes hundreds of factorisations of these blocks.
FEWEST_UNITS = 48  # Independent rows or clusters in a block. A kernel learns little from fewer.
SLACK = 4  # In deviance, beside thresholds of 10 and more: the most by which a rough fit is off.


class Evidence(NamedTuple):
    deviance: float  # −2 log marginal likelihood, less a constant.
    scales: dict[int, float]  # The logarithm of each variable's inverse lengthscale.
    variances: Variances
    residuals: Float[np.ndarray, " rows"]  # Leave-one-out, in the blocks.

    def by_relevance(self, variables: Iterable[int]) -> list[int]:
        """The shortest lengthscale first."""
        return sorted(variables, key=lambda each: -self.scales[each])

    @property
    def new_scale(self) -> float:
        """A start for a variable that enters, which is likely to matter less than the others."""
        return float(np.median(list(self.scales.values()))) - 1


class Scorer:
    """`scorer[variables]` is their `Evidence`, which is worked out once."""

    def __init__(self, design: Design, y: np.ndarray, metric: Evidence | None = None) -> None:
        """The blocks are of neighbours under the lengthscales of `metric`, or else random."""
        self.design, self.y, self.seen = design, y, dict[Variables, Evidence]()
        blocks = _sampled(design.scaled(metric.scales if metric else {}), design.dependence)
        # Uncentred, any kernel would gain by giving each block its mean.
        self._blocks = [(rows, y[rows] - y[rows].mean()) for rows in blocks if len(rows)]
        centred = np.hstack([own for _, own in self._blocks])
        self.rows = len(centred)
        if not design.dependence:
            deviance = self.rows * np.log(max(np.mean(centred**2), NOISE_FLOOR))
            self.seen[()] = Evidence(deviance, {}, np.array([0.0, -2, -2, -2]), centred)

    def __getitem__(self, variables: Variables) -> Evidence:
        self.fit([variables])
        return self.seen[variables]

    def fit(
        self,
        sets: Iterable[Variables],
        start: Evidence | None = None,
        again: bool = False,
        roughly: bool = False,
    ) -> None:
        """Fit the new sets, from `start` if given. With `again`, try to improve known ones too.

        `roughly` is for sets that only suggest others. A set that stays far behind the deviance of
        `start` is fitted less precisely too.
        """
        tol = SLACK / 2 if roughly else SLACK / 20
        sets = [each for each in dict.fromkeys(sets) if each not in self.seen or (again and each)]
        fits = in_threads([partial(self._fitted, each, start, tol) for each in sets])
        for variables, found in zip(sets, fits, strict=True):
            if variables not in self.seen or found.deviance < self.seen[variables].deviance:
                self.seen[variables] = found

    def _fitted(self, variables: Variables, start: Evidence | None, tol: float) -> Evidence:
        design, columns = self.design, self.design.columns(*variables)
        on_rows = design.dependence.on_rows
        blocks = [(design.X[np.ix_(rows, columns)], y, on_rows(rows)) for rows, y in self._blocks]
        theta = np.r_[np.full(len(variables), -np.log(max(len(variables), 1)) / 2), [-2] * 4]
        if start is not None and start.scales:
            scales = dict.fromkeys(variables, start.new_scale) | start.scales
            theta = np.r_[[scales[each] for each in variables], start.variances]
        slots = np.searchsorted(variables, design.owners[columns])
        best = most_likely(blocks, slots, theta, tol, start.deviance if start else np.inf)
        scales = dict(zip(variables, best.theta.tolist(), strict=False))
        return Evidence(best.deviance, scales, best.theta[-4:], best.residuals)


def _sampled(scaled: Float[np.ndarray, "n few"], dependence: Dependence) -> list[Indices]:
    """A few blocks: of neighbours if there are columns, or stretches of time, or of subjects."""
    rows = min(len(scaled), SAMPLE_ROWS)
    count = -(-rows // BLOCK_ROWS)
    if dependence.times is not None:
        order = np.argsort(dependence.times, kind="stable")
        # Of a long table, a time gives only a few rows, so that a block spans many.
        times = dependence.times[order]
        turns = np.arange(len(order)) - np.searchsorted(times, times)
        order = order[turns < BLOCK_ROWS // FEWEST_UNITS] if len(order) > rows else order
        return [stretch[-BLOCK_ROWS:] for stretch in np.array_split(order, count)]
    if (clusters := dependence.clusters) is None and scaled.size:
        return blocks_of_neighbours(scaled[:rows], BLOCK_ROWS)
    if clusters is None:
        return np.array_split(np.arange(rows), count)
    _, firsts, labels = np.unique(clusters, return_index=True, return_inverse=True)
    labels = np.argsort(np.argsort(firsts))[labels]  # Numbered as they first appear.
    order = np.argsort(labels, kind="stable")
    within = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    # The clusters take turns to give a few rows, so that a block holds many of them.
    order = order[np.argsort(within // (BLOCK_ROWS // FEWEST_UNITS), kind="stable")]
    return [order[labels[order] % count == block][:BLOCK_ROWS] for block in range(count)]


def blocks_of_neighbours(scaled: Float[np.ndarray, "n few"], size: int) -> list[Indices]:
    """The leaves of a k-d tree, each with at most `size` rows."""

    def halved(rows: np.ndarray, count: int) -> list[np.ndarray]:
        if count == 1:
            return [rows]
        spread, left = scaled[rows].var(0), count // 2
        # A category's columns can tie, and rounding must not decide between them.
        widest = np.argmax(spread >= (1 - 1e-9) * spread.max())
        rows = rows[np.argsort(scaled[rows, widest], kind="stable")]
        cut = len(rows) * left // count
        return halved(rows[:cut], left) + halved(rows[cut:], count - left)

    return halved(np.arange(len(scaled)), -(-len(scaled) // size))


def blocks_of_clusters(clusters: Int[np.ndarray, " n"], size: int) -> list[Indices]:
    """Each has at most `size` rows. Only a cluster that is longer than that is cut."""
    order, cuts = np.argsort(clusters, kind="stable"), [0]
    ends = np.cumsum(np.bincount(clusters))
    while cuts[-1] < len(clusters):
        whole = int(ends[max(np.searchsorted(ends, cuts[-1] + size, "right") - 1, 0)])
        cuts.append(whole if cuts[-1] < whole <= cuts[-1] + size else cuts[-1] + size)
    return np.split(order, cuts[1:-1])
