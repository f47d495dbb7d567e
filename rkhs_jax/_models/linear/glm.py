"""Maximum likelihood for any family, with standard errors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from ..._core.device import require_memory
from ..._core.linalg import above_rounding, divide, dot, eigh, einsum, sqrt
from ..._core.programs import compiled, is_eager
from ..._core.types import BasisLike, Labels
from ..._core.weights import warn_unless_counts
from ..._parts.families import Cox, FamilyLike
from ..._solvers.curvature import Independent
from ..._solvers.smooth import SmoothProblem
from ..._solvers.spaces import Primal
from ..named import takes_frames
from .data import Data, as_linear_data, shortcuts
from .fit import on_raw_inputs
from .host import known_moments
from .matrices import Dense
from .posed import ByProducts, Posed
from .problem import Moments, squared_losses
from .sandwich import as_robust, sandwich_errors, warn_unless_rows_repeat
from .unpenalised import GLMFit


@shortcuts()
@takes_frames
def glm(
    X: ArrayLike,
    y: ArrayLike,
    *,
    family: FamilyLike = "gaussian",
    offset: ArrayLike | None = None,
    strata: Labels | None = None,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    basis: BasisLike | None = None,
    standardize: bool = False,
    robust: bool | str = False,
) -> GLMFit:
    """Minimise the deviance of offset + b + Xw, with no penalty. It works under `jax.grad`.

    If the columns are dependent, this is the solution of least ‖w‖, and `rank` says so. Classes
    that the columns separate have no solution, and then the fit is not `ok`.

    Args:
        X: An array, or a SciPy sparse matrix, which is never made dense.
        family: One of `rk.families`, its name in lower case, or your own. A multinomial takes
            class 0 as its reference.
        offset: A known part of each row's linear predictor, such as the log of an exposure.
        strata: For Cox, a label for each row. Each stratum has a baseline hazard of its own.
        intercept: Whether to fit b. Cox has none.
        sample_weight: A weight of 2 counts a row twice, in the standard errors too.
        basis: Fit on these features of X; see `rk.bases`. `predict` still takes raw rows.
        standardize: Measure w in standard deviations of its columns, with divisor n. `coef` comes
            back in the original units.
        robust: True, or "HC0", gives sandwich standard errors, which hold whatever the variance of
            y is. "HC1", "HC2" and "HC3" are larger, to allow for a small sample.
    """
    options = sample_weight, intercept, standardize, basis, family, offset, strata
    data, inputs = as_linear_data(X, y, *options, pack=True)
    (n, p), k, kind = inputs.shape, data.family._width, as_robust(robust, data.family)
    job = f"An unpenalised fit of {p * k:,} coefficients"
    require_memory(6 * (min(n, p) * k) ** 2 + 4 * p * min(n, p), data.y, job, "Use rk.ridge.")
    if kind:
        warn_unless_rows_repeat(data)
    else:
        warn_unless_counts(data.sample_weight, "the standard errors", p + data.intercept)
    known, gram = known_moments(data), None
    if known:
        require_memory(5 * p**2, data.y, job, "Use rk.ridge.")
        gram, data = known_moments(data, gram=True), data._replace(features=None)
    elif is_eager(data):
        data = data.padded()
    return on_raw_inputs(_fit(data, known, gram, kind), inputs)


@compiled
def _fit(data: Data, known: Moments | None, gram: Moments | None, robust: str | None) -> GLMFit:
    posed = Posed.of(data, known)
    matrix, response, units = posed.matrix, posed.response, posed.units
    if isinstance(matrix, Dense):
        A = jnp.where(units.valid, matrix.columns.T, 0)
        T, _, kept = whitener(jax.lax.stop_gradient(jnp.sqrt(response.share)[:, None] * A))
        space = Primal(dot(A, T))
    else:
        assert gram is not None
        centred = data.intercept or isinstance(data.family, Cox)
        T, kept = _whitener_of(squared_losses(gram, centred, data.standardize)[0].matrix.gram())
        space = ByProducts(matrix, kept.astype(T.dtype), T, None)
    problem, zero = SmoothProblem(space, response, posed.intercept), jnp.zeros((), T.dtype)
    w, intercept, status = problem.solve(zero)
    eta, rank = problem.predictors(problem.unknowns(w, intercept)), kept.sum(dtype=jnp.int32)
    null = SmoothProblem(Primal(jnp.zeros_like(eta[:, :1])), response, posed.intercept)
    null_eta = null.predictors(null.unknowns(*null.solve(zero)[:2]))

    (gradient, W), rows, share = response.slopes(eta), response.rows, response.share
    slope, bend = (divide(part[:, 0], share) for part in (gradient, W.diagonal))
    used = (rank + posed.intercept) / rows
    dispersion = data.family._dispersion(slope, bend, share, jnp.where(used < 1, used, jnp.nan))
    if dispersion is None:
        dispersion = jnp.ones_like(rows)
    else:
        W = Independent(share[:, None])

    contrasts = jnp.eye(w.shape[1], dtype=w.dtype)
    contrasts -= contrasts[:1] * (w.shape[1] > 1)  # Against class 0.
    to_coef = T / units.scale[:, None]
    to_intercept = jnp.append(-dot(units.origin + units.mean_offset, to_coef), 1) * posed.intercept
    maps = jnp.vstack([jnp.pad(to_coef, ((0, 0), (0, 1))), to_intercept])
    if robust:
        used *= max(w.shape[1] - 1, 1)
        errors = sandwich_errors(problem, eta, maps, contrasts, robust, used)
    else:
        covariance = problem.inverse_hessian(W, zero) * dispersion / rows
        by_class = einsum("ca,manb,cb->cmn", contrasts, covariance, contrasts)
        errors = sqrt((dot(maps, by_class) * maps).sum(2)).T
    errors = errors if w.shape[1] > 1 else errors[:, 0]
    return GLMFit(
        lam=zero,
        status=status,
        rank=rank,
        rows=rows,
        robust=robust,
        _has_intercept=posed.intercept,
        deviance=2 * rows * response.value(eta),
        null_deviance=2 * rows * response.value(null_eta),
        dispersion=dispersion,
        standard_errors=errors[:-1],
        intercept_se=errors[-1],
        **posed.restore(dot(dot(T, w), contrasts.T), dot(contrasts, intercept)),
    )


def whitener(A: Float[Array, "n p"]) -> tuple[Float[Array, "p r"], Array, Bool[Array, " r"]]:
    """T in A's row space with A T orthonormal, a basis of that space, and which columns count."""
    largest = jnp.abs(A).max(0)
    norms = largest * jnp.linalg.norm(divide(A, largest), axis=0)
    scaled = divide(A, norms)  # So that the rank does not depend on the columns' units.
    reduced = jnp.linalg.qr(scaled, mode="r") if len(A) > A.shape[1] else scaled
    _, s, Vt = jnp.linalg.svd(reduced, full_matrices=False)
    kept = above_rounding(s, max(A.shape))
    return *_in_row_space(Vt.T, s, kept, norms), kept


def _in_row_space(
    V: Float[Array, "p r"], s: Float[Array, " r"], kept: Array, norms: Float[Array, " p"]
) -> tuple[Float[Array, "p r"], Float[Array, "p r"]]:
    """T and that basis, from the singular vectors and values of A over its columns' norms."""
    T = divide(divide(V, s * kept), norms[:, None])
    order = jnp.argsort(-norms)  # QR keeps the digits of small rows if they come last.
    row_space = jnp.linalg.qr((norms[:, None] * V)[order])[0][jnp.argsort(order)] * kept
    row_space *= (norms > 0)[:, None]
    dependent = kept.sum() < (norms > 0).sum()
    return jnp.where(dependent, dot(row_space, dot(row_space.T, T)), T), row_space


def _whitener_of(H: Float[Array, "p p"]) -> tuple[Float[Array, "p p"], Bool[Array, " p"]]:
    """As `whitener`, from AᵀA."""
    norms = sqrt(jnp.diag(H))
    squares, V = eigh(divide(divide(H, norms), norms[:, None]))
    squares, V = squares[::-1], V[:, ::-1]
    kept = above_rounding(squares, 16 * len(H) ** 2)
    return _in_row_space(V, sqrt(squares), kept, norms)[0], kept
