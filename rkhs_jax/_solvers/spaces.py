"""The two plain forms of a smooth problem: by coefficients, and by a kernel matrix."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from .._core.linalg import cross_product, divide, dot, einsum, eps
from .._core.tiles import map_tiles
from .._core.triangular import cholesky, solve_factored
from .smooth import Map, Space


class Primal(Space):
    A: Float[Array, "n m"]
    M: Float[Array, "m m"] | None = None  # None is the identity.

    @property
    def width(self) -> int:
        return self.A.shape[1]

    def forward(self, w: Array) -> Array:
        return dot(self.A, w)

    def backward(self, r: Array) -> Array:
        return dot(r.T, self.A).T

    def penalised(self, w: Array) -> Array:
        return w if self.M is None else dot(self.M, w)

    def preconditioner(self, h: Array, lam: Array) -> Map:
        return by_cholesky(cross_product(jnp.sqrt(h)[:, None] * self.A), self.M, lam)

    def variances(self, inverse: Array) -> Array:
        return map_tiles(lambda A: row_variances(A, inverse), self.A, width=inverse[0].size)


def by_cholesky(gram: Float[Array, "m m"], M: Float[Array, "m m"] | None, lam: Array) -> Map:
    """The inverse of gram + lam M, with enough on the diagonal to outweigh rounding."""
    H = gram + lam * (jnp.eye(len(gram), dtype=gram.dtype) if M is None else M)
    diagonal = jnp.diag(H)
    lower = cholesky(H + jnp.diag(jnp.where(diagonal > 0, (8 + len(H)) * eps(H) * diagonal, 1)))
    return lambda r: solve_factored(lower, r)


def row_variances(A: Float[Array, "n m"], inverse: Array) -> Float[Array, "n k k"]:
    A = jnp.pad(A, ((0, 0), (0, 1)), constant_values=1)
    return einsum("nabc,nb->nac", einsum("nm,mabc->nabc", A, inverse), A)


class Dual(Space):
    """The predictors are K α, and the penalty is αᵀK α."""

    K: Float[Array, "n n"]
    is_dual = True

    @property
    def width(self) -> int:
        return len(self.K)

    def forward(self, w: Array) -> Array:
        return dot(self.K, w)

    def backward(self, r: Array) -> Array:
        return r

    def metric(self, w: Array) -> Array:
        return dot(self.K, w)

    def preconditioner(self, h: Array, lam: Array) -> Map:
        root = jnp.sqrt(h)[:, None]
        B = root * self.K * root.T
        solve = by_cholesky(B, None, lam + 8 * eps(B) * jnp.abs(jnp.trace(B)))
        return lambda r: root * solve(divide(r, root))

    def variances(self, inverse: Array) -> Array:
        forward = jnp.pad(self.K, ((0, 0), (0, 1)), constant_values=1)
        return einsum("nm,manc->nac", forward, inverse[:, :, :-1] + inverse[:, :, -1:])
