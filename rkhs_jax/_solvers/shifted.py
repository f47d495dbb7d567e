"""Solve (A + lam I) x = b for a symmetric A: by Cholesky at one lam, by `eigh` for a grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .._core.linalg import dot, eigh
from .._core.triangular import cholesky, inverse_from_cholesky, solve_factored


class Eigen(NamedTuple):
    d: Float[Array, " n"]
    V: Float[Array, "n n"]

    def inverse(self, r: Float[Array, "n t"], lam: Array) -> Float[Array, "n t"]:
        return dot(self.V, dot(r.T, self.V).T / (self.d + lam)[:, None])

    def definite(self, lam: Array) -> Bool[Array, ""]:
        return self.d.min() + lam > 0

    def dimension(self, lam: Array) -> Float[Array, ""]:
        """The trace of A (A + lam I)⁻¹."""
        return jnp.sum(self.d / (self.d + lam))


class Cholesky(NamedTuple):
    lower: Float[Array, "n n"]

    def inverse(self, r: Float[Array, "n t"], lam: Array) -> Float[Array, "n t"]:
        return solve_factored(self.lower, r)

    def definite(self, lam: Array) -> Bool[Array, ""]:
        return jnp.isfinite(jnp.diag(self.lower)).all()

    def dimension(self, lam: Array) -> Float[Array, ""]:
        return len(self.lower) - lam * jnp.trace(inverse_from_cholesky(self.lower))


Factors = Eigen | Cholesky


def factorise(A: Float[Array, "n n"], lam: Float[Array, "*grid"]) -> Factors:
    """The factors carry no derivative."""
    A, lam = jax.lax.stop_gradient((A, lam))
    A = jnp.nan_to_num(A, posinf=0, neginf=0)  # LAPACK may never return from an infinity.
    if lam.ndim:
        return Eigen(*eigh(A))
    return Cholesky(cholesky(A + lam * jnp.eye(len(A), dtype=A.dtype)))


def refined_solve(
    factors: Factors, A: Float[Array, "n n"], b: Float[Array, "n t"], lam: Float[Array, ""]
) -> tuple[Float[Array, "n t"], Float[Array, "n t"]]:
    """x after one refinement, and the residual that is left. Neither carries a derivative."""
    A, b, lam = jax.lax.stop_gradient((A, b, lam))
    x = factors.inverse(b, lam)
    x += factors.inverse(b - dot(A, x) - lam * x, lam)
    return x, b - dot(A, x) - lam * x


def at_each(function: Callable[[Array], Any], lam: Float[Array, "*grid"]) -> Any:
    return jax.vmap(function)(lam) if lam.ndim else function(lam)


@jax.custom_jvp
def log_det_and_form(
    A: Float[Array, "n n"], B: Float[Array, "n t"]
) -> tuple[Float[Array, ""], Float[Array, "t t"]]:
    """log det A and BᵀA⁻¹B, for a definite A. They are NaN for any other."""
    lower = cholesky(A)
    return 2 * jnp.log(jnp.diag(lower)).sum(), dot(B.T, solve_factored(lower, B))


@log_det_and_form.defjvp
def _by_the_inverse(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> Any:
    """One inverse gives every derivative, at a third of the cost of Cholesky's own."""
    (A, B), (dA, dB) = primals, tangents
    lower = cholesky(A)
    solved = solve_factored(lower, B)
    values = 2 * jnp.log(jnp.diag(lower)).sum(), dot(B.T, solved)
    moved = dot(dB.T, solved)
    form = moved + moved.T - dot(solved.T, dot(dA, solved))
    return values, (jnp.sum(inverse_from_cholesky(lower) * dA), form)
