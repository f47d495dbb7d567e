"""Solve a penalised least-squares problem at every lam of a grid."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._core import grid, xp
from .._core.device import routes
from .._core.jobs import batch_size, map_jobs
from .._core.linalg import eps
from .._core.programs import compiled, fetched
from .._core.status import Status, first_failure
from .conjugate import conjugate_gradients
from .descent import Limits, Settings
from .fista import Point
from .problem import Penalty, Quadratic, per_block
from .sequential import solve_sequentially
from .stride import Position, Solved, stride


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
    """`may_be_free` says whether a traced penalty weight can be 0."""
    slope, penalty = fetched((loss.slope, penalty))
    origin, free = Point(xp.zeros_like(slope), -slope), penalty.weights == 0
    if may_be_free and (xp.is_traced(free) or free.any()):
        origin = fetched(_fit_free_blocks(loss, penalty))
    return Start(origin, fetched(xp.where(free, 0, penalty.entry_points(origin.gradient)).max()))


def solve_path(
    loss: Quadratic, penalty: Penalty, lam: grid.Lam, settings: Settings, start: Start
) -> SolvedPath:
    (origin, lam_max), lam, settings = fetched((start, lam, settings))
    lam = grid.absolute(lam, lam_max)
    valid, lams = grid.is_valid(lam), usable_lams(lam, lam_max)

    # Warm starts choose which local minimum a penalty that is not convex ends in.
    side_by_side = (
        routes(loss).side_by_side if settings.driver == "auto" else settings.driver == "parallel"
    )
    problem = loss, penalty, lams, lam_max, origin, settings
    begun = _solve_side_by_side(*problem) if side_by_side and penalty.convex else None
    solved = solve_sequentially(*problem, begun)
    w, objective, gap, steps = (part.reshape(lam.shape + part.shape[1:]) for part in solved)
    status = first_failure(
        (valid, Status.BAD_INPUT),
        (xp.isfinite(objective) & xp.isfinite(gap), Status.NOT_FINITE),
        (gap <= settings.tol, Status.MAX_STEPS),
    )
    return SolvedPath(lam, w, objective, gap, steps, status, lam_max)


def usable_lams(lam: Float[Array, "*grid"], lam_max: Float[Array, ""]) -> Float[Array, " grid"]:
    valid = grid.is_valid(lam)
    # A bad lam is solved as the largest good one, where it cannot spoil a warm start.
    lams = xp.where(valid, lam, xp.where(valid, lam, 0).max()).reshape(-1)
    lams = xp.where(valid.any(), lams, xp.where(xp.isinf(lam_max), 1, lam_max))
    # The origin solves every lam from lam_max up, however the caller rounded it.
    return xp.where(lams < lam_max * (1 - 32 * eps(lam)), lams, lam_max)


@compiled
def _fit_free_blocks(loss: Quadratic, penalty: Penalty) -> Point:
    """Least squares on the unpenalised blocks, with the others at zero."""
    units = per_block(jnp.where(penalty.weights == 0, loss.scale**-0.5, 0), loss.slope)

    def multiply(v: Array) -> Array:
        return (units * loss.curvature(units * v.reshape(loss.slope.shape))).reshape(v.shape)

    b = (units * loss.slope).reshape(-1, 1)
    scaled = conjugate_gradients(multiply, lambda r: r, b, eps(b) ** 0.75, max_steps=1000)[0]
    scaled = scaled.reshape(loss.slope.shape)
    return Point(units * scaled, loss.gradient(units * scaled))


@compiled
def _solve_side_by_side(
    loss: Quadratic,
    penalty: Penalty,
    lams: Float[Array, " grid"],
    lam_max: Float[Array, ""],
    origin: Point,
    settings: Settings,
) -> Solved:
    """Every lam from a cold start, so that a step is one large matrix product.

    With no warm starts and no large Newton steps it can fail where the sequential driver would
    not, so that one is given the lams that are left.
    """

    start = Position(origin, origin, 0 * settings.max_steps, jnp.ones_like(lam_max))
    limits = Limits(lam_max, settings.tol, settings.max_steps)

    def solve(lam: Array) -> Solved:
        solved = stride(loss, penalty, jnp.full(3, lam), jnp.int32(1), start, limits, alone=False)[
            1
        ]
        return jax.tree.map(lambda part: part[0], solved)

    together = batch_size(loss.workspace + 16 * loss.slope.size, lams)
    return map_jobs(solve, lams, together)
