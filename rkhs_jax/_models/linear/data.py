"""The arguments that all linear models share, checked, and expanded by their basis."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import jax
from jaxtyping import Array, Float

from ..._core import weights
from ..._core.callables import as_pytree, unwrapped
from ..._core.checks import as_data, as_flag, as_float, on_device
from ..._core.device import COPIES, SMALLER, require_memory
from ..._core.errors import InputError
from ..._core.padding import padded_size, padded_weights, resized
from ..._core.programs import light
from ..._core.types import BasisLike
from ..._parts import bases
from ..._parts.families import GAUSSIAN, KnownFamily
from ..._solvers.problem import SMALL
from ..shortcuts import Shortcuts, Summary
from ..targets import as_target, is_gaussian, predictors_per_row

_COLUMNS_PER_LAM = 100  # Forming AᵀA costs what one lam's products with A do, for this many.


class Data(NamedTuple):
    features: Float[Array, "n p"]
    y: Float[Array, "n *targets"]  # As from `as_target`.
    sample_weight: weights.Weights
    intercept: bool
    standardize: bool
    family: KnownFamily = GAUSSIAN

    def require_memory(self, lams: int, entries: float = 0, remedy: str = SMALLER) -> None:
        """`entries` are those that the model holds at its peak, if that is above the table's."""
        (n, p), size = self.features.shape, self.features.size
        # A family's steps hold one more copy, and a few dozen numbers for each row and class.
        of_steps = 0 if is_gaussian(self.family) else size + 40 * n * self.family._width
        job, own = f"A linear model on {n:,} rows by {p:,} columns", entries - COPIES * size
        table = size + self.y.size * is_gaussian(self.family)
        results = lams * p * predictors_per_row(self.family, self.y)
        require_memory(max(of_steps, own), self.features, job, remedy, table, results)

    def padded(self, columns: bool = True) -> "Data":
        """With rows of weight 0, and columns of zeros."""
        (n, p), y = self.features.shape, self.y
        rows = padded_size(n)
        X = resized(self.features, rows, padded_size(p) if columns else p)
        given = padded_weights(self.sample_weight, y, rows)
        return self._replace(features=X, y=resized(y, rows), sample_weight=given)


class Inputs(NamedTuple):
    """How raw rows become features. A user's basis may not be traceable, so it stays out of jit."""

    basis: BasisLike | None
    columns: int
    shape: tuple[int, int]  # Of the features, before any padding.
    home: Array  # An array on the device where the fit belongs.


def as_linear_data(
    X: object,
    y: object,
    sample_weight: object,
    intercept: object,
    standardize: object,
    basis: BasisLike | None,
    family: object = GAUSSIAN,
    offset: object = None,
    strata: object = None,
    *,
    pack: bool = False,
) -> tuple[Data, Inputs]:
    given = y
    X, y = as_data(X, y, many_targets=True, transfer=basis is not None, sparse=basis is None)
    sample_weight = weights.as_sample_weight(sample_weight, y)
    home = X if isinstance(X, jax.Array) else y
    family, y = as_target(family, y, given, offset, strata, sample_weight, pack=pack)
    if basis is not None:
        basis = _fitted(unwrapped(basis), X, sample_weight)
    features = expanded(basis, X)
    flags = as_flag(intercept, "intercept"), as_flag(standardize, "standardize")
    data = Data(features, y, sample_weight, *flags, family)
    return data, Inputs(basis, X.shape[1], (len(y), features.shape[1]), home)


def _fitted(basis: BasisLike, X: Float[Array, "n p"], sample_weight: weights.Weights) -> BasisLike:
    if isinstance(basis, type) or not (callable(basis) and hasattr(basis, "fit")):
        raise InputError(
            f"basis must have fit(X) and __call__(X), as rk.bases.Spline() does; got {basis!r}."
        )
    if isinstance(basis, bases.Basis):
        return basis.fit(light(weights.present_rows)(X, sample_weight))
    own = copy.copy(basis)  # Its `fit` may work in place.
    fitted = own.fit(X)
    return as_pytree(own if fitted is None else fitted)


def expanded(basis: BasisLike | None, X: Float[Array, "n columns"]) -> Float[Array, "n p"]:
    if basis is None:
        return X
    with jax.default_matmul_precision("highest"):
        features = as_float(basis(on_device(X)), "The basis's features", X.dtype)
    if features.ndim != 2 or len(features) != len(X):
        raise InputError(f"The basis must return shape ({len(X)}, features); got {features.shape}.")
    return features


def wants_gram(data: Data, lams: int) -> bool:
    n, p = data.features.shape
    return p <= SMALL or p <= min(padded_size(n), _COLUMNS_PER_LAM * lams * data.y.size // n)


def shortcuts(summary: Callable[..., Summary | None] | None = None) -> Shortcuts:
    return Shortcuts(
        ignores_zero_weights=lambda X, given: isinstance(given.get("basis"), bases.Basis | None),
        workspace=lambda n, p, _: 8 * n * p + 2000 * (n + p),  # Copies of X, and a grid's vectors.
        summary=summary,
    )
