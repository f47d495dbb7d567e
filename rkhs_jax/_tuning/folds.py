"""The rows that each fold fits and tests, however the user gave them."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Int, PRNGKeyArray

from .._core import xp
from .._core.checks import as_count, as_labels, require
from .._core.dependence import Dependence
from .._core.draws import permutations
from .._core.errors import InputError
from .._core.splits import stratified
from .._core.types import AnyArray, Labels


class Splitter(Protocol):
    def split(self, X: Any, y: Any, /) -> Iterable[tuple[Labels, Labels]]: ...


FoldsLike = int | Labels | Iterable[tuple[Labels, Labels]] | Splitter


class Folds(NamedTuple):
    tested: Int[AnyArray, " tests"]  # One fold's rows after another's.
    sizes: tuple[int, ...]
    # The same for the rows that are fitted. None where each fold fits all that it does not test.
    fitted: Int[AnyArray, " fits"] | None = None
    fitted_sizes: tuple[int, ...] = ()

    def stratified(self, labels: AnyArray) -> "Folds":
        """Of random folds: the same sizes, with each label's rows dealt out in turn."""
        in_turn = np.arange(len(self.tested)) % len(self.sizes)
        return self._replace(tested=stratified(self.tested, labels, in_turn))

    def fitted_runs(self) -> tuple[Int[AnyArray, " rows"], np.ndarray, np.ndarray]:
        """Rows, with where each fold's run of them starts and how long it is."""
        if self.fitted is None:
            others = sum(self.sizes) - np.array(self.sizes)
            return xp.tile(self.tested, 2), np.cumsum(self.sizes), others
        return self.fitted, starts(self.fitted_sizes), np.array(self.fitted_sizes)


def starts(sizes: tuple[int, ...]) -> Int[np.ndarray, " folds"]:
    return np.cumsum(sizes) - sizes


def is_splitter(folds: object) -> bool:
    return hasattr(type(folds), "split") and not (isinstance(folds, str) or hasattr(folds, "shape"))


def split_by(splitter: Any, X: object, y: object, groups: object) -> list[tuple[Labels, Labels]]:
    try:
        return list(splitter.split(X, y, *[groups] * (groups is not None)))
    except ValueError as error:
        raise InputError(
            f"{type(splitter).__name__} cannot split these rows: {str(error).rstrip('.')}. If it "
            "needs a label for each row, pass groups=, or folds=splitter.split(X, y, groups)."
        ) from None


def is_count(folds: object) -> bool:
    return (
        isinstance(folds, str) or not isinstance(folds, Iterable) or getattr(folds, "ndim", 1) == 0
    )


def as_dependence(clusters: Any, time: Any, n: int) -> Dependence:
    """Only the order of the times is kept."""
    given = {"clusters": clusters, "time": np.arange(n) if time is True else time}
    given = {name: each for name, each in given.items() if each is not None and each is not False}
    ranks = {name: as_labels(each, name, n, "row") for name, each in given.items()}
    if "time" in given and isinstance(np.asarray(given["time"])[0], str):
        raise InputError("time needs numbers or dates, not text. pandas.to_datetime reads dates.")
    return Dependence(ranks.get("clusters"), ranks.get("time"))


def held_out_whole(folds: object, dependence: Dependence) -> list[tuple[Labels, Labels]]:
    if not is_count(folds):
        raise InputError("With clusters or time, folds is how many to make, and not the folds.")
    if len(splits := dependence.held_out(count := as_count(folds, "folds", least=2))) < count:
        name = "clusters" if dependence.times is None else "time"
        raise InputError(f"{name} has too few different values for {count} folds.")
    return [*splits]


def as_folds(folds: Any, n: int, key: PRNGKeyArray) -> Folds:
    if is_count(folds):
        if (count := as_count(folds, "folds", least=2)) > n:
            raise InputError(f"folds is {count} but X has {n} rows; choose at most {n}.")
        sizes = tuple(np.bincount(np.arange(n) % count).tolist())
        return Folds(permutations(key, n)[0], sizes)
    folds = folds if hasattr(folds, "__array__") else list(folds)
    if isinstance(folds, list) and folds and isinstance(folds[0], tuple | list):
        return _of_pairs([_as_pair(pair, index, n) for index, pair in enumerate(folds)], n)
    labels = as_labels(folds, "folds", n, "row")
    if labels.max() == 0:
        raise InputError("folds needs at least two different labels.")
    return Folds(np.argsort(labels, kind="stable"), tuple(np.bincount(labels).tolist()))


def _of_pairs(pairs: list[tuple[np.ndarray, np.ndarray]], n: int) -> Folds:
    fitted, tested = zip(*pairs, strict=True)
    folds = Folds(np.hstack(tested), tuple(map(len, tested)))
    is_partition = np.array_equal(np.sort(np.hstack(tested)), np.arange(n))
    if is_partition and all(np.array_equal(np.sort(np.hstack(p)), np.arange(n)) for p in pairs):
        return folds
    return folds._replace(fitted=np.hstack(fitted), fitted_sizes=tuple(map(len, fitted)))


def _as_pair(pair: Any, index: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    name = f"folds[{index}]"
    parts = [np.asarray(rows) for rows in pair] if isinstance(pair, tuple | list) else []
    parts = [np.flatnonzero(p) if p.dtype == bool and p.shape == (n,) else p for p in parts]
    if len(parts) != 2 or any(p.ndim != 1 or not p.size or p.dtype.kind not in "iu" for p in parts):
        raise InputError(
            f"{name} must be two lists of row numbers, to fit and to test, none empty."
        )
    for rows in parts:
        require(rows, lambda row: (row >= 0) & (row < n), f"{name} needs rows from 0 to {n - 1}")
    if len(both := np.intersect1d(parts[0], parts[1])):
        raise InputError(f"{name} both fits and tests row {both[0]}.")
    return parts[0].astype(np.int32), parts[1].astype(np.int32)
