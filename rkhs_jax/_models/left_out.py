"""Leave-one-out predictions for any family, by one Newton step from the fit to all the rows."""

import jax
from jaxtyping import Array, Float

from .._core.device import require_memory
from .._core.errors import InputError
from .._parts.families import Cox, KnownFamily
from .._solvers.response import Observed
from .._solvers.smooth import SmoothProblem, SmoothSolution
from .fit import LeftOutFits


def check_left_out(family: KnownFamily, unknowns: int, y: Array) -> None:
    """`unknowns` is for each class."""
    if isinstance(family, Cox):
        raise InputError("In Cox's likelihood no row stands alone, so use rk.cross_validate.")
    count = unknowns * family._width
    job = f"Leaving each row out of a fit of {count:,} coefficients"
    require_memory(6 * count**2 + 4 * len(y) * family._width**2, y, job, "Use rk.cross_validate.")


def left_out_fits(
    problem: SmoothProblem, found: SmoothSolution, lam: Float[Array, "*grid"], packed: Array
) -> LeftOutFits:
    family = problem.response.family
    offset = Observed.unpacked(packed, family).offset

    def at(job: tuple[SmoothSolution, Array]) -> LeftOutFits:
        eta, dof = problem.left_out(problem.unknowns(job[0].w, job[0].intercept), job[1])
        eta = eta + offset if family._width > 1 else (eta + offset)[:, 0]
        return LeftOutFits(family.mean(eta), dof, eta)

    return jax.lax.map(at, (found, lam)) if lam.ndim else at((found, lam))
