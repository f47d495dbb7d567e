"""Parts that no model is built from any more, but that stored ones hold."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from .._core.distances import squared_distances
from .._core.types import AnyArray
from .._parts.kernels import Kernel, matern12, matern32


class WarpedBlend(Kernel):
    """The kernel that `regress` learned in format 1. A column with no knee is only stretched."""

    edge: Float[AnyArray, " p"]
    knee: Float[AnyArray, " p"]  # 0 for none.
    stretch: Float[AnyArray, " p"]
    shares: Float[AnyArray, " 3"]
    reach: Float[AnyArray, ""]

    def __call__(self, x: Array, z: Array) -> Array:
        return self.unchecked_gram(x[None], z[None])[0, 0]

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        squares = squared_distances(self._warped(X), self._warped(Z))
        parts = jnp.exp(-squares / 2), matern32(3 * squares), matern12(squares / self.reach**2)
        return self.shares[0] * parts[0] + self.shares[1] * parts[1] + self.shares[2] * parts[2]

    def _warped(self, X: Array) -> Array:
        bent = jnp.arcsinh((X - self.edge) / jnp.where(self.knee > 0, self.knee, 1))
        return jnp.where(self.knee > 0, bent, X) * self.stretch
