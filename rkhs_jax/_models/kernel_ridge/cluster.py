"""One fit from several processes, each of which holds only its own rows.

The whole table is taken to be their rows in the order of the processes.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import ArrayLike

from ..._core.checks import is_traced
from ..._core.distances import median_rows
from ..._core.errors import InputError
from ..._core.grid import LamLike
from ..._core.projections import Picked
from ..._core.sharding import AXIS
from ..._core.weights import are_whole
from ..._parts import sketches
from ..targets import labels_of
from .parts import split
from .task import KernelTask, as_task, default_kernel


def spans_processes(mesh: Mesh | None) -> bool:
    return isinstance(mesh, Mesh) and len({each.process_index for each in mesh.devices.flat}) > 1


def as_shared_task(X: ArrayLike, y: ArrayLike, lam: LamLike, **options: Any) -> KernelTask:
    """A task whose rows, or parts, are global arrays. All else is the same in every process."""
    if is_traced(X, y, lam, options):
        raise InputError("A mesh over several processes cannot be used under jit, vmap or grad.")
    counts = process_allgather(np.int32(np.shape(X)[0]))
    task = _agreed(lambda: as_task(X, y, lam, total_rows=int(counts.sum()), **options))
    mesh, me = task.mesh, jax.process_index()
    assert mesh is not None
    if mesh.size != len(counts) * len(mesh.local_devices):
        raise InputError("The mesh must have the same number of devices from every process.")
    X, y = np.asarray(task.X), np.asarray(task.y)
    shapes = process_allgather(np.array([X.shape[1], y[0].size], np.int32))
    if (shapes != shapes[0]).any():
        raise InputError(f"The processes differ in their columns and targets: {shapes.tolist()}.")
    given = task.sample_weight
    weights = np.ones(len(X), X.dtype) if given is None else np.asarray(given)

    def gather(array: np.ndarray, rows: Any) -> np.ndarray:
        """These rows of the whole table."""
        local = np.asarray(rows) % counts.sum() - counts[:me].sum()
        mine = (local >= 0) & (local < len(array))
        found = np.zeros((len(local), *array.shape[1:]), array.dtype)
        found[mine] = array[local[mine]]
        return process_allgather(found).sum(0)

    is_whole, total, present = process_allgather(
        np.array([are_whole(weights), weights.sum(), np.count_nonzero(weights)], X.dtype)
    ).T
    weights = weights if is_whole.all() else weights * present.sum() / total.sum()
    if task.kernel is None:
        rows = median_rows(counts.sum())
        task = task._replace(kernel=default_kernel(*(gather(a, rows) for a in (X, weights))))
    if task.parts == 1:
        task = task._replace(centres=gather(X, _centres(task, int(counts.sum()))))
        lengths = [counts.max()]
    else:
        each = task.parts // len(counts)
        if task.parts % len(counts) or counts.min() < each:
            raise InputError(
                f"parts must be a multiple of the {len(counts)} processes, and no more than their "
                f"rows allow; got {task.parts}."
            )
        assert task.key is not None
        key, labels = jax.random.fold_in(task.key, me), labels_of(task.family, task.y)
        X, y, weights = split(X, y, weights, len(X), each, key, labels)
        lengths = [each, -(-counts.max() // each)]
    lengths[0] += -lengths[0] % len(mesh.local_devices)

    def shared(array: Any, mode: Any) -> jax.Array:
        padding = [(0, length - size) for length, size in zip(lengths, array.shape, strict=False)]
        padded = np.pad(array, padding + [(0, 0)] * (array.ndim - len(padding)), mode)
        sharding = NamedSharding(mesh, PartitionSpec(AXIS))
        return jax.make_array_from_process_local_data(sharding, padded)

    rows = {"X": shared(X, "edge"), "y": shared(y, "edge")}
    task = jax.device_get(task._replace(X=None, y=None, key=None))._replace(key=task.key)
    return task._replace(**rows, sample_weight=shared(weights, "constant"), equal_shares=False)


def _agreed(check: Callable[[], KernelTask]) -> KernelTask:
    """Raise in every process if any finds a mistake, so that none waits for ever."""
    try:
        task = check()
    except ValueError:
        process_allgather(np.int32(1))
        raise
    if (failed := process_allgather(np.int32(0))).any():
        raise InputError(f"Process {failed.argmax()} was given bad input; see its message.")
    return task


def _centres(task: KernelTask, n: int) -> Array:
    if type(task.sketch) not in (sketches.Subsample, sketches.Rows):
        raise InputError("Across processes, use the Subsample or Rows sketch, or parts=.")
    assert task.sketch and task.kernel
    rows: Any = np.broadcast_to(0.0, (n, 1))
    picked = task.sketch.draw(task.key, rows, task.kernel, n)
    assert isinstance(picked, Picked)
    return picked.rows
