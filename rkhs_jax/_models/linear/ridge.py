"""Ridge regression."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike, Float

from ..._core import grid, xp
from ..._core.checks import as_count, as_flag, as_float, is_sparse, is_traced, require
from ..._core.control import without_derivative
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.linalg import all_finite, cross_product, divide, dot
from ..._core.programs import compiled, is_eager, light
from ..._core.status import Status, first_failure
from ..._core.types import BasisLike, Labels
from ..._parts.families import FamilyLike
from ..._solvers.ridge import PenaltyMatrix, RidgeSystem, Spectrum, decompose, is_semidefinite
from ..._solvers.smooth import SmoothProblem
from ..._solvers.smoother import NO_DERIVATIVE, LeftOut, Smoother
from ..._solvers.spaces import Dual, Primal
from ..left_out import check_left_out, left_out_fits
from ..named import takes_frames
from ..targets import as_target, is_gaussian
from .data import Data, as_linear_data, shortcuts
from .fit import LinearFit, joined, on_raw_inputs
from .host import known_moments
from .matrices import Dense
from .posed import ByProducts, Posed
from .problem import Moments, WeightedDesign, design

Lams = Float[Array, "*grid"] | None  # None is the default grid.
_GRID_SIZE = 100  # As in glmnet.
_BRIEF_GRID = 10**6  # Entries of X. NumPy solves a grid on so many before XLA could compile it.
_SMALLEST = 1e-4  # For the other families, where less only drives separable classes further apart.


@shortcuts()
@takes_frames
def ridge(
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    family: FamilyLike = "gaussian",
    offset: ArrayLike | None = None,
    strata: Labels | None = None,
    penalty_matrix: ArrayLike | None = None,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    basis: BasisLike | None = None,
    standardize: bool = False,
    leave_one_out: bool = False,
) -> LinearFit:
    """Minimise ‖y − Xw − b‖² / 2n + lam ‖w‖² / 2. scikit-learn's `alpha` is n · lam.

    One lam is a direct solve, and a grid is one decomposition. Both work under `jax.grad`. With
    another family, its deviance takes the place of the sum of squares, and Newton's method solves
    it.

    Args:
        X: An array, or a SciPy sparse matrix, which is never made dense.
        y: A vector, or one column for each target.
        lam: A number, a 1-D grid in any order, or None for 100 values that span the fits from
            nearly zero to nearly least squares.
        family, offset, strata: As in `rk.glm`. Every class has a column of `coef`.
        penalty_matrix: A positive semidefinite M, for wᵀMw in place of ‖w‖².
            See `rk.graph_laplacian`.
        intercept: Whether to fit b, which is never penalised.
        sample_weight: n becomes the weights' sum, so a weight of 2 counts a row twice.
        basis: Fit on these features of X; see `rk.bases`. `predict` still takes raw rows.
        standardize: Penalise w in standard deviations of its columns, with divisor n. `coef` comes
            back in the original units.
        leave_one_out: Also fill in the fit's `left_out`, from the same decomposition.
    """
    options = sample_weight, intercept, standardize, basis, family, offset, strata
    data, inputs = as_linear_data(X, y, *options)
    (n, p), dtype, M = inputs.shape, data.features.dtype, None
    if isinstance(lam, grid.Fractions):
        raise InputError("Ridge has no lam_max, so lam cannot be relative to it.")
    if penalty_matrix is not None:
        M = _as_symmetric(penalty_matrix, "penalty_matrix", dtype)
        if len(M) != p:
            raise InputError(f"penalty_matrix must be {p} by {p}; got {M.shape}.")
    lams, leaves_out = grid.as_lam(lam, dtype), as_flag(leave_one_out, "leave_one_out")
    count, side = _GRID_SIZE if lam is None else np.size(lams), min(n, p) if M is None else p
    if is_sparse(data.features):
        if leaves_out:
            raise InputError("With a sparse X, use rk.cross_validate.")
        data.require_memory(count)
        return on_raw_inputs(_fit_sparse(data, lams, M), inputs)
    by_lam = count * data.y.size  # Residuals, which are not formed if they would outweigh X.
    of_rows = n * p + 6 * by_lam if leaves_out else min(by_lam, n * p)
    data.require_memory(count, 4 * n * p + 6 * side**2 + of_rows)
    padded = data.padded(columns=M is None) if is_eager(data, lams, M) else data
    if is_gaussian(data.family):
        is_brief = np.ndim(lams) == 1 and M is None and not leaves_out and n * p <= _BRIEF_GRID
        program = light(_fit) if is_brief else compiled(_fit)
        fit = program(padded, lams, M, leaves_out, even=sample_weight is None)
        return on_raw_inputs(fit, inputs).with_offset_left_out(offset)
    if leaves_out:
        check_left_out(data.family, min(n, p), data.y)
    return on_raw_inputs(_fit_family(padded, lams, M, None, leaves_out), inputs)


def graph_laplacian(
    adjacency: ArrayLike | None = None, *, edges: Any = None, nodes: int | None = None
) -> Float[Array, "p p"]:
    """The M for which wᵀMw sums weight · (w_i − w_j)² over a graph's edges.

    Give a symmetric matrix of weights, or `edges` as pairs of column numbers, with the number of
    `nodes` if the last columns have no edge.
    """
    if (adjacency is None) == (edges is None):
        raise InputError("Give either an adjacency matrix or edges=.")
    if edges is not None:
        edges = np.asarray(edges)
        if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iu":
            raise InputError(f"edges must be pairs of column numbers; got shape {edges.shape}.")
        count = edges.max() + 1 if nodes is None else as_count(nodes, "nodes")
        require(edges, lambda i: (i >= 0) & (i < count), f"edges must be from 0 to {count - 1}")
        adjacency = np.zeros((count, count))
        adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = 1
    weights = _as_symmetric(adjacency, "adjacency", None)
    require(weights, lambda w: w >= 0, "adjacency must not be negative")
    return jnp.diag(weights.sum(1)) - weights


def _as_symmetric(matrix: Any, name: str, dtype: DTypeLike | None) -> Float[Array, "p p"]:
    matrix = as_float(matrix, name, dtype)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a square matrix; got shape {matrix.shape}.")
    require(matrix, np.isfinite, f"{name} must be finite")
    if not is_traced(matrix):
        values = np.asarray(matrix)
        if np.abs(values - values.T).max() > 1e-4 * np.abs(values).max():
            raise InputError(f"{name} must be symmetric.")
    return matrix


def _fit(data: Data, lam: Lams, M: PenaltyMatrix, leaves_out: bool, even: bool) -> LinearFit:
    """`even` says that the rows had no weights before they were padded."""
    problem = design(data)
    if not leaves_out:
        return _solve(problem, data.y, lam, M)[0]
    fit, spectrum = _solve(problem, data.y, jax.tree.map(jnp.atleast_1d, lam), M)
    assert spectrum is not None
    _, b, share, _ = without_derivative((*problem[:3], M), NO_DERIVATIVE)
    smoother = Smoother(
        d=spectrum.s**2,
        penalty=spectrum.penalty,
        along=dot(spectrum.U.T, b),
        intercept=data.intercept,
        complete=(spectrum.s > 0).sum() + data.intercept >= (share > 0).sum(),
        equal_shares=even,
    )
    found = LeftOut(smoother.left_out(spectrum.U, b, share, fit.lam), smoother.dof(fit.lam))
    return fit.with_left_out(found, data.y, fit.lam if lam is None else lam)


def _solve(
    problem: WeightedDesign, y: Array, lam: Lams, M: PenaltyMatrix
) -> tuple[LinearFit, Spectrum | None]:
    M, valid, definite = _symmetrised(M, problem.units.valid)
    lam = _default_grid(jnp.square(problem.A).sum(0), M) if lam is None else lam
    valid &= grid.is_valid(lam)
    system, usable = RidgeSystem(problem.A, problem.b, M), xp.where(valid, lam, 1)
    if lam.ndim:
        spectrum = decompose(*xp.stop_gradient((problem.A, M)))
        w, accurate = system.solve_grid(usable, spectrum)
    else:
        spectrum, (w, accurate) = None, system.solve(usable)
    if M is None:  # A constant column's coefficient is exactly 0, though its derivative is not.
        w -= xp.stop_gradient(xp.where((problem.A == 0).all(0)[:, None], w, 0))
    status = first_failure(
        (valid, Status.BAD_INPUT),
        (definite, Status.INDEFINITE),
        (xp.isfinite(w).all((-2, -1)), Status.NOT_FINITE),
        (accurate, Status.INACCURATE),
    )
    w = xp.where(valid[..., None, None], w, jnp.nan)
    return LinearFit(lam=lam, status=status, **problem.units.restore(w, y)), spectrum


def _fit_sparse(data: Data, lam: Lams, M: PenaltyMatrix) -> LinearFit:
    """By Newton's method, which needs only products, one target at a time."""
    data, known, packed = data._replace(features=None), known_moments(data), [data.y]
    if is_gaussian(data.family):
        targets = jnp.reshape(data.y, (len(data.y), -1)).T
        packed = [as_target(data.family, y, y, None, None, None, pack=True)[1] for y in targets]
    return joined([_fit_family(data._replace(y=y), lam, M, known, False) for y in packed])


