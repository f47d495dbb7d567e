"""A linear model of any family as its solvers take it, and the way back to the user's units."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from ..._core import xp
from ..._core.linalg import all_finite, dot
from ..._core.weights import shares
from ..._parts.families import Cox
from ..._solvers.response import Response
from .data import Data
from .matrices import Dense, DesignMatrix, Sparse
from .problem import Moments, Units, squared_losses


class _Scratch(Dense):
    """Unweighted columns that nothing else holds, so that the host can rescale them in place."""

    def rescaled(self, shift: Array, factor: Array) -> Dense:
        columns = self.columns
        columns -= shift[:, None]
        columns *= factor[:, None]
        return Dense(columns, self.root)


def _column_moments(data: Data) -> Moments:
    """As `moments`, but with no target, and with each column in one run of memory."""
    X, share = data.features, shares(data.sample_weight, data.features)
    first = xp.stop_gradient(X[xp.argmax(share)])
    columns = _transposed(X) if xp.on_host(X) else X.T
    columns -= first[:, None]
    mean = xp.stop_gradient(dot(columns, share))
    columns -= mean[:, None]
    x, zero = dot(columns, share), xp.zeros_like(share[:1])
    matrix = _Scratch(columns, xp.ones_like(share))
    xx = matrix.squares_times(share[:, None])[:, 0]
    return Moments(
        first + mean, zero, x, zero, xx, zero, xp.zeros_like(x)[None], matrix, all_finite(x)
    )


def _transposed(X: Any) -> Any:
    """A copy, made a few rows at a time so that they stay in the cache."""
    columns = np.empty(X.shape[::-1], X.dtype)
    for first in range(0, len(X), 64):
        columns[:, first : first + 64] = X[first : first + 64].T
    return columns


class Posed(NamedTuple):
    """The columns centred and scaled as the options ask, and the rows' loss."""

    matrix: DesignMatrix
    variances: Float[Array, " p"]
    units: Units
    response: Response
    intercept: bool  # Whether there is one to fit. Cox's likelihood ignores it.

    @classmethod
    def of(cls, data: Data, known: Moments | None, excluded: Array | bool = False) -> "Posed":
        is_cox, found = isinstance(data.family, Cox), known or _column_moments(data)
        centred = data.intercept or is_cox
        squares, units = squared_losses(found, centred, data.standardize, excluded)
        response = Response.of(data.family, data.y, data.sample_weight, centred)
        units = units._replace(valid=units.valid & response.valid)
        matrix = (
            squares.matrix.unweighted() if isinstance(squares.matrix, Sparse) else squares.matrix
        )
        return cls(matrix, squares.scale, units, response, data.intercept and not is_cox)

    def restore(
        self, w: Float[Array, "*grid p k"], intercept: Float[Array, "*grid k"]
    ) -> dict[str, Any]:
        """The fields that every linear fit has."""
        family, units = self.response.family, self.units
        if is_cox := isinstance(family, Cox):
            intercept = dot((units.origin + units.mean_offset) / units.scale, w)
        like: Any = np.empty((0, family._width)[: 1 + (family._width > 1)])
        fields: dict[str, Any] = units._replace(y_mean=intercept).restore(w, like) | {
            "family": family
        }
        return fields | {"intercept": 0 * fields["intercept"]} if is_cox else fields
