"""A sketch S of shape (m, n) once it is drawn, held in the form that is cheapest to apply.

Only the rows of X where S has a nonzero column take part in a fit. These are the centres.
"""

import abc

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .linalg import dot
from .tiles import map_tiles


class Projection(eqx.Module):
    rows: eqx.AbstractVar[Array]  # Those of S, or which they are of a fixed matrix.

    @property
    def size(self) -> int:
        """m."""
        return len(self.rows)

    def centres(self, X: Float[Array, "n ..."]) -> Float[Array, "centres ..."]:
        return X

    @abc.abstractmethod
    def compress(self, A: Float[Array, "rows centres"]) -> Float[Array, "rows m"]:
        """A Sᵀ."""

    @abc.abstractmethod
    def expand(self, B: Float[Array, "rows m"]) -> Float[Array, "rows centres"]:
        """B S."""

    def matrix(self, n: int, dtype: jnp.dtype) -> Float[Array, "m n"]:
        return self.expand(jnp.eye(self.size, dtype=dtype))


class DenseProjection(Projection):
    rows: Float[Array, "m n"]

    def compress(self, A: Array) -> Array:
        return dot(A, self.rows.T)

    def expand(self, B: Array) -> Array:
        return dot(B, self.rows)


class Picked(Projection):
    """Some rows of the identity, times `scale`."""

    rows: Int[Array, " m"]
    scale: Float[Array, ""] | float

    def centres(self, X: Array) -> Array:
        # A traced index out of range becomes NaN, which the status then reports.
        return X.at[self.rows].get(mode="fill")

    def compress(self, A: Array) -> Array:
        return self.scale * A

    def expand(self, B: Array) -> Array:
        return self.scale * B

    def matrix(self, n: int, dtype: jnp.dtype) -> Array:
        return self.scale * (self.rows[:, None] % n == jnp.arange(n)).astype(dtype)


class Hartley(Projection):
    """Some rows of the discrete Hartley transform, after random signs.

    Unlike Hadamard's, this real orthogonal transform exists at every n, and takes one FFT.
    """

    signs: Float[Array, " n"]
    rows: Int[Array, " m"]

    def compress(self, A: Array) -> Array:
        return self._transform(A * self.signs)[:, self.rows]

    def expand(self, B: Array) -> Array:
        def spread(tile: Array) -> Array:
            full = jnp.zeros((len(tile), len(self.signs)), B.dtype).at[:, self.rows].set(tile)
            return self._transform(full) * self.signs

        return map_tiles(spread, B, width=len(self.signs))

    def written_out(self, n: Int[Array, ""]) -> DenseProjection:
        """That of the first n signs. An FFT's length could not be left until the program runs."""
        columns = jnp.arange(len(self.signs))
        angles = (self.rows[:, None] * columns % n).astype(self.signs.dtype) * (2 * jnp.pi) / n
        entries = (jnp.cos(angles) + jnp.sin(angles)) * self.signs / self.size**0.5
        return DenseProjection(jnp.where(columns < n, entries, 0))

    def _transform(self, A: Array) -> Array:
        spectrum = jnp.fft.fft(A)
        return (spectrum.real - spectrum.imag) / self.size**0.5
