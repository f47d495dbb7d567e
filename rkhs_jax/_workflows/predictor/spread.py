"""How far a new observation may lie from its prediction, learned from held-out residuals.

Their size is a product of three factors: one for the prediction's level, one for the row's columns,
and the Gaussian process's own, which grows away from the data. What is left gives the quantiles.
All are in standard deviations of the target.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import ndtr, ndtri, softmax

from ..._core.dependence import Mask
from ..._core.outliers import tamed
from ..._core.padding import by_rows
from ..._core.programs import compiled
from ..._core.threads import in_threads
from ..._models.gaussian_process.process import GaussianProcess
from ..._parts.kernels import Kernel
from ..._tables.schema import Target
from .data import Dataset, Hyperparameters

_LEVELS = np.linspace(0.05, 0.95, 10)  # Quantiles of the predictions, between which we interpolate.
_ROUNDS = 5  # Of reweighting. More change a median by under 1%.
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
    centre: GaussianProcess | None = None  # Where most targets lie, if that is not about the mean.
    is_scale_the_std: bool | None = None  # So a model from format 2 gives the sd that it did.

    @classmethod
    def even(cls, residuals: Float[np.ndarray, " rows"]) -> "Spread":
        variance = float(np.mean(residuals**2))
        return cls(variance, residuals / (variance or 1) ** 0.5, np.zeros(1), np.ones(1))

    def local(self, X: Float[Any, "n width"], mean: Float[np.ndarray, " n"]) -> np.ndarray:
        local = np.interp(mean, self.levels, self.by_level)
        return local * (1 if self.by_columns is None else np.exp(self.by_columns.posterior_mean(X)))

    def std(self, X: Float[Any, "n width"], mean: Float[np.ndarray, " n"]) -> np.ndarray:
        local = self.local(X, mean)
        if self.nearby is None or not len(X):
            return local * self.floor**0.5
        v = np.square(np.asarray(self.nearby.posterior_std(X), float))
        prior = np.asarray(by_rows(partial(_prior_variance, self.nearby.kernel), X))
        remote = (v / np.maximum(prior, 1e-30)) ** 8 * max(self.far - self.gain, 0)
        return np.sqrt(local**2 * (self.floor + self.gain * v) + remote * v)

    def about(self, X: Float[Any, "n width"], mean: np.ndarray, target: Target) -> "Residuals":
        """The distribution of new observations, in the target's units as `mean` is."""
        level = (mean - target.mean) / (target.sd or 1)
        windows = _windows(self.scores, 0.3, 200) if len(self.levels) > 1 else [self.scores]
        shares = np.array([np.interp(level, self.levels, each) for each in np.eye(len(windows))])
        centre = (
            mean
            if self.centre is None
            else target.mean + target.sd * np.asarray(self.centre.posterior_mean(X))
        )
        scale = target.sd * self.std(X, level)
        return Residuals(mean, centre, scale, np.sort(windows), shares, self.is_scale_the_std)


class Residuals(NamedTuple):
    """centre + scale · score, within limits. A quantile averages those of some sets of scores."""

    mean: Float[np.ndarray, " n"]
    centre: Float[np.ndarray, " n"]
    scale: Float[np.ndarray, " n"]
    scores: Float[np.ndarray, "sets rows"]  # Each is sorted.
    shares: Float[np.ndarray, "sets n"]
    is_scale_the_std: bool | None
    low: Any = -np.inf
    high: Any = np.inf

    def quantiles(self, q: Float[np.ndarray, "k #n"]) -> Float[np.ndarray, "k n"]:
        # These ranks give a new score exactly the chance asked for. Past them the tails are normal.
        ranks = np.linspace(0, 1, self.scores.shape[1] + 2)[1:-1]
        beyond = (ndtri(q) - ndtri(q.clip(ranks[0], ranks[-1]))) / (ndtri(ranks[-1]) or 1)
        found = np.zeros((len(q), len(self.mean)))
        for scores, share in zip(self.scores, self.shares, strict=True):
            inside = np.interp(q, ranks, scores)
            found += share * (inside + abs(inside) * beyond)
        return np.clip(self.centre + self.scale * found, self.low, self.high)

    def std(self) -> Float[np.ndarray, " n"]:
        if self.is_scale_the_std:
            return self.scale
        z = np.linspace(-4, 4, 81)
        weights = softmax(-(z**2) / 2)
        squares = (np.square(self.quantiles(ndtr([[each]]))[0] - self.mean) for each in z)
        return (
            np.asarray(sum(w * square for w, square in zip(weights, squares, strict=True))) ** 0.5
        )


