"""An orthonormal basis, on the training rows, for the functions that a gradient may be.

With Z = K Sᵀ = U diag(s) Vᵀ, a column of the gradient is Z θ = U t, where t = diag(s) Vᵀ θ. The
loss is far better conditioned in t than in θ, and the penalty becomes ‖θ‖ = ‖t / s‖.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..._core.linalg import above_rounding, divide, dot, eigh, eps, sqrt
from ..._core.projections import Projection
from ..._core.tiles import map_tiles
from ..._parts.kernels import Kernel


class GradientBasis(NamedTuple):
    U: Float[Array, "n m"]  # Columns beyond the numerical rank are zero.
    s: Float[Array, " m"]  # And their s is the largest, only to keep divisions finite.
    centres: Float[Array, "centres p"]
    to_alpha: Float[Array, "m centres"]  # α = t @ to_alpha.
    definite: Bool[Array, ""]  # False when the RKHS norm was asked of an indefinite kernel.


def whitened_basis(
    X: Float[Array, "n p"],
    real: Bool[Array, " n"],
    kernel: Kernel,
    projection: Projection | None,
    norm: str,
) -> GradientBasis:
    """Rows that are not `real` are padding. With no sketch, so are as many columns at the end."""
    if projection is None:
        eigenvalues, U = eigh(jnp.where(real[:, None] & real, kernel.unchecked_gram(X, X), 0))
        order = jnp.argsort(-jnp.abs(eigenvalues))
        eigenvalues, U = eigenvalues[order], U[:, order]
        keep = above_rounding(jnp.abs(eigenvalues))
        s = jnp.abs(eigenvalues) if norm == "coefficients" else sqrt(eigenvalues)
        to_alpha = divide(U, eigenvalues * keep).T
        definite = _is_semidefinite(eigenvalues) | (norm == "coefficients")
        return _truncated(GradientBasis(U, s, X, to_alpha, definite), keep & (s > 0))

    centres = projection.centres(X)

    def features(rows: Array) -> Array:
        return projection.compress(kernel.unchecked_gram(rows, centres))

    Z = jnp.where(real[:, None], map_tiles(features, X, width=len(centres)), 0)
    to_theta, definite = jnp.eye(projection.size, dtype=X.dtype), jnp.array(True)
    if norm == "rkhs":
        # ‖g‖²_H = θᵀ S K Sᵀ θ, which is a plain ‖φ‖² after θ = (S K Sᵀ)^(−1/2) φ.
        eigenvalues, Q = jnp.linalg.eigh(projection.compress(projection.centres(Z).T))
        to_theta = divide(Q, sqrt(eigenvalues * above_rounding(eigenvalues))).T
        Z, definite = dot(Z, to_theta.T), _is_semidefinite(eigenvalues)
    U, s, Vt = jnp.linalg.svd(Z, full_matrices=False)
    keep = above_rounding(s)
    to_alpha = projection.expand(dot(divide(Vt, (s * keep)[:, None]), to_theta))
    return _truncated(GradientBasis(U, s, centres, to_alpha, definite), keep)


def _is_semidefinite(eigenvalues: Array) -> Array:
    return ~(eigenvalues.min() < -(eps(eigenvalues) ** 0.5) * jnp.abs(eigenvalues).max())


def _truncated(basis: GradientBasis, keep: Bool[Array, " m"]) -> GradientBasis:
    filler = jnp.where(keep.any(), basis.s.max(), 1)
    return basis._replace(U=basis.U * keep, s=jnp.where(keep, basis.s, filler))
