"""The training and test rows of one repeat."""

from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from .. import datasets
from .._core.checks import as_labels
from .._core.splits import stratified
from .._core.text import Notices, Pending, silenced
from .._tables.encode import encode, missing_targets, target_values
from .._tables.files.read import read_table
from .._tables.frames import find_column, without_dropped
from .._tables.outcomes import Asked
from .plan import CLASSES, Run
from .schema import DataConfig


class RunTarget(NamedTuple):
    """As a plain model takes it."""

    y: np.ndarray  # Places among the classes; or for survival the time and the event.
    offset: np.ndarray | None = None
    strata: np.ndarray | None = None

    def on_rows(self, rows: np.ndarray | slice) -> "RunTarget":
        return jax.tree.map(lambda part: part[rows], self)

    def options(self) -> dict[str, np.ndarray]:
        return {k: v for k, v in self._asdict().items() if k != "y" and v is not None}


class Split(NamedTuple):
    train: Any  # A data frame, or once it is `encoded` an array.
    test: Any
    y_train: RunTarget
    y_test: RunTarget
    family: str
    truth: np.ndarray | None = None  # Which columns matter, in a simulation.
    table_rows: int | None = None  # Of the table that it was drawn from, if it was.
    owners: Any = None  # For each encoded column, its variable.

    def target_keywords(self) -> dict[str, Any]:
        """The training target, as `encode`, `select` and `regress` take it."""
        y, offset, _ = self.y_train
        if self.family == "cox":
            return {"y": y[:, 0], "event": y[:, 1]}
        return {"y": y} if offset is None else {"y": y, "exposure": np.exp(offset)}


class Loader:
    """Reads each table once. Every setting of a sweep sees the same rows in a given repeat."""

    def __init__(self) -> None:
        self._tables: dict[str, tuple[pd.DataFrame, RunTarget, str]] = {}

    def split(self, run: Run, repeat: int) -> Split:
        data, asked = run.data, run.asked()
        if data.simulation:
            return _simulated(data, run.plan.seed, repeat, asked.family or "gaussian")
        if (name := repr((data, asked))) not in self._tables:
            self._tables[name] = _read(data, asked)
        X, y, family = self._tables[name]
        order = np.random.default_rng([run.plan.seed, repeat]).permutation(len(X))
        count = min(round(data.test_share * len(X)), data.test_rows or len(X))
        kept = min(len(X) - count, data.train_rows or len(X))
        count = min(len(X) - kept, data.test_rows or count)
        if family in (*CLASSES, "poisson", "cox"):
            labels = y.y if family in CLASSES else y.y.reshape(len(X), -1)[:, -1] > 0
            for start, size in (0, count), (count, kept):  # The test rows, then the training rows.
                n = len(X) - start
                is_later = np.diff(np.arange(n + 1) * size // n) == 0
                order[start:] = stratified(order[start:], labels, is_later)
        test, train, _ = map(np.sort, np.split(order, [count, count + kept]))
        rows = X.iloc[train], X.iloc[test], y.on_rows(train), y.on_rows(test)
        return Split(*rows, family, table_rows=len(X))


def family_of_target(data: DataConfig) -> str:
    """Classes if it is text, or has two values."""
    if data.simulation:
        return "gaussian"
    with silenced():
        _, y, family = _read(data, Asked(None))
    return "classes" if family != "gaussian" or len(np.unique(y.y)) == 2 else "gaussian"


def _simulated(data: DataConfig, seed: int, repeat: int, family: str) -> Split:
    """`n` counts the training rows. The test rows are drawn beside them."""
    assert data.simulation and data.n
    n, key = data.n, jax.random.fold_in(jax.random.key(seed), repeat)
    extra = {} if data.eta is None else {"eta": data.eta}
    simulate = getattr(datasets, data.simulation)
    X, y, truth = jax.device_get(simulate(key, round(n / (1 - data.test_share)), data.p, **extra))
    X = pd.DataFrame(X).add_prefix("x")
    return Split(X.iloc[:n], X.iloc[n:], RunTarget(y[:n]), RunTarget(y[n:]), family, truth)


def encoded(run: Run, split: Split) -> Split:
    """The encoding is learned from the training rows alone."""
    data = run.data
    options = data.categorical or (), data.date_format, Pending()
    target = split.target_keywords()
    y, asked = target.pop("y"), Asked(split.family if target else "gaussian", **target)
    table = encode(split.train, y, *options, counted=run.model.counts_columns, asked=asked)
    X, X_test = table.X, table.schema.encode(split.test, Pending())
    if not data.standardize:
        X, X_test = map(table.schema.in_own_units, (X, X_test))
    return split._replace(train=X, test=X_test, owners=table.owners, table_rows=None)


def _read(data: DataConfig, asked: Asked) -> tuple[pd.DataFrame, RunTarget, str]:
    """The columns, the target and its family."""
    coded = data.categorical or ()
    if data.file is None:
        frame, target = datasets.load(str(data.dataset))
    else:
        names = "decimal", "thousands", "skip_rows", "na_values", "encoding"
        options = {key: getattr(data, key) for key in names}
        frame, target = read_table(data.file, categorical=coded, **options), ""
    target = find_column(data.target or target, frame.columns, "target")
    frame, strata = without_dropped(frame, target, data.drop).reset_index(drop=True), None
    if data.strata is not None:
        strata = frame.pop(find_column(data.strata, frame, "strata column"))
    # Encoding all of it now finds any mistake, and gives each notice once.
    outcome = encode(frame, target, coded, data.date_format, Notices(), asked=asked).outcome
    kept = ~missing_targets(frame.loc[:, target], asked, data.date_format)
    used = [target, *(find_column(name, frame, "column") for name in asked[1:] if name)]
    X = frame.loc[kept].drop(columns=used)
    if outcome is None or (asked.family is None and outcome.family == "binomial"):
        y = target_values(frame.loc[kept, target], data.date_format)
        return X, RunTarget(y), asked.family or "gaussian"
    y = outcome.y if outcome.event is None else np.c_[outcome.y, outcome.event]
    offset = None if outcome.exposure is None else np.log(outcome.exposure)
    strata = None if strata is None else as_labels(strata[kept], "strata")
    return X, RunTarget(y, offset, strata), outcome.family
