"""Orthonormal combinations of columns that may be dependent, and in any units."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..._core.linalg import above_rounding, divide, dot


def whitener(
    A: Float[Array, "n p"],
) -> tuple[Float[Array, "p r"], Float[Array, "p r"], Bool[Array, " r"]]:
    """T in A's row space with A T orthonormal, a basis of that space, and which columns count."""
    largest = jnp.abs(A).max(0)
    norms = largest * jnp.linalg.norm(divide(A, largest), axis=0)
    scaled = divide(A, norms)  # So that the rank does not depend on the columns' units.
    reduced = jnp.linalg.qr(scaled, mode="r") if len(A) > A.shape[1] else scaled
    _, s, Vt = jnp.linalg.svd(reduced, full_matrices=False)
    kept = above_rounding(s, max(A.shape))
    return *in_row_space(Vt.T, s, kept, norms), kept


def in_row_space(
    V: Float[Array, "p r"],
    s: Float[Array, " r"],
    kept: Bool[Array, " r"],
    norms: Float[Array, " p"],
) -> tuple[Float[Array, "p r"], Float[Array, "p r"]]:
    """T and that basis, from the singular vectors and values of A over its columns' norms."""
    T = divide(divide(V, s * kept), norms[:, None])
    order = jnp.argsort(-norms)  # QR keeps the digits of small rows if they come last.
    row_space = jnp.linalg.qr((norms[:, None] * V)[order])[0][jnp.argsort(order)] * kept
    row_space *= (norms > 0)[:, None]
    dependent = kept.sum() < (norms > 0).sum()
    return jnp.where(dependent, dot(row_space, dot(row_space.T, T)), T), row_space
