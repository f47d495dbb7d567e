"""Ordinary least squares."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from ..._core.checks import as_float, is_sparse
from ..._core.linalg import all_finite, cross_product, dot, sqrt
from ..._core.programs import compiled, is_eager
from ..._core.status import Status, first_failure
from ..._core.triangular import cholesky, solve_lower
from ..._core.types import BasisLike, Labels
from ..._core.weights import as_counts
from ..named import takes_frames
from .data import Data, as_linear_data, shortcuts
from .fit import joined, on_raw_inputs
from .glm import glm, whitener
from .problem import design, like_target
from .unpenalised import LeastSquaresFit, UnpenalisedFit


@shortcuts()
@takes_frames
def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    *,
    intercept: bool = True,
    sample_weight: ArrayLike | None = None,
    basis: BasisLike | None = None,
    standardize: bool = False,
    robust: bool | str = False,
    clusters: Labels | None = None,
) -> LeastSquaresFit:
    """Minimise ‖y − Xw − b‖², which is the maximum-likelihood fit under Gaussian noise.

    If the columns are dependent, this is the solution of least ‖w‖, and `rank` says so.

    Args:
        X: An array, or a SciPy sparse matrix, which is never made dense.
        y: A vector, or one column for each target.
        intercept: Whether to fit b.
        sample_weight: Whole numbers count rows, in the standard errors too. The errors do not
            depend on the scale of other weights.
        basis: Fit on these features of X; see `rk.bases`. `predict` still takes raw rows.
        standardize: Measure w in standard deviations of its columns, with divisor n. `coef` comes
            back in the original units.
        robust: True, or "HC0", gives sandwich standard errors, which hold whatever the variance of
            y is. "HC1", "HC2" and "HC3" are larger, to allow for a small sample.
        clusters: A label for each row. The errors then allow for any correlation within a cluster,
            as do those of statsmodels' `cov_type="cluster"`.
    """
    if robust is not False or clusters is not None or (is_sparse(X) and basis is None):
        options = {"intercept": intercept, "sample_weight": sample_weight, "basis": basis}
        options |= {"standardize": standardize, "robust": robust, "clusters": clusters}
        return _by_newton(X, y, options)
    data, inputs = as_linear_data(X, y, sample_weight, intercept, standardize, basis)
    n, p = inputs.shape
    data.require_memory(1, 7 * n * p + 2 * min(n, p) ** 2, "Use rk.ridge.")
    return on_raw_inputs(_fit(data.padded() if is_eager(data) else data), inputs)


def _by_newton(X: Any, y: Any, options: dict[str, Any]) -> LeastSquaresFit:
    """`glm` has the sandwich, and needs only products, which is all that a sparse matrix gives."""
    targets = as_float(y, "y").T if np.ndim(y) == 2 and np.shape(y)[1] > 1 else [y]
    fits = [glm(X, target, **options) for target in targets]
    fields = vars(joined(fits, "standard_errors", "intercept_se", "dispersion"))
    used = (fields["rank"] + fields["_has_intercept"]) / fields["rows"]
    variance = jnp.where(used < 1, fields["dispersion"] * (1 - used), 0)
    return LeastSquaresFit(
        noise_variance=variance,
        residual_sd=jnp.sqrt(fields["dispersion"]),
        log_likelihood=_log_likelihood(variance, fields["rows"]),
        **{field.name: fields[field.name] for field in dataclasses.fields(UnpenalisedFit)},
    )


def _log_likelihood(variance: Array, n: Array | int) -> Array:
    return -n / 2 * (jnp.log(2 * jnp.pi * variance) + 1)


@compiled
def _fit(data: Data) -> LeastSquaresFit:
    A, b, _, units = design(data)
    T, row_space, kept = whitener(jax.lax.stop_gradient(A))
    # A T is orthonormal up to rounding. Solving with it again refines T, and carries derivatives.
    B = dot(A, T)
    factor = cholesky(cross_product(B) + jnp.diag(~kept))
    T, B = (solve_lower(factor, part.T).T for part in (T, B))
    along = dot(B.T, b)
    along += dot(B.T, b - dot(A, dot(T, along)))
    w = dot(T, along)
    # The solution of least norm turns with the row space. This term is zero, but its slope is not.
    turn = dot(A.T, jax.lax.stop_gradient(dot(B, dot(T.T, w))))
    turn -= dot(row_space, dot(row_space.T, turn))
    w += jnp.where(kept.sum() < len(w), turn - jax.lax.stop_gradient(turn), 0)

    n = len(A) if data.sample_weight is None else as_counts(data.sample_weight).sum().round()
    variance, rank = jnp.square(b - dot(A, w)).sum(0), kept.sum(dtype=jnp.int32)
    spare = (n - rank - data.intercept).astype(A.dtype)
    error = jnp.where(spare > 0, sqrt(variance / spare), jnp.nan)  # Of a mean of n rows.
    T /= units.scale[:, None]
    intercept_leverage = data.intercept + jnp.square(dot(units.origin + units.mean_offset, T)).sum()
    statistics: dict[str, Any] = {
        "noise_variance": variance,
        "residual_sd": error * n**0.5,
        "log_likelihood": _log_likelihood(variance, n),
        "standard_errors": sqrt(jnp.square(T).sum(1))[:, None] * error,
        "intercept_se": sqrt(intercept_leverage) * error,
    }
    statistics = {name: like_target(value, data.y) for name, value in statistics.items()}
    return LeastSquaresFit(
        lam=jnp.zeros((), A.dtype),
        status=first_failure((units.valid, Status.BAD_INPUT), (all_finite(w), Status.NOT_FINITE)),
        rank=rank,
        rows=jnp.asarray(n, A.dtype),
        _has_intercept=data.intercept,
        **units.restore(w, data.y),
        **statistics,
    )
