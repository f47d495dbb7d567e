"""Rows that sum up other rows. A label such as Total only nominates one: its numbers decide."""

import re

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from ..._core.errors import InputError
from ..._core.text import Notices, listed, quoted

_TOTAL = re.compile(
    r"\b((sub|sous)?tot(aa?l|ale|ali|alt|als|aux)|(zwischen)?sum(me|ma|a)?|(ins)?gesamt|all|overall)\b",
    re.IGNORECASE,
)
_MEAN = re.compile(r"\b(mean|average|avg|mittelwert|moyenne|promedio)\b", re.IGNORECASE)
_LONGEST_LABEL = 60
_NESTED = 12  # A total may cover so many subtotals, or else the whole table.
_TOLERANCE = 0.005  # For rounding.
_LONG_RUN = 8  # Of so many rows, one column's sum is too large to match by chance.
_NOTES = 20  # Rows with no number, below the last total.
_CHAIN_ROWS = 2000  # Subtotals with no label are sought among the first so many.

Numbers = Float[np.ndarray, "n p"]


def without_totals(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop labelled totals and the notes below them. Refuse totals that have no label."""
    numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    if len(frame) < 3 or not numeric.any():
        return frame
    numbers, labels = frame.iloc[:, numeric], _labels(frame.iloc[:, ~numeric])
    dropped = np.zeros(len(frame), bool)
    if len(labels):
        dropped[labels.index[found := _are_totals(_floats(numbers), labels)]] = True
        _notice("Skipped rows that sum up others", labels.loc[found])
        rare = labels.loc[~found].drop_duplicates(keep=False)
        doubtful = rare.loc[[bool(_TOTAL.fullmatch(t) or _MEAN.fullmatch(t)) for t in rare]]
        _notice("Kept as data, since the numbers are no total of other rows", doubtful)
    notes = int(np.isfinite(_floats(numbers.iloc[::-1].iloc[:_NOTES])).any(1).argmax())
    last = len(frame) - notes - 1
    if dropped[last] and frame.iloc[last + 1 :].count(axis=1).le(1).all():
        dropped[last:] = True
    details = numbers.iloc[: last + 1]
    details = details.loc[~dropped[: last + 1]] if dropped.any() else details
    if (row := _unlabelled(details)) is not None:
        raise InputError(
            f"data row {details.index.to_numpy()[row] + 1} looks like a total of other rows. "
            "Remove it and any like it, or write Total in a column of text."
        )
    return frame.loc[~dropped].reset_index(drop=True) if dropped.any() else frame


def _floats(numbers: pd.DataFrame) -> Numbers:
    return numbers.to_numpy(float, na_value=np.nan)


def _notice(topic: str, labels: pd.Series) -> None:
    if len(labels):
        numbered = zip(labels.index + 1, labels, strict=True)
        rows = [f"{quoted(label)} in data row {row}" for row, label in numbered]
        Notices().add(f"{topic}: {listed(rows, 4)}.")


def _labels(texts: pd.DataFrame) -> pd.Series:
    """By row number, the cells that could label a total."""
    found = [pd.Series([], pd.Index([], dtype=int), object)]
    for _, column in texts.items():
        if pd.api.types.infer_dtype(column) in ("string", "mixed-integer", "categorical"):
            cells = column.unique().tolist()
            short = [c for c in cells if isinstance(c, str) and len(c) <= _LONGEST_LABEL]
            if chosen := [cell for cell in short if _TOTAL.search(cell) or _MEAN.search(cell)]:
                found.append(column.loc[column.isin(chosen)].astype(object).str.strip())
    labels = pd.concat(found).sort_index(kind="stable")
    return labels.loc[~labels.index.duplicated()]


def _are_totals(X: Numbers, labels: pd.Series) -> Bool[np.ndarray, " labels"]:
    """Whether each holds the sums, or the means, of a run of the rows just above or below it."""
    rows, count = labels.index.to_numpy(), len(labels)
    values, is_mean = X[rows], np.array([bool(_MEAN.search(label)) for label in labels])
    half = np.isfinite(values).sum(1) / 2
    # Sums and counts of the runs between labelled rows, and so of everything above each.
    edges = np.r_[0, rows, len(X)]
    detail = np.pad(np.isfinite(X), ((0, 1), (0, 0)))
    detail[rows] = False
    cells = np.where(detail, np.pad(X, ((0, 1), (0, 0))), 0)
    runs = (np.add.reduceat(part, edges[:-1], dtype=float) for part in (cells, detail))
    sums, sizes = (np.pad(part.cumsum(0), ((1, 0), (0, 0))) for part in runs)
    own, found = np.arange(1, count + 1), np.zeros(count, bool)
    spread = np.sqrt(np.square(cells).sum(0) / np.maximum(detail.sum(0), 1))
    for reach in (*range(-_NESTED, 0), *range(1, _NESTED + 1), -count, count):
        other = np.clip(own + reach, 0, count + 1)
        total, size = (np.sign(reach) * (part[other] - part[own]) for part in (sums, sizes))
        summed = np.isclose(values, total, _TOLERANCE, 0) & (size > 0)
        averaged = np.abs(values - total / np.maximum(size, 1)) <= 4 * _TOLERANCE * spread
        mostly = (summed | (averaged & (size > 0))).sum(1) > half
        telling = summed & (values != 0)
        found |= mostly & (is_mean | telling.any(1)) | (telling & (size >= _LONG_RUN)).any(1)
    # A firm called Total has many rows, and a few of them may match by chance.
    usual = pd.Series(found).groupby(labels.to_numpy()).transform("mean").to_numpy() >= 0.5
    return found & usual


def _unlabelled(numbers: pd.DataFrame) -> int | None:
    """The first or last row if it sums the rest, or the first of several subtotals."""
    if (n := len(numbers)) < 4:
        return None
    for row in (n - 1, 0) if n > _LONG_RUN else (n - 1,):
        own, some = _floats(numbers.iloc[[row]])[0], _floats(numbers.iloc[1:-1].iloc[:_CHAIN_ROWS])
        if _mostly(_exceeds(own, some), own) and _sums(own, np.delete(_floats(numbers), row, 0)):
            return row
    X, subtotals, start = _floats(numbers.iloc[:_CHAIN_ROWS]), [], 0
    while len(subtotals) < 3:
        run = X[start:]
        equal = np.isclose(2 * run, np.nancumsum(run, axis=0), 5e-5, 0) & (run != 0)
        ends = np.flatnonzero(equal.any(1))[::-1]  # The longest run is the least likely by chance.
        if (end := next((e for e in ends if e > 2 and _sums(run[e], run[:e])), None)) is None:
            break
        subtotals.append(start + end)
        start += end + 1
    return subtotals[0] if len(subtotals) > 1 and start > 2 * _LONG_RUN else None


def _sums(row: Float[np.ndarray, " p"], others: Numbers) -> bool:
    return _mostly(_exceeds(row, others) & np.isclose(row, np.nansum(others, axis=0), 1e-4, 0), row)


def _exceeds(row: Float[np.ndarray, " p"], others: Numbers) -> Bool[np.ndarray, " p"]:
    """A total that is no larger than the cells that it sums could be chance."""
    return np.abs(row) > np.nan_to_num(np.abs(others)).max(0)


def _mostly(holds: Bool[np.ndarray, " p"], row: Float[np.ndarray, " p"]) -> bool:
    return bool(holds.sum() > np.isfinite(row).sum() / 2)
