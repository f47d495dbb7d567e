"""Refuse a job that cannot fit, before it starts."""

import functools
import math
import os
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@functools.cache
def capacity() -> float:
    """Bytes of memory on the default device."""
    statistics = jax.local_devices()[0].memory_stats()
    if statistics and "bytes_limit" in statistics:
        return statistics["bytes_limit"]
    if not hasattr(os, "sysconf"):
        return math.inf
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(physical, int(limit)) if limit.isdigit() else physical


def require_memory(entries: float, dtype: Any, job: str, remedy: str) -> None:
    needed = entries * np.dtype(dtype).itemsize
    if needed > capacity():
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and this device has {capacity() / 1e9:,.1f} GB. {remedy}"
        )


def batch_size(entries_each: float, dtype: Any) -> int:
    """How many jobs of this size to run side by side, leaving most of the memory free."""
    budget = min(capacity() / 8, 2**33)
    return max(1, int(budget / (entries_each * np.dtype(dtype).itemsize)))
