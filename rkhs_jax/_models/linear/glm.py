"""Maximum likelihood for any family, with standard errors."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ..._core.checks import is_sparse
from ..._core.linalg import above_rounding, divide, dot, eigh, einsum, eps, sqrt
from ..._core.padding import resized
from ..._core.programs import compiled, fetched, is_eager
from ..._core.status import Status
from ..._core.types import BasisLike, Labels
from ..._core.xp import is_traced
from ..._parts.families import Cox, FamilyLike, NegativeBinomial
from ..._solvers.curvature import Independent
from ..._solvers.response import PartialLikelihood, Response
from ..._solvers.smooth import SmoothProblem
from ..._solvers.spaces import Primal
from ..named import takes_frames
from .data import Data, as_linear_data, shortcuts
from .fit import on_raw_inputs
from .host import known_moments
from .matrices import Dense
from .posed import ByProducts, Posed
from .problem import Moments, squared_losses
from .sandwich import IF_NEEDED, Sampling, as_clusters, as_robust, sandwich_errors
from .unpenalised import GLMFit

_BRIEF = 3000  # A fit of so few entries takes a few milliseconds, even if not optimised.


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
    robust: bool | str | None = None,
    clusters: Labels | None = None,
) -> GLMFit:
    """Minimise the deviance of offset + b + Xw, with no penalty. It works under `jax.grad`.

    If the columns are dependent, this is the solution of least ‖w‖, and `rank` says so. Classes
    that the columns separate have no solution. Then the fit is not `ok`, and the coefficients that
    are infinite have no standard error.

    Args:
        X: An array, or a SciPy sparse matrix, which is never made dense.
        family: One of `rk.families`, its name in lower case, or your own. A multinomial takes
            class 0 as its reference.
        offset: A known part of each row's linear predictor, such as the log of an exposure.
        strata: For Cox, a label for each row. Each stratum has a baseline hazard of its own.
        intercept: Whether to fit b. Cox has none.
        sample_weight: Whole numbers count rows, in the standard errors too. The errors do not
            depend on the scale of other weights, unless they are the exposures of rates.
        basis: Fit on these features of X; see `rk.bases`. `predict` still takes raw rows.
        standardize: Measure w in standard deviations of its columns, with divisor n. `coef` comes
            back in the original units.
        robust: True, or "HC0", gives sandwich standard errors, which hold whatever the variance of
            y is. "HC1", "HC2" and "HC3" are larger, to allow for a small sample. It is the default
            for your own family, and for fractional weights if the family has no dispersion.
        clusters: A label for each row. The errors then allow for any correlation within a cluster,
            as do those of statsmodels' `cov_type="cluster"`.
    """
    options = sample_weight, intercept, standardize, basis, family, offset, strata
    data, inputs = as_linear_data(X, y, *options, pack=True)
    (n, p), k, kind = inputs.shape, data.family._width, as_robust(robust, clusters, data)
    entries = 5 * data.features.size + 6 * (min(n, p) * k) ** 2 + 4 * p * min(n, p)
    data.require_memory(1, max(entries, 5 * p**2 * is_sparse(data.features)), "Use rk.ridge.")
    known, gram, labels = known_moments(data), None, as_clusters(clusters, n)
    if known:
        X = data.features
        if isinstance(data.family, Cox) and not is_traced(data):
            X = _as_seen(X, Response.of(data.family, data.y, fetched(data.sample_weight), True))
        gram = known_moments(data._replace(features=X), gram=True)
        data = data._replace(features=None)
    elif is_eager(data):
        data = data.padded()
        labels = None if labels is None else resized(labels, len(data.y))
    fit = compiled(_fit, optimised=n * p * k > _BRIEF)
    return on_raw_inputs(fit(data, known, gram, kind, labels), inputs)


def _as_seen(X: Float[Array, "n p"], response: Response) -> Float[Array, "n p"]:
    """A column that Cox's likelihood ignores, as it does one that the strata absorb, becomes 0."""
    return X - X[response.sets.anchors()] if isinstance(response, PartialLikelihood) else X


