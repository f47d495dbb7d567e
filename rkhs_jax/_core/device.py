"""Where arrays lie, and what follows from it: the routes that are fast there, and the memory."""

import functools
import math
import os
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax.core import Tracer
from jaxtyping import PyTree

from .errors import InputError
from .types import AnyArray
from .xp import on_host

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
COPIES = 3  # A job holds its table as it was given, padded, and rearranged.
RESULT_COPIES = 4  # They are solved for, checked, put in order, and brought to the user's units.
SMALLER, _IN_PARTS = "Use float32, or fewer rows.", "Fit fewer lams or targets at a time."
jobs_abreast = ContextVar("jobs_abreast", default=1)  # So many share the memory with this one.


class Routes(NamedTuple):
    side_by_side: bool  # Whether independent jobs run as one batch, and not in turn.
    host_lapack: bool  # Whether the host's BLAS and LAPACK do the linear algebra.
    numpy: bool  # Whether NumPy can work on the arrays where they lie.
    tile: int  # Entries in one tile of a large matrix.


# A tile fits in a CPU's cache, and is large enough to occupy a GPU.
ROUTES = {"cpu": Routes(False, True, True, 2**20), "accelerator": Routes(True, False, False, 2**26)}


def _device(arrays: PyTree) -> Any:
    """That of the first concrete JAX array, or else the one that new arrays would go to."""
    for leaf in jax.tree.leaves(arrays):
        if not (on_host(leaf) or isinstance(leaf, Tracer)):
            return min(leaf.sharding.addressable_devices, key=lambda device: device.id)
    default = jax.config.values["jax_default_device"]
    return jax.local_devices(backend=default)[0] if isinstance(default, str | None) else default


def routes(*arrays: PyTree) -> Routes:
    return ROUTES["cpu" if _device(arrays).platform == "cpu" else "accelerator"]


def as_default(arrays: PyTree) -> AbstractContextManager[Any]:
    """Tracers and the host's arrays lie nowhere, so they go by the default device."""
    device = _device(arrays)
    return nullcontext() if device == _device(()) else jax.default_device(device)


def capacity(like: PyTree) -> float:
    """The bytes of memory on its device."""
    return _capacity(_device(like))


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


def require_memory(
    entries: float,
    like: AnyArray,
    job: str,
    remedy: str = SMALLER,
    table: int = 0,
    results: int = 0,
) -> None:
    """Refuse a job that cannot fit, before it starts. `like` gives the dtype and the device.

    `entries` are the job's own, `table` is how many its data have, and `results` how many it
    returns for all its lams and targets.
    """
    needs = (entries, remedy), (COPIES * table, SMALLER), (RESULT_COPIES * results, _IN_PARTS)
    needed, memory = sum(size for size, _ in needs) * like.dtype.itemsize, capacity(like)
    if needed > memory:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this device has {memory / 1e9:,.1f} GB. {max(needs)[1]}"
        )
