"""Bases: fixed features of the columns."""

import abc
import itertools
import math
from collections import Counter
from functools import partial
from typing import Any, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from .._core import linalg, xp
from .._core.checks import as_count, as_matrix, as_scalar
from .._core.device import require_memory
from .._core.errors import InputError
from .._core.frames import Names
from .._core.padding import by_rows
from .._core.programs import compiled, derived

_MAX_FEATURES = 10**6


class Basis(eqx.Module):
    def fit(self, X: ArrayLike) -> Self:
        return self

    def __call__(self, X: ArrayLike) -> Float[Array, "n features"]:
        X = as_matrix(X, transfer=False)
        width = self._width(X.shape[1])
        job = f"A basis of {width:,} features on {len(X):,} rows"
        if width > _MAX_FEATURES:
            raise InputError(f"{job} is past the limit of {_MAX_FEATURES:,}. Use a kernel.")
        require_memory(2 * len(X) * width, X, job, "Use fewer features, or a kernel.")
        return by_rows(partial(_features, self), X)

    @abc.abstractmethod
    def _width(self, p: int) -> int: ...

    @abc.abstractmethod
    def _expand(self, X: Float[Array, "n p"]) -> Float[Array, "n ..."]: ...

    def feature_owners(self, p: int) -> Int[np.ndarray, " features"] | None:
        """The column that each feature is a function of, or None if features mix columns."""
        return np.repeat(np.arange(p), self._width(p) // p)

    def feature_names(self, columns: Names) -> Names:
        """Such as `age[0]` and `age[1]`, from the columns' names."""
        each = self._width(len(columns)) // len(columns)
        return tuple(f"{name}[{place}]" for name in columns for place in range(each))


@compiled
def _features(basis: Basis, X: Array) -> Array:
    return basis._expand(X).reshape(len(X), basis._width(X.shape[1]))


class Polynomial(Basis):
    """Every product of up to `degree` columns, by rising degree: x, z, x², xz, z², ...

    With `interactions=False`, each column's own powers: x, x², ..., z, z², ...
    """

    degree: int = eqx.field(static=True)
    interactions: bool = eqx.field(static=True)

    def __init__(self, degree: int = 2, *, interactions: bool = True) -> None:
        self.degree, self.interactions = as_count(degree, "degree"), bool(interactions)

    def _width(self, p: int) -> int:
        return math.comb(p + self.degree, p) - 1 if self.interactions else p * self.degree

    def _expand(self, X: Array) -> Array:
        p, degrees = X.shape[1], range(1, self.degree + 1)
        if self.feature_owners(p) is not None:
            return jnp.stack([X**degree for degree in degrees], axis=-1)
        return jnp.hstack([X[:, np.array(_products(p, degree))].prod(-1) for degree in degrees])

    def feature_owners(self, p: int) -> np.ndarray | None:
        return None if self.interactions and p > 1 else super().feature_owners(p)

    def feature_names(self, columns: Names) -> Names:
        """Such as `age^2` and `age*dose`."""
        p, degrees = len(columns), range(1, self.degree + 1)
        if self.feature_owners(p) is None:
            terms = [term for degree in degrees for term in _products(p, degree)]
        else:
            terms = [(column,) * degree for column in range(p) for degree in degrees]
        return tuple(
            "*".join(columns[j] + f"^{power}" * (power > 1) for j, power in Counter(term).items())
            for term in terms
        )


def _products(p: int, degree: int) -> list[tuple[int, ...]]:
    return list(itertools.combinations_with_replacement(range(p), degree))


class _OverRange(Basis):
    """The same functions of each column, laid over its range in the training rows."""

    _range: Float[Array, "2 p"] | None

    def fit(self, X: ArrayLike) -> Self:
        limits = derived(lambda X: xp.stack([X.min(0), X.max(0)]), as_matrix(X, to_fit=True))
        return eqx.tree_at(lambda basis: basis._range, self, limits, is_leaf=lambda x: x is None)

    def _position(self, X: Array) -> Float[Array, "n p 1"]:
        """0 at the least training value and 1 at the greatest."""
        if self._range is None:
            raise InputError("This basis has not seen the training rows: use basis.fit(X)(X).")
        if X.shape[1] != self._range.shape[1]:
            fitted = self._range.shape[1]
            raise InputError(f"X has {X.shape[1]} columns, but the basis was fitted on {fitted}.")
        low, high = self._range.astype(X.dtype)
        return linalg.divide(X - low, high - low)[..., None]


class Gaussian(_OverRange):
    """`count` bumps exp(−(x − c)² / 2s²) for each column, at evenly spaced centres c.

    s is `width` times the spacing.
    """

    count: int = eqx.field(static=True)
    width: Float[Array, ""]

    def __init__(self, count: int = 10, width: ArrayLike = 1.0) -> None:
        self.count, self._range = as_count(count, "count", least=2), None
        self.width = as_scalar(width, "width", lambda width: width > 0, "positive")

    def _width(self, p: int) -> int:
        return p * self.count

    def _expand(self, X: Array) -> Array:
        spacings = (self.count - 1) * self._position(X) - jnp.arange(self.count, dtype=X.dtype)
        return jnp.exp(-jnp.square(spacings / jnp.asarray(self.width, X.dtype)) / 2)


class Fourier(_OverRange):
    """sin and cos of 2πkx / period for each column, for k up to `harmonics`.

    By default x is measured from its least training value and the period is twice its range, so
    that the two ends need not meet.
    """

    harmonics: int = eqx.field(static=True)
    period: Float[Array, ""] | None

    def __init__(self, harmonics: int = 5, period: Any = None) -> None:
        self.harmonics, self._range = as_count(harmonics, "harmonics"), None
        if period is not None:
            period = as_scalar(period, "period", lambda period: period > 0, "positive")
        self.period = period

    def _width(self, p: int) -> int:
        return 2 * p * self.harmonics

    def _expand(self, X: Array) -> Array:
        if self.period is None:
            turns = self._position(X) / 2
        else:
            period = jnp.asarray(self.period, X.dtype)
            turns = (X % period / period)[..., None]
        angles = 2 * jnp.pi * turns * jnp.arange(1, self.harmonics + 1, dtype=X.dtype)
        return jnp.stack([jnp.sin(angles), jnp.cos(angles)], axis=-1)


class Spline(_OverRange):
    """B-splines on `knots` evenly spaced knots: `knots + degree − 1` features for each column.

    Beyond the training range they stay at their last value.
    """

    knots: int = eqx.field(static=True)
    degree: int = eqx.field(static=True)

    def __init__(self, knots: int = 5, degree: int = 3) -> None:
        self.knots, self.degree = as_count(knots, "knots", least=2), as_count(degree, "degree")
        self._range = None

    def _width(self, p: int) -> int:
        return p * (self.knots + self.degree - 1)

    def _expand(self, X: Array) -> Array:
        """The Cox–de Boor recursion, from the hat functions up."""
        starts = jnp.arange(-self.degree, self.knots + self.degree - 2, dtype=X.dtype)
        past = (self.knots - 1) * jnp.clip(self._position(X), 0, 1) - starts
        splines = jnp.maximum(1 - jnp.abs(past - 1), 0)
        for degree in range(2, self.degree + 1):
            past = past[..., :-1]
            splines = (past * splines[..., :-1] + (degree + 1 - past) * splines[..., 1:]) / degree
        return splines
