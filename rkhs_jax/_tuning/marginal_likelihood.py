"""The evidence for a kernel and lam, when kernel ridge is read as a Gaussian process."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._core import grid
from .._core.checks import as_count, as_data, as_flag, as_labels, as_positive, is_traced
from .._core.device import require_memory
from .._core.errors import InputError, warn
from .._core.linalg import all_finite
from .._core.programs import compiled
from .._core.types import KernelLike, Labels, Numbers, SketchLike
from .._core.weights import Weights, are_valid, as_sample_weight, total, warn_unless_counts
from .._models.gaussian_process.likelihood import (
    AtLam,
    Block,
    exact_likelihood,
    padded_rows,
    sketched_likelihood,
    summed_likelihood,
)
from .._models.gaussian_process.problem import pose
from .._models.kernel_ridge.task import KernelTask, as_task, default_kernel
from .._models.named import takes_frames
from .._parts.kernels import Kernel, as_kernel


@takes_frames
def marginal_likelihood(
    X: ArrayLike,
    y: ArrayLike,
    lam: Numbers,
    *,
    kernel: KernelLike | None = None,
    sketch: SketchLike | None = None,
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
    warn_unless_counts(task.sample_weight, "likelihoods")
    return _reported(_of_task(task.padded(), _as_scale(scale, task.X)))


@takes_frames
def block_likelihood(
    X: ArrayLike,
    y: ArrayLike,
    lam: Numbers,
    *,
    kernel: KernelLike | None = None,
    blocks: int | Labels = 256,
    scale: ArrayLike | None = None,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
) -> Float[Array, "..."]:
    """`marginal_likelihood`, as if blocks of rows were independent. Its cost is linear in the rows.

    The blocks share the kernel, the scale and the noise, which is n · lam for all n rows. So what
    is learned here can be given to `kernel_ridge`. Each block has its own intercept.

    Args:
        blocks: The most rows in a block, for blocks of consecutive rows; or a label for each row.
    """
    if lam is None:
        raise InputError("block_likelihood needs lam: a number, or a grid.")
    X, y = as_data(X, y, many_targets=True)
    n, given = len(X), as_sample_weight(sample_weight, X)
    warn_unless_counts(given, "likelihoods")
    if np.ndim(blocks) == 0:
        members = np.array_split(np.arange(n), -(-n // as_count(blocks, "blocks")))
    else:
        labels = as_labels(blocks, "blocks", n, "row")
        members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    size = max(map(len, members))
    job = f"Blocks of up to {size:,} rows"
    require_memory(size * (5 * size + len(members) * X.shape[1]), X, job, "Use smaller blocks.")
    options = None if kernel is None else as_kernel(kernel, X), as_flag(intercept, "intercept")
    lam, rows = grid.as_lam(lam, X.dtype), padded_rows(members, size)
    return _reported(_of_blocks(X, y, given, *rows, lam, _as_scale(scale, X), *options))


def _as_scale(scale: ArrayLike | None, X: Array) -> Array | None:
    return None if scale is None else as_positive(scale, "scale", X.dtype)


def _reported(value: Array) -> Array:
    if not is_traced(value) and np.isnan(value).any():
        warn("The marginal likelihood is NaN: K + n lam I is not definite in this precision.")
    return value


@compiled
def _of_task(task: KernelTask, scale: Array | None) -> Array:
    kernel, lam = task.with_defaults()
    problem = pose(task.X, task.y, task.sample_weight, kernel, task.intercept)
    rows = total(task.sample_weight, task.X)
    if task.sketch is None:
        likelihood = exact_likelihood(problem, rows)
    else:
        likelihood = sketched_likelihood(task.features(problem, task.key, None), rows)
    return _on_grid(likelihood, lam, scale, task.valid, task.y)


@compiled
def _of_blocks(
    X: Array,
    y: Array,
    weights: Weights,
    rows: np.ndarray,
    real: np.ndarray,
    lam: Array,
    scale: Array | None,
    kernel: Kernel | None,
    intercept: bool,
) -> Array:
    in_blocks = real * (jnp.ones((), X.dtype) if weights is None else weights[rows])
    kernel = kernel or default_kernel(X, weights)
    likelihood = summed_likelihood(Block(X[rows], y[rows], in_blocks), kernel, intercept)
    return _on_grid(likelihood, lam, scale, all_finite(X, y) & are_valid(weights), y)


def _on_grid(likelihood: AtLam, lam: Array, scale: Array | None, valid: Array, y: Array) -> Array:
    def at(lam: Array) -> Array:
        found = likelihood(lam)
        value = found.log_density(None if scale is None else scale * found.rows * lam)
        value = jnp.where(valid & grid.is_valid(lam), value, jnp.nan)
        return value[0] if y.ndim == 1 else value

    return jax.lax.map(jax.checkpoint(at), lam) if lam.ndim else at(lam)