def _fit(
    data: Data,
    known: Moments | None,
    gram: Moments | None,
    robust: str | None,
    clusters: Int[Array, " n"] | None,
) -> GLMFit:
    posed = Posed.of(data, known)
    matrix, response, units = posed.matrix, posed.response, posed.units
    if isinstance(matrix, Dense):
        A = _as_seen(jnp.where(units.valid, matrix.columns.T, 0), response)
        A -= dot(response.share, A) if isinstance(response, PartialLikelihood) else 0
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

    (gradient, W), total, share = response.slopes(eta), response.rows, response.share
    slope, bend = (divide(part[:, 0], share) for part in (gradient, W.diagonal))
    copies, has_scale = Sampling.of(data)
    if (information := data.family._information(response._whole(eta))) is not None:
        slope = divide(slope, sqrt(information[:, 0]))
        # A sandwich has the observed curvature.
        is_plain = has_scale if robust == IF_NEEDED else not robust
        W = Independent(jnp.where(is_plain, share[:, None] * information, W.diagonal))
    used = (rank + posed.intercept) / (rows := copies.sum())
    dispersion = data.family._dispersion(slope, bend, share, jnp.where(used < 1, used, jnp.nan))
    dispersion = jnp.ones_like(rows) if dispersion is None else dispersion

    contrasts = jnp.eye(w.shape[1], dtype=w.dtype)
    contrasts -= contrasts[:1] * (w.shape[1] > 1)  # Against class 0.
    to_coef = T / units.scale[:, None]
    to_intercept = jnp.append(-dot(units.origin + units.mean_offset, to_coef), 1) * posed.intercept
    maps = jnp.vstack([jnp.pad(to_coef, ((0, 0), (0, 1))), to_intercept])
    H = problem.hessian(W, zero)
    flat = _flat_directions(H, response.typical_curvature())
    if isinstance(data.family, NegativeBinomial):
        # Its loss at a zero is nearly straight, so one step can go so far that the next is still.
        has_run_off = flat.any() & (response._whole(eta) < 0.75 * jnp.log(eps(H))).any()
        status = jnp.where(has_run_off & (status == Status.OK), Status.SEPARABLE, status)
    flat *= status == Status.SEPARABLE
    inverse = problem.inverted(H + response.typical_curvature() * dot(flat, flat.T))
    directions = einsum("manb,qn,cb->qcma", inverse, maps, contrasts)
    variances = einsum("qcma,qm,ca->qc", directions, maps, contrasts)
    errors = sqrt(variances * dispersion / jnp.where(has_scale, total, rows))
    if robust:
        parameters = (rank + posed.intercept) * max(w.shape[1] - 1, 1)
        found = sandwich_errors(
            problem, eta, inverse, directions, robust, copies, clusters, parameters
        )
        errors = jnp.where(has_scale & (robust == IF_NEEDED), errors, found)
    along = einsum("qm,ca,maf->qcf", maps, contrasts, flat.reshape(-1, w.shape[1], len(H)))
    is_infinite = jnp.square(along).sum(2) > eps(H) ** 0.6 * jnp.square(maps).sum(1)[:, None]
    errors = jnp.where(is_infinite, jnp.nan, errors)
    errors = errors if w.shape[1] > 1 else errors[:, 0]
    return GLMFit(
        lam=zero,
        status=status,
        rank=rank,
        rows=rows,
        robust=None if robust == IF_NEEDED else robust,
        _has_intercept=posed.intercept,
        deviance=2 * total * response.value(eta),
        null_deviance=2 * total * response.value(null_eta),
        dispersion=dispersion,
        standard_errors=errors[:-1],
        intercept_se=errors[-1],
        **posed.restore(dot(dot(T, w), contrasts.T), dot(contrasts, intercept)),
    )


def _flat_directions(H: Float[Array, "size size"], curvature: Array) -> Float[Array, "size size"]:
    """Those along which separated rows let the fit run away, as columns. The others are 0."""
    H, curvature = jax.lax.stop_gradient((H, curvature))
    values, vectors = eigh(jnp.where(jnp.isfinite(H), H, 0))
    return jnp.where(values < eps(H) ** 0.5 * curvature, vectors, 0)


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
