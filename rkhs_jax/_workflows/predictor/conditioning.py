"""Fit a Gaussian process to padded arrays, and get an out-of-sample residual for each row."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._core.device import require_memory
from ..._core.linalg import dot
from ..._core.programs import compiled
from ..._core.tiles import map_tiles
from ..._core.triangular import solve_factored, times_lower_transposed
from ..._core.types import AnyArray, SketchLike
from ..._models.gaussian_process.features import Features
from ..._models.gaussian_process.posterior import ExactPosterior, SketchedPosterior
from ..._models.gaussian_process.problem import pose
from ..._parts.kernels import Kernel
from ..._parts.sketches import Sketch, as_sketch

BRIEF_ROWS = 512  # Up to here, all the calls of a program take less time than optimising it.


class Clustered(Kernel):
    """`inner` on all but the last column, and an effect of the cluster that the last one labels."""

    inner: Kernel
    variance: Float[AnyArray, ""]

    def __call__(self, x: Array, z: Array) -> Array:
        return self.unchecked_gram(x[None], z[None])[0, 0]

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        left = X[:, :-1]
        K = self.inner.unchecked_gram(left, left if X is Z else Z[:, :-1])
        return K + self.variance * (X[:, -1:] == Z[:, -1])


class Conditioned(NamedTuple):
    centres: Float[np.ndarray, "centres width"]
    alpha: Float[np.ndarray, "centres 2"]
    intercept: Float[np.ndarray, " 2"]
    residuals: Float[np.ndarray, "scored 2"]  # From a fit without the row.
    variances: Float[
        np.ndarray, " scored"
    ]  # Over the kernel's scale: of those residuals, or if sketched of their fits.


def padded_length(n: int) -> int:
    """Within a sixteenth or so of n, so that nearby lengths share their compiled programs."""
    return n + -n % max(32, 2 ** (n.bit_length() - 5))


def exactly(
    kernel: Kernel, X: np.ndarray, Y: np.ndarray, counts: np.ndarray, noise: float, length: int = 0
) -> Conditioned:
    """Every row is scored. Those that do not count take no part in the fit."""
    n = len(X)
    rows = np.resize(np.arange(n), length or padded_length(n))
    weights = 1.0 * counts[rows] * (np.arange(len(rows)) < n)
    job, remedy = f"Exact kernel ridge on {n:,} rows", 'Use sketch="auto".'
    require_memory(5 * n**2, X, job, remedy)
    program = _LONG if len(rows) > BRIEF_ROWS else _BRIEF
    found = program(kernel, X[rows], Y[rows], weights, np.asarray(noise, float))
    alpha, intercept, residuals, variances = (np.asarray(part, float) for part in found)
    return Conditioned(X[rows], alpha, intercept, residuals[:n], variances[:n])


def _exactly(kernel: Kernel, X: Array, Y: Array, weights: Array, noise: Array) -> tuple[Array, ...]:
    K = kernel.unchecked_gram(X, X)
    posterior = ExactPosterior.of(K, weights, noise, intercept=True)
    alpha, intercept = posterior.solve(Y)
    left_out, variances = posterior.left_out(alpha)
    residuals = jnp.where(weights[:, None] > 0, left_out, Y - intercept - dot(K, alpha))
    return alpha, intercept, residuals, variances


_LONG, _BRIEF = compiled(_exactly), compiled(_exactly, optimised=False)


def sketched(
    kernel: Kernel,
    X: np.ndarray,
    Y: np.ndarray,
    counts: np.ndarray,
    noise: float,
    scored: Int[np.ndarray, " scored"],
    sketch: SketchLike,
    key: Array,
) -> Conditioned:
    checked = as_sketch(sketch, key, X)
    m, centres = checked.shape_for(key, X)
    job = f"A sketch of {m:,} by {len(X):,}"
    require_memory(9 * m**2 + 3 * len(X) * m * (centres > m), X, job, 'Use sketch="auto".')
    found = _sketched(kernel, X, Y, 1.0 * counts, np.asarray(noise, float), scored, checked, key)
    return Conditioned(*(np.asarray(part, float) for part in found))


@compiled
def _sketched(
    kernel: Kernel,
    X: Array,
    Y: Array,
    weights: Array,
    noise: Array,
    scored: Array,
    sketch: Sketch,
    key: Array,
) -> tuple[Array, ...]:
    problem, rows = pose(X, Y, weights, kernel, intercept=True), weights.sum()
    features = Features.drawn(problem, sketch, key, mesh=None)
    whitener = features.whitener()
    sums = SketchedPosterior.of(features, whitener, features.moments(whitener), rows)
    posterior = sums.at(noise / rows, intercept=True)
    alpha, offset = posterior.solve()

    def left_out(source: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        white = times_lower_transposed(features.tile(source) + features.shift, whitener)
        residuals = y - dot(white - sums.mean, solve_factored(posterior.lower, sums.cross))
        leverage = posterior.leverage(white)
        left = 1 - weights * leverage
        return residuals / left[:, None], noise * leverage / left

    tested = features.source[scored], problem.y[scored], weights[scored]
    found = map_tiles(left_out, *tested, width=len(whitener) // 4)
    return features.centres, alpha, problem.level + offset, *found
