"""Solve a penalised least-squares problem at every lam of a grid."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._core import grid
from .._core.device import batch_size, routes
from .._core.linalg import eps
from .._core.status import Status, first_failure
from .conjugate import conjugate_gradients
from .descent import Settings, descend
from .fista import Point
from .problem import Penalty, Quadratic, per_block
from .sequential import Solved, solve_sequentially


class SolvedPath(NamedTuple):
    lam: Float[Array, "*grid"]
    w: Float[Array, "..."]
    objective: Float[Array, "*grid"]
    gap: Float[Array, "*grid"]
    steps: Int[Array, "*grid"]
    status: Int[Array, "*grid"]
    lam_max: Float[Array, ""]


class Start(NamedTuple):
    origin: Point  # The solution from lam_max up.
    lam_max: Float[Array, ""]


def find_start(loss: Quadratic, penalty: Penalty, *, may_be_free: bool) -> Start:
    """`may_be_free` says whether a penalty weight can be 0."""
    origin = Point(jnp.zeros_like(loss.slope), -loss.slope)
    if may_be_free:
        origin = _fit_free_blocks(loss, penalty)
    entries = jnp.where(penalty.weights == 0, 0, penalty.entry_points(origin.gradient))
    return Start(origin, entries.max())


def solve_path(
    loss: Quadratic, penalty: Penalty, lam: grid.Lam, settings: Settings, start: Start
) -> SolvedPath:
    origin, lam_max = start
    lam = grid.absolute(lam, lam_max)
    valid = grid.is_valid(lam)
    # A bad lam is solved as the largest good one, where it cannot spoil a warm start.
    lams = jnp.where(valid, lam, jnp.where(valid, lam, 0).max()).reshape(-1)
    lams = jnp.where(valid.any(), lams, jnp.where(jnp.isinf(lam_max), 1, lam_max))
    # The origin solves every lam from lam_max up, however the caller rounded it.
    lams = jnp.where(lams < lam_max * (1 - 32 * eps(lam)), lams, lam_max)

    # Warm starts choose which local minimum a penalty that is not convex ends in.
    parallel = (
        routes(lams).side_by_side if settings.driver == "auto" else settings.driver == "parallel"
    )
    drive = _solve_in_parallel if parallel and penalty.convex else solve_sequentially
    solved = drive(loss, penalty, lams, lam_max, origin, settings)
    w, objective, gap, steps = (part.reshape(lam.shape + part.shape[1:]) for part in solved)
    status = first_failure(
        (valid, Status.BAD_INPUT),
        (jnp.isfinite(objective) & jnp.isfinite(gap), Status.NOT_FINITE),
        (gap <= settings.tol, Status.MAX_STEPS),
    )
    return SolvedPath(lam, w, objective, gap, steps, status, lam_max)


def _fit_free_blocks(loss: Quadratic, penalty: Penalty) -> Point:
    """Least squares on the unpenalised blocks, with the others at zero."""
    units = per_block(jnp.where(penalty.weights == 0, loss.scale**-0.5, 0), loss.slope)

    def multiply(v: Array) -> Array:
        return (units * loss.curvature(units * v.reshape(loss.slope.shape))).reshape(v.shape)

    b = (units * loss.slope).reshape(-1, 1)
    scaled = conjugate_gradients(multiply, lambda r: r, b, eps(b) ** 0.75, max_steps=1000)[0]
    scaled = scaled.reshape(loss.slope.shape)
    return Point(units * scaled, loss.gradient(units * scaled))


def _solve_in_parallel(
    loss: Quadratic,
    penalty: Penalty,
    lams: Float[Array, " grid"],
    lam_max: Float[Array, ""],
    origin: Point,
    settings: Settings,
) -> Solved:
    """Every lam from a cold start, side by side, so that a step is one large matrix product."""

    def solve(lam: Array) -> Solved:
        end = descend(
            loss,
            penalty,
            lam,
            origin,
            jnp.ones_like(lam),
            tol=settings.tol,
            min_steps=lam < lam_max,
            max_steps=settings.max_steps,
            large_solves=False,
        )
        objective = loss.value(*end.point) + penalty.value(end.point.w, lam)
        return Solved(end.point.w, objective, end.gap, end.steps)

    together = batch_size(loss.workspace + 16 * loss.slope.size, lams)
    return jax.lax.map(solve, lams, batch_size=min(together, len(lams)))
