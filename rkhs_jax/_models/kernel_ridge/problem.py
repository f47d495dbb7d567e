"""What every route to a kernel ridge fit starts from, and what it returns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..._core import weights
from ..._core.linalg import dot, eps
from ..._core.status import Status
from ..._parts.kernels import Kernel


class Problem(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, "n t"]  # Less `level`.
    level: Float[Array, " t"]  # The target's mean if there is an intercept, and otherwise 0.
    share: Float[Array, " n"]
    kernel: Kernel
    intercept: bool

    @property
    def y_size(self) -> Float[Array, " t"]:
        return jnp.sqrt(dot(self.share, jnp.square(self.y)))


def pose(
    X: Array, y: Array, sample_weight: weights.Weights, kernel: Kernel, intercept: bool
) -> Problem:
    y, share = y.reshape(len(y), -1), weights.shares(sample_weight, X)
    if not intercept:
        return Problem(X, y, jnp.zeros_like(y[0]), share, kernel, False)
    origin = weights.near_mean(y, sample_weight)
    offset = dot(share, y - origin)
    return Problem(X, y - origin - offset, origin + offset, share, kernel, True)


class Solution(NamedTuple):
    """f(x) = intercept + Σ alpha_i k(x, centre_i). All but `centres` lead with the grid, if any."""

    centres: Float[Array, "centres p"]
    alpha: Float[Array, "... centres t"]
    intercept: Float[Array, "... t"]
    status: Int[Array, "..."]
    dimension: Float[Array, "..."] | None


def is_accurate(error: Float[Array, " t"], problem: Problem) -> Bool[Array, ""]:
    """Whether an error in the fitted values is small beside the target."""
    return (error <= eps(error) ** (1 / 3) * problem.y_size).all()


def why_not_definite(lam: Array, size: Float[Array, ""]) -> Int[Array, ""]:
    """Only a lam that is tiny beside the matrix's `size` lets rounding be the cause."""
    return jnp.where(lam > 100 * eps(size) * size, Status.INDEFINITE, Status.INACCURATE)
