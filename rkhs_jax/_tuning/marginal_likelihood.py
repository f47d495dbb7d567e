"""The evidence for a kernel and lam, when kernel ridge is read as a Gaussian process."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .._core import grid
from .._core.checks import as_positive, is_traced
from .._core.errors import InputError, warn
from .._core.programs import compiled, light
from .._core.types import KernelLike, Labels, Numbers, SketchLike
from .._core.weights import as_counts
from .._models.gaussian_process.conditioning import prepare
from .._models.gaussian_process.likelihood import Likelihood
from .._models.gaussian_process.task import Task, as_task
from .._models.named import takes_frames
from .._parts.kernels import Kernel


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
    task = as_task(X, y, "gaussian", intercept, None, sample_weight, sketch, key)
    return _checked(task, X, lam, kernel, None, scale)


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
    task = as_task(X, y, "gaussian", intercept, None, sample_weight, None, None)
    return _checked(task, X, lam, kernel, blocks, scale)


def _checked(
    task: Task,
    X: ArrayLike,
    lam: Numbers,
    kernel: KernelLike | None,
    blocks: int | Labels | None,
    scale: ArrayLike | None,
) -> Array:
    if lam is None or isinstance(lam, grid.Fractions):
        raise InputError("A likelihood needs lam: a number, or a grid.")
    task = task._replace(weights=light(as_counts)(task.weights))
    lam, kernel = grid.as_lam(lam, task.X.dtype), task.checked_kernel(kernel, X)
    scale = None if scale is None else as_positive(scale, "scale", task.X.dtype)
    value = _on_grid(task.in_blocks(blocks, matrices=4), kernel, lam, scale)
    if not is_traced(value) and np.isnan(np.asarray(value)).any():
        warn("The marginal likelihood is NaN: K + n lam I is not definite in this precision.")
    return value


@compiled
def _on_grid(blocks: Task, kernel: Kernel, lam: Array, scale: Array | None) -> Array:
    noises = jnp.atleast_1d(lam) * blocks.weights.sum()

    def of_block(block: Task) -> Likelihood:
        rows, y = prepare(block, kernel), block.y.reshape(len(block.y), -1)
        is_used = block.weights.any()  # A block with no weight counts for nothing.
        weights = jnp.where(is_used, block.weights, 1)

        def at(noise: Array) -> Likelihood:
            found = rows.terms(y, weights, noise).profiled(weights, noise)
            return jax.tree.map(lambda part: part * is_used, found)

        return jax.lax.map(jax.checkpoint(at), noises) if lam.ndim else jax.vmap(at)(noises)

    total = jax.tree.map(lambda part: part.sum(0).T, blocks.map_blocks(of_block))
    value = total.log_density(None if scale is None else scale * noises)
    value = jnp.where(blocks.valid & grid.is_valid(lam), value, jnp.nan).T
    return value.reshape(lam.shape + blocks.y.shape[2:])
