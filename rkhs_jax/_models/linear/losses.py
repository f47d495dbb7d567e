"""The loss ‖b − A w‖² / 2, in the form that the iterative solver finds cheapest."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..._core.linalg import cross_product, dot
from ..._solvers.problem import Explicit, Quadratic
from .design import Data, Units, design

_ALWAYS_EXPLICIT = 256
_COLUMNS_PER_LAM = 100  # Forming AᵀA costs what one lam's products with A do, for this many.
_WORKING_SIZES = (64, 288, 640, 1536, 4096)


def _working_sizes(p: int, rank: int) -> tuple[int, ...]:
    if p <= _ALWAYS_EXPLICIT:
        return ()
    return tuple(size for size in _WORKING_SIZES if 2.5 * size <= p and size <= max(3 * rank, 288))


class Gram(Explicit):
    def take(self, blocks: Array) -> "Gram":
        return Gram(self.at_zero, self.slope[blocks], self.scale[blocks], self.H[blocks][:, blocks])

    def curvature_from(self, blocks: Array) -> Callable[[Array], Array]:
        rows = self.H[blocks]
        return lambda w: dot(w[blocks], rows)

    def without(self, excluded: Bool[Array, " p"]) -> "Gram":
        """The loss with these columns zeroed."""
        H = jnp.where(excluded[:, None] | excluded, 0, self.H)
        return Gram(self.at_zero, self.slope * ~excluded, self.scale, H)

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

    def curvature_from(self, blocks: Array) -> Callable[[Array], Array]:
        taken = self.columns[blocks]
        return lambda w: dot(self.columns, dot(w[blocks], taken))

    def without(self, excluded: Bool[Array, " p"]) -> "Columns":
        columns = jnp.where(excluded[:, None], 0, self.columns)
        return Columns(self.at_zero, self.slope * ~excluded, self.scale, columns)

    @property
    def working_sizes(self) -> tuple[int, ...]:
        return _working_sizes(*self.columns.shape)

    @property
    def workspace(self) -> int:
        return sum(self.columns.shape)


def squared_losses(data: Data, lams: int) -> tuple[Gram | Columns, Units]:
    """`at_zero` and `slope` lead with an axis of targets, and `scale` may hold zeros."""
    A, b, _, units = design(data)
    at_zero, slope = jnp.square(b).sum(0) / 2, dot(b.T, A)
    if wants_gram(data, lams):
        H = cross_product(A)
        return Gram(at_zero, slope, jnp.diag(H), H), units
    return Columns(at_zero, slope, jnp.square(A).sum(0), A.T), units


def wants_gram(data: Data, lams: int) -> bool:
    n, p = data.features.shape
    return p <= _ALWAYS_EXPLICIT or p <= min(n, _COLUMNS_PER_LAM * lams * data.y.size // n)
