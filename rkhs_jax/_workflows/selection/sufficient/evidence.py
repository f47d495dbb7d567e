"""The marginal likelihood of sets of columns, each under a Gaussian kernel with its best scales.

Rows and columns are padded to a few sizes, so a search compiles once or twice however long it runs.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from ...._core.device import routes
from ...._core.jobs import batch_size
from ...._models.gaussian_process.lengthscales import PaddedTarget, most_likely
from ...threads import in_threads
from .scores import Columns, Scores

_NARROWEST, _ROW_STEP = 32, 20  # Below this width, a narrower program is no faster.
_BATCH = 16  # About as many sets as one move of the search tries.


_Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # What `most_likely` returns.


class Evidence(NamedTuple):
    deviance: float  # −2 log marginal likelihood, less a constant.
    scales: dict[int, float]  # The logarithm of each variable's inverse lengthscale.
    variances: Float[np.ndarray, " 2"]  # Of the noise and the clusters, in logarithms.
    residuals: Float[np.ndarray, " n"]  # Leave-one-out.


class Scorer:
    """Fits sets of variables side by side, and remembers them."""

    def __init__(self, scores: Scores, least_rows: int = 0) -> None:
        self.scores, self.seen = scores, dict[Columns, Evidence]()
        n = len(scores.y)
        self.rows = max(n, least_rows) + -max(n, least_rows) % _ROW_STEP
        clusters = None if scores.clusters is None else self.padded(scores.clusters)
        target = self.padded(scores.y), np.arange(self.rows) < n, clusters
        self._target = jax.device_put(PaddedTarget(*target))
        if clusters is None:
            self.seen[()] = Evidence(0.0, {}, np.array([0.0, -2]), scores.y)

    def __getitem__(self, variables: Columns) -> Evidence:
        self.fit([variables])
        return self.seen[variables]

    def padded(self, values: np.ndarray) -> np.ndarray:
        whole = np.zeros((self.rows, *values.shape[1:]), values.dtype)
        whole[: len(values)] = values
        return whole

    def fit(
        self, sets: Iterable[Columns], start: Evidence | None = None, again: bool = False
    ) -> None:
        """Fit the new sets, from `start` or else cold. With `again`, try to better known ones."""
        sets = [each for each in dict.fromkeys(sets) if each not in self.seen or (again and each)]
        jobs = [self._job(each, start) for each in sets]
        if not routes().side_by_side:
            results = jax.device_get(
                in_threads([partial(most_likely, self._target, *job) for job in jobs])
            )
        else:
            results = _in_batches(self._target, jobs)
        for variables, (theta, deviance, residuals) in zip(sets, results, strict=True):
            scales = dict(zip(variables, theta.tolist(), strict=False))
            found = Evidence(float(deviance), scales, theta[-2:], residuals[: len(self.scores.y)])
            if variables not in self.seen or found.deviance < self.seen[variables].deviance:
                self.seen[variables] = found

    def scaled(self, fit: Evidence, scores: Scores | None = None) -> Float[np.ndarray, "n width"]:
        """The fit's columns in its own metric, padded with zeros."""
        scores = scores or self.scores
        columns = scores.columns(tuple(fit.scales))
        A = scores.X[:, columns] * np.exp([fit.scales[owner] for owner in scores.owners[columns]])
        return np.pad(A, ((0, 0), (0, _width(len(columns)) - len(columns))))

    def _job(self, variables: Columns, start: Evidence | None) -> tuple[np.ndarray, ...]:
        columns = self.scores.columns(variables)
        width = _width(len(columns))
        X, slots = np.zeros((self.rows, width)), np.full(width, width - 1, np.int32)
        X[: len(self.scores.y), : len(columns)] = self.scores.X[:, columns]
        slots[: len(columns)] = np.searchsorted(variables, self.scores.owners[columns])
        theta = np.r_[np.full(width, -np.log(max(len(variables), 1)) / 2), -2, -2]
        if start is not None and start.scales:
            newcomer = np.median(list(start.scales.values())) - 1
            theta[: len(variables)] = [start.scales.get(each, newcomer) for each in variables]
            theta[-2:] = start.variances
        return X, slots, theta


def _width(columns: int) -> int:
    width = _NARROWEST
    while width < columns:
        width *= 4
    return width


_most_likely_each = jax.jit(jax.vmap(most_likely, (None, 0, 0, 0)))


def _in_batches(target: PaddedTarget, jobs: list[tuple[np.ndarray, ...]]) -> list[_Found]:
    """On an accelerator, sets of one padded width are fitted as batches."""
    results: dict[int, _Found] = {}
    entries = 12 * len(target.y) ** 2
    for width in {len(job[1]) for job in jobs}:
        alike = [index for index, job in enumerate(jobs) if len(job[1]) == width]
        while alike:
            # The largest power of two that is there, so few lengths compile and none is padded.
            size = min(2 ** (len(alike).bit_length() - 1), _BATCH, batch_size(entries, target.y))
            batch, alike = alike[:size], alike[size:]
            stacked = map(np.stack, zip(*(jobs[index] for index in batch), strict=True))
            fits = zip(*jax.device_get(_most_likely_each(target, *stacked)), strict=True)
            results |= dict(zip(batch, fits, strict=True))
    return [results[index] for index in range(len(jobs))]
