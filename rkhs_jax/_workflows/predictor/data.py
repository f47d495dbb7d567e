"""A table's rows as the Gaussian process takes them, whatever the target."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int
from scipy.special import log_ndtr, logsumexp, ndtri

from ..._core.dependence import Dependence
from ..._core.errors import quietly
from ..._core.programs import fetched
from ..._core.types import SketchLike
from ..._models.gaussian_process.model import gaussian_process
from ..._models.gaussian_process.observations import LEAST_HAZARD, Normal, as_observations
from ..._models.gaussian_process.process import GaussianProcess
from ..._models.gaussian_process.tabular_prior import Dependent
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
    sizes: np.ndarray = np.zeros(3)  # Of `random_effects`, whose variances are over the kernel's.
    learns_scale: bool = False  # Whether the fit should find a factor for the amplitude.


@dataclass(frozen=True)
class Dataset:
    """Numbers have two targets: y, and its root or y again, so that all fits share one program.

    Classes have a probit of their shares as the offset. An event is a count of 1, whose exposure is
    the cumulative hazard of all the rows together, at its time.
    """

    X: Float[np.ndarray, "n padded"]
    width: int
    dependence: Dependence
    family: KnownFamily
    y: Float[np.ndarray, "n *targets"]
    offset: Float[np.ndarray, "n *classes"] | None = None

    @classmethod
    def of(cls, table: Table, numbers: Float[np.ndarray, "n 2"], is_padded: bool) -> "Dataset":
        width, outcome = table.X.shape[1], table.outcome
        X = np.pad(table.X, ((0, 0), (0, -width % _COLUMN_PADDING))) if is_padded else table.X
        rows = X, width, table.dependence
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
        """X as a `Dependent` kernel takes it."""
        return np.c_[self.X, self.dependence.keys] if self.dependence else self.X

    def on_rows(self, rows: np.ndarray) -> "Dataset":
        offset, dependence = self.offset, self.dependence.on_rows(rows)
        offset = None if offset is None else offset[rows]
        return Dataset(self.X[rows], self.width, dependence, self.family, self.y[rows], offset)

    def unpadded(self, X: np.ndarray) -> np.ndarray:
        """Of rows of `labelled`."""
        return np.delete(X, np.s_[self.width : self.X.shape[1]], 1)

    def fit(
        self,
        model: Hyperparameters,
        rows: Int[np.ndarray, " rows"],
        weights: np.ndarray,
        sketch: SketchLike | None = None,
        seed: int = 0,
    ) -> GaussianProcess:
        """On the host, and for rows with no padding. It leaves out a subject's own effect."""
        kernel, own = model.kernel, self.on_rows(rows)
        if not self.is_numbers:
            kernel = model.amplitude * kernel + INTERCEPT_VARIANCE
        sizes = model.sizes * [model.amplitude, model.amplitude, 1]
        with quietly():
            process = gaussian_process(
                own.labelled,
                own.y,
                kernel=Dependent(kernel, sizes) if self.dependence else kernel,
                noise=model.noise,
                scale=None if self.is_numbers or model.learns_scale else 1.0,
                family=self.family,
                intercept=self.is_numbers,
                offset=own.offset,
                sample_weight=weights,
                sketch=sketch,
                key=None if sketch is None else jax.random.key(seed % 2**32),
            )
        fitted = (process := fetched(process))._fitted
        assert fitted.rows is not None
        known = fitted.rows._replace(X=None, **own.of_subjects(model))
        fitted = fitted._replace(centres=self.unpadded(np.asarray(fitted.centres)), rows=known)
        kernel = Dependent(kernel, sizes * [0, 1, 1]) if self.dependence else kernel
        kernel = jax.tree.map(self._narrowed, kernel, is_leaf=lambda k: isinstance(k, Tabular))
        return replace(process, kernel=fetched(kernel), _fitted=fitted)

    def of_subjects(self, model: Hyperparameters) -> dict[str, Any]:
        """The fields of `TrainingRows` that say which share an effect."""
        labels, variance = self.dependence.clusters, np.asarray(model.amplitude * model.sizes[0])
        return {} if labels is None else {"clusters": labels, "cluster_variance": variance}

    def left_out(self, process: GaussianProcess) -> Float[np.ndarray, "2 rows t"]:
        """The mean and variance of each row's f, with any random effect, given the others."""
        mean, variance = np.array(process._fitted.left_out, float)
        if not self.is_numbers:
            variance = process.scale * variance + process.noise
        return np.stack([mean, variance])

    def observations(self, rows: np.ndarray) -> Any:
        assert self.offset is not None
        y, offset = self.y[rows], self.offset[rows].reshape(-1, self.family._width)
        packed: Any = np.c_[offset, 0 * y, y]
        return as_observations(self.family, packed)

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

    def _narrowed(self, part: Any) -> Any:
        return part.on_first_columns(self.width) if isinstance(part, Tabular) else part
