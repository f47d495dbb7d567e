"""A progress bar, for work that proves long, where someone is watching."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_PATIENCE = 3  # Seconds. A first call's compilation takes less.
_outermost = threading.Lock()


def _bar(wanted: bool) -> Any:
    from rich.console import Console  # Slow to import.
    from rich.progress import Progress

    console = Console(stderr=True)
    visible = wanted and (console.is_terminal or console.is_jupyter)
    return Progress(console=console, transient=True, disable=not visible)


@contextmanager
def _alone() -> Iterator[bool]:
    """Whether no other work is showing its progress, or has chosen not to."""
    first = _outermost.acquire(blocking=False)
    try:
        yield first
    finally:
        if first:
            _outermost.release()


@contextmanager
def stages(first: str, show_progress: bool) -> Iterator[Callable[[str], None]]:
    """For work of unknown length. Call what this yields to name the next stage."""
    with _alone(), _bar(show_progress) as bar:
        task = bar.add_task(first, total=None)
        yield lambda label: bar.update(task, description=label)


@contextmanager
def counting(
    label: str, total: int, show_progress: bool | None = None
) -> Iterator[Callable[..., None]]:
    """For work of known length. Call what this yields with how much was just done.

    By default the bar appears only after some seconds, and not within other work that counts.
    """
    start, completed, bar = time.monotonic(), 0, None

    def advance(done: int = 1) -> None:
        nonlocal completed, bar
        completed += done
        is_long = show_progress is None and alone and time.monotonic() > start + _PATIENCE
        if bar is None and (show_progress or is_long):
            bar = stack.enter_context(_bar(True))
            bar.add_task(label, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=completed)

    with _alone() as alone, ExitStack() as stack:
        advance(0)
        yield advance
