"""Learn a table's kernel by the likelihood of blocks of rows, driven from the host."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..._core.device import routes
from ..._models.gaussian_process.likelihood import Block, padded_rows
from ..._parts.kernels import Kernel
from ..._parts.tabular import Tabular
from ..._tables.table import Table
from .conditioning import Clustered, Conditioned, exactly, padded_length
from .partition import Partition
from .prior import Hyperparameters, Prior

_BLOCK = 416  # Larger blocks gain little, and cost three times as much for each row.
_COLUMN_PADDING = 16  # So that tables of nearby widths share their compiled programs.
_RANDOM_BLOCKS = 3  # Enough to find the metric in which neighbours are then sought.
# The most steps of each stage. A target with little noise can use more, where they are cheap.
_PLAIN_STEPS, _RANDOM_STEPS, _STEPS, _CHEAP_STEPS = 8, 15, 25, 70
_PATIENCE, _LEAST_GAIN = 5, 1.5  # In log likelihood, for each block. Less is fitting noise.
# Where many targets are equal, the likelihood would grow without bound as the noise went to 0.
_NOISE_PER_TIE = 0.02


class Learned(NamedTuple):
    plain: Float[np.ndarray, " size"]  # With all the variables treated alike.
    full: Float[np.ndarray, " size"]

    def at(self, trust: float) -> Float[np.ndarray, " size"]:
        return self.plain + trust * (self.full - self.plain)


class Learner:
    """Learns from any subset of one table's rows, with one compiled program."""

    def __init__(self, table: Table) -> None:
        self.X, self.clustered = as_inputs(table), table.clusters is not None
        self.y = (table.y - table.y.mean()) / (table.y.std() or 1)
        n, width = len(self.y), self.X.shape[1] - self.clustered
        groups = np.pad(table.owners, (0, width - len(table.owners)), constant_values=-1)
        self.prior = Prior(Tabular(self.X[:, :width], groups), table.owners)
        self.is_short = table.is_short
        self.size = padded_length(len(dealt(np.arange(n))[0]))
        ties = np.square(np.unique(self.y, return_counts=True)[1] / n).sum() - 1 / n
        self.least_noise = np.asarray(_NOISE_PER_TIE * ties + least_noise())

    def learn(self, known: Bool[np.ndarray, " n"]) -> Learned:
        rows = np.flatnonzero(known)
        blocks = dealt(rows, self.size)[:_RANDOM_BLOCKS]
        start, rough = self.prior.smooth_start()
        # On a short table the rough parts would win the first stage by fitting noise, and keep it.
        free = self.prior.shared & ~(rough & self.is_short)
        plain = self._minimise(start * self.is_short, blocks, _PLAIN_STEPS, free)
        theta = plain
        if len(blocks) > 1:
            theta = self._minimise(plain, blocks, _RANDOM_STEPS)
            blocks = self.neighbours(theta, rows)
        steps = _CHEAP_STEPS if len(blocks) <= _RANDOM_BLOCKS else _STEPS
        return Learned(plain, self._minimise(theta, blocks, steps))

    def kernel(self, theta: np.ndarray) -> tuple[Kernel, float]:
        """The kernel of `self.X` and the noise's variance, over the kernel's own."""
        (kernel, size), (raw, variances) = self.normalised(theta), self.prior.model(theta)
        floor = self.least_noise * (1 + np.exp(raw.shares).sum())
        return kernel, float((np.exp(variances[0]) + floor) / size)

    def normalised(self, theta: np.ndarray) -> tuple[Kernel, float]:
        """The kernel of `self.X` with a variance of 1, and the variance that it had."""
        kernel, variances = self.prior.model(theta)
        size = float(kernel.variances().sum())
        kernel = eqx.tree_at(lambda k: k.shares, kernel, kernel.shares - np.log(size))
        shared = np.asarray(np.exp(variances[1]) / size)
        return Clustered(kernel, shared) if self.clustered else kernel, size

    def fit(
        self, kernel: Kernel, noise: float, rows: np.ndarray, counts: np.ndarray
    ) -> Conditioned:
        Y = np.column_stack([self.y[rows]] * 2)  # As in the last fit, whose program it may share.
        return exactly(kernel, self.X[rows], Y, counts, noise, self.size)

    def neighbours(self, theta: np.ndarray, rows: np.ndarray) -> list[Int[np.ndarray, " rows"]]:
        X = self.X[rows]
        kernel, clusters = self.prior.model(theta).kernel, X[:, -1] if self.clustered else None
        return [rows[block] for block in Partition.of(kernel, X, clusters, self.size)[1]]

    def residuals(
        self, theta: np.ndarray, blocks: list[np.ndarray], test: Bool[np.ndarray, " n"]
    ) -> Float[np.ndarray, " tested"]:
        """Of the rows to test, each from its block less itself, or with clusters less them all."""
        (kernel, noise), residuals = self.kernel(theta), np.zeros(len(test))
        for rows in blocks:
            counts = ~(test[rows] & self.clustered)
            residuals[rows] = self.fit(kernel, noise, rows, counts).residuals[:, 0]
        return residuals[test]

    def cost(self, blocks: list[np.ndarray]) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """Minus the log posterior on these blocks, with its gradient."""
        likelihoods = self._likelihoods(blocks)

        def at(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = self.prior.cost(theta)
            for each, gradient in likelihoods(self.prior.model(theta)):
                value, slope = value + float(each), slope + self.prior.pull_back(gradient)
            # The line search backs away from a large value, but gives up at a NaN.
            finite = np.isfinite(value) and np.isfinite(slope).all()
            return (value, slope) if finite else (1e3 * sum(map(len, blocks)), 0 * theta)

        return at

    def _likelihoods(self, blocks: list[np.ndarray]) -> Callable[[Hyperparameters], list[Any]]:
        """Terms that add up to minus the log likelihood, each with its gradient."""
        rows, real = padded_rows(blocks, self.size)
        data, side_by_side = Block(self.X[rows], self.y[rows], 1.0 * real), routes().side_by_side
        batches = jax.device_put([data] if side_by_side else list(map(Block, *data)))
        evaluate, options = (
            _of_blocks if side_by_side else _of_block,
            (self.least_noise, self.clustered),
        )
        return lambda model: jax.device_get([evaluate(model, each, *options) for each in batches])

    def _minimise(
        self, theta: np.ndarray, blocks: list[np.ndarray], steps: int, free: np.ndarray | int = 1
    ) -> np.ndarray:
        from scipy.optimize import OptimizeResult, minimize  # Slow to import.

        cost, units = self.cost(blocks), self.prior.units * free

        def of_move(move: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = cost(theta + units * move)
            return value, units * slope

        def stop_once_level(intermediate_result: OptimizeResult) -> None:
            values.append(intermediate_result.fun)
            if values[-_PATIENCE - 1] - values[-1] < _LEAST_GAIN * len(blocks):
                raise StopIteration

        values, options = [np.inf] * _PATIENCE, {"maxfun": steps, "maxcor": 30}
        settings = {"method": "L-BFGS-B", "options": options, "callback": stop_once_level}
        return theta + units * minimize(of_move, 0 * theta, jac=True, **settings).x


def dealt(rows: np.ndarray, size: int = _BLOCK) -> list[Int[np.ndarray, " rows"]]:
    """Random blocks, since the table comes shuffled."""
    return np.array_split(rows, -(-len(rows) // size))


def as_inputs(table: Table) -> Float[np.ndarray, "n padded"]:
    """The table's columns, then zeros, then its clusters' labels if it has any."""
    n, width = table.X.shape
    labels = [] if table.clusters is None else [table.clusters]
    return np.column_stack([table.X, np.zeros((n, -width % _COLUMN_PADDING)), *labels])


def least_noise() -> float:
    """Beside a kernel near 1, the least that a Cholesky factor of this precision can bear."""
    return 1e-8 if jax.dtypes.canonicalize_dtype(float) == np.float64 else 3e-4


def _cost(
    model: Hyperparameters, block: Block, least_noise: Array, clustered: bool
) -> Float[Array, ""]:
    noise, shared = jnp.exp(model.variances)
    kernel = Clustered(model.kernel, shared) if clustered else model.kernel
    noise += least_noise * (1 + jnp.exp(model.kernel.shares).sum())
    return -jnp.sum(block.likelihood(kernel, noise, intercept=False).log_density(noise))


def _total_cost(
    model: Hyperparameters, blocks: Block, least_noise: Array, clustered: bool
) -> Array:
    return jax.vmap(lambda block: _cost(model, block, least_noise, clustered))(blocks).sum()


_of_block, _of_blocks = (
    jax.jit(jax.value_and_grad(cost), static_argnums=3) for cost in (_cost, _total_cost)
)
