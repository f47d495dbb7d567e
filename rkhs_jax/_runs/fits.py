"""One fit of a run, and its rows of results."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from .._core.checks import numeric
from .._core.jobs import jobs_at_once, map_jobs
from .._core.programs import compiled
from .._core.text import silenced
from .._models.shortcuts import Shortcuts
from .._tuning.trial import as_trial
from .data import Arrays, Loader
from .schema import MODELS, TUNERS, Run

_LONGEST_BATCH = 64  # A killed run resumes from the end of a batch, so none may be long.


class Job(NamedTuple):
    """A model's fit as a pytree. Jobs that differ only in their arrays can be mapped."""

    model: str
    options: dict[str, Any]
    tuner: str | None
    tuner_options: dict[str, Any]
    lam: np.ndarray | None
    data: Arrays
    seed: Any

    @classmethod
    def of(cls, run: Run, data: Arrays, repeat: int) -> "Job":
        options = run.model.options()
        for key, value in options.items():
            if isinstance(value, float | list):
                options[key] = (
                    tuple(np.ravel(value).tolist()) if key == "groups" else numeric(value, key)
                )
        if run.model.name == "group_lasso":
            options.setdefault("groups", tuple(data.owners.tolist()))
        tuner = (run.tuning.name, run.tuning.given()) if run.tuning else (None, {})
        seed = np.random.SeedSequence([run.seed, repeat]).generate_state(2)
        return cls(run.model.name, options, *tuner, run.grid(), data, seed)

    def shape(self) -> Any:
        leaves, structure = jax.tree.flatten(self)
        return structure, *(np.shape(leaf) if eqx.is_array(leaf) else leaf for leaf in leaves)

    def batch_size(self) -> int:
        n, p = self.data.X.shape
        entries = Shortcuts.of(MODELS[self.model]).workspace(n, p, self.options)
        return min(_LONGEST_BATCH, jobs_at_once(entries, self.data.X))

    def check(self) -> None:
        """Raise whatever the fit would, without running it."""
        eqx.filter_eval_shape(_measure, self)


def _measure(job: Job) -> dict[str, Array]:
    model, data, key = MODELS[job.model], job.data, jax.random.wrap_key_data(job.seed)
    if job.tuner is None:
        path, columns = (
            as_trial(model, data.X, data.y, job.options, min_rows=2).fit(job.lam, key),
            {},
        )
    else:
        keywords = job.options | job.tuner_options
        tuned = TUNERS[job.tuner](model, data.X, data.y, job.lam, key=key, **keywords)
        best = (jnp.arange(len(tuned.lam)) == tuned.best_index) & ~jnp.isnan(tuned.score)
        path, columns = tuned.path, {"score": tuned.score, "score_se": tuned.score_se, "best": best}
    columns |= {"lam": path.lam, "ok": path.ok}
    columns["train_mse"] = jnp.square(path.predict(data.X) - data.y).mean(1)
    if len(data.y_test):
        columns["test_mse"] = jnp.square(path.predict(data.X_test) - data.y_test).mean(1)
    if hasattr(path, "support") and job.model not in ("ridge", "least_squares"):
        columns["nonzero"] = path.support.sum(1)
        if data.truth is not None and "basis" not in job.options:
            columns["exact"] = (path.support == data.truth).all(1)
    return columns


@compiled
def _measure_each(jobs: Job, size: int) -> dict[str, Array]:
    arrays, rest = eqx.partition(jobs, eqx.is_array)

    def measure(arrays: Job) -> dict[str, Array]:
        return _measure(eqx.combine(arrays, rest))

    return map_jobs(measure, arrays, size)


def fit_batch(jobs: list[Job], size: int) -> list[pd.DataFrame]:
    """A row for each lam of each job. The batch is padded to `size`, so it compiles once."""
    padded = jobs + jobs[-1:] * (size - len(jobs))
    stacked = jax.tree.map(lambda *xs: np.stack(xs) if eqx.is_array(xs[0]) else xs[0], *padded)
    columns = jax.device_get(_measure_each(stacked, size))
    order = "lam", "ok", "train_mse", "test_mse", "score", "score_se", "best", "nonzero", "exact"
    names = [name for name in order if name in columns]
    return [pd.DataFrame({name: columns[name][i] for name in names}) for i in range(len(jobs))]


def fit_table(run: Run, loader: Loader, repeat: int) -> pd.DataFrame:
    """A row for each column of the table, from `select` or `regress`."""
    split, lam, data = loader.split(run.data, repeat), run.grid(), run.data
    options = run.model.options() | {"lam": None if lam is None else lam[0], "dtype": run.dtype}
    options |= {"categorical": data.categorical or (), "date_format": data.date_format}
    with silenced():
        seed = run.seed * 2**17 + repeat
        result = MODELS[run.model.name](split.train, split.y_train, seed=seed, **options)
        frame = result.to_frame().drop(columns="stand_ins", errors="ignore").reset_index()
        if len(split.test):
            frame["test_mse"] = np.mean((result.predict(split.test) - split.y_test.to_numpy()) ** 2)
    if split.truth is not None:
        frame["truth"] = split.truth
    return frame
