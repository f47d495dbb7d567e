"""Moments that are made on the host, where the table lies: of a tall one, and of a sparse one.

For a tall table XᵀX is most of the work. BLAS forms one triangle of it; XLA would copy X twice and
form both. It can also be taken apart, so leaving rows out costs only a product over those rows.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from ..._core import device
from ..._core.checks import is_sparse, is_traced
from ..._core.errors import InputError
from ..._core.types import AnyArray
from .data import Data, wants_gram
from .matrices import Gram, Sparse
from .problem import Moments, means

_LARGE = 10**6  # With fewer entries, XLA's copies cost too little to matter.
_LEAST_SPREAD = 1e-6  # The share of a sum of squares that subtractions must leave.


@dataclass(frozen=True)
class Tall:
    """The sparse models take this in place of X."""

    X: Float[np.ndarray, "n p"]
    Y: Float[np.ndarray, "n t"]
    moments: Moments

    @classmethod
    def of(cls, data: Data, lams: int) -> "Tall | None":
        """None unless it would be both quicker and accurate."""
        X, suits = data.features, data.features.dtype == np.float64 and data.sample_weight is None
        if is_traced(data) or not (suits and X.size >= _LARGE and wants_gram(data, lams)):
            return None
        if not device.routes(X).host_lapack:
            return None
        X, Y = np.asarray(X), np.asarray(data.y).reshape(len(X), -1)
        sample = X[:: max(1, len(X) // 200)]
        if not (100 * sample.std(0) > np.abs(sample).max(0)).all():
            return None  # Centring after the product would cancel too many digits.
        return cls(X, Y, _about_zero(X, Y, Y[0] + (Y - Y[0]).mean(0), None, gram=True))

    def without(self, rows: Int[np.ndarray, " rows"]) -> "Tall | None":
        """None if those rows hold nearly all of some column's spread."""
        whole, share = self.moments, len(rows) / len(self.X)
        part = _about_zero(self.X[rows], self.Y[rows], whole.y_origin, None, gram=True)
        rest = jax.tree.map(lambda all_, out: (all_ - share * out) / (1 - share), whole, part)
        spread = (1 - share) * np.r_[rest.xx - rest.x**2, rest.yy - rest.y**2]
        if not (spread > _LEAST_SPREAD * np.r_[whole.xx, whole.yy]).all():
            return None
        return Tall(self.X, self.Y, rest._replace(y_origin=whole.y_origin, valid=whole.valid))


def known_moments(data: Data, gram: bool = False) -> Moments | None:
    """Those of a sparse matrix's columns."""
    zeros: Any = np.zeros(len(data.y))
    return sparse_moments(data._replace(y=zeros), gram) if is_sparse(data.features) else None


def sparse_moments(data: Data, gram: bool) -> Moments:
    if is_traced(data.y, data.sample_weight):
        raise InputError("With a sparse X, close over y and sample_weight; they cannot be traced.")
    X, Y = data.features, np.asarray(data.y).reshape(len(data.y), -1)
    found = _about_zero(X, Y, Y[0] + (Y - Y[0]).mean(0), data.sample_weight, gram)
    return jax.tree.map(lambda a: a.astype(X.dtype) if a.dtype.kind == "f" else a, found)


def _about_zero(
    X: Any, Y: np.ndarray, y_origin: AnyArray, weights: AnyArray | None, gram: bool
) -> Moments:
    share = np.ones(len(Y)) if weights is None else np.asarray(weights, float)
    share = share / share.sum()
    origin = zeros = np.zeros(X.shape[1])
    if is_sparse(X):
        X, origin = _less_first_row(X)
    x, y, yy, yx = means(X, Y - y_origin, share)
    if isinstance(X, np.ndarray):
        H = X.T @ X * share[0]
        fields: Any = x, y, np.diag(H), yy, yx, Gram(H, x), np.True_
    else:
        A = (X * np.sqrt(share)[:, None]).tocoo()
        entries: Any = A.row, A.col, A.data, np.sqrt(share), zeros
        matrix = Gram((A.T @ A).toarray(), x) if gram else Sparse(*entries)
        fields = x, y, (A * A).sum(0), yy, yx, matrix, np.True_
    return Moments._make((origin, y_origin, *fields))


def _less_first_row(X: Any) -> tuple[Any, Float[np.ndarray, " p"]]:
    """In the columns with no zeros. Only those can lie so far from 0 that their squares cancel."""
    (X := X.copy()).sum_duplicates()
    origin = X[[0]].toarray()[0] * (np.bincount(X.indices, minlength=X.shape[1]) == X.shape[0])
    X.data -= origin[X.indices]
    return X, origin
