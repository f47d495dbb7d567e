"""How far a new observation may lie from its prediction, learned from held-out residuals.

Their size is a product of three factors: one for the prediction's level, one for the row's columns,
and the Gaussian process's own, which grows away from the data. What is left gives the quantiles.
All are in standard deviations of the target.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import ndtri

from ..._core.padding import by_rows
from ..._core.programs import compiled
from ..._core.threads import in_threads
from ..._models.gaussian_process.process import GaussianProcess
from ..._parts.kernels import Kernel
from .data import Dataset, Hyperparameters

_LEVELS = np.linspace(0.05, 0.95, 10)  # Quantiles of the predictions, between which we interpolate.
_RIDGES = 3.0, 30.0  # For noise whose logarithm varies by about 0.5 and 0.15 over the rows.


@dataclass(frozen=True)
class Spread:
    """The variance is local² · (floor + gain · v), where v is `nearby`'s posterior variance.

    Where no row is near, which held-out rows say nothing of, the gain on v rises to `far`.
    """

    floor: float
    scores: Float[np.ndarray, " rows"]  # Residuals over their sds, by rising prediction.
    levels: Float[np.ndarray, " levels"]  # Some predictions,
    by_level: Float[np.ndarray, " levels"]  # and the local factor at each.
    by_columns: GaussianProcess | None = None  # The logarithm of another local factor.
    nearby: GaussianProcess | None = None
    gain: float = 0.0
    far: float = 0.0

    @classmethod
    def even(cls, residuals: Float[np.ndarray, " rows"]) -> "Spread":
        variance = float(np.mean(residuals**2))
        return cls(variance, residuals / (variance or 1) ** 0.5, np.zeros(1), np.ones(1))

    def std(self, X: Float[Any, "n width"], mean: Float[np.ndarray, " n"]) -> np.ndarray:
        local = np.interp(mean, self.levels, self.by_level)
        if self.by_columns is not None:
            local *= np.exp(self.by_columns.posterior_mean(X))
        if self.nearby is None or not len(X):
            return local * self.floor**0.5
        v = np.square(np.asarray(self.nearby.posterior_std(X), float))
        prior = np.asarray(by_rows(partial(_prior_variance, self.nearby.kernel), X))
        remote = (v / np.maximum(prior, 1e-30)) ** 8 * max(self.far - self.gain, 0)
        return np.sqrt(local**2 * (self.floor + self.gain * v) + remote * v)

    def quantiles(self, mean: Float[np.ndarray, " n"], level: float) -> list[np.ndarray]:
        """The scores that bound this share of new observations, at each prediction."""
        windows = _windows(self.scores, 0.3, 200) if len(self.levels) > 1 else [self.scores]
        ends = np.array([_ends(scores, (1 + level) / 2) for scores in windows])
        return [np.interp(mean, self.levels, end) for end in ends.T]


@compiled
def _prior_variance(kernel: Kernel, X: Array) -> Float[Array, " n"]:
    return jax.vmap(kernel)(X, X)


def _ends(scores: np.ndarray, share: float) -> np.ndarray:
    """Past the scores' reach, the tails are normal ones."""
    reach = min(share, len(scores) / (len(scores) + 1))
    # This rule gives a new score exactly the chance asked for.
    return np.quantile(scores, [1 - reach, reach], method="weibull") * ndtri(share) / ndtri(reach)


def _windows(values: np.ndarray, share: float, fewest: int) -> list[np.ndarray]:
    """This share of the values about each of `_LEVELS`, in the order of their predictions."""
    n = len(values)
    size = min(n, max(round(share * n), fewest))
    return [values[i : i + size] for i in np.clip(_LEVELS * n - size / 2, 0, n - size).astype(int)]


def learn_spread(
    data: Dataset,
    rows: np.ndarray,
    residuals: Float[np.ndarray, " rows"],
    model: Hyperparameters,
    kernel_of_noise: Kernel,
) -> Spread:
    order = np.argsort(data.y[rows, 0] - residuals)
    X, y, residuals = data.X[rows[order]], data.y[rows[order], 0], residuals[order]

    def fit(target: np.ndarray, kernel: Kernel, noise: float) -> tuple[GaussianProcess, np.ndarray]:
        own = replace(data, X=X, y=np.c_[target, target])
        process = own.fit(Hyperparameters(kernel, noise), np.arange(len(X)), np.ones(len(X)))
        bare = process._fitted._replace(left_out=None)
        found = replace(process, scale=np.ones(()), _fitted=bare, _targets=(), _has_intercept=False)
        return found, own.left_out(process)[..., 0]

    nearby, (_, variances) = fit(y, model.kernel, model.noise)
    # The likeliest of a few floors, for where the noise is more than the kernel takes it to be.
    floors = model.noise * np.geomspace(1, 30, 4)
    shapes = floors[:, None] + np.maximum(variances, 0)
    best = np.argmin(np.log((residuals**2 / shapes).mean(1) + 1e-30) + np.log(shapes).mean(1))
    scores = residuals / np.sqrt(shapes[best])

    levels = np.quantile(y - residuals, _LEVELS)
    by_level = np.mean(_windows(np.abs(scores), 0.15, 80), axis=1) + 1e-30
    by_level = np.maximum(by_level / by_level.mean(), 0.01)
    scores /= np.interp(y - residuals, levels, by_level)

    # The small constant keeps the residuals nearest zero from deciding the fit.
    sizes = np.log(np.abs(scores) + 0.05 * np.abs(scores).mean() + 1e-30)
    sizes -= sizes.mean()
    fits = in_threads([partial(fit, sizes, kernel_of_noise, ridge) for ridge in _RIDGES])
    by_columns, (logs, _) = min(fits, key=lambda each: np.mean((sizes - each[1][0]) ** 2))
    if np.mean((sizes - logs) ** 2) < sizes.var():
        scores /= np.exp(logs)
    else:
        by_columns = None

    gain = max(float(np.mean(scores**2)), 1e-30)
    far = float(y @ nearby._fitted.alpha[:, 0] / len(y))
    floor = gain * float(floors[best])
    return Spread(floor, scores / gain**0.5, levels, by_level, by_columns, nearby, gain, far)
