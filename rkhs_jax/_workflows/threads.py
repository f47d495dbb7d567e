"""Run independent jobs on every core."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

import jax

from .._core.device import routes
from .._core.precision import computing_in
from .._core.threads import MAX_THREADS

Result = TypeVar("Result")
_NAME = "rkhs_jax"


def in_threads(
    jobs: Sequence[Callable[[], Result]], on_each: Callable[[], object] = lambda: None
) -> list[Result]:
    """Threads overlap compilations, and steps too small to split. A job's own jobs run in turn."""
    nested = threading.current_thread().name.startswith(_NAME)
    if len(jobs) <= 1 or nested or routes().side_by_side:
        return [(job(), on_each())[0] for job in jobs]
    # These two settings are local to a thread.
    dtype, device = (
        jax.dtypes.canonicalize_dtype(float).name,
        jax.config.values["jax_default_device"],
    )

    def run(job: Callable[[], Result]) -> Result:
        with computing_in(dtype), jax.default_device(device):
            return jax.block_until_ready(job())

    futures = [_pool().submit(run, job) for job in jobs]
    try:
        for future in as_completed(futures):
            future.result()
            on_each()
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS), _NAME)
