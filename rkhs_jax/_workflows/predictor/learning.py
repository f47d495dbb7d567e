"""Learn a table's kernel in stages, on blocks of rows."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float, Int

from ..._core.dependence import Dependence
from ..._core.errors import quietly
from ..._core.outliers import tamed
from ..._core.padding import padded_size
from ..._core.precision import computing_in
from ..._models.gaussian_process.learning import learn_kernel, least_noise
from ..._models.gaussian_process.partition import Partition
from ..._models.gaussian_process.tabular_prior import TabularPrior
from ..._models.gaussian_process.task import filled_up
from ..._parts.pairs import telling_pairs
from ..._parts.tabular import TAME, Tabular
from ..._tables.outcomes import AMOUNTS
from ..._tables.table import Table
from ..._tables.variables import Number
from .data import INTERCEPT_VARIANCE, Dataset, Hyperparameters

_BLOCK = 416  # Larger blocks gain little, and cost three times as much for each row.
_SWEPT_BLOCK = 352  # For the families that factorise it several times in a step.
_SHARED_BLOCKS, _SHARED_STEPS = 3, 9  # Enough for a few parameters.
_STEPS_ON_ONE_BLOCK = 70  # At most, of L-BFGS. With more blocks, Adam on one a step gets further.
_LEAST_GAIN = 1.5  # In log likelihood, for each block. Less is fitting noise.
_PASSES, _ADAM_STEPS = 20, (120, 400)  # Twice as many steps gain under 1%.
_ROUNDS = 0.12, 0.28, 0.6  # Their shares of those steps. Each finds neighbours anew.
_PAIRING_ROWS = 8192  # They show a pair that explains half a percent.
# Where many targets are equal, the likelihood would grow without bound as the noise went to 0.
_NOISE_PER_TIE = 0.02

Theta = Float[np.ndarray, " size"]  # As in `TabularPrior`.
Blocks = list[Int[np.ndarray, " rows"]]


class Learned(NamedTuple):
    shared: Theta  # With all the variables treated alike.
    full: Theta

    def at(self, trust: float) -> Theta:
        return self.shared + trust * (self.full - self.shared)


class Learner:
    """Learns from the `known` rows of one shuffled table. Any subset runs the same program."""

    def __init__(self, table: Table, known: Bool[np.ndarray, " n"]) -> None:
        y, n = (table.y - table.y.mean()) / (table.y.std() or 1), len(table.y)
        self.data = data = Dataset.of(table, np.c_[y, y], is_padded=True)
        self.rows = np.flatnonzero(known)
        self.size = padded_size(len(random_blocks(np.arange(n))[0]))
        if n > _BLOCK and not data.is_numbers:
            self.size = min(self.size, _SWEPT_BLOCK)
        # A kernel's shape is learned within the clusters, so every row counts.
        self.is_short = replace(table, dependence=Dependence()).is_short
        self.is_stochastic = n > _BLOCK
        # The columns have a variance of 1 over all rows, whose wild cells a sample may lack.
        spreads, few = tamed(data.X).std(0), self.rows[:_PAIRING_ROWS]
        pairs = telling_pairs(table.X[few], _zeros(table), data.pulls(few), _groups(table, few))
        owners = np.pad(table.owners, (0, data.X.shape[1] - data.width), constant_values=-1)
        start = Tabular(data.X, owners, pairs=pairs, mixes=True)
        # A line that starts large beside a weak trend leads the other parts to a worse optimum,
        # the more so the more detail there are rows for.
        trends = np.minimum(_partial_r2(data.X, y) / 0.6, 1) ** (min(n, 4608) / 50) ** 0.5 + 1e-8
        lines = np.pad(np.log(trends) - 100 * (spreads < TAME), (start.made, 0))
        start = eqx.tree_at(lambda k: k.linear, start, start.linear + lines)
        of_pairs = np.where(pairs.is_used, owners.max() + 1 + np.arange(start.made), -1)

        ties = np.square(np.unique(y, return_counts=True)[1] / n).sum() - 1 / n
        floor = _NOISE_PER_TIE * ties * data.is_numbers
        # A row's random effect takes what a family's tail cannot, or the kernel would have to.
        has_noise = table.outcome is None or table.outcome.family in ("poisson", *AMOUNTS)
        # About its own mean a random walk seems to return, unless the model has a level too.
        is_series = table.dependence.times is not None
        constant = INTERCEPT_VARIANCE * (not data.is_numbers or is_series)
        # A mixing matrix has many parameters, which a few subjects would only fit by chance.
        terms = floor, has_noise, constant, min(table.units / _BLOCK, 1)
        fields: Any = *(np.array(each, float) for each in terms), _first_sizes(table)
        self.prior = TabularPrior(start, np.r_[of_pairs, owners], *fields)
        # Float32 takes half the time, and serves unless the columns or the noise need more digits.
        self.dtype = self._most_precise = jax.dtypes.canonicalize_dtype(float).name
        is_fine = is_series or (1e3 * spreads < abs(np.median(data.X, 0)) * (spreads > 0)).any()
        if (self.is_stochastic or not has_noise) and not is_fine:
            self.dtype = "float32"

    def learn(self) -> Learned:
        return self.finished(self.begun(self.rows), self.rows)

    def begun(self, rows: np.ndarray) -> Learned:
        """First the parameters that all the variables share, then the early rounds of the rest."""
        blocks, prior = random_blocks(rows, self.size)[:_SHARED_BLOCKS], self.prior
        # On a short table the rough parts would win the first stage by fitting noise, and keep it.
        # So there they wait, at a twentieth of their usual share.
        waits, tol = prior.is_rough & self.is_short, _LEAST_GAIN * len(blocks)
        free = prior.is_shared & ~waits
        theta = shared = self._from(-1.2 * waits, blocks, free, steps=_SHARED_STEPS, tol=tol)
        self._take_enough_digits(theta)
        for place in range(len(_ROUNDS) - 1) if self.is_stochastic else ():
            self._take_enough_digits(theta := self._by_adam(theta, rows, place))
        return Learned(shared, theta)

    def finished(self, begun: Learned, rows: np.ndarray) -> Learned:
        if self.is_stochastic:
            return begun._replace(full=self._by_adam(begun.full, rows, len(_ROUNDS) - 1))
        options = {"steps": _STEPS_ON_ONE_BLOCK, "tol": _LEAST_GAIN}
        return begun._replace(full=self._from(begun.full, [rows], **options))

    def hyperparameters(self, theta: Theta) -> Hyperparameters:
        kernel, noise, sizes = self._prior.at(theta)
        size = float(kernel.variances().sum())
        kernel = kernel.scaled(1 / size)
        sizes = np.zeros(3) if sizes is None else sizes / [size, size, 1]
        if (times := self.data.dependence.times) is not None:
            # The likeliest rate of decay is too fast, by about 2 over the span (Andrews 1993).
            slower = max(1 - 2 / max(np.ptp(times) * sizes[2], 1e-30), 0.1)
            sizes = sizes * [1, 1 / slower, slower]
        if self.data.is_numbers:
            return Hyperparameters(kernel, float(noise / size), 1.0, sizes)
        usual, factor = self.data.dispersion, self.prior.starting_at(theta).dispersed(0 * theta)
        return Hyperparameters(kernel, float(noise), size, sizes, usual and float(usual * factor))

    def neighbours(self, theta: Theta, rows: np.ndarray) -> Blocks:
        X, clusters = self.data.X[rows], self.data.dependence.on_rows(rows).clusters
        blocks = Partition.of(self.prior.at(theta)[0], X, clusters, self.size)[1]
        return [rows[block] for block in blocks]

    def left_out(
        self, theta: Theta, blocks: Blocks, test: Bool[np.ndarray, " n"], apart: bool
    ) -> Float[np.ndarray, "2 tested k"]:
        """Of the rows to test, each from its block less itself, or if `apart` less them all."""
        model, data = self.hyperparameters(theta), self.data
        found = np.zeros((2, len(test), data.family._width))
        for rows in filled_up([rows for rows in blocks if test[rows].any()], self.size):
            is_real = rows >= 0
            with computing_in(self.dtype):
                process = data.fit(model, rows, is_real & ~(test[rows] & apart))
            found[:, rows[is_real]] = data.left_out(process)[:, is_real, : found.shape[2]]
        return found[:, test]

    @property
    def _prior(self) -> TabularPrior:
        """With no less noise than the precision can bear."""
        floor = self.prior.noise_floor + least_noise(self.dtype)
        return replace(self.prior, noise_floor=np.asarray(floor, self.dtype))

    def _take_enough_digits(self, theta: Theta) -> None:
        if self.prior.has_noise and self.hyperparameters(theta).noise < 4 * least_noise(self.dtype):
            self.dtype = self._most_precise

    def _by_adam(self, theta: Theta, rows: np.ndarray, place: int) -> Theta:
        """A round. Each step has a new block: at first of random rows, then of neighbours.

        Those are sought among few rows or many, so that every scale counts.
        """
        rng, n, size = np.random.default_rng(place), len(rows), self.size
        steps, blocks = int(_ROUNDS[place] * np.clip(_PASSES * n // _BLOCK, *_ADAM_STEPS)), []
        while len(blocks) < steps:
            some = rng.permutation(rows)[: size * rng.integers(1, max(n // size, 1) + 1)]
            blocks += self.neighbours(theta, some) if place else random_blocks(some, size)
        blocks = [blocks[each] for each in rng.permutation(len(blocks))[:steps]]
        tol = 10 * _LEAST_GAIN * n / size  # A noisy gradient needs only rough sites.
        return self._from(
            theta, blocks, stochastic=True, optimizer=_adam(steps), steps=steps, tol=tol
        )

    def _from(self, theta: Theta, blocks: Blocks, free: Any = True, **options: Any) -> Theta:
        data, prior = self.data, self._prior.starting_at(theta, free)
        with quietly(), computing_in(self.dtype):
            learned = learn_kernel(
                data.labelled,
                data.y[:, 0] if data.is_numbers else data.y,
                kernel=prior,
                family=data.family,
                intercept=False,
                offset=data.offset,
                blocks=filled_up(blocks, self.size),
                **options,
            )
        return prior.theta(np.asarray(learned._move))


@cache  # So that it is compiled once.
def _adam(steps: int) -> optax.GradientTransformation:
    return optax.adam(lambda i: 0.12 * jnp.minimum((i + 1) / 10, 1) * (1 - i / steps), b2=0.97)


def _groups(table: Table, rows: np.ndarray) -> Int[np.ndarray, " rows"] | None:
    """The rows' subjects, or else twenty stretches of their times."""
    if not (dependence := table.dependence):
        return None
    return (dependence.units if dependence.times is None else dependence.stretches(20))[rows]


