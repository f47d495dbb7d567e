"""What a Gaussian process keeps of its rows: enough for its mean, and to rebuild its covariance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from ..._core.padding import padded_size, resized
from ..._core.tiles import map_tiles
from ..._core.types import AnyArray
from ..._parts.kernels import Kernel
from .observations import Normal
from .partition import Partition
from .posterior import ExactPosterior, SketchedPosterior, posterior_covariance, posterior_variance

_WIDTH = 4096  # At least, for a tile's size, so that a few rows do not cost as much as thousands.


class TrainingRows(NamedTuple):
    """Gaussian observations of each of k latent functions. Their values do not matter here."""

    X: Float[AnyArray, "n p"] | None  # None if they are the centres.
    weights: Float[AnyArray, "k n"]
    noise: Float[AnyArray, ""]  # That of a weight of 1, over the kernel's scale.
    clusters: Int[AnyArray, " n"] | None = None  # Rows with one label share a random effect,
    cluster_variance: Float[AnyArray, ""] | None = None  # whose variance is this.

    def with_clusters(self, K: Float[AnyArray, "n n"]) -> Any:
        if self.clusters is None or self.cluster_variance is None:
            return K
        return K + self.cluster_variance * (self.clusters[:, None] == self.clusters)


class Fitted(NamedTuple):
    """The posterior mean is intercept + Σ alpha_i k(x, centre_i)."""

    centres: Float[AnyArray, "centres p"]
    alpha: Float[AnyArray, "centres t"]
    intercept: Float[AnyArray, " t"]
    rows: TrainingRows | None = None
    sums: SketchedPosterior | None = None  # With a sketch. Each leads with an axis of k.
    left_out: Normal | None = None  # As `Conditioned` has it.

    def mean(
        self, kernel: Kernel, X: Float[Array, "n p"], is_wanted: Bool[Array, " n"]
    ) -> Float[Array, "n t"]:
        """A tile with no wanted row is skipped."""
        at = kernel._expansion(jnp.asarray(self.centres), alpha := jnp.asarray(self.alpha))

        def on_tile(rows: Array, is_wanted: Array) -> Array:
            skipped = jnp.zeros((len(rows), alpha.shape[1]), alpha.dtype)
            return jax.lax.cond(is_wanted.any(), lambda: at(rows), lambda: skipped)

        return self.intercept + map_tiles(on_tile, X, is_wanted, width=max(len(alpha), _WIDTH))

    def covariance(
        self, kernel: Kernel, X: Float[Array, "n p"], intercept: bool, is_full: bool
    ) -> Float[Array, "n *n k"]:
        """Over the kernel's scale: the whole matrix, or its diagonal."""
        rows, function = self.rows, posterior_covariance if is_full else posterior_variance
        assert rows is not None
        is_exact, noise = self.sums is None, jnp.asarray(rows.noise)
        centres = jnp.asarray(rows.X if is_exact and rows.X is not None else self.centres)
        K = rows.with_clusters(kernel.unchecked_gram(centres, centres)) if is_exact else None

        def of_one(known: Any) -> Array:
            if K is None:
                return function(known.at(noise, intercept), kernel, centres, X)
            return function(ExactPosterior.of(K, known, noise, intercept), kernel, centres, X)

        return jnp.moveaxis(jax.lax.map(of_one, rows.weights if is_exact else self.sums), 0, -1)

    def for_mean(self) -> "Fitted":
        """With only what `mean` needs, in a shape that nearby counts of centres share."""
        arrays: Any = self
        sizes = *self.intercept.shape[:-1], padded_size(self.alpha.shape[-2])
        centres, alpha = resized(arrays.centres, *sizes, mode="edge"), resized(arrays.alpha, *sizes)
        return Fitted(centres, alpha, self.intercept)


class Patches(NamedTuple):
    """An exact fit to each block of a partition, to be averaged with a sketch of all the rows."""

    partition: Partition
    fits: Fitted  # Each array leads with an axis of blocks. Their means are times `share` already.
    share: Float[AnyArray, ""]

    def by_block(
        self, function: Callable[[Fitted, Array], Array], block: Int[Array, " n"], like: Array
    ) -> Array:
        """`function` of each row's fit, and of that fit's rows. A pair from two blocks gets 0."""

        @jax.checkpoint
        def add(total: Array, job: tuple[Array, Fitted]) -> tuple[Array, None]:
            inside = block == job[0]
            mask = (inside if like.ndim == 2 else inside[:, None] & inside)[..., None]
            own = jax.lax.cond(
                inside.any(), lambda: function(job[1], inside), lambda: jnp.zeros_like(like)
            )
            return total + jnp.where(mask, own, 0), None

        numbers = jnp.arange(len(self.fits.alpha), dtype=block.dtype)
        return jax.lax.scan(add, jnp.zeros_like(like), (numbers, self.fits))[0]
