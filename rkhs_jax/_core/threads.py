"""The host's threads.

BLAS's must keep out of XLA's way. After each call they spin, waiting for the next. Among many small
factorisations that takes the cores from XLA, and nearly doubles the time.
"""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

import jax
from threadpoolctl import ThreadpoolController

from .device import routes
from .precision import computing_in

Result = TypeVar("Result")
_MAX_THREADS = 4  # XLA spreads large products over the cores itself, and each job takes memory.
_LONG = 100_000  # Rows. The work on a shorter column is over before a thread has started.
_NAME = "rkhs_jax"
_lock, _limit = threading.Lock(), ExitStack()
_users = 0


@functools.cache
def _libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # JAX calls this LAPACK, but loads it only when needed.
    return ThreadpoolController()


@contextmanager
def one_blas_thread(but_numpys: bool = False) -> Iterator[None]:
    """The limit is the whole process's, so the first to enter sets it and the last lifts it.

    NumPy and SciPy each bring a BLAS, and their threads get in each other's way too.
    """
    global _users
    with _lock:
        if not _users:
            paths = [each.filepath for each in _libraries().lib_controllers]
            paths = [
                path for path in paths if not (but_numpys and "numpy" in Path(path).parent.name)
            ]
            _limit.enter_context(
                _libraries().select(filepath=paths).limit(limits=1, user_api="blas")
            )
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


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
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(min(cores or 1, _MAX_THREADS), _NAME)


def over_columns(work: Callable[[int], Result], columns: int, rows: int) -> list[Result]:
    """NumPy's work on each column of a table: on several cores, if that is long enough to gain."""
    jobs = [functools.partial(work, column) for column in range(columns)]
    return in_threads(jobs) if rows >= _LONG else [job() for job in jobs]
