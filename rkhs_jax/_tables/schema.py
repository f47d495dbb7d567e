"""What was learned of a table's columns, so that new rows can be encoded the same way."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._core.errors import InputError
from .._core.text import Notices, listed, quoted
from .frames import TableLike, as_frame, find_column
from .variables import Category, Number, Variable, as_labels, is_empty

_NOTABLE_PAIR = 0.05  # Fits to additive targets show about this much by chance.


@dataclass(frozen=True)
class Target:
    name: str
    mean: float
    sd: float  # 0 if it is constant.


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...]  # Every column given, used or not.
    variables: tuple[Variable, ...]
    target: Target
    set_aside: dict[str, str]  # Name to reason.
    named: bool  # Whether the columns came with names.

    def keeping(self, names: Collection[str]) -> "Schema":
        return replace(self, variables=tuple(v for v in self.variables if v.name in names))

    def over_all_columns(self, values: np.ndarray | None, fill: float = 0) -> np.ndarray:
        """One value for each variable, spread out to one for each column given."""
        spread = np.full(len(self.names), fill, float if values is None else values.dtype)
        if values is not None:
            used = {variable.name for variable in self.variables}
            spread[[name in used for name in self.names]] = values
        return spread

    def named_pairs(self, sizes: dict[tuple[int, int], float]) -> dict[tuple[str, str], float]:
        """The pairs of variables that interact enough to mention, the strongest first."""
        least = max(_NOTABLE_PAIR, max(sizes.values(), default=0) / 5)
        return {
            (self.variables[a].name, self.variables[b].name): size
            for (a, b), size in sorted(sizes.items(), key=lambda item: -item[1])
            if size >= least
        }

    def encode(
        self, X: TableLike, notices: Notices, aligned: bool = False
    ) -> Float[np.ndarray, "n width"]:
        """`aligned` says that X came from `columns_of`."""
        columns = as_frame(X) if aligned else self.columns_of(X)
        gaps, unseen = [], []
        for variable in self.variables:
            column = columns.loc[:, variable.name]
            if isinstance(variable, Number) and (empty := is_empty(column).sum()):
                gaps.append(f"{quoted(variable.name)} ({empty:,})")
            if isinstance(variable, Category):
                new = sorted(set(as_labels(column, variable.ignore_case)) - set(variable.levels))
                unseen += [f"{quoted(level)} in {quoted(variable.name)}" for level in new]
        encoded = [variable.encode(columns.loc[:, variable.name]) for variable in self.variables]
        if gaps:
            notices.add(f"Empty cells were given the training median: {listed(gaps)}.")
        if unseen:
            notices.add(f"Levels not seen in training count as an average one: {listed(unseen)}.")
        return np.hstack([np.zeros((len(columns), 0)), *encoded])

    def columns_of(self, X: TableLike) -> pd.DataFrame:
        """The columns that the variables need, under their own names."""
        frame, used = as_frame(X), [variable.name for variable in self.variables]
        by_name = has_names(X) and (self.named or set(used) <= set(frame.columns))
        if not by_name:
            if frame.shape[1] != len(self.names):
                given, fitted = frame.shape[1], len(self.names)
                raise InputError(f"X has {given} columns, but the model was fitted on {fitted}.")
            if has_names(X):
                Notices().add("The model was fitted without names, so columns are taken in order.")
            return frame.set_axis(list(self.names), axis=1).loc[:, used]
        found = [find_column(name, frame.columns, "column") for name in used]
        for name, match in zip(used, found, strict=True):
            if match != name and match in self.names:
                raise InputError(f"The model needs the column {quoted(name)}, which is missing.")
        return frame.loc[:, found].set_axis(used, axis=1)


def has_names(X: TableLike) -> bool:
    return isinstance(X, pd.DataFrame | dict) or hasattr(X, "to_pandas")
