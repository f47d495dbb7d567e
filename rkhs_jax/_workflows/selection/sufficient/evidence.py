"""The marginal likelihood of sets of columns, each under a Gaussian kernel with its best scales.

It is summed over a few blocks of rows, which are the same for every set.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ...._core.device import routes
from ...._core.jobs import batch_size
from ...._core.padding import padded_size, resized
from ...._core.programs import compiled
from ...._core.threads import in_threads
from ...._models.gaussian_process.lengthscales import BlockedTarget, most_likely
from ...._models.gaussian_process.likelihood import padded_rows
from ...._solvers.scoring import Precision
from .blocks import sampled
from .design import NOISE_FLOOR, Columns, Design

_TOL, _ROUGH_TOL = 0.2, 2.0  # In deviance, beside prices of 10 and more.
_BATCH = 8  # On an accelerator, so many sets cost no more than one.

_Job = tuple[np.ndarray, np.ndarray, np.ndarray]  # What `most_likely` takes, and what it returns.


class Evidence(NamedTuple):
    deviance: float  # −2 log marginal likelihood, less a constant.
    scales: dict[int, float]  # The logarithm of each variable's inverse lengthscale.
    variances: Float[np.ndarray, " 2"]  # Of the noise and the clusters, in logarithms.
    residuals: Float[np.ndarray, " rows"]  # Leave-one-out, in the blocks.


class Scorer:
    """Fits sets of variables side by side, and remembers them."""

    def __init__(
        self, design: Design, y: Float[np.ndarray, " n"], metric: Evidence | None = None
    ) -> None:
        """The blocks are of neighbours in `metric`, or else random."""
        self.design, self.y, self.seen = design, y, dict[Columns, Evidence]()
        blocks = sampled(design.scaled(metric.scales if metric else {}), design.clusters)
        size = max(map(len, blocks))
        self._rows, real = padded_rows(blocks, size if routes().numpy else padded_size(size))
        self.rows = self._rows[real]
        clusters = None if design.clusters is None else design.clusters[self._rows]
        # Uncentred, any kernel would gain by giving each block its mean.
        centred = (y[self._rows] - y[self._rows].mean(1, keepdims=True, where=real)) * real
        self._target = BlockedTarget(centred, real, clusters)
        if clusters is None:
            own = centred[real]
            deviance = len(own) * np.log(max(np.mean(own**2), NOISE_FLOOR))
            self.seen[()] = Evidence(deviance, {}, np.array([0.0, -2]), own)

    def __getitem__(self, variables: Columns) -> Evidence:
        self.fit([variables])
        return self.seen[variables]

    def fit(
        self,
        sets: Iterable[Columns],
        start: Evidence | None = None,
        again: bool = False,
        roughly: bool = False,
    ) -> None:
        """Fit the new sets, from `start` or else cold. With `again`, try to better known ones.

        `roughly` is for sets that only suggest others.
        """
        precision = Precision(_ROUGH_TOL if roughly else _TOL, start.deviance if start else np.inf)
        sets = [each for each in dict.fromkeys(sets) if each not in self.seen or (again and each)]
        jobs = [self._job(each, start) for each in sets]
        if routes().numpy:
            results = in_threads([partial(_on_host, self._target, job, precision) for job in jobs])
        else:
            results = _in_batches(self._target, jobs, precision)
        for variables, (theta, deviance, residuals) in zip(sets, results, strict=True):
            scales = dict(zip(variables, theta.tolist(), strict=False))
            found = Evidence(float(deviance), scales, theta[-2:], residuals[self._target.real])
            if variables not in self.seen or found.deviance < self.seen[variables].deviance:
                self.seen[variables] = found

    def _job(self, variables: Columns, start: Evidence | None) -> _Job:
        columns = self.design.columns(variables)
        X = self.design.X[self._rows[..., None], columns]
        slots = np.searchsorted(variables, self.design.owners[columns])
        theta = np.r_[np.full(len(columns), -np.log(max(len(variables), 1)) / 2), -2, -2]
        if start is not None and start.scales:
            newcomer = np.median(list(start.scales.values())) - 1
            theta[: len(variables)] = [start.scales.get(each, newcomer) for each in variables]
            theta[-2:] = start.variances
        return X, slots, theta


def _on_host(target: BlockedTarget, job: _Job, precision: Precision) -> _Job:
    with np.errstate(all="ignore"):
        return jax.tree.map(np.asarray, most_likely(target, NOISE_FLOOR, *job, precision))


@compiled
def _most_likely_each(
    target: BlockedTarget, precision: Precision, *jobs: np.ndarray
) -> tuple[jax.Array, ...]:
    return jax.vmap(
        lambda X, slots, theta: most_likely(target, NOISE_FLOOR, X, slots, theta, precision)
    )(*jobs)


def _in_batches(target: BlockedTarget, jobs: list[_Job], precision: Precision) -> list[_Job]:
    """Sets are padded to a few widths, and batches to one length, so that few programs compile."""
    width = 32
    while any(len(slots) > width for _, slots, _ in jobs):
        width *= 4
    padded = [
        (
            resized(X, None, None, width),
            resized(slots, width),
            np.r_[resized(theta[:-2], width), theta[-2:]],
        )
        for X, slots, theta in jobs
    ]
    size = min(_BATCH, batch_size(12 * target.y.size * target.y.shape[1], target.y))
    results: list[_Job] = []
    for first in range(0, len(jobs), size):
        parts = zip(*padded[first : first + size], strict=True)
        batch = (resized(np.stack(part), size, mode="edge") for part in parts)
        results += zip(
            *jax.device_get(_most_likely_each(target, jax.tree.map(np.asarray, precision), *batch)),
            strict=True,
        )
    return results[: len(jobs)]
