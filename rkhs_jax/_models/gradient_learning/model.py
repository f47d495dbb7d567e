"""The model functions of gradient learning."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from ..._core import grid, xp
from ..._core.checks import as_count, as_data, as_positive, as_weights, one_of
from ..._core.device import require_memory
from ..._core.distances import median_distance
from ..._core.draws import Count
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.linalg import all_finite, centred, dot
from ..._core.padding import padded_size, resized
from ..._core.programs import compiled, driven, fetched, placed, reachable
from ..._core.status import Status, first_failure
from ..._core.types import KernelLike, Numbers, SketchLike
from ..._parts import kernels, sketches
from ..._parts.families import GAUSSIAN, Binomial, FamilyLike, as_family
from ..._solvers.descent import Settings, as_settings
from ..._solvers.path import SolvedPath, solve_path
from ..._solvers.proximal_newton import NewtonSolver
from ..._solvers.stride import QuadraticSolver
from ..fit import reported
from ..named import takes_frames
from ..shortcuts import Options, Shortcuts
from ..targets import as_target, is_gaussian
from .basis import GradientBasis, whitened_basis
from .classes import PairLogistic
from .fit import GradientFit
from .metric import Stretch, Stretched, stretch_for
from .pairs import HESSIAN_COLUMNS, weighted_pairs
from .problem import WhitenedGroups, pair_loss

_DEFAULT_GRID = grid.log_fractions(1e-2, 30)
# Weights that are inverse squares spread the columns' entry points twice as wide.
_ADAPTIVE_GRID = grid.log_fractions(1e-4, 30)
_PILOT_FRACTION = 0.01  # Of lam_max: loose enough to keep every column that may matter.
_MAX_REFITS = 50  # The metric settles in about 5.
_RIDGE = 1e-3  # f is only a nuisance, and needs just enough to keep it finite.
_BRIEF_WORK = 3e6  # Up to this n²p, setting up takes a few milliseconds even if not optimised.


def _workspace(n: int, p: int, options: Options) -> int:
    m, others = getattr(options.get("sketch"), "m", n), options.get("neighbors") or n
    return n * (6 * others + 8 * m + 8 * p + 4 * min(p, HESSIAN_COLUMNS) ** 2) + 100 * p * m


@Shortcuts(workspace=_workspace)
@takes_frames
def gradient_learning(
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    family: FamilyLike = "gaussian",
    ridge: ArrayLike = _RIDGE,
    kernel: KernelLike | None = None,
    sketch: SketchLike | None = None,
    key: PRNGKeyArray | None = None,
    bandwidth: ArrayLike | None = None,
    neighbors: int | None = None,
    refits: int = 0,
    penalty_weights: ArrayLike | None = None,
    norm: str = "coefficients",
    tol: ArrayLike | None = None,
    max_steps: int = 10_000,
    driver: str = "auto",
) -> GradientFit:
    """Estimate the gradient g of E[y | x], with a penalty that zeroes whole columns of it.

    Minimises, with g_l = Σ_i (Sᵀθ_l)_i k(·, x_i) and w_ij = exp(−‖x_i − x_j‖² / bandwidth²),

        Σ_ij w_ij (y_i − y_j − g(x_i)ᵀ(x_i − x_j))² / (n (n − 1)) + lam Σ_l π_l ‖θ_l‖.

    Without a sketch S = I, which is the method of Yang, Lv and Wang (2016). X is used as given, so
    standardise its columns first.

    Args:
        lam: A number, a 1-D grid in any order, or None for 30 values from lam_max to lam_max / 100.
        family: "gaussian", or "binomial" for y of 0 and 1. Then g is the gradient of the log odds,
            and each term is the logistic loss of f(x_i) − g(x_i)ᵀ(x_i − x_j) for y_j.
        ridge: For two classes, the weight of ‖θ_0‖², where f is an intercept plus a function of the
            same form as g_l.
        kernel: k. By default Gaussian, with the median distance between rows as its lengthscale.
        sketch: Draws S, using `key`. See `rk.sketches`.
        bandwidth: By default the median distance between rows.
        neighbors: Pair each row with only this many nearest others.
        refits: Learn a metric first: this many times, make a lightly penalised fit, and measure
            distances by the mean outer product of its gradients. They enter w, the neighbours, and
            a Gaussian or Matérn kernel. About 5 find directions that the plain fit misses.
        penalty_weights: π, one per column. 0 leaves a column unpenalised, and inf excludes it.
        norm: "rkhs" penalises ‖g_l‖_H in place of ‖θ_l‖, after Ye and Xie (2012).
        tol, max_steps, driver: As in `rk.penalized`.
    """
    task = as_task(X, y, kernel, sketch, key, bandwidth, neighbors, penalty_weights, norm)
    task = task.of_family(family, ridge).with_refits(refits)
    lam = grid.as_lam(lam, task.X.dtype, _DEFAULT_GRID)
    return reported(_fit(task, lam, as_settings(tol, max_steps, driver, task.X.dtype), None))


@Shortcuts(workspace=_workspace)
@takes_frames
def adaptive_gradient_learning(
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    family: FamilyLike = "gaussian",
    ridge: ArrayLike = _RIDGE,
    kernel: KernelLike | None = None,
    sketch: SketchLike | None = None,
    key: PRNGKeyArray | None = None,
    bandwidth: ArrayLike | None = None,
    neighbors: int | None = None,
    refits: int = 0,
    penalty_weights: ArrayLike | None = None,
    norm: str = "coefficients",
    pilot_fraction: ArrayLike = _PILOT_FRACTION,
    tol: ArrayLike | None = None,
    max_steps: int = 10_000,
    driver: str = "auto",
) -> GradientFit:
    """`gradient_learning`, with π_l divided by the mean square of a pilot fit's g_l.

    The pilot has the same options and sketch, and a lam of `pilot_fraction` times its lam_max.
    Columns that it leaves out stay out. The result's `penalty_weights` are the ones used. The
    default grid has 30 values from lam_max to lam_max / 10,000.
    """
    task = as_task(X, y, kernel, sketch, key, bandwidth, neighbors, penalty_weights, norm)
    task = task.of_family(family, ridge).with_refits(refits)
    dtype = task.X.dtype
    lam = grid.as_lam(lam, dtype, _ADAPTIVE_GRID)
    pilot = grid.Fractions(as_positive(pilot_fraction, "pilot_fraction", dtype))
    return reported(_fit(task, lam, as_settings(tol, max_steps, driver, dtype), pilot))


class GradientTask(NamedTuple):
    """The checked arguments."""

    X: Float[Array, "n p"]
    y: Float[Array, " n"]
    kernel: kernels.Kernel | None
    sketch: sketches.Sketch | None
    key: PRNGKeyArray | None
    bandwidth: Float[Array, ""] | None
    neighbors: int | None
    penalty_weights: Float[Array, " p"] | None
    norm: str
    n: Count  # Rows from here on are padding.
    ridge: Float[Array, ""] | None = None  # For two classes.
    refits: int = 0
    stretch: Stretch | None = None

    def with_refits(self, refits: int) -> "GradientTask":
        return self._replace(refits=as_count(refits, "refits", least=0, most=_MAX_REFITS))

    def require_memory(self, lams: int) -> None:
        (n, p), others = self.X.shape, self.neighbors or len(self.X)
        if self.refits:
            job = f"A metric on {p:,} columns"
            require_memory(4 * p * p, self.X, job, "Select columns first, or leave refits out.")
        m = n if self.sketch is None else self.sketch.shape_for(self.key, self.X)[0]
        of_pairs, hessians = 3 if self.ridge is None else 9, 2 * min(p, HESSIAN_COLUMNS) ** 2
        remedies = ["sketch=rk.sketches.Subsample(50)"] * (self.sketch is None)
        remedies += ["neighbors=20"] * (self.neighbors is None)
        remedy = f"Use {' and '.join(remedies) or 'fewer rows, or a smaller sketch'}."
        entries = n * (of_pairs * others + 5 * m + 8 * p + hessians)
        job = f"Gradient learning on {n:,} rows by {p:,} columns"
        require_memory(entries, self.X, job, remedy, results=lams * p * m)

    def of_family(self, family: FamilyLike, ridge: ArrayLike) -> "GradientTask":
        if is_gaussian(family := as_family(family)):
            return self
        if not isinstance(family, Binomial):
            raise InputError(f"Gradient learning is gaussian or binomial, not {family._name}.")
        as_target(family, self.y, self.y, None, None, None)
        return self._replace(ridge=as_positive(ridge, "ridge", self.X.dtype))

    def with_defaults(self) -> "GradientTask":
        if self.kernel is not None and self.bandwidth is not None:
            return self
        median = median_distance(self.X)
        bandwidth = median if self.bandwidth is None else self.bandwidth
        return self._replace(kernel=self.kernel or kernels.Gaussian(median), bandwidth=bandwidth)

    def padded(self) -> "GradientTask":
        size = padded_size(len(self.X))
        sketch = self.sketch and self.sketch.padded(size)
        if self.sketch and not sketch:
            return self
        X, y = (resized(array, size, mode="edge") for array in (self.X, self.y))
        return self._replace(X=X, y=y, sketch=sketch, n=np.int32(int(self.n)))


def as_task(
    X: ArrayLike,
    y: ArrayLike,
    kernel: KernelLike | None = None,
    sketch: SketchLike | None = None,
    key: PRNGKeyArray | None = None,
    bandwidth: Any = None,
    neighbors: int | None = None,
    penalty_weights: Numbers | None = None,
    norm: str = "coefficients",
) -> GradientTask:
    source, (X, y) = X, as_data(X, y, min_rows=2, transfer=False)
    n, p = X.shape
    one_of(norm, "norm", ("coefficients", "rkhs"))
    if kernel is not None:
        kernel = kernels.as_kernel(kernel, X)
    kernels.check_precision(kernel, X, source)
    if sketch is not None:
        sketch = sketches.as_sketch(sketch, key, X)
    if bandwidth is not None:
        bandwidth = as_positive(bandwidth, "bandwidth", X.dtype)
    if neighbors is not None and (neighbors := as_count(neighbors, "neighbors")) >= n:
        raise InputError(f"neighbors is {neighbors} but X has {n} rows; choose at most {n - 1}.")
    if penalty_weights is not None:
        penalty_weights = as_weights(penalty_weights, "penalty_weights", p, "column", X.dtype)
    return GradientTask(X, y, kernel, sketch, key, bandwidth, neighbors, penalty_weights, norm, n)


def _pose(task: GradientTask) -> tuple[GradientBasis, Any, Array]:
    """The basis and the loss that the kernel and the bandwidth make of X, and a status."""
    X, kernel, bandwidth = centred(task.X), task.kernel, task.bandwidth
    assert kernel is not None and bandwidth is not None
    projection = task.sketch and task.sketch.draw(task.key, task.X, kernel, task.n)
    real, valid = jnp.arange(len(X)) < task.n, all_finite(task.X, task.y) & (bandwidth > 0)
    basis = whitened_basis(task.X, real, kernel, projection, task.norm)
    pairs = weighted_pairs(X, task.n, bandwidth, task.neighbors, task.stretch)
    if task.ridge is None:
        loss = pair_loss(pairs, task.y, basis.U)
    else:
        loss = PairLogistic.of(pairs, task.y, real, basis, task.ridge)
        valid &= ((task.y == 0) | (task.y == 1)).all() & (task.ridge > 0) & (jnp.ptp(task.y) > 0)
    status = first_failure(
        (valid, Status.BAD_INPUT),
        (all_finite(basis.U, basis.s, basis.centres), Status.NOT_FINITE),
        (basis.definite, Status.INDEFINITE),
    )
    return basis, loss, status


@driven
def _fit(
    task: GradientTask, lam: grid.Lam, settings: Settings, pilot: grid.Fractions | None
) -> GradientFit:
    task.require_memory(grid.size(lam))
    task, refits = task.with_defaults()._replace(refits=0), task.refits
    kernel, loose = task.kernel, grid.Fractions(np.asarray(_PILOT_FRACTION, task.X.dtype))
    assert kernel is not None
    for _ in range(refits):
        # Only the last fit has to meet the tolerance: any metric gives a valid objective.
        first = _fit_in_metric(task, loose, replace(settings, driver="whole"), None)
        stretch = placed(stretch_for(first._T, task.X), like=first._T)
        own = Stretched(kernel, stretch) if isinstance(kernel, kernels.Stationary) else kernel
        task = task._replace(kernel=own, stretch=stretch)
    return _fit_in_metric(task, lam, settings, pilot)


def _fit_in_metric(
    task: GradientTask, lam: grid.Lam, settings: Settings, pilot: grid.Fractions | None
) -> GradientFit:
    (n, p), given = task.X.shape, fetched(task.penalty_weights)
    task = task._replace(penalty_weights=None)
    pose = compiled(_pose, optimised=n * n * p > _BRIEF_WORK)
    basis, loss, status = pose(task if xp.is_traced(task) else task.padded())
    assert task.kernel is not None and task.bandwidth is not None
    loss, (s, status) = loss.fastest() if task.ridge is None else loss, fetched((basis.s, status))

    def solve(weights: Array, lam: grid.Lam, settings: Settings) -> SolvedPath:
        kind = QuadraticSolver if task.ridge is None else NewtonSolver
        solver = kind(loss, WhitenedGroups(weights, s), settings)
        return solve_path(solver, lam, may_be_free=given is not None)

    weights: Any = xp.ones_like(s, shape=(p,)) if given is None else given
    checks: list[Any] = [((weights >= 0).all(), Status.BAD_INPUT), (status == 0, status)]
    if pilot is not None:
        # A lightly penalised fit keeps most columns, so working sets would only cost compile time.
        first = solve(weights, pilot, replace(settings, driver="whole"))
        mean_square = xp.square(first.solved.w).sum(1) / n
        weights = xp.where(weights == 0, 0, weights / mean_square)
        checks.append((first.status == 0, first.status))
    path = solve(weights, lam, settings)
    f = path.solved.free  # For two classes: its coordinates, and then its intercept.
    heights = None if f is None else dot(f[..., :-1], fetched(basis.U).T) + f[..., -1:]
    fit = GradientFit(
        **path.fields(),
        status=first_failure(*checks, (path.status == 0, path.status)),
        _T=path.solved.w,
        penalty_weights=weights,
        kernel=task.kernel,
        bandwidth=task.bandwidth,
        _basis=basis,
        _X=reachable(task.X).copy(),
        _y=reachable(task.y).copy(),
        neighbors=task.neighbors,
        family=GAUSSIAN if task.ridge is None else Binomial(),
        _heights=heights,
        _stretch=task.stretch,
    )
    m, centres = (n, n) if task.sketch is None else task.sketch.shape_for(task.key, task.X)
    return placed(fit._resized(n, m, centres), like=basis)
