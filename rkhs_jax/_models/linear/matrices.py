"""The design matrix A, as its columns, as AᵀA, or as its nonzero entries."""

import abc

import jax
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.frozen import Frozen
from ..._core.linalg import cross_product, dot
from ..._core.padding import padded_size, resized


class DesignMatrix(Frozen):
    """A = r ∘ X, where r holds the roots of the rows' weights."""

    @abc.abstractmethod
    def rescaled(self, shift: Float[Array, " p"], factor: Float[Array, " p"]) -> "DesignMatrix":
        """That of (X − shift) · factor."""

    @abc.abstractmethod
    def gram_times(self, w: Float[Array, " p"]) -> Float[Array, " p"]:
        """AᵀA w."""

    @abc.abstractmethod
    def padded(self, p: int) -> "DesignMatrix":
        """With zeros up to p columns, and up to a number of rows that is compiled."""

    def gram(self) -> Float[Array, "p p"]:
        """AᵀA. Only a matrix with a `working_rank` is asked for this, or for `take`."""
        raise NotImplementedError

    def take(self, columns: Int[Array, " q"]) -> tuple["Gram", Float[Array, "q _"]]:
        """These columns' AᵀA, and a factor F such that `spread(w F)` is `gram_times` of their w."""
        raise NotImplementedError

    def spread(self, stack: Float[Array, "stack _"]) -> Float[Array, "stack p"]:
        return stack

    @property
    def working_rank(self) -> int:
        """A bound on the rank, or 0 if `gram` would cost more than it saves."""
        return 0


class Dense(DesignMatrix):
    columns: Float[Array, "p n"]
    root: Float[Array, " n"]

    def rescaled(self, shift: Array, factor: Array) -> "Dense":
        rows = xp.outer(self.root, -shift)  # On the host, the steps after this need no new memory.
        rows += self.columns.T
        rows *= factor
        return Dense(rows.T, self.root)

    def gram_times(self, w: Array) -> Array:
        return dot(self.columns, dot(w, self.columns))

    def padded(self, p: int) -> "Dense":
        n = padded_size(len(self.root))
        return Dense(resized(self.columns, p, n), resized(self.root, n))

    def gram(self) -> Array:
        return cross_product(self.columns.T)

    def take(self, columns: Array) -> tuple["Gram", Array]:
        # The host's matrix still lies in memory by rows.
        taken = (
            self.columns.T.take(columns, 1).T
            if xp.on_host(self.columns, columns)
            else self.columns[columns]
        )
        return Gram(cross_product(taken.T)), taken

    def spread(self, stack: Array) -> Array:
        return dot(stack, self.columns.T)

    @property
    def working_rank(self) -> int:
        return self.columns.shape[1]


class Gram(DesignMatrix):
    H: Float[Array, "p p"]
    totals: Float[Array, " p"] | None = None  # Aᵀr, which `rescaled` needs. Then rᵀr must be 1.

    def rescaled(self, shift: Array, factor: Array) -> "Gram":
        assert self.totals is not None
        sides = xp.stack([shift, self.totals - shift / 2])
        H = dot(-sides.T, sides[::-1])
        H += self.H
        H *= factor
        H *= factor[:, None]
        return Gram(H)

    def gram_times(self, w: Array) -> Array:
        return dot(self.H, w)

    def padded(self, p: int) -> "Gram":
        return Gram(resized(self.H, p, p))

    def gram(self) -> Array:
        return self.H

    def take(self, columns: Array) -> tuple["Gram", Array]:
        rows = self.H[columns]
        return Gram(rows[:, columns]), rows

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

    def padded(self, p: int) -> "Sparse":
        parts = self.rows, self.columns, self.values, self.root
        rows, columns, values, root = (resized(part, padded_size(len(part))) for part in parts)
        return Sparse(rows, columns, values, root, resized(self.shift, p))
