"""Run a config: every setting, every repeat."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from .._core.errors import InputError
from .._core.precision import computing_in
from .._core.progress import counting
from .._core.text import Notices, printable, quoted
from .config import read_config
from .data import Loader, Split, encoded
from .fits import Job, fit_alone, fit_batch, fit_table
from .folder import Folder, claimed
from .peers import check_peer, fit_peer, try_peer
from .plan import Plan
from .results import Done, check_measure, write_results
from .schema import PeerConfig
from .search import searched_models
from .settings import Setting, settings_of

Fits = dict[int, tuple[Setting, int]]


def run_config(path: Path, overrides: list[str], out: Path, *, allow_imports: bool = False) -> str:
    """Fill the folder `out`, and return a summary."""
    plan = read_config(path, Plan, overrides)
    loader = Loader(plan.seed)
    with computing_in(plan.dtype):
        settings = settings_of(plan, path, overrides, loader)
        peers = [each.run.model for each in settings if isinstance(each.run.model, PeerConfig)]
        if peers and not allow_imports:
            raise InputError(
                f"The config names {quoted(peers[0].name)}, and importing that runs its code. "
                "If you trust the config, pass --allow-imports."
            )
        _check(settings, loader, plan)
        runs = [each.run for each in settings]
        if any(getattr(run.model, "clusters", None) and run.data.test_share for run in runs):
            Notices().add(
                "Test rows are drawn without regard to clusters, so the test error is that of "
                "clusters seen in training, and is too low for new ones."
            )
        files = {run.data.file for run in runs if run.data.file}
        with claimed(out, plan, files) as folder:
            if folder.finished:
                return "This run is complete already."
            fits = dict(enumerate((each, i) for each in settings for i in range(each.repeats)))
            _complete(fits, loader, folder)
            kept = folder.done()
            done = [Done(*fit, kept[index]) for index, fit in fits.items()]
            return write_results(done, plan, loader, folder)


def _check(settings: list[Setting], loader: Loader, plan: Plan) -> None:
    encodings, checked = {}, set()
    for setting in settings:
        run, model = setting.run, setting.run.model
        try:
            if (name := (repr((run.data, run.asked())), model.counts_columns)) not in encodings:
                check_measure(plan, split := loader.split(run, 0))
                encodings[name] = encoded(run, split)
            if isinstance(model, PeerConfig):
                check_peer(run, split := loader.split(run, 0), plan.measure)
                if repr(model) not in checked:
                    checked.add(repr(model))
                    try_peer(run, split)
            elif not model.takes_tables:
                tuning = run.tuning and replace(run.tuning, search=None)
                for each in searched_models(model, run.tuning):
                    job = Job.of(replace(run, model=each, tuning=tuning), encodings[name], 0)
                    if job.shape() not in checked:
                        checked.add(job.shape())
                        job.check()
        except InputError as error:
            if not run.is_compared:
                raise
            raise InputError(f"{setting}: {error}") from None


def _complete(fits: Fits, loader: Loader, folder: Folder) -> None:
    if done := folder.done():
        Notices().add(f"Resuming, with {len(done):,} of {len(fits):,} fits done.")
    left = {index: fit for index, fit in fits.items() if index not in done}
    with counting("Fitting", len(left), True) as advance:
        for results in _fit_all(left, loader):
            folder.keep(results)
            advance(len(results))


def _fit_all(fits: Fits, loader: Loader) -> Iterator[dict[int, pd.DataFrame]]:
    """Results a batch at a time. Jobs of one shape wait for each other to fill a batch."""
    waiting: dict[Any, dict[int, Job]] = {}
    notices = Notices()

    def flushed(shape: Any) -> dict[int, pd.DataFrame]:
        batch = waiting.pop(shape)
        jobs = list(batch.values())
        return dict(zip(batch, fit_batch(jobs, min(jobs[0].batch_size(), len(fits))), strict=True))

    def started(index: int, setting: Setting, split: Split, repeat: int) -> dict[int, pd.DataFrame]:
        run = setting.run
        if isinstance(run.model, PeerConfig):
            return {index: fit_peer(run, split, repeat)}
        if run.model.takes_tables:
            return {index: fit_table(run, split, repeat)}
        job = Job.of(run, encoded(run, split), repeat)
        if run.is_compared or (run.tuning and run.tuning.search):
            return {index: fit_alone(job)}
        waiting.setdefault(shape := job.shape(), {})[index] = job
        return flushed(shape) if len(waiting[shape]) == job.batch_size() else {}

    for index, (setting, repeat) in fits.items():
        try:
            results = started(index, setting, loader.split(setting.run, repeat), repeat)
        except InputError as error:
            if not setting.run.is_compared:
                raise
            # One model that fails on one split must not keep the others from finishing.
            notices.add(f"{setting} failed: {printable(str(error), 500)}")
            results = {index: pd.DataFrame({"error": [str(error)]})}
        if results:
            yield results
    yield from map(flushed, list(waiting))