def _zeros(table: Table) -> Float[np.ndarray, " width"]:
    """Where each column has the number 0, or NaN if it holds no numbers."""
    zeros = np.full(len(table.owners), np.nan)
    for variable, first in zip(table.variables, table.schema.firsts, strict=True):
        if isinstance(variable, Number):
            zeros[first] = -variable.mean / variable.sd
    return zeros


def _partial_r2(X: Float[np.ndarray, "n p"], y: Float[np.ndarray, " n"]) -> Float[np.ndarray, " p"]:
    """The share that a line in each column explains, of what lines in the others leave."""
    if X.shape[1] > len(X):
        return np.zeros(X.shape[1])
    X = X - X.mean(0)
    inverse = np.linalg.inv(X.T @ X + 1e-6 * len(X) * np.eye(X.shape[1]))
    slopes = inverse @ (y @ X)
    gains = slopes**2 / np.diag(inverse)
    return gains / (gains + np.square(y - X @ slopes).sum() + 1e-30)


def _first_sizes(table: Table) -> np.ndarray | None:
    """The drift starts out forgetting over the root of the table's length."""
    if not (dependence := table.dependence):
        return None
    span = 1 if dependence.times is None else max(np.ptp(dependence.times), 1)
    return np.array([0.15, 0.3, span**-0.5]) * dependence.terms


def random_blocks(rows: np.ndarray, size: int = _BLOCK) -> Blocks:
    """They are random since the table comes shuffled."""
    return np.array_split(rows, -(-len(rows) // size))