@compiled
def _fit_family(
    data: Data, lam: Lams, M: PenaltyMatrix, known: Moments | None, leaves_out: bool
) -> LinearFit:
    posed = Posed.of(data, known)
    M, valid, definite = _symmetrised(M, posed.units.valid)
    matrix, to_coef = posed.matrix, None
    if not isinstance(matrix, Dense):
        space = ByProducts(matrix, posed.variances, None, M)
    elif M is None and len(matrix.columns) > len(matrix.root):  # On the smaller side.
        space, to_coef = Dual(cross_product(matrix.columns)), matrix.columns
    else:
        space = Primal(matrix.columns.T, M)
    problem = SmoothProblem(space, posed.response, posed.intercept)
    if lam is None:
        lam = posed.response.typical_curvature() * _default_grid(posed.variances, M, _SMALLEST)
    found = problem.solve(lam)
    w = found.w if to_coef is None else dot(to_coef, found.w)
    checks = (valid, Status.BAD_INPUT), (definite, Status.INDEFINITE)
    return LinearFit(
        lam=lam,
        status=first_failure(*checks, (found.status == 0, found.status)),
        left_out=left_out_fits(problem, found, lam, data.y) if leaves_out else None,
        **posed.restore(w, found.intercept),
    )


def _symmetrised(M: PenaltyMatrix, valid: Array) -> tuple[PenaltyMatrix, Array, Array | bool]:
    """With whether all is still valid, and whether M is semidefinite."""
    if M is None:
        return None, valid, True
    valid &= all_finite(M)
    M = jnp.where(valid, (M + M.T) / 2, 0)
    return M, valid, is_semidefinite(jax.lax.stop_gradient(M))


def _default_grid(
    variances: Float[Array, " p"], M: PenaltyMatrix, least: float = 1e-6
) -> Float[Array, " grid"]:
    """From 100 times the columns' total variance to a small share of the smallest one's."""
    variances, M = jax.lax.stop_gradient((variances, M))
    variances = variances if M is None else divide(variances, jnp.diag(M))
    variances = jnp.where((variances > 0).any(), variances, 1)
    smallest = jnp.where(variances > 0, variances, jnp.inf).min()
    return jnp.geomspace(100 * variances.sum(), least * smallest, _GRID_SIZE, dtype=variances.dtype)
