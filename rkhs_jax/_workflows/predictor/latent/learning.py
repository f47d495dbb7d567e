"""Learn a table's kernel by the evidence of blocks of classes or counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from ...._core.linalg import eps
from ...._core.types import AnyArray
from ...._models.gaussian_process.likelihood import padded_rows
from ...._models.gaussian_process.propagation import (
    Cavities,
    LatentRows,
    Propagation,
    Sites,
    first_sites,
    log_evidence,
)
from ...._tables.table import Table
from ..conditioning import Clustered
from ..learning import Learner, least_noise
from ..prior import Hyperparameters
from ..validation import Attempt, Validation
from .fitting import INTERCEPT_VARIANCE, Process
from .targets import as_rows, losses

_UNSETTLED = 0.3  # In log evidence. The search backs away from sites that move by more.


class _Block(NamedTuple):
    X: Float[AnyArray, "size p"]
    rows: LatentRows
    present: Bool[Array, " size"]


class LatentLearner(Learner):
    """The noise's variance is that of counts beyond Poisson's. The other families have none."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        assert table.outcome is not None
        self.rows, self.is_dispersed = as_rows(table.outcome), table.outcome.family == "poisson"

    def process(self, theta: np.ndarray) -> Process:
        kernel, size = self.normalised(theta)
        noise = np.exp(self.prior.model(theta).variances[0]) * self.is_dispersed
        return Process(kernel, size, float(noise))

    def cavities(self, theta: np.ndarray, blocks: list[np.ndarray], test: np.ndarray) -> Cavities:
        """Of the rows to test, each from its block less itself, or with clusters less them all."""
        found, model = np.zeros((2, *self.rows.y.shape)), self.prior.model(theta)
        for rows in blocks:
            if test[rows].any():
                block = self._blocks([rows], ~(test & self.clustered))[0]
                own = self._evaluate(model, block, first_sites(block.rows))[0][1].cavities
                found[:, :, rows] = np.array(own)[:, :, : len(rows)]
        return Cavities(*found[:, :, test])

    def _likelihoods(self, blocks: list[np.ndarray]) -> Callable[[Hyperparameters], list[Any]]:
        """Each block's sites start where they ended at the last kernel."""
        parts = self._blocks(blocks, np.ones(len(self.X), bool))
        known, parts = [first_sites(part.rows) for part in parts], jax.device_put(parts)

        def at(model: Hyperparameters) -> list[Any]:
            found = jax.device_get(
                [self._evaluate(model, *job) for job in zip(parts, known, strict=True)]
            )
            for index, ((value, propagation), _) in enumerate(found):
                known[index] = propagation.sites if np.isfinite(value) else known[index]
            return [(value, gradient) for (value, _), gradient in found]

        return at

    def _blocks(self, blocks: list[np.ndarray], counts: np.ndarray) -> list[_Block]:
        return [
            _Block(
                self.X[rows],
                jax.tree.map(lambda a, rows=rows: a[:, rows], self.rows),
                real & counts[rows],
            )
            for rows, real in zip(*padded_rows(blocks, self.size), strict=True)
        ]

    def _evaluate(self, model: Hyperparameters, block: _Block, sites: Sites) -> Any:
        noise = np.array([self.is_dispersed, least_noise()])
        return _of_block(model, block, sites, noise, self.clustered)


def _cost(
    model: Hyperparameters, block: _Block, sites: Sites, noise: Array, clustered: bool
) -> tuple[Float[Array, ""], Propagation]:
    """`noise` has a factor for the learned variance, and a floor."""
    own, shared = jnp.exp(model.variances)
    kernel = Clustered(model.kernel, shared) if clustered else model.kernel
    X = jnp.asarray(block.X)
    K = kernel.unchecked_gram(X, X) + INTERCEPT_VARIANCE
    K += (noise[0] * own + noise[1]) * jnp.eye(len(K), dtype=K.dtype)
    value, found = log_evidence(K, block.rows, block.present, sites)
    # Separable classes invite a variance so large that rounding would decide the sites.
    is_sound = (found.change < _UNSETTLED) & (jnp.diag(K).mean() < eps(K) ** -0.3)
    return jnp.where(is_sound, -value, jnp.nan), found


_of_block = jax.jit(jax.value_and_grad(_cost, has_aux=True), static_argnums=4)


@dataclass(frozen=True)
class LatentValidation(Validation):
    def learner(self, table: Table) -> Learner:
        return LatentLearner(table)

    def cavities(self, fits: list[Attempt], blocks: list[np.ndarray], trust: float) -> Cavities:
        """Of the tested rows, from one fit for each of `tests`."""

        def of_test(fit: Attempt, test: np.ndarray) -> Any:
            if fit is None:
                return np.zeros((2, len(self._rows.y), test.sum()))
            assert isinstance(fit[0], LatentLearner)
            return fit[0].cavities(fit[1].at(trust), blocks, test)

        return Cavities(*np.concatenate([*map(of_test, fits, self.tests)], 2))

    def errors(self, fits: list[Attempt], blocks: list[np.ndarray], trust: float) -> np.ndarray:
        rows = jax.tree.map(lambda part: part[:, self.tested], self._rows)
        return losses(rows, self.cavities(fits, blocks, trust))

    def misfits(self, mean_errors: np.ndarray) -> np.ndarray:
        assert self.table.outcome is not None
        return (
            mean_errors
            if self.table.outcome.classes
            else mean_errors / 2 / max(1, np.nanmin(mean_errors))
        )

    @property
    def tested(self) -> np.ndarray:
        return np.nonzero(self.tests)[1]

    @property
    def _rows(self) -> LatentRows:
        assert self.table.outcome is not None
        return as_rows(self.table.outcome)
