"""Predictive standard deviations: a Gaussian process's, rescaled to match held-out errors."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from .._core.device import compiled
from .._core.linalg import dot
from .._core.tiles import map_tiles
from .._core.triangular import cholesky, lower_inverse, solve_factored, times_lower_transposed


@dataclass(frozen=True)
class Spread:
    """The variance is floor + gain · doubt, where `doubt` is what `rows` leave unknown of f."""

    rows: Float[np.ndarray, "anchors width"]
    noise: float
    floor: float
    gain: float
    far: float  # The gain where no row is near, which held-out rows say nothing of.

    def variance(self, kernel: Any, Z: Float[np.ndarray, "n width"]) -> Float[np.ndarray, " n"]:
        doubt, prior = jax.device_get(unexplained(kernel, self.rows, np.asarray(self.noise), Z))
        remote = (doubt / np.maximum(prior, 1e-30)) ** 8
        return self.floor + doubt * (self.gain + remote * max(self.far - self.gain, 0))


@compiled
def unexplained(kernel: Any, rows: Any, noise: Any, Z: Any) -> tuple[Array, Array]:
    """The posterior and the prior variance of f at Z, given noisy values at `rows`."""
    W = lower_inverse(cholesky(kernel.unchecked_gram(rows, rows) + noise * jnp.eye(len(rows))))

    def known(tile: Array) -> Array:
        return jnp.square(times_lower_transposed(kernel.unchecked_gram(tile, rows), W)).sum(1)

    prior = jax.vmap(kernel)(Z, Z)
    return jnp.maximum(prior - map_tiles(known, Z, width=len(rows)), 0), prior


@compiled
def left_out(kernel: Any, Z: Any, y: Any, noise: Any) -> tuple[Array, Array, Array]:
    """Each row's leave-one-out residual and the doubt there, and the likeliest scale."""
    W = lower_inverse(cholesky(kernel.unchecked_gram(Z, Z) + noise * jnp.eye(len(Z))))
    ones, target = W.sum(1), dot(W, y)
    target -= ones * dot(ones, target) / dot(ones, ones)
    precision = jnp.square(W).sum(0) - jnp.square(dot(ones, W)) / dot(ones, ones)
    return dot(target, W) / precision, jnp.maximum(1 / precision - noise, 0), jnp.mean(target**2)


def calibrate(
    residuals: Float[np.ndarray, " n"], doubt: Float[np.ndarray, " n"], noise: Any, free: bool
) -> tuple[float, float]:
    """The likeliest floor and gain. Unless `free`, they keep the model's own ratio."""
    ratios = noise * (np.geomspace(1e-2, 1e4, 25) if free else np.ones(1))
    shapes = ratios[:, None] + doubt
    gains = np.maximum((residuals**2 / shapes).mean(1), 1e-30)
    best = np.argmin(np.log(gains) + np.log(shapes).mean(1))
    return float(gains[best] * ratios[best]), float(gains[best])


def folds_to_test(fifth: Int[np.ndarray, " n"]) -> Bool[np.ndarray, "folds n"]:
    """Fifths of the rows: as many as it takes to test 400 rows, or all."""
    return fifth == np.arange(min(5, -(-2000 // len(fifth))))[:, None]


@compiled
def predict_others(kernel: Any, Z: Any, y: Any, known: Any, noise: Any) -> Array:
    """The posterior mean at every row, given the `known` ones."""
    K = kernel.unchecked_gram(Z, Z)
    L = cholesky(K * (known[:, None] & known) + jnp.diag(jnp.where(known, noise, 1)))
    ones, target = solve_factored(L, jnp.stack([known, known * y], axis=1)).T
    level = target.sum() / ones.sum()
    return level + dot(K, target - level * ones)
