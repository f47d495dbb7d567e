"""What every route to a kernel ridge fit returns."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int

from ..._core.linalg import all_finite, eps
from ..._core.status import Status
from ..fit import LeftOutFits
from ..gaussian_process.features import Features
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


def sketch_checks(features: Features) -> list[tuple[Array, Status]]:
    return [(all_finite(features.gram), Status.NOT_FINITE), (features.definite, Status.INDEFINITE)]
