"""The design matrix A, as its columns, as AᵀA, or as its nonzero entries."""

import abc
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..._core.linalg import cross_product, dot


class DesignMatrix(eqx.Module):
    """A = r ∘ X, where r holds the roots of the rows' weights."""

    @abc.abstractmethod
    def rescaled(self, shift: Float[Array, " p"], factor: Float[Array, " p"]) -> "DesignMatrix":
        """That of (X − shift) · factor."""

    @abc.abstractmethod
    def gram_times(self, w: Float[Array, " p"]) -> Float[Array, " p"]:
        """AᵀA w."""

    def gram_times_from(self, columns: Int[Array, " q"]) -> Callable[[Array], Array]:
        """`gram_times`, for a w that is zero outside these columns."""
        return self.gram_times

    def gram(self, columns: Int[Array, " q"] | slice) -> Float[Array, "q q"]:
        """AᵀA for these columns. Only a matrix with a `working_rank` is asked."""
        raise NotImplementedError

    @property
    def working_rank(self) -> int:
        """A bound on the rank, or 0 if `gram` would cost more than it saves."""
        return 0


class Dense(DesignMatrix):
    columns: Float[Array, "p n"]
    root: Float[Array, " n"]

    def rescaled(self, shift: Array, factor: Array) -> "Dense":
        return Dense((self.columns - jnp.outer(shift, self.root)) * factor[:, None], self.root)

    def gram_times(self, w: Array) -> Array:
        return dot(self.columns, dot(w, self.columns))

    def gram_times_from(self, columns: Array) -> Callable[[Array], Array]:
        taken = self.columns[columns]
        return lambda w: dot(self.columns, dot(w[columns], taken))

    def gram(self, columns: Array | slice) -> Array:
        return cross_product(self.columns[columns].T)

    @property
    def working_rank(self) -> int:
        return self.columns.shape[1]


class Gram(DesignMatrix):
    H: Float[Array, "p p"]
    totals: Float[Array, " p"] | None = None  # Aᵀr, which `rescaled` needs. Then rᵀr must be 1.

    def rescaled(self, shift: Array, factor: Array) -> "Gram":
        assert self.totals is not None
        half = jnp.outer(shift, self.totals - shift / 2)
        return Gram((self.H - half - half.T) * jnp.outer(factor, factor))

    def gram_times(self, w: Array) -> Array:
        return dot(self.H, w)

    def gram_times_from(self, columns: Array) -> Callable[[Array], Array]:
        rows = self.H[columns]
        return lambda w: dot(w[columns], rows)

    def gram(self, columns: Array | slice) -> Array:
        return self.H[columns][:, columns]

    @property
    def working_rank(self) -> int:
        return len(self.H)


class Sparse(DesignMatrix):
    """Centring would fill it in, so the shift is applied to each product instead."""

    rows: Int[Array, " entries"]
    columns: Int[Array, " entries"]
    values: Float[Array, " entries"]
    root: Float[Array, " n"]
    shift: Float[Array, " p"]

    def rescaled(self, shift: Array, factor: Array) -> "Sparse":
        values, shift = self.values * factor[self.columns], (self.shift + shift) * factor
        return Sparse(self.rows, self.columns, values, self.root, shift)

    def gram_times(self, w: Array) -> Array:
        fitted = jax.ops.segment_sum(self.values * w[self.columns], self.rows, len(self.root))
        fitted -= self.root * dot(self.shift, w)
        product = jax.ops.segment_sum(self.values * fitted[self.rows], self.columns, len(w))
        return product - self.shift * dot(self.root, fitted)
