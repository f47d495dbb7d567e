"""The marginal likelihood of sets of columns, each under a Gaussian kernel with its best scales.

Rows and columns are padded to a few sizes, so a search compiles once or twice however long it runs.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..._core.device import routes
from ..._core.linalg import dot
from ..._core.triangular import cholesky, inverse_from_cholesky
from ..._parts import kernels
from ..progress import in_threads
from .scores import Columns, Scores

_NARROWEST, _ROW_STEP, _BATCH = 32, 20, 16
_TOL, _MAX_STEPS = 0.1, 30
_LOG_SCALES, _LOG_VARIANCES = (-7, 2), (-11, 5)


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
        self._target = jax.device_put(_Target(*target))  # pyright: ignore[reportArgumentType]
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
            results = in_threads([partial(_maximise, self._target, *job) for job in jobs])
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


class _Target(NamedTuple):
    y: Float[Array, " n"]
    real: Bool[Array, " n"]
    clusters: Int[Array, " n"] | None


class _Point(NamedTuple):
    theta: Float[Array, " parameters"]  # A log scale for each slot, then the two log variances.
    deviance: Float[Array, ""]
    slope: Float[Array, " parameters"]
    information: Float[Array, "parameters parameters"]
    residuals: Float[Array, " n"]


def _evaluate(target: _Target, X: Array, slots: Array, theta: Array) -> _Point:
    """`rk.marginal_likelihood` with no intercept, and its average information.

    That matrix (Gilmour, Thompson and Cullis 1995) stands in for the Hessian at the cost of a few
    thin products, and with it a fit takes a handful of steps.
    """
    y, real, clusters = target
    n, A, (noise, shared) = real.sum(), X * jnp.exp(theta[slots]), jnp.exp(theta[-2:])
    both = real[:, None] & real
    K = jnp.where(both, kernels.Gaussian(1.0).unchecked_gram(A, A), 0)
    same = False if clusters is None else both & (clusters[:, None] == clusters)
    lower = cholesky(K + shared * same + jnp.diag(jnp.where(real, noise, 1)))
    inverse = inverse_from_cholesky(lower)
    alpha = dot(inverse, y)
    misfit = dot(y, alpha)
    deviance = n * jnp.log(misfit / n) + 2 * jnp.log(jnp.diag(lower)).sum()

    # For each parameter, the covariance's derivative times alpha, and its trace with the inverse.
    weighted, a, precision = inverse * K, alpha[:, None], jnp.diag(inverse)
    pushes = 2 * A * dot(K, a * A) - A**2 * dot(K, a) - dot(K, a * A**2)
    traces = 2 * ((A * dot(weighted, A)).sum(0) - dot(weighted.sum(1), A**2))
    by_slot = jax.nn.one_hot(slots, len(slots), dtype=X.dtype)
    pushes = jnp.hstack(
        [dot(pushes, by_slot), noise * a, shared * (same * a.T).sum(-1)[:, None] * real[:, None]]
    )
    variances = jnp.array([noise * jnp.sum(precision * real), shared * jnp.sum(inverse * same)])
    pulls = dot(alpha, pushes)
    slope = jnp.append(dot(traces, by_slot), variances) - n / misfit * pulls
    information = dot(pushes.T, dot(inverse, pushes)) - jnp.outer(pulls, pulls) / misfit
    return _Point(theta, deviance, slope, n / misfit * information, alpha / precision)


@jax.jit
def _maximise(target: _Target, X: Array, slots: Array, theta: Array) -> tuple[Array, Array, Array]:
    low, high = np.array([_LOG_SCALES] * len(slots) + [_LOG_VARIANCES] * 2, theta.dtype).T

    def advance(carry: tuple[_Point, Array, Array, Array]) -> tuple[_Point, Array, Array, Array]:
        best, proposal, caution, steps = carry
        tried = _evaluate(target, X, slots, proposal)
        better = tried.deviance < best.deviance
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), tried, best)
        caution = jnp.where(better, jnp.maximum(caution / 2, 0.5), 4 * caution)
        pinned = jnp.where(best.slope > 0, best.theta <= low, best.theta >= high)
        # Damping each parameter by its own slope bounds its step, however flat the cost is in it.
        damping = jnp.where(pinned, 1e12, caution * (jnp.abs(best.slope) + 0.01))
        move = jnp.linalg.solve(best.information + jnp.diag(damping), -best.slope)
        return best, jnp.clip(best.theta + jnp.clip(move, -2, 2), low, high), caution, steps + 1

    def unfinished(carry: tuple[_Point, Array, Array, Array]) -> Array:
        best, proposal, _, steps = carry
        promised = jnp.abs(dot(best.slope, best.theta - proposal))
        return (steps == 0) | ((promised > _TOL) & (steps < _MAX_STEPS))

    zero, unknown = jnp.zeros_like(theta), jnp.full((), jnp.inf, theta.dtype)
    first = _Point(theta, unknown, zero, jnp.diag(zero), target.y)
    best = jax.lax.while_loop(
        unfinished, advance, (first, theta, jnp.ones_like(unknown), jnp.int32(0))
    )[0]
    return best.theta, best.deviance, best.residuals


_maximise_each = jax.jit(jax.vmap(_maximise, (None, 0, 0, 0)))


def _in_batches(target: _Target, jobs: list[tuple[np.ndarray, ...]]) -> list[Any]:
    """On an accelerator, sets of one padded width are fitted as a batch of fixed length."""
    results: dict[int, Any] = {}
    for width in {len(job[1]) for job in jobs}:
        alike = [index for index, job in enumerate(jobs) if len(job[1]) == width]
        for first in range(0, len(alike), _BATCH):
            batch = np.resize(alike[first : first + _BATCH], _BATCH).tolist()
            stacked = map(np.stack, zip(*(jobs[index] for index in batch), strict=True))
            fits = zip(*jax.device_get(_maximise_each(target, *stacked)), strict=True)
            results |= dict(zip(batch, fits, strict=True))
    return [results[index] for index in range(len(jobs))]
