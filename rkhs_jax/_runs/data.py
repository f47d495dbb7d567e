"""The training and test rows of one repeat."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from .. import datasets
from .._core.text import Notices, Pending
from .._tables.encode import encode, encode_target
from .._tables.files.read import read_table
from .._tables.frames import find_column, without_dropped
from .._tables.meaning import is_empty
from .schema import DataConfig, Run


class Split(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    y_train: pd.Series
    y_test: pd.Series
    truth: np.ndarray | None


class Arrays(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    owners: np.ndarray
    truth: np.ndarray | None


@dataclass
class Loader:
    """Reads each table once. Every setting of a sweep sees the same rows in a given repeat."""

    seed: int
    _tables: dict[str, tuple[pd.DataFrame, pd.Series]] = field(default_factory=dict)

    def split(self, data: DataConfig, repeat: int) -> Split:
        if data.simulation:
            return self._simulated(data, repeat)
        if (name := repr(data)) not in self._tables:
            self._tables[name] = _read(data)
        X, y = self._tables[name]
        order = np.random.default_rng([self.seed, repeat]).permutation(len(y))
        test, train = map(np.sort, np.split(order, [round(data.test_share * len(y))]))
        return Split(X.iloc[train], X.iloc[test], y.iloc[train], y.iloc[test], None)

    def arrays(self, run: Run, repeat: int) -> Arrays:
        data, split = run.data, self.split(run.data, repeat)
        options = data.categorical or (), data.date_format, Pending()
        table = encode(split.train, split.y_train, *options, counted=run.model.counts_columns)
        X, X_test = table.X, table.schema.encode(split.test, Pending())
        if not data.standardize:
            X, X_test = map(table.schema.in_own_units, (X, X_test))
        y, y_test = split.y_train.to_numpy(), split.y_test.to_numpy()
        return Arrays(X, y, X_test, y_test, table.owners, split.truth)

    def _simulated(self, data: DataConfig, repeat: int) -> Split:
        """`n` counts the training rows. The test rows are drawn beside them."""
        assert data.simulation and data.n
        n, key = data.n, jax.random.fold_in(jax.random.key(self.seed), repeat)
        extra = {} if data.eta is None else {"eta": data.eta}
        simulate = getattr(datasets, data.simulation)
        X, y, truth = jax.device_get(
            simulate(key, round(n / (1 - data.test_share)), data.p, **extra)
        )
        X, y = pd.DataFrame(X).add_prefix("x"), pd.Series(y, name="y")
        return Split(X.iloc[:n], X.iloc[n:], y.iloc[:n], y.iloc[n:], truth)


def _read(data: DataConfig) -> tuple[pd.DataFrame, pd.Series]:
    if data.file is None:
        frame, target = datasets.load(str(data.dataset))
    else:
        names = "decimal", "thousands", "skip_rows", "na_values", "encoding"
        options = {key: getattr(data, key) for key in names}
        frame, target = read_table(data.file, categorical=data.categorical or (), **options), ""
    target = find_column(data.target or target, frame.columns, "target")
    frame = without_dropped(frame, target, data.drop).reset_index(drop=True)
    # Encoding all of it now finds any mistake, and gives each notice once.
    encode(frame, target, data.categorical or (), data.date_format, Notices())
    frame = frame.loc[~is_empty(frame.loc[:, target])]
    y, meaning = encode_target(frame.loc[:, target], data.date_format, Pending())
    return frame.drop(columns=target), pd.Series(
        meaning.mean + meaning.sd * y, frame.index, name=target
    )
