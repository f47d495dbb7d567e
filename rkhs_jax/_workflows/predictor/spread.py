"""How far a new observation may lie from its prediction, learned from held-out residuals.

Their size is a product of three factors: one for the prediction's level, one for the row's columns,
and the Gaussian process's own, which grows away from the data. What is left gives the quantiles.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import ndtri

from ..._core.programs import compiled
from ..._core.threads import in_threads
from ..._models.gaussian_process.posterior import ExactPosterior, posterior_variance
from ..._parts.kernels import Kernel
from .conditioning import exactly
from .expansion import Expansion

ROWS = 2048  # They fix a 90% interval's coverage to within 0.7%.
_LEVELS = np.linspace(0.05, 0.95, 10)  # Quantiles of the predictions, between which we interpolate.
_SIZE_WINDOW, _QUANTILE_WINDOW = (0.15, 80), (0.3, 200)  # A share of the rows, and the fewest.
_RIDGES = 3.0, 30.0  # For noise whose logarithm varies by about 0.5 and 0.15 over the rows.


@dataclass(frozen=True)
class Distance:
    """A variance that grows with v, the posterior variance of f given `rows`."""

    kernel: Kernel
    rows: Float[np.ndarray, "rows padded"]
    noise: float
    floor: float
    gain: float  # On v.
    far: float  # The gain where no row is near, which held-out rows say nothing of.

    def variance(self, X: Float[np.ndarray, "n width"], local: np.ndarray) -> np.ndarray:
        padding = (0, -len(X) % 256), (0, self.rows.shape[1] - X.shape[1])
        found = _variances(self.kernel, self.rows, np.asarray(self.noise), np.pad(X, padding))
        v, prior = np.asarray(found, float)[:, : len(X)]
        remote = (v / np.maximum(prior, 1e-30)) ** 8
        return local**2 * (self.floor + self.gain * v) + remote * v * max(self.far - self.gain, 0)


@compiled
def _variances(kernel: Kernel, rows: Array, noise: Array, X: Array) -> Float[Array, "2 n"]:
    K = kernel.unchecked_gram(rows, rows)
    explained = ExactPosterior.of(K, jnp.ones_like(K[0]), noise, intercept=False).explained
    return jnp.stack([posterior_variance(explained, kernel, rows, X), jax.vmap(kernel)(X, X)])


@dataclass(frozen=True)
class Spread:
    distance: Distance | float  # Or one variance for all rows.
    by_columns: Expansion | None  # The logarithm of that factor.
    levels: Float[np.ndarray, " levels"]  # Some predictions,
    by_level: Float[np.ndarray, " levels"]  # and the factor at each.
    scores: Float[np.ndarray, " rows"]  # Residuals over their sds, by rising prediction.

    @classmethod
    def even(cls, residuals: Float[np.ndarray, " rows"]) -> "Spread":
        variance = float(np.mean(residuals**2))
        return cls(variance, None, np.zeros(1), np.ones(1), residuals / (variance or 1) ** 0.5)

    def std(self, X: Float[np.ndarray, "n width"], mean: Float[np.ndarray, " n"]) -> np.ndarray:
        local = np.interp(mean, self.levels, self.by_level)
        if self.by_columns is not None:
            local *= np.exp(self.by_columns(X)[:, 0])
        if isinstance(self.distance, Distance):
            return np.sqrt(self.distance.variance(X, local))
        return local * self.distance**0.5

    def quantiles(self, mean: Float[np.ndarray, " n"], level: float) -> list[np.ndarray]:
        """The scores that bound this share of new observations, at each prediction."""
        windows = (
            _windows(self.scores, *_QUANTILE_WINDOW) if len(self.levels) > 1 else [self.scores]
        )
        ends = np.array([_ends(scores, (1 + level) / 2) for scores in windows])
        return [np.interp(mean, self.levels, end) for end in ends.T]


def _ends(scores: np.ndarray, share: float) -> np.ndarray:
    """Past the scores' reach, or with none, the tails are normal ones."""
    if not len(scores):
        return ndtri([1 - share, share])
    reach = min(share, len(scores) / (len(scores) + 1))
    # This rule gives a new score exactly the chance asked for.
    return np.quantile(scores, [1 - reach, reach], method="weibull") * ndtri(share) / ndtri(reach)


def _windows(values: np.ndarray, share: float, fewest: int) -> list[np.ndarray]:
    """The neighbours of each of `_LEVELS`, among values in the order of their predictions."""
    n = len(values)
    size = min(n, max(round(share * n), fewest))
    return [values[i : i + size] for i in np.clip(_LEVELS * n - size / 2, 0, n - size).astype(int)]


def learn_spread(
    X: Float[np.ndarray, "rows padded"],
    y: Float[np.ndarray, " rows"],
    residuals: Float[np.ndarray, " rows"],
    kernel: Kernel,
    noise: float,
    kernel_of_noise: Kernel,
) -> Spread:
    order, every = np.argsort(y - residuals), np.ones(len(y), bool)
    X, y, residuals = X[order], y[order], residuals[order]
    own = exactly(kernel, X, np.c_[y, y], every, noise)
    # The likeliest of a few floors, for where the noise is more than the kernel takes it to be.
    floors = noise * np.geomspace(1, 30, 4)
    shapes = floors[:, None] + np.maximum(own.variances - noise, 0)
    best = np.argmin(np.log((residuals**2 / shapes).mean(1) + 1e-30) + np.log(shapes).mean(1))
    scores = residuals / np.sqrt(shapes[best])

    levels = np.quantile(y - residuals, _LEVELS)
    by_level = np.mean(_windows(np.abs(scores), *_SIZE_WINDOW), axis=1) + 1e-30
    by_level = np.maximum(by_level / by_level.mean(), 0.01)
    scores /= np.interp(y - residuals, levels, by_level)

    # The small constant keeps the residuals nearest zero from deciding the fit.
    sizes = np.log(np.abs(scores) + 0.05 * np.abs(scores).mean() + 1e-30)
    sizes -= sizes.mean()
    given = kernel_of_noise, X, np.c_[sizes, sizes], every
    fits = in_threads([partial(exactly, *given, ridge) for ridge in _RIDGES])
    fit, by_columns = min(fits, key=lambda fit: np.mean(fit.residuals**2)), None
    if np.mean(fit.residuals**2) < sizes.var():
        by_columns = Expansion(kernel_of_noise, *fit[:3])
        scores /= np.exp(sizes - fit.residuals[:, 0])

    gain, far = max(float(np.mean(scores**2)), 1e-30), float(y @ own.alpha[: len(y), 0] / len(y))
    distance = Distance(kernel, X, noise, gain * float(floors[best]), gain, far)
    return Spread(distance, by_columns, levels, by_level, scores / gain**0.5)
