"""What every route to a kernel ridge fit returns."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..._core.linalg import eps
from ..._core.status import Status
from ..fit import LeftOutFits
from ..gaussian_process.posterior import SketchedPosterior
from ..gaussian_process.problem import Problem


class Solution(NamedTuple):
    """f(x) = intercept + Σ alpha_i k(x, centre_i). All but `centres` lead with the grid, if any."""

    centres: Float[Array, "centres p"]
    alpha: Float[Array, "... centres t"]
    intercept: Float[Array, "... t"]
    status: Int[Array, "..."]
    dimension: Float[Array, "..."] | None
    posterior: SketchedPosterior | None = None
    left_out: LeftOutFits | None = None


def is_accurate(error: Float[Array, " t"], problem: Problem) -> Bool[Array, ""]:
    """Whether an error in the fitted values is small beside the target."""
    return (error <= eps(error) ** (1 / 3) * problem.y_size).all()


def why_not_definite(lam: Array, size: Float[Array, ""]) -> Int[Array, ""]:
    """Only a lam that is tiny beside the matrix's `size` lets rounding be the cause."""
    return jnp.where(lam > 100 * eps(size) * size, Status.INDEFINITE, Status.INACCURATE)
