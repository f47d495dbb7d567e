"""Ridge and unpenalised fits by Newton's method: for any family, and for a sparse matrix."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from ..._core.linalg import cross_product, divide, dot
from ..._solvers.smooth import Map, SmoothProblem, Space
from ..._solvers.spaces import Dual, Primal
from .matrices import Dense, DesignMatrix
from .posed import Posed


class ByProducts(Space):
    """The columns A T of a matrix that is only ever multiplied by."""

    matrix: DesignMatrix
    squares: Float[Array, " m"]  # The mean square of each.
    T: Float[Array, "p m"] | None
    M: Float[Array, "m m"] | None

    @property
    def width(self) -> int:
        return len(self.squares)

    def forward(self, w: Array) -> Array:
        return self.matrix.times(w if self.T is None else dot(self.T, w))

    def backward(self, r: Array) -> Array:
        product = self.matrix.transposed_times(r)
        return product if self.T is None else dot(self.T.T, product)

    def penalised(self, w: Array) -> Array:
        return w if self.M is None else dot(self.M, w)

    def preconditioner(self, h: Array, lam: Array) -> Map:
        squares = h.sum() * self.squares if self.T is not None else self.matrix.squares_times(h)
        diagonal = squares + lam * (1 if self.M is None else jnp.diag(self.M))
        return lambda r: divide(r, diagonal[:, None])


def ridge_problem(posed: Posed, M: Float[Array, "p p"] | None) -> SmoothProblem:
    """On the smaller side of the matrix."""
    matrix = posed.matrix
    if not isinstance(matrix, Dense):
        space = ByProducts(matrix, posed.variances, None, M)
    elif M is None and len(matrix.columns) > len(matrix.root):
        space = Dual(cross_product(matrix.columns))
    else:
        space = Primal(matrix.columns.T, M)
    return SmoothProblem(space, posed.response, posed.intercept)
