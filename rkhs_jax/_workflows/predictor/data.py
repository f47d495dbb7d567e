"""A table's rows as the Gaussian process takes them, whatever the target."""

from dataclasses import dataclass, replace
from functools import cached_property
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
from ..._models.gaussian_process.observations import (
    LEAST_HAZARD,
    LogConcave,
    Normal,
    as_observations,
    usual_dispersion,
)
from ..._models.gaussian_process.process import GaussianProcess
from ..._models.gaussian_process.tabular_prior import Dependent
from ..._models.targets import is_gaussian
from ..._parts.families import GAUSSIAN, KnownFamily, Poisson
from ..._parts.kernels import Kernel
from ..._parts.tabular import Tabular
from ..._tables.outcomes import AMOUNTS, Outcome
from ..._tables.table import Table

# Wide beside any base rate's error. A flat prior would let a patch of one class run off.
INTERCEPT_VARIANCE = 1.0
_COLUMN_PADDING = 16  # So that tables of nearby widths share their compiled programs.


class Hyperparameters(NamedTuple):
    kernel: Kernel  # If it was learned, k(x, x) is about 1.
    noise: float  # For numbers it is over the kernel's variance.
    amplitude: float = 1.0  # The kernel's variance, for the other families.
    sizes: np.ndarray = np.zeros(3)  # Of `random_effects`, whose variances are over the kernel's.
    dispersion: float | None = None  # For a family that has one.
    learns_scale: bool = False  # Whether the fit should find a factor for the amplitude.


@dataclass(frozen=True)
class Dataset:
    """Numbers have two targets: y, and its root or y again, so that all fits share one program.

    Classes have a probit of their shares as the offset. An event is a count of 1, whose exposure is
    the cumulative hazard of all the rows together, at its time. Amounts are over their mean.
    """

    X: Float[np.ndarray, "n padded"]
    width: int
    dependence: Dependence
    family: KnownFamily
    y: Float[np.ndarray, "n *targets"]
    offset: Float[np.ndarray, "n *classes"] | None = None
    weights: Float[np.ndarray, " n"] | None = None

    @classmethod
    def of(cls, table: Table, numbers: Float[np.ndarray, "n 2"], is_padded: bool) -> "Dataset":
        width = table.X.shape[1]
        X = np.pad(table.X, ((0, 0), (0, -width % _COLUMN_PADDING))) if is_padded else table.X
        seen = _observed(table.outcome) if table.outcome else (GAUSSIAN, numbers, None)
        return cls(X, width, table.dependence, *seen, table.weights)

    @cached_property
    def dispersion(self) -> Any:
        """About the mean of all the rows, or None if the family has none."""
        if self.is_numbers:
            return None
        return usual_dispersion(
            self.family, self._packed(slice(None)), self.weights_of(slice(None))
        )

    def weights_of(self, rows: np.ndarray | slice) -> np.ndarray:
        return (np.ones(len(self.y)) if self.weights is None else self.weights)[rows]

    @property
    def is_numbers(self) -> bool:
        return is_gaussian(self.family)

    @property
    def labelled(self) -> Float[np.ndarray, "n _"]:
        """X as a `Dependent` kernel takes it."""
        return np.c_[self.X, self.dependence.keys] if self.dependence else self.X

    def on_rows(self, rows: np.ndarray) -> "Dataset":
        parts = {name: getattr(self, name) for name in ("X", "y", "offset", "weights")}
        parts = {name: part[rows] for name, part in parts.items() if part is not None}
        return replace(self, dependence=self.dependence.on_rows(rows), **parts)

    def unpadded(self, X: np.ndarray) -> np.ndarray:
        """Of rows of `labelled`."""
        return np.delete(X, np.s_[self.width : self.X.shape[1]], 1)

    def whole_kernel(self, model: Hyperparameters) -> Kernel:
        """But for any random effects."""
        return (
            model.kernel if self.is_numbers else model.amplitude * model.kernel + INTERCEPT_VARIANCE
        )

    def fit(
        self,
        model: Hyperparameters,
        rows: Int[np.ndarray, " rows"],
        counts: np.ndarray,
        sketch: SketchLike | None = None,
        seed: int = 0,
    ) -> GaussianProcess:
        """On the host, and for rows with no padding. It leaves out a subject's own effect."""
        kernel, is_whole = self.whole_kernel(model), np.array_equal(rows, np.arange(len(self.X)))
        own = self if is_whole else self.on_rows(rows)
        sizes = model.sizes * [model.amplitude, model.amplitude, 1]
        with quietly():
            process = gaussian_process(
                own.labelled,
                own.y,
                kernel=Dependent(kernel, sizes) if self.dependence else kernel,
                noise=model.noise,
                scale=None if self.is_numbers or model.learns_scale else 1.0,
                family=self.family,
                dispersion=model.dispersion,
                intercept=self.is_numbers,
                offset=own.offset,
                sample_weight=counts * self.weights_of(rows),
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

    def observations(self, rows: np.ndarray, dispersion: Any = 1.0) -> Any:
        return as_observations(fetched(self.family), self._packed(rows), dispersion)

    def pulls(
        self, rows: np.ndarray, f: Any = 0, dispersion: Any = 1.0
    ) -> Float[np.ndarray, "n k"]:
        """The slope in f of each row's log likelihood, where f is unsure by 1."""
        if self.is_numbers:
            return self.y[rows, :1] - f
        seen = self.observations(rows, dispersion)
        sites = seen.tilted(Normal(f + 0 * seen.y, 1 + 0 * seen.y))[1]
        return np.asarray(sites.precision * (sites.mean - f) / (1 + sites.precision))

    def _packed(self, rows: np.ndarray | slice) -> Any:
        assert self.offset is not None
        y, offset = self.y[rows], self.offset[rows].reshape(-1, self.family._width)
        return np.c_[offset, 0 * y, y]

    def losses(self, rows: np.ndarray, f: Normal) -> Float[np.ndarray, " rows"]:
        """Each row's squared error, log loss or deviance, before any calibration."""
        if self.is_numbers:
            return np.square(self.y[rows, 0] - f.mean[:, 0])
        seen = self.observations(rows)
        if isinstance(seen, LogConcave):
            return 2 * np.asarray(seen.losses(f.mean + f.variance / 2))[:, 0]
        z, y = (f.mean + seen.offset) / np.sqrt(1 + f.variance), seen.y
        z, y = (z, y) if y.shape[1] > 1 else (np.c_[-z, z], np.c_[1 - y, y])
        return logsumexp(log_ndtr(z), 1) - (y * log_ndtr(z)).sum(1)

    def _narrowed(self, part: Any) -> Any:
        return part.on_first_columns(self.width) if isinstance(part, Tabular) else part


def _observed(outcome: Outcome) -> tuple[KnownFamily, np.ndarray, np.ndarray]:
    """The family, y and the offset."""
    y, n = outcome.y, len(outcome.y)
    if count := len(outcome.classes):
        shares = outcome.mean(y[:, None] == np.arange(count))
        probits = np.tile(ndtri((n * shares + 0.5) / (n + 1)), (n, 1))
        return outcome.likelihood, y, probits[:, 1] if count == 2 else probits
    expected = outcome.expected()
    if outcome.event is not None:
        return Poisson(), outcome.event, np.log(np.maximum(expected, LEAST_HAZARD))
    unit = (outcome.family in AMOUNTS and expected.mean()) or 1
    return outcome.likelihood, y / unit, np.log(np.maximum(expected / unit, 1e-30))
