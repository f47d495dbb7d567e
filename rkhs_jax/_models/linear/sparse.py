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
from ..._core.control import without_derivative
from ..._core.device import routes
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.linalg import sqrt
from ..._core.programs import compiled, driven, fetched, light
from ..._core.status import Status, first_failure
from ..._core.types import BasisLike, Labels, PenaltyLike
from ..._parts import penalties
from ..._parts.families import FamilyLike, as_family
from ..._solvers.descent import Settings, as_settings
from ..._solvers.path import solve_path
from ..._solvers.problem import Penalty, Quadratic
from ..._solvers.proximal_newton import NewtonSolver
from ..._solvers.stride import QuadraticSolver
from ..named import takes_frames
from ..shortcuts import Options
from ..targets import is_gaussian
from .data import Data, as_linear_data, shortcuts, wants_gram
from .fit import LinearFit, SparseFit, on_raw_inputs
from .generalized import HostLoss, LinearLoss
from .host import Tall, known_moments, sparse_moments
from .matrices import Gram
from .penalties import CustomPenalty, Net, as_penalty, short_step
from .posed import Posed
from .problem import Moments, SquaredLoss, Units, like_target, moments, squared_losses

_DEFAULT_GRID = grid.log_fractions(1e-3, 100)  # As in scikit-learn.
_NO_DERIVATIVE = "Iterative models have no derivative. rk.glm, rk.ridge and rk.kernel_ridge do."


def _summary(X: Array, y: Array, lam: Array | None, options: Options) -> Tall | None:
    data = Data(X, y, options.get("sample_weight"), intercept=True, standardize=False)
    lams = grid.size(_DEFAULT_GRID if lam is None else lam)
    is_plain = options.get("basis") is None and options.get("offset") is None
    family = as_family(options.get("family", "gaussian"))
    return Tall.of(data, lams) if is_plain and is_gaussian(family) else None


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
    options = sample_weight, intercept, standardize, basis, family, offset, strata
    data, inputs = as_linear_data(X, y, *options)
    dtype = data.features.dtype
    penalty = penalties.SCAD() if penalty is None else penalty
    weighted = as_penalty(penalty, penalty_weights, inputs, dtype)
    lam = cast(grid.Lam, grid.as_lam(lam, dtype, _DEFAULT_GRID))
    unbounded = isinstance(weighted, CustomPenalty) and not hasattr(unwrapped(penalty), "lam_max")
    if unbounded and isinstance(lam, grid.Fractions):
        raise InputError("Give lam: this penalty has no lam_max(gradient) to start a grid at.")
    settings = as_settings(tol, max_steps, driver, dtype)
    known, lams = None, grid.size(lam)
    data.require_memory(lams)
    if not is_gaussian(data.family):
        known = known_moments(data)
    elif is_sparse(X):
        known = sparse_moments(data, wants_gram(data, lams))
    elif tall := tall or Tall.of(data, lams):
        known = tall.moments
    data = data._replace(features=None) if known else data
    fit = _fit(data, known, weighted, lam, settings, may_be_free=penalty_weights is not None)
    return on_raw_inputs(fit, inputs)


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
    data: Data, known: Any, penalty: Penalty, lam: grid.Lam, settings: Settings, may_be_free: bool
) -> SparseFit:
    """`known` is the `Moments` that were made on the host, or None."""
    data, known, penalty, lam = without_derivative((data, known, penalty, lam), _NO_DERIVATIVE)
    given, eager, custom = fetched(penalty), not xp.is_traced(data), not penalty.has_blocks
    gaussian, y, k = is_gaussian(data.family), data.y, data.family._width
    gram = gaussian and not known and wants_gram(data, grid.size(lam))
    in_numpy = eager and routes(data).numpy and not custom
    if not gaussian:  # All its steps are then NumPy's too, and not only the setting up.
        in_numpy &= given.suits_numpy and not data.family._is_own and settings.driver != "parallel"
    if eager and not (known or in_numpy):
        data = data.padded(columns=False)
    # An excluded column is zeroed in the loss, so any finite weight keeps it out.
    excluded, posed = xp.isinf(given.weights), None
    penalty = replace(given, weights=xp.where(excluded, 1, given.weights))
    if gaussian:
        loss, units = _squared_error(data, known, excluded, gram)
        if eager and not custom:  # A user's own penalty sees the whole of w.
            loss = loss.padded()
            penalty = penalty.padded(len(loss.scale))
        penalty = replace(penalty, probe=short_step(loss)) if custom else penalty
        scaled = replace(loss, scale=penalty.step_scales(fetched(loss.scale)))
        solver, units = QuadraticSolver(scaled, penalty, settings), fetched(units)
    else:
        posed, deviance = (light if in_numpy else compiled)(_deviance)(data, known, excluded)
        posed, deviance = fetched(posed), HostLoss.of_same(deviance) if in_numpy else deviance
        penalty = penalty.take(np.arange(len(deviance.slope)) // k)  # A block for each class.
        penalty = replace(penalty, probe=short_step(_first_model(deviance))) if custom else penalty
        solver, units = NewtonSolver(deviance, penalty, settings), posed.units

    path = solve_path(solver, lam, may_be_free=may_be_free)
    valid, fields = units.valid & given.is_valid() & grid.is_valid(path.lam), path.fields()
    w = path.solved.w if gaussian else path.solved.w.reshape(*path.lam.shape, -1, k)
    w = w[..., : len(units.scale), :]
    units = units._replace(valid=valid[..., None, None])
    posed = posed and posed._replace(units=units)
    if posed is None:
        fields |= {name: like_target(fields[name], y) for name in ("objective", "gap", "steps")}
        fields |= units.restore(w, y)
    else:
        if k > 1 and isinstance(given, Net):
            # Any median of the classes gives the least L1 norm. glmnet takes the middle one.
            is_free = (given.l1_ratio == 1) | (given.weights[:, None] == 0)
            w -= xp.where(is_free, xp.median(w, -1, keepdims=True), 0)
        intercept = path.solved.free + posed.response.level
        fields |= posed.restore(w, intercept - (k > 1) * intercept.mean(-1, keepdims=True))
    status = first_failure((valid, Status.BAD_INPUT), (path.status == 0, path.status))
    return SparseFit(status=status, **fields)


@light
def _squared_error(
    data: Data, known: Moments | None, excluded: Array, gram: bool
) -> tuple[SquaredLoss, Units]:
    loss, units = squared_losses(known or moments(data), data.intercept, data.standardize, excluded)
    return replace(loss, matrix=Gram(loss.matrix.gram())) if gram else loss, units


def _deviance(data: Data, known: Moments | None, excluded: Array) -> tuple[Posed, LinearLoss]:
    posed = Posed.of(data, known, excluded)
    return posed._replace(matrix=None), LinearLoss.of(posed)


@compiled
def _first_model(loss: LinearLoss) -> Quadratic:
    w, free = jnp.zeros_like(loss.slope), loss.first_free
    return loss.model(loss.near(loss.predictors(w, free), free, jnp.ones_like(loss.unit)), w)
