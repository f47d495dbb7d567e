"""The LASSO and its relatives."""

from dataclasses import replace
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ..._core import grid, xp
from ..._core.callables import unwrapped
from ..._core.checks import as_float, as_labels, as_positive, is_sparse
from ..._core.control import each
from ..._core.device import routes
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.linalg import sqrt
from ..._core.programs import driven, fetched, light
from ..._core.status import Status, first_failure
from ..._core.types import BasisLike, Labels, PenaltyLike
from ..._parts import penalties
from ..._parts.families import FamilyLike, as_family
from ..._solvers.descent import Settings, as_settings
from ..._solvers.path import SolvedPath, Start, find_start, solve_path
from ..._solvers.problem import Quadratic
from ..named import takes_frames
from ..shortcuts import Options
from ..targets import is_gaussian
from .data import Data, as_linear_data, shortcuts, wants_gram
from .family_path import fit_family
from .fit import LinearFit, SparseFit, on_raw_inputs
from .host import Tall, known_moments, sparse_moments
from .matrices import Gram
from .problem import Moments, SquaredLoss, Units, like_target, moments, squared_losses
from .weighted import WeightedPenalty, as_constants, as_weighted

_DEFAULT_GRID = grid.log_fractions(1e-3, 100)  # As in scikit-learn.


def _summary(X: Array, y: Array, lam: Array | None, options: Options) -> Tall | None:
    data = Data(X, y, options.get("sample_weight"), intercept=True, standardize=False)
    lams = grid.size(_DEFAULT_GRID if lam is None else lam)
    is_plain = options.get("basis") is None and is_gaussian(
        as_family(options.get("family", "gaussian"))
    )
    return Tall.of(data, lams) if is_plain and options.get("offset") is None else None


@shortcuts(_summary)
@takes_frames
def penalized(
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    penalty: PenaltyLike | None = None,
    family: FamilyLike = "gaussian",
    offset: ArrayLike | None = None,
    strata: Labels | None = None,
    penalty_weights: ArrayLike | None = None,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    basis: BasisLike | None = None,
    standardize: bool = False,
    tol: ArrayLike | None = None,
    max_steps: int = 10_000,
    driver: str = "auto",
) -> SparseFit:
    """Minimise ‖y − Xw − b‖² / 2n + penalty.value(w, lam).

    With another family, its deviance takes the place of the sum of squares.

    A penalty that is not convex has local minima. Its grid is solved from the largest lam down,
    each from the solution before, and so may differ from fitting each lam alone.

    Args:
        X: An array, or a SciPy sparse matrix, which is never made dense.
        y: A vector, or one column for each target. Each is fitted alone, on one grid.
        lam: A number, a 1-D grid in any order, or None for 100 values from lam_max to a
            thousandth of it.
        penalty: One of `rk.penalties`, by default `SCAD()`, or your own.
        family, offset, strata: As in `rk.glm`. Every class has a column of `coef`.
        penalty_weights: π, which multiplies lam for each column, or for each group in the sorted
            order of the labels. It is not rescaled. 0 means unpenalised, and inf excluded.
        intercept: Whether to fit b, which is never penalised.
        sample_weight: n becomes the weights' sum, so a weight of 2 counts a row twice.
        basis: Fit on these features of X; see `rk.bases`. `predict` still takes raw rows.
        standardize: Penalise w in standard deviations of its columns, with divisor n. `coef` comes
            back in the original units.
        tol: The duality gap to reach, over the loss at zero: 1e-6, or 1e-4 in float32. For SCAD,
            MCP and your own penalty, it bounds the relative distance from stationarity.
        max_steps: The most steps to spend on each lam.
        driver: "sequential" warm-starts down the grid, and "parallel" solves it side by side.
            "auto" takes the first on a CPU and the second elsewhere.
    """
    tall, X = (X, X.X) if isinstance(X, Tall) else (None, X)
    data, inputs = as_linear_data(
        X, y, sample_weight, intercept, standardize, basis, family, offset, strata
    )
    dtype = data.features.dtype
    penalty = penalties.SCAD() if penalty is None else penalty
    weighted = as_weighted(penalty, penalty_weights, data, inputs)
    lam = cast(grid.Lam, grid.as_lam(lam, dtype, _DEFAULT_GRID))
    unbounded = weighted.is_custom and not hasattr(unwrapped(penalty), "lam_max")
    if unbounded and isinstance(lam, grid.Fractions):
        raise InputError("Give lam: this penalty has no lam_max(gradient) to start a grid at.")
    settings = as_settings(tol, max_steps, driver, dtype)
    if not is_gaussian(data.family):
        known = known_moments(data)
        data = data._replace(features=None) if known else data
        return on_raw_inputs(fit_family(data, known, weighted, lam, settings), inputs)
    known, lams = None, grid.size(lam)
    if is_sparse(X):
        known = sparse_moments(data, wants_gram(data, lams))
    elif tall := tall or Tall.of(data, lams):
        known = tall.moments
    data = data._replace(features=None) if known else data
    return on_raw_inputs(_fit(data, known, weighted, lam, settings), inputs)


