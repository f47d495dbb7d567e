"""Run independent jobs on every core, behind a progress bar."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

import jax
from rich.console import Console
from rich.progress import Progress

from .._core.linalg import on_cpu
from .._core.precision import computing_in

_MAX_THREADS = 4  # XLA spreads large products over the cores itself, and each job takes memory.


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


def run_jobs(
    jobs: Sequence[Callable[[], Any]], label: str, dtype: str, show_progress: bool
) -> list[Any]:
    """Each job's result, in NumPy. Threads overlap compilations, and steps too small to split."""

    def run(job: Callable[[], Any]) -> Any:
        with computing_in(dtype), jax.default_device(device):
            return jax.device_get(job())

    device = jax.config.jax_default_device  # pyright: ignore[reportAttributeAccessIssue]
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS) if on_cpu() else 1)
    try:
        with _bar(show_progress) as bar:
            task = bar.add_task(label, total=len(jobs))
            futures = [pool.submit(run, job) for job in jobs]
            for future in as_completed(futures):
                future.result()
                bar.advance(task)
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)
