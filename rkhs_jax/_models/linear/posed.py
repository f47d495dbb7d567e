"""A linear model of any family as its solvers take it, and the way back to the user's units."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._core.linalg import divide, dot
from ..._parts.families import Cox
from ..._solvers.response import Response
from ..._solvers.smooth import Map, Space
from ..targets import cox_intercept
from .data import Data
from .matrices import DesignMatrix, Sparse
from .problem import Moments, Units, moments, squared_losses


class Posed(NamedTuple):
    """The columns centred and scaled as the options ask, and the rows' loss."""

    matrix: DesignMatrix
    variances: Float[Array, " p"]
    units: Units
    response: Response
    intercept: bool  # Whether there is one to fit. Cox's likelihood ignores it.

    @classmethod
    def of(cls, data: Data, known: Moments | None, excluded: Array | bool = False) -> "Posed":
        is_cox, found = isinstance(data.family, Cox), known or moments(data, least_squares=False)
        centred = data.intercept or is_cox
        squares, units = squared_losses(found, centred, data.standardize, excluded)
        response = Response.of(data.family, data.y, data.sample_weight, centred)
        units = units._replace(valid=units.valid & response.valid)
        matrix = squares.matrix
        matrix = matrix.unweighted() if isinstance(matrix, Sparse) else matrix
        return cls(matrix, squares.scale, units, response, data.intercept and not is_cox)

    def restore(self, w: Float[Array, "*grid p k"], b: Float[Array, "*grid k"]) -> dict[str, Any]:
        """The fields that every linear fit has."""
        family, units = self.response.family, self.units
        if is_cox := isinstance(family, Cox):
            mean = units.origin + units.mean_offset  # The origin may be no typical row.
            units, b = units._replace(origin=mean, mean_offset=0 * mean), dot(mean / units.scale, w)
        like: Any = np.empty((0, family._width)[: 1 + (family._width > 1)])
        fields: dict[str, Any] = units._replace(y_mean=b).restore(w, like) | {"family": family}
        if is_cox:
            fields["intercept"] = cox_intercept(fields["_level"])
            fields["_level"] = fields["_level"] + fields["intercept"]
        return fields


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
