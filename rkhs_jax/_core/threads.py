"""The host's threads.

BLAS's must keep out of XLA's way. After each call they spin, waiting for the next. Among many small
factorisations that takes the cores from XLA, and nearly doubles the time.
"""

import functools
import importlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")
MAX_THREADS = 4  # XLA spreads large products over the cores itself, and each job takes memory.
_LONG = 100_000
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


def over_columns(work: Callable[[int], Result], columns: int, rows: int) -> list[Result]:
    """NumPy's work on each column of a table: on several cores, if that is long enough to gain."""
    if rows < _LONG:
        return [*map(work, range(columns))]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        return [*pool.map(work, range(columns))]
