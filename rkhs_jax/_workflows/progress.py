"""Run independent jobs on every core, behind a progress bar."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import TypeVar

import jax
from rich.console import Console
from rich.progress import Progress

from .._core.device import routes
from .._core.precision import computing_in
from .._core.threads import MAX_THREADS

Result = TypeVar("Result")
_NAME = "rkhs_jax"


def _bar(wanted: bool) -> Progress:
    console = Console(stderr=True)
    visible = wanted and (console.is_terminal or console.is_jupyter)
    return Progress(console=console, transient=True, disable=not visible)


@contextmanager
def stages(first: str, show_progress: bool) -> Iterator[Callable[[str], None]]:
    """For work of unknown length. Call what this yields to name the next stage."""
    with _bar(show_progress) as bar:
        task = bar.add_task(first, total=None)
        yield lambda label: bar.update(task, description=label)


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


@contextmanager
def counting(label: str, total: int, show_progress: bool) -> Iterator[Callable[..., None]]:
    """For work of known length. Call what this yields with how much was just done."""
    with _bar(show_progress) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done=1: bar.advance(task, done)
