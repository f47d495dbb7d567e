"""The evidence for a kernel and lam, when kernel ridge is read as a Gaussian process."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._core import grid
from .._core.checks import as_positive, is_traced
from .._core.device import compiled
from .._core.errors import InputError, warn
from .._core.linalg import dot
from .._models.kernel_ridge.exact import scaled_gram
from .._models.kernel_ridge.features import Features, whitened_norm
from .._models.kernel_ridge.problem import Problem, pose
from .._models.kernel_ridge.task import KernelTask, as_task
from .._solvers.shifted import log_det_and_form


def marginal_likelihood(
    X: ArrayLike,
    y: ArrayLike,
    lam: Any,
    *,
    kernel: Any = None,
    sketch: Any = None,
    key: PRNGKeyArray | None = None,
    scale: ArrayLike | None = None,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> Float[Array, "..."]:
    """The log density of y under N(b, scale · (K + n lam I)), whose posterior mean is kernel ridge.

    It is differentiable in lam, the kernel and the data, and NaN where the matrix is not definite.
    A grid of lam puts an axis before the result, and several targets put one after.

    Args:
        sketch: Use K Sᵀ (S K Sᵀ)⁻¹ S K in place of K, drawing S with `key`.
        scale: By default the most likely one, so that the units of y add only a constant.
        intercept: Take the most likely b, and not 0.
        sample_weight: A weight of 2 counts a row twice.
    """
    if lam is None:
        raise InputError("marginal_likelihood needs lam: a number, or a grid.")
    options = {"kernel": kernel, "sketch": sketch, "key": key, "sample_weight": sample_weight}
    task = as_task(X, y, lam, intercept=intercept, solver="direct", **options)
    value = _log_density(task, None if scale is None else as_positive(scale, "scale", task.X.dtype))
    if not is_traced(value) and jnp.isnan(value).any():
        warn("The marginal likelihood is NaN: K + n lam I is not definite in this precision.")
    return value


@compiled
def _log_density(task: KernelTask, scale: Array | None) -> Array:
    kernel, lam = task.with_defaults()
    problem = pose(task.X, task.y, task.sample_weight, kernel, task.intercept)
    n = len(task.X) if task.sample_weight is None else task.sample_weight.sum()
    if task.sketch is None:
        terms = _exact_terms(problem)
    else:
        terms = _sketched_terms(task.features(problem, task.key, None))

    def at(lam: Array) -> Array:
        log_det, objective = terms(lam)
        noise = objective if scale is None else scale * n * lam
        value = -(n * jnp.log(2 * jnp.pi * noise) + n * objective / noise + log_det) / 2
        value = jnp.where(task.valid & grid.is_valid(lam), value, jnp.nan)
        return value[0] if task.y.ndim == 1 else value

    return jax.lax.map(jax.checkpoint(at), lam) if lam.ndim else at(lam)


def _exact_terms(problem: Problem) -> Any:
    """lam ↦ log det(I + K / n lam), and the least value of kernel ridge's objective."""
    B, root = scaled_gram(problem), jnp.sqrt(problem.share)[:, None]
    columns = jnp.hstack([root, root * problem.y])

    def terms(lam: Array) -> tuple[Array, Array]:
        log_det, form = log_det_and_form(B / lam + jnp.eye(len(B), dtype=B.dtype), columns)
        return log_det, jnp.diag(form)[1:] - problem.intercept * form[0, 1:] ** 2 / form[0, 0]

    return terms


def _sketched_terms(features: Features) -> Any:
    whitener, problem = features.whitener(), features.problem
    covariance, cross, mean = features.moments(whitener)
    norm = whitened_norm(features.gram, whitener)
    columns = jnp.hstack([(mean + dot(whitener, features.shift))[:, None], cross])

    def terms(lam: Array) -> tuple[Array, Array]:
        log_det, form = log_det_and_form(covariance / lam + norm, columns)
        # The first term undoes the centring. The rest is log det(norm), up to second derivatives.
        drift = norm - jnp.eye(len(norm), dtype=norm.dtype)
        log_det += jnp.log1p(form[0, 0] / lam) - jnp.trace(drift) + jnp.square(drift).sum() / 2
        return log_det, dot(problem.share, jnp.square(problem.y)) - jnp.diag(form)[1:] / lam

    return terms
