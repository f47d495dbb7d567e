"""The model function of kernel ridge regression."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from ..._core import grid
from ..._core.checks import as_flag
from ..._core.control import without_derivative
from ..._core.distances import MEDIAN_ROWS
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.jobs import jobs_at_once
from ..._core.programs import compiled, placed
from ..._core.status import Status, first_failure
from ..._core.types import AnyArray, KernelLike, Labels, SketchLike
from ..._core.weights import Weights, total
from ..._parts import sketches
from ..._parts.families import Cox, FamilyLike
from ..._parts.kernels import Kernel
from ..._solvers.response import Response
from ..._solvers.smoother import NO_DERIVATIVE
from ..fit import reported
from ..gaussian_process.problem import pose
from ..left_out import check_left_out
from ..named import takes_frames
from ..shortcuts import Options, Shortcuts
from ..targets import cox_intercept, is_gaussian, labels_of
from . import cluster, parts
from .exact import Exact
from .fit import KernelFit
from .generalized import solve_exactly, solve_sketched
from .sketched import Sketched, solve_iteratively
from .solution import Solution
from .task import KernelTask, as_task


def _ignores_zero_weights(X: AnyArray, options: Options) -> bool:
    # On a longer table the default kernel depends on which rows are evenly spaced.
    steady = options.get("kernel") is not None or len(X) <= MEDIAN_ROWS
    return steady and options.get("sketch") is None and options.get("parts", 1) == 1


def _workspace(n: int, p: int, options: Options) -> int:
    sketch, size = options.get("sketch"), n // options.get("parts", 1)
    if isinstance(sketch, sketches.Subsample):
        return 12 * sketch.m**2 + 6 * n * sketch.m + 400 * n + MEDIAN_ROWS * min(n, MEDIAN_ROWS)
    return n * (10 * size + 4 * p + 400)


@Shortcuts(ignores_zero_weights=_ignores_zero_weights, workspace=_workspace)
@takes_frames
def kernel_ridge(
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    kernel: KernelLike | None = None,
    family: FamilyLike = "gaussian",
    offset: ArrayLike | None = None,
    strata: Labels | None = None,
    sketch: SketchLike | None = None,
    parts: int = 1,
    key: PRNGKeyArray | None = None,
    mesh: Mesh | None = None,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    solver: str = "auto",
    tol: ArrayLike | None = None,
    max_steps: int = 1000,
    leave_one_out: bool = False,
) -> KernelFit:
    """Minimise Σ (y_i − f(x_i) − b)² / n + lam ‖f‖²_H. scikit-learn's `alpha` is n · lam.

    One lam is a direct solve, and a grid is one decomposition. Both work under `jax.grad`. X is
    used as given, so standardise its columns or give each a lengthscale. With another family, its
    deviance takes the place of the sum of squares, and Newton's method solves it.

    Args:
        y: A vector, or one column for each target.
        lam: A number, a 1-D grid in any order, or None for 50 values from 10 to 1e-9 (1e-5 in
            float32) times the mean of k(x, x).
        kernel: By default Gaussian, with the median distance between rows as its lengthscale.
        family, offset, strata: As in `rk.glm`. Each class of a multinomial has its own f.
        sketch: Confines the coefficients to α = Sᵀθ, using `key`. See `rk.sketches`.
        parts: Average this many fits on a random split of the rows, each at the same lam and each
            with a sketch of its own. It is the linear predictors that are averaged.
        mesh: Shard the parts, or else the rows of a sketched fit, over these devices. If they
            belong to several processes, each passes only its own rows.
        intercept: Whether to fit b, which is never penalised.
        sample_weight: n becomes the weights' sum, so a weight of 2 counts a row twice.
        solver: For a sketch, "direct" sums an m × m system and "cg" runs preconditioned conjugate
            gradients. "auto" takes "cg" past 6,000 centres, unless the grid is longer than 4.
        tol: The relative residual at which "cg" stops: 1e-6, or 1e-4 in float32.
        max_steps: The most steps that "cg" takes for each lam.
        leave_one_out: Also fill in the fit's `left_out`, from the same decomposition.
    """
    leaves_out, is_shared = as_flag(leave_one_out, "leave_one_out"), cluster.spans_processes(mesh)
    options: dict[str, Any] = {"kernel": kernel, "sketch": sketch, "parts": parts, "key": key}
    options |= {"mesh": mesh, "intercept": intercept, "sample_weight": sample_weight}
    options |= {"family": family, "offset": offset, "strata": strata}
    options |= {"solver": "direct" if leaves_out else solver, "tol": tol, "max_steps": max_steps}
    if is_shared and not leaves_out:
        fit = _fit(cluster.as_shared_task(X, y, lam, **options), leaves_out)
        return reported(jax.tree.map(lambda part: part.addressable_data(0), fit))
    task = as_task(X, y, lam, leaves_out=leaves_out, **options)
    if leaves_out and (task.parts > 1 or is_shared):
        raise InputError("With parts, or over several processes, use rk.cross_validate.")
    if leaves_out and is_gaussian(task.family):
        return _unpadded(_fit_and_leave_out(task.padded()), task).with_offset_left_out(offset)
    if leaves_out:
        unknowns = task.sketch.shape_for(key, task.X)[0] if task.sketch else len(task.X)
        check_left_out(task.family, unknowns, task.y)
    return _unpadded(_fit(task.padded(), leaves_out), task)


def _unpadded(fit: KernelFit, task: KernelTask) -> KernelFit:
    home, n = fit.status, len(task.X)
    if not isinstance(task.sketch, sketches.Subsample | sketches.Rows):
        fit = fit._with_centres(-(-n // task.parts), task.parts)
    return reported(placed(fit.with_rows_left_out(n), like=home))


@compiled
def _fit(task: KernelTask, leaves_out: bool) -> KernelFit:
    kernel, lam = task.with_defaults()
    usable = jnp.where(grid.is_valid(lam), lam, 1)

    def solve(X: Array, y: Array, weights: Weights, key: Any, mesh: Mesh | None = None) -> Solution:
        if not is_gaussian(task.family):
            centred = task.intercept or isinstance(task.family, Cox)
            problem = pose(X, y[:, 0], weights, kernel, centred)
            response = Response.of(task.family, y, weights, centred)
            packed = y if leaves_out else None
            if task.sketch is None:
                return solve_exactly(problem, response, usable, packed)
            features = task.features(problem, key, mesh)
            return solve_sketched(features, response, usable, packed, task.iterative)
        problem = pose(X, y, weights, kernel, task.intercept)
        if task.sketch is None:
            return Exact.of(problem, usable).solve()
        features = task.features(problem, key, mesh)
        if task.iterative:
            return solve_iteratively(features, usable, task.iterative)
        return Sketched.of(features, usable).solve(total(weights, X))

    data: Any = task.X, task.y, task.sample_weight
    if task.parts == 1:
        return _as_fit(task, kernel, lam, solve(*data, key=task.key, mesh=task.mesh), data[2])
    assert task.key is not None
    for_rows, for_sketches = jax.random.split(task.key)
    if task.X.ndim == 2:  # Processes have split their own rows already.
        n, labels = len(task.X) if task.n is None else task.n, labels_of(task.family, task.y)
        data = parts.split(task.X, task.y, task.sample_weight, n, task.parts, for_rows, labels)
    keys = jax.random.split(for_sketches, len(data[0]))
    solution = parts.average(solve, data, keys, jobs_at_once(task.workspace, task.X), task.mesh)
    return _as_fit(task, kernel, lam, solution, data[2])


@compiled
def _fit_and_leave_out(task: KernelTask) -> KernelFit:
    kernel, given = task.with_defaults()
    lam = jnp.atleast_1d(given)
    arrays, rest = eqx.partition((task.X, task.y, task.sample_weight, kernel), eqx.is_array)
    guarded = eqx.combine(without_derivative(arrays, NO_DERIVATIVE), rest)
    problem = pose(*guarded, intercept=task.intercept)
    usable = jnp.where(grid.is_valid(lam), lam, 1)
    if task.sketch is None:
        system = Exact.of(problem, usable)
        solution = system.solve()
    else:
        system = Sketched.of(task.features(problem, task.key, task.mesh), usable)
        solution = system.solve(total(task.sample_weight, task.X))
    found = system.left_out(task.equal_shares)
    if task.sketch is not None:
        is_known = ~jnp.isnan(found.residuals).all((0, 2))
        checks = (solution.status == 0, solution.status), (is_known, Status.INACCURATE)
        solution = solution._replace(status=first_failure(*checks))
    fit = _as_fit(task, kernel, lam, solution, task.sample_weight)
    return fit.with_left_out(found, task.y, given)


def _as_fit(
    task: KernelTask, kernel: Kernel, lam: Array, solution: Solution, weights: Weights
) -> KernelFit:
    valid = task.valid & grid.is_valid(lam)
    alpha = jnp.where(valid[..., None, None], solution.alpha, jnp.nan)
    status = first_failure(
        (valid, Status.BAD_INPUT),
        (solution.status == 0, solution.status),
        (jnp.isfinite(alpha).all((-2, -1)), Status.NOT_FINITE),
    )
    is_single = task.y.ndim < task.X.ndim if is_gaussian(task.family) else task.family._width == 1
    target, is_cox = 0 if is_single else slice(None), isinstance(task.family, Cox)
    if task.sketch is None:
        weights = jnp.atleast_2d(jnp.ones_like(task.X[:, 0]) if weights is None else weights)
    posterior = solution.posterior
    if task.parts == 1:
        posterior = jax.tree.map(lambda part: part[None], posterior)
    b = solution.intercept[..., target]  # For Cox it only centres f.
    fit = KernelFit(
        lam=lam,
        status=status,
        alpha=alpha[..., target],
        intercept=cox_intercept(-b) if is_cox else b,
        _typical_predictor=cox_intercept(-b) - b if is_cox else None,
        family=task.family,
        left_out=solution.left_out,
        _dimension=solution.dimension,
        centres=solution.centres,
        kernel=kernel,
        _weights=weights if task.sketch is None else None,
        _sketched=posterior,
        _has_intercept=task.intercept,
    )
    if task.mesh is None:
        return fit
    return eqx.filter_shard(fit, NamedSharding(task.mesh, PartitionSpec()))
