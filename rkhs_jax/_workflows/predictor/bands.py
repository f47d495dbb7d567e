"""The standard error of a weighted sum of fitted values, from the Gaussian process's posterior.

A fit keeps only the rows that this needs. The work is done when a figure asks for it.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from ..._models.gaussian_process.fitted import TrainingRows
from ..._models.gaussian_process.learning import least_noise
from ..._models.gaussian_process.posterior import ExactPosterior
from ..._models.gaussian_process.tabular_prior import Dependent
from ..._parts.kernels import Kernel
from .data import Dataset, Hyperparameters

_PRIOR_ROWS = 4  # The noise near a few rows is shrunk toward the table's, as if by so many more.

Weights = Float[np.ndarray, "sets n fits sums"]


class BandRows(NamedTuple):
    """A sample of the training rows. Each stands for 1 / `rows.noise` rows of the table."""

    rows: TrainingRows
    residuals: Float[np.ndarray, "m fits"] | None = None  # Held out, of fits that share a process.

    @classmethod
    def of(
        cls,
        data: Dataset,
        model: Hyperparameters,
        sample: np.ndarray,
        noises: Float[np.ndarray, "k m"],
        fitted_rows: int,
        residuals: np.ndarray | None = None,
    ) -> "BandRows | None":
        """None if the kernel takes dependent rows as independent, which would make it too sure."""
        if data.dependence and not model.sizes.any():
            return None
        own = data.on_rows(sample)
        X = own.unpadded(own.labelled).astype(np.float32)  # It halves what this adds to a file.
        share = np.asarray(len(sample) / fitted_rows)
        return cls(TrainingRows(X, 1 / noises, share, **own.of_subjects(model)), residuals)


class _Smoother(NamedTuple):
    """One fitted function, as a linear map of the design's targets."""

    posterior: ExactPosterior
    noise: Float[np.ndarray, " m"]  # Of the mean of the rows that each stands for.
    scale: float
    excess: Float[np.ndarray, " m"]  # Each row's squared residual, over what the process expects.

    def variance(
        self, K: np.ndarray, cross: np.ndarray, prior: np.ndarray, total: np.ndarray
    ) -> Float[np.ndarray, " sums"]:
        """Of the error of sums with these prior covariances, whose weights add up to `total`."""
        W, constant, _ = map(np.asarray, self.posterior)
        white = W @ cross
        a = W.T @ (white + np.outer(constant, total - constant @ white) / (constant @ constant))
        # The posterior variance is a mean squared bias under the prior, plus the noise that passes.
        bias = np.maximum(prior + (a * (K @ a - 2 * cross)).sum(0), 0)
        passed = self.noise[:, None] * a**2
        shares = passed / np.maximum(passed.sum(0), 1e-300)
        shrinkage = _PRIOR_ROWS * np.square(shares).sum(0)
        excess = (self.excess @ shares + shrinkage) / (1 + shrinkage)
        return self.scale * (bias + excess * passed.sum(0))


class Uncertainty:
    """A design's posterior under the prior scale · kernel. It must be built and used in float64."""

    def __init__(self, design: BandRows, kernel: Kernel, scale: float) -> None:
        self.design, self.kernel, self.X = design, kernel, np.asarray(design.rows.X, float)
        self.K = design.rows.with_clusters(np.asarray(kernel.gram(self.X)))
        if isinstance(kernel, Dependent):  # An effect is that of the columns, with no drift.
            self.kernel, self.X = kernel.inner, self.X[:, :-2]
        noises = 1 / np.asarray(design.rows.weights)
        self.smoothers = [each for noise in noises for each in self._smoothers(noise, scale)]

    def _smoothers(self, noise: Float[np.ndarray, " m"], scale: float) -> list[_Smoother]:
        rows, residuals = self.design
        pooled: Any = np.maximum(noise * rows.noise, least_noise(np.float64))
        posterior = ExactPosterior.of(self.K, 1 / pooled, 1.0, intercept=True)
        if residuals is None:
            return [_Smoother(posterior, pooled, scale, np.ones_like(pooled))]
        # A residual is of one row, and with clusters of a fit without its whole cluster.
        of_fit = np.maximum(posterior.left_out_variance() - pooled, rows.cluster_variance or 0)
        squares = residuals.T**2 / (noise + of_fit)
        return [_Smoother(posterior, pooled, s.mean(), s / (s.mean() or 1)) for s in squares]

    def standard_errors(
        self, X: Float[np.ndarray, "sets n width"], weights: Weights
    ) -> Float[np.ndarray, "sets sums"]:
        """Of each Σ weights · fits(X) over a set of rows, whose clusters are new."""
        crosses, priors = [], []
        for rows, w in zip(X, weights, strict=True):
            crosses.append(np.tensordot(self.kernel.gram(rows, self.X), w, (0, 0)))
            priors.append((w * np.tensordot(self.kernel.gram(rows), w, 1)).sum(0))
        by_fit = (np.concatenate(each, -1) for each in (crosses, priors, list(weights.sum(1))))
        cross, prior, total = by_fit
        variances = [
            smoother.variance(self.K, cross[:, fit], prior[fit], total[fit])
            for fit, smoother in enumerate(self.smoothers)
        ]
        return self._combined(np.sqrt(variances)).reshape(len(X), -1)

    def of_one_row(self, weights: Weights) -> Float[np.ndarray, "sets sums"]:
        """The standard errors of those sums, were their level known from one row alone."""
        noise = [f.scale / np.mean(1 / f.noise) / self.design.rows.noise for f in self.smoothers]
        return self._combined(np.abs(weights.sum(1)).swapaxes(0, 1) * np.sqrt(noise)[:, None, None])

    def _combined(self, errors: Float[np.ndarray, "fits *sums"]) -> Float[np.ndarray, "*sums"]:
        """Classes' processes are independent. The fits of a target and of its root err together."""
        return np.linalg.norm(errors, 2 if self.design.residuals is None else 1, axis=0)