@compiled
def _prior_variance(kernel: Kernel, X: Array) -> Float[Array, " n"]:
    return jax.vmap(kernel)(X, X)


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
    splits: Sequence[tuple[Mask, Mask]] = (),
    optimism: float = 1,
) -> Spread:
    """`data.y` less the residuals must be the predictions: by `splits`, or each row left out."""
    order = np.argsort(data.y[rows, 0] - residuals)
    data, residuals = data.on_rows(rows := rows[order]), residuals[order]
    y, X = data.y[:, 0], data.unpadded(data.labelled)

    # Fits without whole subjects, whose other rows would give each of theirs away.
    refits = [(1.0 * fitted[rows], tested[rows]) for fitted, tested in splits]
    refits = [(others, test) for others, test in refits if test.any() and others.sum() > 1]

    predicted, (nearby, (_, variances)) = y - residuals, _left_out(data, y, model)
    for others, test in refits:  # At all the rows, so that one program serves.
        variances[test] = _of_unit_scale(data, y, model, others).posterior_std(X)[test] ** 2
    centre, residuals = _about_the_bulk(data, residuals, model, optimism)
    # The likeliest of a few floors, for where the noise is more than the kernel takes it to be.
    # Among their neighbours in time all rows are equally sure, so those cannot tell.
    floors = model.noise * np.geomspace(1, 30, 1 if model.sizes[1] else 4)
    shapes = floors[:, None] + np.maximum(variances, 0)
    best = np.argmin(np.log((residuals**2 / shapes).mean(1) + 1e-30) + np.log(shapes).mean(1))
    scores = residuals / np.sqrt(shapes[best])

    levels = np.quantile(predicted, _LEVELS)
    # A tail counts in the size of the noise, but is too rare to show where that varies.
    by_level = np.mean(_windows(tamed(np.abs(scores)), 0.15, 80), axis=1) + 1e-30
    by_level = np.maximum(by_level / by_level.mean(), 0.01)
    scores /= np.interp(predicted, levels, by_level)

    # The small constant keeps the residuals nearest zero from deciding the fit.
    sizes = np.log((sizes := tamed(np.abs(scores))) + 0.05 * sizes.mean() + 1e-30)
    sizes -= sizes.mean()

    def of_sizes(ridge: float) -> tuple[GaussianProcess, np.ndarray]:
        process, (logs, _) = _left_out(data, sizes, own := Hyperparameters(kernel_of_noise, ridge))
        for others, test in refits:
            logs[test] = _left_out(data, sizes, own, others)[1][0, test]
        return process, logs

    fits = in_threads([partial(of_sizes, ridge) for ridge in _RIDGES])
    by_columns, logs = min(fits, key=lambda each: np.mean((sizes - each[1]) ** 2))
    if np.mean((sizes - logs) ** 2) < sizes.var():
        scores /= np.exp(logs)
    else:
        by_columns = None

    gain = max(float(np.mean(scores**2)), 1e-30)
    far = float(y @ nearby._fitted.alpha[:, 0] / len(y))
    floor = gain * float(floors[best])
    return Spread(
        floor, scores / gain**0.5, levels, by_level, by_columns, nearby, gain, far, centre
    )


def _about_the_bulk(
    data: Dataset, residuals: np.ndarray, model: Hyperparameters, optimism: float
) -> tuple[GaussianProcess | None, np.ndarray]:
    """A robust fit, if the targets lie nearer to it than to the mean, and its residuals.

    A few far targets make a mean unsure, though the rest may lie close about a curve of their own.
    The rows are weighted again and again, as by Student's t.
    """
    centre, left, y = None, residuals, data.y[:, 0]
    for _ in range(_ROUNDS * (not data.dependence)):
        away = left - np.median(left)
        squares = np.median(away**2) * 2.2 + 1e-6 * np.mean(residuals**2) + 1e-30  # As if normal.
        noise = model.noise * max(squares / (np.mean(residuals**2) + 1e-30), 0.01)
        process, (found, _) = _left_out(
            data, y, model._replace(noise=noise), 1 / (1 + away**2 / squares)
        )
        if not optimism * abs(y - found).mean() < 0.99 * abs(away).mean():
            break
        centre, left = process, optimism * (y - found)
    return centre, left


def _left_out(
    data: Dataset, target: np.ndarray, model: Hyperparameters, weights: Any = 1
) -> tuple[GaussianProcess, Float[np.ndarray, "2 rows"]]:
    process = _of_unit_scale(data, target, model, weights * np.ones(len(target)))
    bare = process._fitted._replace(left_out=None)
    return replace(process, _fitted=bare), data.left_out(process)[..., 0]


def _of_unit_scale(
    data: Dataset, target: np.ndarray, model: Hyperparameters, weights: np.ndarray
) -> GaussianProcess:
    process = replace(data, y=np.c_[target, target]).fit(model, np.arange(len(target)), weights)
    # A drift's level is as unsure as the drift is long, so there the intercept counts.
    return replace(process, scale=np.ones(()), _targets=(), _has_intercept=bool(model.sizes[1]))


def learn_spread_in_time(
    data: Dataset,
    rows: np.ndarray,
    ahead: Float[np.ndarray, " n"],
    splits: list[tuple[Mask, Mask]],
    model: Hyperparameters,
    kernel_of_noise: Kernel,
) -> tuple[Spread, float]:
    """Also the size that it expects of `ahead`, the residuals that `splits` test, over their own.

    Those follow the few draws of the drift, so they can only widen the intervals. The shape of the
    noise comes from the errors of single rows among their neighbours.
    """
    own, y = data.on_rows(rows), data.y[rows, 0]
    among = y - own.left_out(_of_unit_scale(own, y, model, np.ones(len(y))))[0, :, 0]
    spread = learn_spread(data, rows, among, model, kernel_of_noise)
    X, sums = own.unpadded(own.labelled), np.full(3, 1e-30)
    for fitted, tested in splits:
        past, test = _of_unit_scale(own, y, model, 1.0 * fitted[rows]), tested[rows]
        residuals = ahead[rows[test]]
        local = spread.local(X[test], y[test] - residuals)
        sums += np.square([residuals, local, local * past.posterior_std(X)[test]]).sum(1)
    seen, of_noise, of_drift = sums * [1, spread.floor, 1]
    gain = float(max(spread.gain, (seen - of_noise) / of_drift))
    return replace(spread, gain=gain), float((of_noise + gain * of_drift) / seen) ** 0.5
