"""Keep BLAS's threads out of XLA's way.

After each call they spin, waiting for the next. Among many small factorisations that takes the
cores from XLA, and nearly doubles the time.
"""

import functools
import importlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import ThreadpoolController

_lock, _limit = threading.Lock(), ExitStack()
_users = 0


@functools.cache
def _libraries() -> ThreadpoolController:
    importlib.import_module("scipy.linalg")  # JAX calls this LAPACK, but loads it only when needed.
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last to leave lifts it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