@shortcuts(_summary)
def lasso(X: ArrayLike, y: ArrayLike, lam: LamLike = None, **options: Any) -> SparseFit:
    """Minimise ‖y − Xw − b‖² / 2n + lam Σ π_j |w_j|. lam is scikit-learn's `alpha`.

    The options are those of `rk.penalized`: `family`, `offset`, `strata`, `penalty_weights`,
    `intercept`, `sample_weight`, `basis`, `standardize`, `tol`, `max_steps` and `driver`.
    """
    return penalized(X, y, lam, penalty=penalties.L1(), **options)


@shortcuts(_summary)
def elastic_net(
    X: ArrayLike, y: ArrayLike, lam: LamLike = None, *, l1_ratio: ArrayLike = 0.5, **options: Any
) -> SparseFit:
    """Minimise ‖y − Xw − b‖² / 2n + lam Σ π_j (ρ |w_j| + (1 − ρ) w_j² / 2), with ρ = `l1_ratio`.

    lam is scikit-learn's `alpha`. The other options are those of `rk.penalized`.
    """
    return penalized(X, y, lam, penalty=penalties.ElasticNet(l1_ratio), **options)


@shortcuts(_summary)
@takes_frames
def group_lasso(
    X: ArrayLike, y: ArrayLike, lam: LamLike = None, *, groups: Labels | None = None, **options: Any
) -> SparseFit:
    """Minimise ‖y − Xw − b‖² / 2n + lam Σ π_g ‖w_g‖. π_g defaults to the root of the group's size.

    Args:
        groups: A label for each column, in any order. With a basis that expands each column on its
            own, the default is one group per column, which makes a sparse additive model.
        options: Those of `rk.penalized`.
    """
    if groups is None:
        if options.get("basis") is None:
            raise InputError("group_lasso needs groups=, with a label for each column.")
        groups = np.arange(np.shape(X)[-1])
    return penalized(X, y, lam, penalty=penalties.Group(groups), **options)


def adaptive_weights(
    pilot: LinearFit | ArrayLike, power: ArrayLike = 1.0, *, groups: Labels | None = None
) -> Float[Array, " p"]:
    """`penalty_weights` for Zou's adaptive LASSO: 1 / |w|^power, so inf where the pilot has 0.

    Args:
        pilot: A linear fit at one lam, or its coefficients. If it was standardised the weights are
            too, so standardise both fits or neither.
        groups: Labels, for one weight per group from its norm.
    """
    w = as_float(pilot.coef if isinstance(pilot, LinearFit) else pilot, "The pilot")
    if w.ndim != 1:
        raise InputError(f"The pilot must be one fit of one target; its shape is {w.shape}.")
    size = jnp.abs(w * pilot._scale if isinstance(pilot, LinearFit) else w)
    if groups is not None:
        labels = as_labels(groups, "groups", len(w), "coefficient")
        size = sqrt(jax.ops.segment_sum(size**2, labels, labels.max() + 1))
    return size ** -as_positive(power, "power", w.dtype)


@driven
def _fit(
    data: Data, known: Moments | None, weighted: WeightedPenalty, lam: grid.Lam, settings: Settings
) -> SparseFit:
    data, known, weighted, lam = as_constants((data, known, weighted, lam))
    eager, y, (weighted, lam) = not xp.is_traced(data), data.y, fetched((weighted, lam))
    gram = not known and wants_gram(data, grid.size(lam))
    if eager and not known and (weighted.is_custom or not routes(data).numpy):
        data = data.padded(columns=False)
    losses, units = _losses(data, known, xp.isinf(weighted.weights), gram)
    if eager and not weighted.is_custom:  # A user's own penalty sees the whole of w.
        losses = losses.padded()
        weighted = weighted.padded(len(losses.scale))
    penalty, units = weighted.for_solver(lambda: losses), fetched(units)
    losses = replace(losses, scale=penalty.step_scales(fetched(losses.scale)))

    def for_target(target: tuple[Array, Array]) -> Quadratic:
        return replace(losses, at_zero=target[0], slope=target[1])

    def start(target: tuple[Array, Array]) -> Start:
        return find_start(for_target(target), penalty, may_be_free=weighted.given)

    def solve(job: tuple[tuple[Array, Array], Start]) -> SolvedPath:
        return solve_path(for_target(job[0]), penalty, lam, settings, job[1])

    targets = fetched((losses.at_zero, losses.slope))
    starts = each(start, targets, in_turn=True)
    lam_max = starts.lam_max.max()
    lam = grid.absolute(lam, penalty.grid_top(lam_max))
    paths = each(solve, (targets, starts), in_turn=True)
    w, objective, gap, steps, status = (
        xp.moveaxis(part, 0, -1)
        for part in (paths.w, paths.objective, paths.gap, paths.steps, paths.status)
    )
    valid = units.valid & weighted.is_valid() & grid.is_valid(lam)
    w = xp.where(valid[..., None, None], w[..., : len(units.scale), :], np.nan)
    return SparseFit(
        lam=lam,
        status=first_failure((valid, Status.BAD_INPUT), (status.max(-1) == 0, status.max(-1))),
        objective=like_target(objective, y),
        gap=like_target(gap, y),
        steps=like_target(steps, y),
        lam_max=lam_max,
        **units.restore(w, y),
    )


@light
def _losses(
    data: Data, known: Moments | None, excluded: Array, gram: bool
) -> tuple[SquaredLoss, Units]:
    found = known or moments(data)
    losses, units = squared_losses(found, data.intercept, data.standardize, excluded)
    return replace(losses, matrix=Gram(losses.matrix.gram())) if gram else losses, units
