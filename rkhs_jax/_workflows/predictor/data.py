"""A table's rows as the Gaussian process takes them, whatever the target."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import log_ndtr, logsumexp, ndtri

from ..._core.errors import quietly
from ..._core.programs import fetched
from ..._core.types import SketchLike
from ..._models.gaussian_process.model import gaussian_process
from ..._models.gaussian_process.observations import LEAST_HAZARD, Normal, as_observations
from ..._models.gaussian_process.process import GaussianProcess
from ..._models.gaussian_process.tabular_prior import Clustered
from ..._models.targets import is_gaussian
from ..._parts.families import GAUSSIAN, Binomial, KnownFamily, Multinomial, Poisson
from ..._parts.kernels import Kernel
from ..._parts.tabular import Tabular
from ..._tables.table import Table

# Wide beside any base rate's error. A flat prior would let a patch of one class run off.
INTERCEPT_VARIANCE = 1.0
_COLUMN_PADDING = 16  # So that tables of nearby widths share their compiled programs.


class Hyperparameters(NamedTuple):
    kernel: Kernel  # If it was learned, k(x, x) is about 1.
    noise: float  # For numbers it is over the kernel's variance.
    amplitude: float = 1.0  # The kernel's variance, for the other families.
    cluster_variance: float | None = None  # Over the kernel's variance.
    learns_scale: bool = False  # Whether the fit should find a factor for the amplitude.


@dataclass(frozen=True)
class Dataset:
    """Numbers have two targets: y, and its root or y again, so that all fits share one program.

    Classes have a probit of their shares as the offset. An event is a count of 1, whose exposure is
    the cumulative hazard of all the rows together, at its time.
    """

    X: Float[np.ndarray, "n padded"]
    width: int
    clusters: Int[np.ndarray, " n"] | None
    family: KnownFamily
    y: Float[np.ndarray, "n *targets"]
    offset: Float[np.ndarray, "n *classes"] | None = None

    @classmethod
    def of(cls, table: Table, numbers: Float[np.ndarray, "n 2"], is_padded: bool) -> "Dataset":
        width, outcome = table.X.shape[1], table.outcome
        X = np.pad(table.X, ((0, 0), (0, -width % _COLUMN_PADDING))) if is_padded else table.X
        rows = X, width, table.clusters
        if outcome is None:
            return cls(*rows, GAUSSIAN, numbers)
        if not outcome.classes:
            counts = outcome.y if outcome.event is None else outcome.event
            least = 1e-300 if outcome.event is None else LEAST_HAZARD
            return cls(*rows, Poisson(), counts, np.log(np.maximum(outcome.expected(), least)))
        count, n = len(outcome.classes), len(outcome.y)
        probits = ndtri((np.bincount(outcome.y.astype(int), minlength=count) + 0.5) / (n + 1))
        if count == 2:
            return cls(*rows, Binomial(), outcome.y, np.full(n, probits[1]))
        return cls(*rows, Multinomial(count), outcome.y, np.tile(probits, (n, 1)))

    @property
    def is_numbers(self) -> bool:
        return is_gaussian(self.family)

    @property
    def labelled(self) -> Float[np.ndarray, "n _"]:
        """X as a `Clustered` kernel takes it."""
        return self.X if self.clusters is None else np.c_[self.X, self.clusters]

    def fit(
        self,
        model: Hyperparameters,
        rows: Int[np.ndarray, " rows"],
        weights: np.ndarray,
        sketch: SketchLike | None = None,
        seed: int = 0,
    ) -> GaussianProcess:
        """On the host, and for rows with no padding whose clusters are new."""
        kernel, variance, X = model.kernel, model.cluster_variance, self.X[rows]
        if not self.is_numbers:
            kernel = model.amplitude * kernel + INTERCEPT_VARIANCE
        labels = None if variance is None or self.clusters is None else self.clusters[rows]
        variance = None if variance is None else np.asarray(model.amplitude * variance)
        with quietly():
            process = gaussian_process(
                X if labels is None else np.c_[X, labels],
                self.y[rows],
                kernel=kernel if variance is None else Clustered(kernel, variance),
                noise=model.noise,
                scale=None if self.is_numbers or model.learns_scale else 1.0,
                family=self.family,
                intercept=self.is_numbers,
                offset=None if self.offset is None else self.offset[rows],
                sample_weight=weights,
                sketch=sketch,
                key=None if sketch is None else jax.random.key(seed % 2**32),
            )
        fitted = (process := fetched(process))._fitted
        assert fitted.rows is not None
        known = fitted.rows._replace(X=None, clusters=labels, cluster_variance=variance)
        fitted = fitted._replace(centres=fitted.centres[:, : self.width], rows=known)
        kernel = jax.tree.map(self._unpadded, kernel, is_leaf=lambda k: isinstance(k, Tabular))
        return replace(process, kernel=fetched(kernel), _fitted=fitted)

    def left_out(self, process: GaussianProcess) -> Float[np.ndarray, "2 rows t"]:
        """The mean and variance of each row's f, with any random effect, given the others."""
        mean, variance = np.array(process._fitted.left_out, float)
        if not self.is_numbers:
            variance = process.scale * variance + process.noise
        return np.stack([mean, variance])

    def observations(self, rows: np.ndarray) -> Any:
        assert self.offset is not None
        y, offset = self.y[rows], self.offset[rows].reshape(-1, self.family._width)
        return as_observations(self.family, np.c_[offset, 0 * y, y])

    def losses(self, rows: np.ndarray, f: Normal) -> Float[np.ndarray, " rows"]:
        """Each row's squared error, log loss or Poisson deviance, before any calibration."""
        if self.is_numbers:
            return np.square(self.y[rows, 0] - f.mean[:, 0])
        seen = self.observations(rows)
        if isinstance(self.family, Poisson):
            eta = f.mean + seen.offset + f.variance / 2
            return 2 * np.asarray(self.family.loss(eta, seen.y))[:, 0]
        z, y = (f.mean + seen.offset) / np.sqrt(1 + f.variance), seen.y
        z, y = (z, y) if y.shape[1] > 1 else (np.c_[-z, z], np.c_[1 - y, y])
        return logsumexp(log_ndtr(z), 1) - (y * log_ndtr(z)).sum(1)

    def _unpadded(self, part: Any) -> Any:
        return part.on_first_columns(self.width) if isinstance(part, Tabular) else part
