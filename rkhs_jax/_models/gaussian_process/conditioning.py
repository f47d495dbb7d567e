"""Condition a kernel's rows on Gaussian observations: the one pass that every family is made of."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..._core import xp
from ..._core.linalg import divide, dot, eps
from ..._core.programs import compiled
from ..._core.tiles import map_tiles
from ..._core.triangular import times_lower_transposed
from ..._parts.kernels import Kernel, own_gram
from .features import FeatureMoments, Features, whitened_norm
from .likelihood import Terms, exact_terms
from .posterior import ExactPosterior, SketchedPosterior
from .problem import pose
from .task import Task


class Conditioned(NamedTuple):
    """The posterior mean is intercept + Σ alpha_i k(x, centre_i). There are t targets."""

    alpha: Float[Array, "centres t"]
    intercept: Float[Array, " t"]
    left_out_mean: Float[Array, "n t"]  # Of f at each row, given all the others.
    left_out_variance: Float[Array, "n t"]  # Less what a sketch omits. 0 at an exact absent row.
    terms: Terms
    is_accurate: Bool[Array, " t"]
    sums: SketchedPosterior | None


Solver = Callable[[Float[Array, "n t"]], Conditioned]


class ExactRows(NamedTuple):
    centres: Float[Array, "n p"]
    gram: Float[Array, "n n"]
    kernel: Kernel
    intercept: bool

    def terms(self, y: Float[Array, "n t"], weights: Array, noise: Array) -> Terms:
        """Those of `solver`, with a derivative that costs less."""
        centred = pose(self.centres, y, weights, self.kernel, self.intercept).y
        return exact_terms(self.gram, centred, weights, noise, self.intercept)

    def solver(self, weights: Array, noise: Array) -> Solver:
        """One factorisation serves for any targets."""
        posterior = ExactPosterior.of(self.gram, weights, noise, self.intercept)
        variance = posterior.left_out_variance()[:, None]
        own_noise, is_present = divide(noise, weights)[:, None], weights[:, None] > 0

        def solve(y: Float[Array, "n t"]) -> Conditioned:
            problem = pose(self.centres, y, weights, self.kernel, self.intercept)
            alpha, level, terms = posterior.solve(problem.y)
            fitted = level + dot(self.gram, alpha)
            error = dot(problem.share, xp.square(problem.y - fitted - own_noise * alpha))
            return Conditioned(
                alpha,
                problem.level + level,
                problem.level + xp.where(is_present, problem.y - alpha * variance, fitted),
                xp.broadcast_to(variance - own_noise, y.shape),
                terms,
                error <= eps(y) ** (2 / 3) * problem.y_size**2,
                None,
            )

        return solve


class SketchedRows(NamedTuple):
    centres: Float[Array, "centres p"]
    gram: Float[Array, "m m"]
    features: Features
    whitener: Float[Array, "m m"]  # It has no derivative, which would cost a pass over the rows.
    correction: Float[Array, "m m"]  # The identity, with the two derivatives that make up for it.

    def terms(self, y: Float[Array, "n t"], weights: Array, noise: Array) -> Terms:
        return self._sums(y, weights, noise)[2]

    def _sums(
        self, y: Array, weights: Array, noise: Array
    ) -> tuple[SketchedPosterior, Float[Array, " t"], Terms]:
        """With the level that was taken from y."""
        X, *_, kernel, intercept = self.features.problem
        features = self.features._replace(problem=pose(X, y, weights, kernel, intercept))
        T, (covariance, cross, mean) = self.correction, features.moments(self.whitener)
        moments = FeatureMoments(dot(T, dot(covariance, T.T)), dot(T, cross), dot(T, mean))
        sums = SketchedPosterior.of(features, dot(T, self.whitener), moments, weights.sum())
        terms = sums.terms(noise, (weights > 0).sum(dtype=y.dtype), intercept)
        return sums, features.problem.level, terms

    def solver(self, weights: Array, noise: Array) -> Solver:
        return partial(self._condition, weights=weights, noise=noise)

    def _condition(self, y: Float[Array, "n t"], weights: Array, noise: Array) -> Conditioned:
        features, intercept = self.features, self.features.problem.intercept
        sums, level, terms = self._sums(y, weights, noise)
        _, coefficients, W, level_variance = sums.at(noise, intercept)
        whitener = dot(self.correction, self.whitener)
        theta, to_white = dot(whitener.T, coefficients), dot(W, whitener)
        level -= dot(sums.mean, coefficients)
        centre = dot(W, sums.mean) - dot(to_white, features.shift)

        def at_rows(source: Array) -> tuple[Array, Array]:
            tile = features.tile(source)
            white = times_lower_transposed(tile, to_white) - centre
            return dot(tile + features.shift, theta), jnp.square(white).sum(1) + level_variance

        fitted, variance = map_tiles(at_rows, features.source, width=len(W) // 4)
        unexplained = (1 - variance * weights / noise)[:, None]  # One less the leverage.
        return Conditioned(
            features.alpha(theta),
            level,
            y - (y - level - fitted) / unexplained,
            jnp.broadcast_to(variance[:, None] / unexplained, y.shape),
            terms,
            features.rounding(theta) <= eps(y) ** (1 / 3) * sums.y_size,
            sums,
        )


Rows = ExactRows | SketchedRows


def prepare(task: Task, kernel: Kernel) -> Rows:
    """The work that depends on neither the targets nor the weights."""
    if task.sketch is None:
        centres = task.X.copy()  # The caller may change its own.
        return ExactRows(centres, own_gram(kernel, centres), kernel, task.intercept)
    return _sketched(task, kernel)


@compiled
def _sketched(task: Task, kernel: Kernel) -> SketchedRows:
    assert task.sketch is not None
    X = jnp.asarray(task.X)
    problem = pose(X, X[:, 0], None, kernel, task.intercept)
    features = Features.drawn(problem, task.sketch, task.key, None, task.n).held()
    features = features._replace(problem=problem._replace(X=X[:, :0]))  # Or it would be copied.
    whitener = features.whitener()
    identity = jnp.eye(len(whitener), dtype=X.dtype)
    drift = whitened_norm(features.gram, whitener) - identity
    correction = identity - drift / 2 + 3 / 8 * dot(drift, drift)  # (I + drift)^−½, by Taylor.
    return SketchedRows(features.centres, features.gram, features, whitener, correction)
