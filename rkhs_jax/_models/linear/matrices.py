"""The design matrix A, as its columns, as AᵀA, or as its nonzero entries."""

from typing import Any

import numpy as np
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.frozen import Frozen
from ..._core.linalg import cross_product, divide, dot
from ..._core.padding import padded_size, resized


class DesignMatrix(Frozen):
    """A = r ∘ X, where r holds the roots of the rows' weights."""

    def rescaled(self, shift: Float[Array, " p"], factor: Float[Array, " p"]) -> "DesignMatrix":
        """That of (X − shift) · factor."""
        raise NotImplementedError

    def padded(self, p: int) -> "DesignMatrix":
        """With zeros up to p columns, and up to a number of rows that is compiled."""
        raise NotImplementedError

    def gram_times(self, w: Float[Array, " p"]) -> Float[Array, " p"]:
        """AᵀA w."""
        return self.transposed_times(self.times(w))

    def times(self, w: Float[Array, "p *k"]) -> Float[Array, "n *k"]:
        """A w. Only a matrix that still has its rows is asked for this, or for the next two."""
        raise NotImplementedError

    def transposed_times(self, r: Float[Array, "n *k"]) -> Float[Array, "p *k"]:
        raise NotImplementedError

    def squares_times(self, h: Float[Array, "n *k"]) -> Float[Array, "p *k"]:
        """The diagonal of Aᵀ diag(h) A, where r is 1."""
        raise NotImplementedError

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
        """On the host this is done in place."""
        rows, is_even = self.columns.T, xp.on_host(self.root) and np.ptp(self.root) == 0
        rows -= xp.outer(self.root[:1] if is_even else self.root, shift)
        if not (xp.on_host(factor) and (factor == 1).all()):
            rows *= factor
        return Dense(rows.T, self.root)

    def gram_times(self, w: Array) -> Array:
        return dot(self.columns, dot(w, self.columns))

    def times(self, w: Array) -> Array:
        return _thin_product(self.columns.T, w)

    def transposed_times(self, r: Array) -> Array:
        return _thin_product(self.columns, r)

    def squares_times(self, h: Array) -> Array:
        if not xp.on_host(self.columns):
            return dot(self.columns**2, h)
        parts = np.array_split(self.columns, 1 + self.columns.size // 2**16)  # To stay in cache.
        return xp.concatenate([np.square(part) @ h for part in parts])

    def padded(self, p: int) -> "Dense":
        n = padded_size(len(self.root))
        return Dense(resized(self.columns, p, n), resized(self.root, n))

    def gram(self) -> Array:
        return cross_product(self.columns.T)

    def take(self, columns: Array) -> tuple["Gram", Array]:
        by_rows = xp.on_host(self.columns, columns)  # As the host lays it out for least squares.
        taken = self.columns.T.take(columns, 1).T if by_rows else self.columns[columns]
        return Gram(cross_product(taken.T)), taken

    def spread(self, stack: Array) -> Array:
        return dot(stack, self.columns.T)

    @property
    def working_rank(self) -> int:
        return self.columns.shape[1]


def _thin_product(A: Float[Array, "a b"], v: Float[Array, "b k"]) -> Float[Array, "a k"]:
    """The host's BLAS multiplies by four vectors in turn sooner than it copies A for a product."""
    if v.shape[1] == 1:
        return dot(A, v[:, 0])[:, None]
    if xp.on_host(A, v) and v.shape[1] <= 4:
        return xp.array([A @ each for each in v.T.copy()]).T
    return dot(v.T, A.T).T if v.dtype == np.float64 else dot(A, v)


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

    def times(self, w: Array) -> Array:
        terms = (self.values * w[self.columns].T).T
        product = xp.segment_sum(terms, self.rows, len(self.root))
        return product - xp.tensordot(self.root, dot(self.shift, w), 0)

    def transposed_times(self, r: Array) -> Array:
        return self._sums(self.values, r) - xp.tensordot(self.shift, dot(self.root, r), 0)

    def squares_times(self, h: Array) -> Array:
        beyond_zeros = self._sums(self.values * (self.values - 2 * self.shift[self.columns]), h)
        return beyond_zeros + xp.tensordot(self.shift**2, h.sum(0), 0)

    def unweighted(self) -> "Sparse":
        """X itself, where r is not 0."""
        values = divide(self.values, self.root[self.rows])
        return Sparse(self.rows, self.columns, values, xp.ones_like(self.root), self.shift)

    def _sums(self, values: Array, r: Array) -> Array:
        return xp.segment_sum((values * r[self.rows].T).T, self.columns, len(self.shift))

    def padded(self, p: int) -> "Sparse":
        parts = self.rows, self.columns, self.values, self.root
        rows, columns, values, root = (resized(part, padded_size(len(part))) for part in parts)
        return Sparse(rows, columns, values, root, resized(self.shift, p))


class Compressed(DesignMatrix):
    """An unweighted `Sparse` for the host, where SciPy multiplies several times as fast as XLA."""

    columns: Any  # Transposed, as compressed rows.
    root: Float[Array, " n"]
    shift: Float[Array, " p"]

    @classmethod
    def of(cls, A: Sparse) -> "Compressed":
        from scipy.sparse import csr_array  # Slow to import.

        shape = len(A.shift), len(A.root)
        return cls(csr_array((A.values, (A.columns, A.rows)), shape), A.root, A.shift)

    def with_columns(self, columns: Int[np.ndarray, " q"]) -> "Compressed":
        return Compressed(self.columns[columns], self.root, self.shift[columns])

    def times(self, w: Any) -> Array:
        return self.columns.T @ w - self.shift @ w

    def transposed_times(self, r: Array) -> Array:
        return self.columns @ r - self.shift[:, None] * r.sum(0)

    def squares_times(self, h: Array) -> Array:
        shift = self.shift[:, None]
        return self.columns.power(2) @ h - shift * (2 * (self.columns @ h) - shift * h.sum(0))
