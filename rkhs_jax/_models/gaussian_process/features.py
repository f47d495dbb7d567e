"""A sketch as m features φ(x) = L⁻¹ S k(centres, x), where L Lᵀ = S K Sᵀ.

In these the RKHS norm is the plain one, so the fit is a ridge regression. Whitening each tile
before it is summed keeps the condition number from being squared, which float32 would not survive.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from ..._core.draws import Count
from ..._core.linalg import cross_product, dot, eps
from ..._core.projections import Picked, Projection
from ..._core.sharding import map_shards, sum_shards
from ..._core.tiles import map_tiles, sum_tiles
from ..._core.triangular import jittered_cholesky, lower_inverse, times_lower_transposed
from ..._parts.kernels import Kernel
from ..._parts.sketches import Sketch
from .problem import Problem

_MOST_HELD = 2**25  # Entries: a quarter of a gigabyte.


class FeatureMoments(NamedTuple):
    """Weighted means over the rows. With an intercept, the features are centred first."""

    covariance: Float[Array, "m m"]
    cross: Float[Array, "m t"]  # With the target.
    mean: Float[Array, " m"]  # Of the features as they were tiled, and 0 with no intercept.


class Features(NamedTuple):
    problem: Problem
    mesh: Mesh | None
    centres: Float[Array, "centres p"]
    projection: Projection | None  # None if the centres are the sketch.
    kernel: Kernel | None  # None if K Sᵀ is held, as that of a dense sketch always is.
    source: Float[Array, "n _"]  # X, or else K Sᵀ.
    gram: Float[Array, "m m"]  # S K Sᵀ.
    shift: Float[Array, " m"]  # About the mean row of K Sᵀ, taken off first to save digits.
    lower: Float[Array, "m m"]  # L, with no derivative: any fixed basis gives the same fit.
    jitter: Float[Array, ""]  # What L Lᵀ has on its diagonal beyond `gram`.

    @classmethod
    def of(
        cls, problem: Problem, centres: Array, projection: Projection | None, mesh: Mesh | None
    ) -> "Features":
        kernel, source = problem.kernel, problem.X
        if projection is None:
            gram = rows = kernel.unchecked_gram(centres, centres)
        else:

            def compressed(X: Array) -> Array:
                return projection.compress(kernel.unchecked_gram(X, centres))

            width = len(centres)
            source = rows = map_shards(
                mesh, lambda X: map_tiles(compressed, X, width=width), source
            )
            gram = projection.compress(source.T)
            gram = (gram + gram.T) / 2
        shift = jax.lax.stop_gradient(rows.mean(0) * problem.intercept)
        jitter, lower = jittered_cholesky(jax.lax.stop_gradient(gram))
        pending = kernel if projection is None else None
        return cls(problem, mesh, centres, projection, pending, source, gram, shift, lower, jitter)

    @classmethod
    def drawn(
        cls,
        problem: Problem,
        sketch: Sketch,
        key: PRNGKeyArray | None,
        mesh: Mesh | None,
        n: Count | None = None,
    ) -> "Features":
        """Rows from `n` on are padding."""
        projection = sketch.draw(key, problem.X, problem.kernel, len(problem.X) if n is None else n)
        dense = None if isinstance(projection, Picked) else projection
        return cls.of(problem, projection.centres(problem.X), dense, mesh)

    @property
    def definite(self) -> Bool[Array, ""]:
        return jnp.isfinite(jnp.diag(self.lower)).all()

    def tile(self, source: Float[Array, "rows _"]) -> Float[Array, "rows m"]:
        """These rows of K Sᵀ, less the shift."""
        if self.kernel is None:
            return source - self.shift
        return self.kernel.unchecked_gram(source, self.centres) - self.shift

    def held(self) -> "Features":
        """With K Sᵀ worked out once for all passes, unless it is large."""
        if self.kernel is None or len(self.source) * len(self.gram) > _MOST_HELD:
            return self
        source = map_tiles(self.tile, self.source, width=len(self.gram)) + self.shift
        return self._replace(kernel=None, source=source)

    def sum(self, function: Callable[[Array, Array, Array], Any]) -> Any:
        """The sum of `function(share, tile, y)` over all tiles of all devices."""

        def on_tile(share: Array, source: Array, y: Array) -> Any:
            return function(share, self.tile(source), y)

        def on_device(*rows: Array) -> Any:
            return sum_tiles(on_tile, *rows, width=len(self.gram))

        return sum_shards(self.mesh, on_device, self.problem.share, self.source, self.problem.y)

    def moments(self, whitener: Float[Array, "m m"]) -> FeatureMoments:
        def add(share: Array, tile: Array, y: Array) -> FeatureMoments:
            root = jnp.sqrt(share)[:, None]
            features = times_lower_transposed(root * tile, whitener)
            cross, mean = dot((root * y).T, features).T, dot(root[:, 0], features)
            return FeatureMoments(cross_product(features), cross, mean * self.problem.intercept)

        second, cross, mean = self.sum(add)
        return FeatureMoments(second - jnp.outer(mean, mean), cross, mean)

    def whitener(self) -> Float[Array, "m m"]:
        """L⁻¹, with no derivative. `whitened_norm` makes up for that."""
        return lower_inverse(self.lower)

    def rounding(self, theta: Float[Array, "m t"]) -> Float[Array, " t"]:
        """The error in predictions from huge coefficients that cancel, as a tiny lam allows."""
        return eps(theta) * jnp.abs(self.gram).max() * jnp.linalg.norm(theta, axis=0)

    def alpha(self, theta: Float[Array, "m t"]) -> Float[Array, "centres t"]:
        return theta if self.projection is None else self.projection.expand(theta.T).T


@jax.custom_jvp
def whitened_norm(gram: Float[Array, "m m"], whitener: Float[Array, "m m"]) -> Float[Array, "m m"]:
    """L⁻¹ gram L⁻ᵀ, which is the identity, though its derivative is not zero."""
    return jnp.eye(len(gram), dtype=gram.dtype)


whitened_norm.defjvps(lambda tangent, _, gram, W: dot(W, dot(tangent, W.T)), None)
