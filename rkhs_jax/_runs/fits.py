"""One fit of a run, and its rows of results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from .._core.checks import numeric
from .._core.control import each
from .._core.errors import quietly
from .._core.jobs import jobs_at_once, map_jobs
from .._core.programs import compiled
from .._core.text import silenced
from .._models.shortcuts import Shortcuts
from .._models.targets import as_target, is_gaussian
from .._parts.families import KnownFamily, Multinomial, as_family
from .._tuning import measures
from .._tuning.trial import as_trial
from .data import Arrays, Loader, RunTarget, Split
from .schema import MODELS, TUNERS, Run
from .summary import MEASURES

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
        if (family := run.asked().family) != "gaussian":
            options.setdefault("family", family)
            y: Any = np.concatenate(
                [data.y.y, data.y_test.y]
            )  # Under a trace it could not be checked.
            with quietly():
                options["family"] = as_target(options["family"], y, y, None, None, None)[0]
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
    y, options = data.y.y, job.options | data.y.options()
    if job.tuner is None:
        path, columns = as_trial(model, data.X, y, options, min_rows=2).fit(job.lam, key), {}
    else:
        tuned = TUNERS[job.tuner](model, data.X, y, job.lam, key=key, **options | job.tuner_options)
        best = (jnp.arange(len(tuned.lam)) == tuned.best_index) & ~jnp.isnan(tuned.score)
        path, columns = tuned.path, {"score": tuned.score, "score_se": tuned.score_se, "best": best}
    columns |= {"lam": path.lam, "ok": path.ok}
    for name, X, target in ("train", data.X, data.y), ("test", data.X_test, data.y_test):
        if len(X):
            errors = _errors(path.family, path.linear_predictor(X), target)
            columns |= {
                f"{name}_{key}": v
                for key, v in list(errors.items())[: 1 if name == "train" else None]
            }
    if hasattr(path, "support") and job.model not in ("ridge", "least_squares", "glm"):
        columns["nonzero"] = path.support.reshape(len(path.lam), -1).sum(1)
        if data.truth is not None and "basis" not in job.options:
            columns["exact"] = (path.support == data.truth).all(1)
    return columns


def _errors(family: KnownFamily, eta: Array, target: RunTarget) -> dict[str, Array]:
    """The measures that suit the family, at each lam. The first is its own loss."""
    y: Any = target.y
    packed = as_target(family, y, y, target.offset, target.strata, None, whole=False)[1]
    deviance, name = measures.deviances(family, eta, packed, None).mean(1), family._name

    def of(measure: Callable[..., Array]) -> Array:
        return each(lambda predicted: measure(y, predicted), family.mean(eta), in_turn=True)

    if name in ("binomial", "multinomial"):
        return {
            "log_loss": deviance / 2,
            "accuracy": 1 - of(measures.misclassification),
            "auc": of(measures.auc),
        }
    if name == "cox":
        return {"deviance": deviance, "concordance": of(measures.concordance)}
    return {"mse" if is_gaussian(family) else "deviance": deviance}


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
    errors = [f"{rows}_{name}" for rows in ("train", "test") for name in MEASURES]
    order = "lam", "ok", *errors, "score", "score_se", "best", "nonzero", "exact"
    names = [name for name in order if name in columns]
    return [pd.DataFrame({name: columns[name][i] for name in names}) for i in range(len(jobs))]


def fit_table(run: Run, loader: Loader, repeat: int) -> pd.DataFrame:
    """A row for each column of the table, from `select`, `regress` or `classify`."""
    split, lam, data = loader.split(run, repeat), run.grid(), run.data
    options = run.model.options() | {"lam": None if lam is None else lam[0], "dtype": run.dtype}
    options |= {"categorical": data.categorical or (), "date_format": data.date_format}
    if run.model.name == "select" and split.family == "multinomial":
        options["family"] = split.family  # Its classes come as numbers.
    with silenced():
        seed = run.seed * 2**17 + repeat
        result = MODELS[run.model.name](split.train, seed=seed, **options | split.for_front_door())
        frame = result.to_frame().drop(columns="stand_ins", errors="ignore").reset_index()
        if len(split.test):
            frame = frame.assign(
                **{f"test_{k}": float(v[0]) for k, v in _tested(result, split).items()}
            )
    if split.truth is not None:
        frame["truth"] = split.truth
    return frame


def _tested(result: Any, split: Split) -> dict[str, Any]:
    y, X, name = split.y_test.y, split.test, split.family
    if name not in ("binomial", "multinomial", "poisson", "cox"):
        return {"mse": np.mean((result.predict(X) - y) ** 2, keepdims=True)}
    if name in ("poisson", "cox"):
        return _errors(as_family(name), np.log(result.predict(X))[None], split.y_test)
    eta = np.log(result.predict_proba(X))[None]
    return _errors(Multinomial(eta.shape[2]), eta, split.y_test)
