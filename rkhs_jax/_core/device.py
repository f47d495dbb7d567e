"""Where arrays lie, and what follows from it: the routes that are fast there, and the memory."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
from jax.core import Tracer
from jaxtyping import PyTree

from .errors import InputError
from .types import AnyArray

Result = TypeVar("Result")
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_BATCH_BYTES = 2**33  # A larger batch is no faster, on any device.


class Routes(NamedTuple):
    side_by_side: bool  # Whether independent jobs run as one batch, and not in turn.
    host_lapack: bool  # Whether the host's BLAS and LAPACK do the linear algebra.
    tile: int  # Entries in one tile of a large matrix.


# A tile fits in a CPU's cache, and is large enough to occupy a GPU.
ROUTES = {"cpu": Routes(False, True, 2**20), "accelerator": Routes(True, False, 2**26)}


def _device(arrays: PyTree) -> Any:
    """That of the first concrete JAX array, or else the one that new arrays would go to."""
    for leaf in jax.tree.leaves(arrays):
        if isinstance(leaf, jax.Array) and not isinstance(leaf, Tracer):
            return min(leaf.sharding.addressable_devices, key=lambda device: device.id)
    default = jax.config.values["jax_default_device"]
    return jax.local_devices(backend=default)[0] if isinstance(default, str | None) else default


def routes(*arrays: PyTree) -> Routes:
    return ROUTES["cpu" if _device(arrays).platform == "cpu" else "accelerator"]


def compiled(function: Callable[..., Result], optimised: bool = True) -> Callable[..., Result]:
    """`function` under jit. Tracers lie nowhere, so its arguments' device becomes the default.

    Not `optimised`, it compiles in half the time and runs at half the speed, for brief work.
    """
    brief: dict[str, Any] = {"compiler_options": {"xla_backend_optimization_level": 0}}
    jitted = eqx.filter_jit(function, **({} if optimised else brief))

    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> Result:
        if (device := _device(arguments)).platform == _device(()).platform:
            return jitted(*arguments, **keywords)
        with jax.default_device(device):
            return jitted(*arguments, **keywords)

    return call


@functools.cache
def _capacity(device: Any) -> float:
    statistics = device.memory_stats()
    if statistics and "bytes_limit" in statistics:
        return statistics["bytes_limit"]
    if not hasattr(os, "sysconf"):
        return math.inf
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(physical, int(limit)) if limit.isdigit() else physical


def require_memory(entries: float, like: AnyArray, job: str, remedy: str) -> None:
    """Refuse a job that cannot fit, before it starts. `like` gives the dtype and the device."""
    needed, capacity = entries * like.dtype.itemsize, _capacity(_device(like))
    if needed > capacity:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this device has {capacity / 1e9:,.1f} GB. {remedy}"
        )


def batch_size(entries_each: float, like: AnyArray) -> int:
    """How many jobs of this size fit side by side, leaving most of the memory free."""
    budget = min(_capacity(_device(like)) / 8, _BATCH_BYTES)
    return max(1, int(budget / (entries_each * like.dtype.itemsize)))


def jobs_at_once(entries_each: float, like: AnyArray) -> int:
    """`batch_size`, or 1 where a batch gains nothing."""
    return batch_size(entries_each, like) if routes(like).side_by_side else 1


def map_jobs(function: Callable[[Any], Result], jobs: PyTree, at_once: int) -> Result:
    at_once = min(at_once, len(jax.tree.leaves(jobs)[0]))
    return jax.lax.map(function, jobs, batch_size=at_once if at_once > 1 else None)
