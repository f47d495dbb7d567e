"""The loss ‖b − A w‖² / 2, in the form that the iterative solver finds cheapest."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core.linalg import cross_product, dot
from ..._solvers.problem import Explicit, Quadratic

_ALWAYS_EXPLICIT = 256
_COLUMNS_PER_LAM = 100  # Forming AᵀA costs what one lam's products with A do, for this many.
_WORKING_SIZES = (64, 256, 640, 1536, 4096)


def _working_sizes(p: int, rank: int) -> tuple[int, ...]:
    if p <= _ALWAYS_EXPLICIT:
        return ()
    return tuple(size for size in _WORKING_SIZES if 1.5 * size <= p and size <= max(3 * rank, 256))


class Gram(Explicit):
    def take(self, blocks: Array) -> "Gram":
        return Gram(self.at_zero, self.slope[blocks], self.scale[blocks], self.H[blocks][:, blocks])

    @property
    def working_sizes(self) -> tuple[int, ...]:
        return _working_sizes(len(self.H), len(self.H))


class Columns(Quadratic):
    columns: Float[Array, "p n"]

    def curvature(self, w: Array) -> Array:
        return dot(self.columns, dot(w, self.columns))

    def take(self, blocks: Array) -> Gram:
        H = cross_product(self.columns[blocks].T)
        return Gram(self.at_zero, self.slope[blocks], self.scale[blocks], H)

    @property
    def working_sizes(self) -> tuple[int, ...]:
        return _working_sizes(*self.columns.shape)

    @property
    def workspace(self) -> int:
        return sum(self.columns.shape)


def squared_losses(A: Float[Array, "n p"], b: Float[Array, "n t"], lams: int) -> Gram | Columns:
    """`at_zero` and `slope` lead with an axis of targets, and `scale` may hold zeros."""
    n, p = A.shape
    at_zero, slope = jnp.square(b).sum(0) / 2, dot(b.T, A)
    if p <= _ALWAYS_EXPLICIT or p <= min(n, _COLUMNS_PER_LAM * lams * b.shape[1]):
        H = cross_product(A)
        return Gram(at_zero, slope, jnp.diag(H), H)
    return Columns(at_zero, slope, jnp.square(A).sum(0), A.T)
