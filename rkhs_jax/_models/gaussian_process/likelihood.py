"""The marginal likelihood: exact, sketched, and summed over blocks of rows."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._core.jobs import jobs_at_once, map_jobs
from ..._core.linalg import dot
from ..._core.types import AnyArray
from ..._parts.kernels import Kernel
from ..._solvers.shifted import log_det_and_form
from .features import Features, whitened_norm
from .problem import Problem, pose


class Likelihood(NamedTuple):
    """The density of y under N(b, scale · C), for any scale. Independent blocks add up."""

    rows: AnyArray | float
    misfit: AnyArray  # (y − b)ᵀ C⁻¹ (y − b), for each target.
    log_det: AnyArray  # Of C.

    def deviance(self, scale: AnyArray | None = None) -> AnyArray:
        """−2 log density less rows · log 2πe. By default the scale is the most likely one."""
        log = (jnp if isinstance(self.misfit, jax.Array) else np).log
        if scale is None:
            return self.rows * log(self.misfit / self.rows) + self.log_det
        return self.rows * (log(scale) - 1) + self.misfit / scale + self.log_det

    def log_density(self, scale: AnyArray | None = None) -> AnyArray:
        return -(self.deviance(scale) + self.rows * float(np.log(2 * np.pi * np.e))) / 2


# Each of these takes lam, and has C = I + K / (rows · lam), so that its scale is the noise.
AtLam = Callable[[Array], Likelihood]


def exact_likelihood(problem: Problem, rows: Array | float) -> AtLam:
    B, root = problem.scaled_gram(), jnp.sqrt(problem.share)[:, None]
    columns = jnp.hstack([root, root * problem.y]) if problem.intercept else root * problem.y

    def at(lam: Array) -> Likelihood:
        log_det, form = log_det_and_form(B / lam + jnp.eye(len(B), dtype=B.dtype), columns)
        misfit = jnp.diag(form)
        if problem.intercept:
            misfit = misfit[1:] - form[0, 1:] ** 2 / form[0, 0]
        return Likelihood(rows, rows * misfit, log_det)

    return at


def sketched_likelihood(features: Features, rows: Array | float) -> AtLam:
    whitener, problem = features.whitener(), features.problem
    covariance, cross, mean = features.moments(whitener)
    norm = whitened_norm(features.gram, whitener)
    columns = jnp.hstack([(mean + dot(whitener, features.shift))[:, None], cross])

    def at(lam: Array) -> Likelihood:
        log_det, form = log_det_and_form(covariance / lam + norm, columns)
        # The first term undoes the centring. The rest is log det(norm), up to second derivatives.
        drift = norm - jnp.eye(len(norm), dtype=norm.dtype)
        log_det += jnp.log1p(form[0, 0] / lam) - jnp.trace(drift) + jnp.square(drift).sum() / 2
        objective = dot(problem.share, jnp.square(problem.y)) - jnp.diag(form)[1:] / lam
        return Likelihood(rows, rows * objective, log_det)

    return at


class Block(NamedTuple):
    """Some rows, padded to a common length with rows of weight 0."""

    X: Float[AnyArray, "size p"]
    y: Float[AnyArray, "size *targets"]
    weights: Float[AnyArray, " size"]

    def likelihood(self, kernel: Kernel, noise: Array, intercept: bool) -> Likelihood:
        X, y, given = map(jnp.asarray, self)
        rows = given.sum()
        weights = jnp.where(rows > 0, given, 1)  # A block with no weight counts for nothing.
        problem = pose(X, y, weights, kernel, intercept)
        found = exact_likelihood(problem, rows)(noise / weights.sum())
        return found._replace(log_det=found.log_det * (rows > 0))


def padded_rows(
    blocks: list[np.ndarray], size: int
) -> tuple[Int[np.ndarray, "blocks size"], np.ndarray]:
    """Each block's row numbers, repeated up to `size`, and which of them are not repeats."""
    lengths = np.array([len(rows) for rows in blocks])
    return np.stack([np.resize(rows, size) for rows in blocks]), np.arange(size) < lengths[:, None]


def summed_likelihood(blocks: Block, kernel: Kernel, intercept: bool) -> AtLam:
    """`blocks` has an axis before each of its arrays."""
    at_once = jobs_at_once(12 * blocks.weights.shape[1] ** 2, blocks.X)

    def at(lam: Array) -> Likelihood:
        noise = lam * blocks.weights.sum()
        of_block = jax.checkpoint(lambda block: block.likelihood(kernel, noise, intercept))
        return jax.tree.map(lambda part: part.sum(0), map_jobs(of_block, blocks, at_once))

    return at
