"""Run a config: every setting of its sweep, every repeat."""

import itertools
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .._core.errors import InputError
from .._core.precision import computing_in
from .._core.progress import counting
from .._core.text import Notices
from . import summary
from .config import read_config
from .data import Loader
from .fits import Job, fit_batch, fit_table
from .folder import Folder, claimed
from .schema import MAX_FITS, MAX_SETTINGS, Range, Run


class Setting(NamedTuple):
    varied: dict[str, Any]
    run: Run


def run_config(path: Path, overrides: list[str], out: Path) -> str:
    """Fill the folder `out`, and return a summary."""
    run = read_config(path, Run, overrides)
    settings, loader = _settings(run, path, overrides), Loader(run.seed)
    with computing_in(run.dtype):
        _check(settings, loader)
        files = {each.run.data.file for each in settings if each.run.data.file}
        with claimed(out, run, files) as folder:
            if folder.finished:
                return "This run is complete already."
            fits = list(itertools.product(settings, range(run.repeats)))
            _complete(fits, loader, folder)
            return _summarised(fits, folder)


def _complete(fits: list[tuple[Setting, int]], loader: Loader, folder: Folder) -> None:
    if done := folder.done():
        Notices().add(f"Resuming, with {len(done):,} of {len(fits):,} fits done.")
    left = {index: fit for index, fit in enumerate(fits) if index not in done}
    with counting("Fitting", len(left), True) as advance:
        for results in _fit_all(left, loader):
            folder.keep(results)
            advance(len(results))


def _summarised(fits: list[tuple[Setting, int]], folder: Folder) -> str:
    done = folder.done()
    tables = [
        pd.concat([pd.DataFrame(each.varied | {"repeat": repeat}, done[i].index), done[i]], axis=1)
        for i, (each, repeat) in enumerate(fits)
    ]
    results = pd.concat(tables, ignore_index=True)
    if "ok" in results and (failed := results["ok"].tolist().count(False)):
        Notices().add(
            f"{failed:,} of {len(results):,} fits are not ok; see that column of the results."
        )
    labels = [
        summary.label(each.varied)
        for (each, _), t in zip(fits, tables, strict=True)
        for _ in t.index
    ]
    text = summary.summarise(results.assign(setting=labels), folder.path)
    folder.finish(results)
    return text


def _settings(run: Run, path: Path, overrides: list[str]) -> list[Setting]:
    """Each is read as the config with overrides, and so checked as any config is."""
    axes = {key: v.values() if isinstance(v, Range) else v for key, v in run.sweep.items()}
    count = math.prod(map(len, axes.values()))
    if count > MAX_SETTINGS or count * run.repeats > MAX_FITS:
        raise InputError(
            f"The sweep has {count:,} settings and {run.repeats:,} repeats. "
            f"The limits are {MAX_SETTINGS:,} settings, and {MAX_FITS:,} fits in all."
        )
    settings = []
    for values in itertools.product(*axes.values()):
        varied = dict(zip(axes, values, strict=True))
        changes = [f"{key}={json.dumps(value)}" for key, value in varied.items()]
        changed = read_config(path, Run, [*overrides, "sweep={}", *changes])
        labelled = {"sweep.lam" if key == "lam" else key: _typed(v) for key, v in varied.items()}
        settings.append(Setting(labelled, changed))
    return settings


def _typed(value: Any) -> Any:
    for kind in (int, float) if isinstance(value, str) else ():
        try:
            return kind(value)
        except ValueError:
            pass
    return "none" if value is None else value


def _check(settings: list[Setting], loader: Loader) -> None:
    arrays, checked = {}, set()
    for _, run in settings:
        if (name := (repr((run.data, run.asked())), run.model.counts_columns)) not in arrays:
            arrays[name] = loader.arrays(run, 0)
        if run.model.takes_tables:
            continue
        job = Job.of(run, arrays[name], 0)
        if job.shape() not in checked:
            checked.add(job.shape())
            job.check()


def _fit_all(
    fits: dict[int, tuple[Setting, int]], loader: Loader
) -> Iterator[dict[int, pd.DataFrame]]:
    """Results a batch at a time. Jobs of one shape wait for each other to fill a batch."""
    waiting: dict[Any, dict[int, Job]] = {}

    def flushed(shape: Any) -> dict[int, pd.DataFrame]:
        batch = waiting.pop(shape)
        jobs = list(batch.values())
        return dict(zip(batch, fit_batch(jobs, min(jobs[0].batch_size(), len(fits))), strict=True))

    for index, ((_, run), repeat) in fits.items():
        if run.model.takes_tables:
            yield {index: fit_table(run, loader, repeat)}
            continue
        job = Job.of(run, loader.arrays(run, repeat), repeat)
        waiting.setdefault(job.shape(), {})[index] = job
        if len(waiting[job.shape()]) == job.batch_size():
            yield flushed(job.shape())
    yield from map(flushed, list(waiting))
