"""The arguments that a process, its learning and its likelihoods share, checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from ..._core import weights, xp
from ..._core.checks import as_count, as_data, as_flag, as_labels, as_scalar, require
from ..._core.control import stacked
from ..._core.device import require_memory
from ..._core.distances import median_distance
from ..._core.draws import Count
from ..._core.errors import InputError
from ..._core.jobs import jobs_at_once, map_jobs
from ..._core.linalg import all_finite
from ..._core.padding import padded_size, resized
from ..._core.programs import is_eager, reachable
from ..._core.tiles import tile_entries
from ..._core.types import KernelLike, Labels, SketchLike
from ..._parts import kernels, sketches
from ..._parts.families import Cox, FamilyLike, KnownFamily, as_family
from ..targets import as_target
from .observations import Observations, as_observations, usual_dispersion

BlocksLike = int | Labels


class Task(NamedTuple):
    X: Float[Array, "n p"]
    y: Float[Array, "n _"]  # As from `as_target`.
    weights: Float[Array, " n"]
    family: KnownFamily
    intercept: bool
    sketch: sketches.Sketch | None
    key: PRNGKeyArray | None
    dispersion: Float[Array, ""] | None = None  # None if the family has none.
    n: Count | None = None  # If a sketch's rows are padded, how many there were.

    @property
    def valid(self) -> Bool[Array, ""]:
        return all_finite(self.X, self.y) & weights.are_valid(self.weights)

    def observations(self) -> Observations:
        return as_observations(self.family, self.y, self.dispersion)

    def checked_kernel(self, kernel: KernelLike | None, source: object) -> kernels.Kernel:
        """`source` is X as the user gave it."""
        if kernel is None:
            kernel = kernels.Gaussian(median_distance(self.X, self.weights))
        kernels.check_precision(checked := kernels.as_kernel(kernel, self.X), self.X, source)
        return checked

    def padded(self, matrices: int) -> "Task":
        """With rows of weight 0, if the call is eager. It is refused if it would not fit in memory.

        An exact fit holds so many square `matrices`.
        """
        n, size = len(self.X), padded_size(len(self.X))
        self._require_memory(size, matrices)
        sketch = self.sketch and self.sketch.padded(size)
        if not is_eager(self) or (self.sketch and not sketch):
            return self
        X, y = (resized(part, size, mode="edge") for part in (self.X, self.y))
        rows = {"X": X, "y": y, "weights": resized(self.weights, size)}
        return self._replace(**rows, sketch=sketch, n=np.int32(n) if sketch else None)

    def in_blocks(self, blocks: BlocksLike | None, matrices: int) -> "Task":
        """With an axis of blocks before the rows. Each is filled up with rows of weight 0."""
        if blocks is None:
            return self.padded(matrices).with_rows(lambda part: part[None])
        if self.sketch is not None:
            raise InputError("Give either blocks or a sketch, but not both.")
        rows = block_rows(blocks, len(self.X))
        self._require_memory(rows.shape[1], matrices)
        task = self.with_rows(lambda part: part[np.where(rows < 0, rows[:, :1], rows)])
        return task._replace(weights=task.weights * (rows >= 0))

    def with_rows(self, function: Callable[[Any], Any]) -> "Task":
        return self._replace(X=function(self.X), y=function(self.y), weights=function(self.weights))

    def map_blocks(self, function: Callable[..., Any], *others: Any) -> Any:
        """`function(block, *its others)` of each block, stacked."""

        def of_block(job: tuple[Any, ...]) -> Any:
            return function(self._replace(X=job[0], y=job[1], weights=job[2]), *job[3:])

        jobs = self.X, self.y, self.weights, *others
        if not xp.is_traced(jobs) or len(self.X) == 1:
            return stacked([of_block(_entry(jobs, index)) for index in range(len(self.X))])
        at_once = jobs_at_once((9 + 3 * self.family._width) * self.X.shape[1] ** 2, self.X)
        return map_jobs(jax.checkpoint(of_block), jobs, at_once)

    def _require_memory(self, rows: int, matrices: int) -> None:
        if self.sketch is None:
            job, remedy = f"An exact fit to {rows:,} rows", "Use a sketch, or smaller blocks."
            entries = matrices * rows**2
        else:
            (m, centres), k = self.sketch.shape_for(self.key, self.X), self.family._width
            entries = max(10 + 2 * k, 6 + matrices) * m**2 + tile_entries(rows, m)
            entries += rows * (6 * m * (centres > m) + 20 * k)
            job = f"A sketch of {m:,} by {len(self.X):,}"
            remedy = f"Use rk.sketches.Subsample({m // 2})."
        require_memory(entries, self.X, job, remedy, self.X.size, 2 * self.y.size)


def _entry(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda part: part[index], tree)


def block_rows(blocks: BlocksLike, n: int) -> Int[np.ndarray, "blocks size"]:
    if np.ndim(blocks) == 2:
        require(blocks, lambda row: (row >= -1) & (row < n), f"blocks must index X's {n} rows")
        return np.asarray(blocks, int)
    if np.ndim(blocks) == 0:
        return filled_up(np.array_split(np.arange(n), -(-n // as_count(blocks, "blocks"))))
    labels = as_labels(blocks, "blocks", n, "row")
    order = np.argsort(labels, kind="stable")
    return filled_up(np.split(order, np.cumsum(np.bincount(labels))[:-1]))


def filled_up(blocks: list[np.ndarray], size: int = 0) -> Int[np.ndarray, "blocks size"]:
    """Each block's row numbers, and then −1 up to the length of the longest, or to `size`."""
    size = max(size, *map(len, blocks))
    return np.stack([np.pad(rows, (0, size - len(rows)), constant_values=-1) for rows in blocks])


def as_task(
    X: ArrayLike,
    y: ArrayLike,
    family: FamilyLike,
    intercept: bool,
    offset: ArrayLike | None,
    sample_weight: ArrayLike | None,
    sketch: SketchLike | None,
    key: PRNGKeyArray | None,
    dispersion: ArrayLike | None = None,
) -> Task:
    given, (X, y) = y, as_data(X, y, many_targets=True, transfer=False)
    given_weights = weights.as_sample_weight(sample_weight, X)
    # Only a flat prior on the intercept needs every class, and some events.
    family, intercept = as_family(family), as_flag(intercept, "intercept")
    is_whole = intercept or isinstance(family, Cox) or getattr(family, "classes", 2) is None
    family, y = as_target(family, y, given, offset, None, given_weights, whole=is_whole)
    if family._name == "binomial":
        require(y[:, -1], lambda v: v % 1 == 0, "A Gaussian process takes 0 and 1, and no shares")
    if family._is_own:
        raise InputError("A Gaussian process takes no family of your own. rk.kernel_ridge does.")
    sketch = None if sketch is None else sketches.as_sketch(sketch, key, X)
    counts: Any = np.ones(len(X), X.dtype) if given_weights is None else given_weights
    X, y, counts, own = reachable((X, y, counts, family))
    spread = usual_dispersion(own, y, counts)
    if dispersion is not None:
        if spread is None:
            raise InputError(f"The {family._name} family takes no dispersion.")
        spread = as_scalar(dispersion, "dispersion", lambda v: 0 < v < np.inf, "positive")
        spread = reachable(spread).astype(X.dtype)
    return Task(X, y, counts, own, intercept, sketch, key, spread)
