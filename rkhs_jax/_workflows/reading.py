"""A table as the front door takes it: encoded, with its subjects and its order in time found."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri

from .._core.dependence import Dependence
from .._core.outliers import tamed
from .._core.text import Notices, quoted
from .._core.threads import one_blas_thread
from .._core.types import ClustersLike, TimeLike
from .._models.sufficient_set.design import Design, standardised
from .._models.sufficient_set.evidence import BLOCK_ROWS, Scorer
from .._tables.encode import encode
from .._tables.frames import TableLike, TargetLike
from .._tables.outcomes import Asked, Column
from .._tables.ranks import quantiles_of
from .._tables.table import Table
from .._tables.variables import Number

_FEWEST_TIMES = 30  # Fewer show any pattern by chance.
_MOST_ROWS = 20_000  # A sample of this size shows as much.
_WINDOW = 16  # Rows, over which an effect of the column that they are sorted by is a parabola.
_KERNEL_COLUMNS = 8  # Those likeliest to explain what looks like a drift.
# In deviance: in all, and for each row. The second is that of a correlation of 0.25.
_LEAST_GAIN = 14, 0.065


def read(
    X: TableLike,
    y: TargetLike,
    asked: Asked,
    clusters: ClustersLike,
    time: TimeLike,
    categorical: Sequence[str] | str,
    date_format: str | None,
    notices: Notices,
    counted: bool = False,
) -> Table:
    table = encode(X, y, categorical, date_format, notices, clusters, counted, asked, time)
    # Who names the subjects asks about new subjects, and not about later dates.
    if time is None and (clusters is None or clusters is False) and table.y.any():
        with one_blas_thread():
            table = _in_any_time_order(table)
    if table.schema.structure:
        notices.add(table.schema.structure.line)
    return table


def linear_residuals(X: Float[np.ndarray, "n p"], y: Column) -> Column:
    """Of least squares on the columns, and their normal scores, that y is most correlated with."""
    X, y = standardised(X), y - y.mean()
    X = X[:, np.argsort(-abs(y @ X))[: min(len(y) // 16 + 1, 50)]]
    X = np.c_[X, standardised(ndtri(quantiles_of(X)))]
    return y - X @ np.linalg.lstsq(X, y)[0]


def _in_any_time_order(table: Table) -> Table:
    """Along a date or else the rows, if a drift explains what the columns cannot."""
    columns = zip(table.variables, (table.X[:, first] for first in table.firsts), strict=True)
    numbers = [(v, x) for v, x in columns if isinstance(v, Number) and not v.gap_share]
    dates = [(v, x) for v, x in numbers if v.quantity.kind == "date"][:3]
    ways = [table.in_time(v.mean + v.sd * x, v, quoted(v.name)) for v, x in dates]
    if not table.dependence and not _is_sorted(table.y):
        rising = [(v, x) for v, x in numbers if (x[1:] >= x[:-1]).all() or (x[1:] <= x[:-1]).all()]
        way = _in_row_order(table, rising)
        is_clocked = way.schema.structure and way.schema.structure.clock
        ways += [way] if is_clocked or not any(_comes_in_runs(x) for _, x in numbers) else []
    gains = [_gain_from_drift(each) if each.units >= _FEWEST_TIMES else 0 for each in ways]
    return ways[np.argmax(gains)] if any(gains) else table


def _in_row_order(table: Table, sorted_columns: list[tuple[Number, Column]]) -> Table:
    """A sorted column of dates or of even steps tells the time. The rows' order breaks its ties."""
    for clock, x in sorted(sorted_columns, key=lambda each: -len(np.unique(each[1]))):
        values, places, counts = np.unique(x, return_inverse=True, return_counts=True)
        steps = np.diff(values)
        is_even = np.isclose(steps, step := np.median(steps), rtol=0.1).mean() > 0.6
        if len(values) >= _FEWEST_TIMES and (is_even or clock.quantity.kind == "date"):
            turns = np.argsort(np.argsort(x, kind="stable")) - (np.cumsum(counts) - counts)[places]
            x = x + np.sign(x[-1] - x[0]) * step * ((turns + 0.5) / counts[places] - 0.5)
            return table.in_time(clock.mean + clock.sd * x, clock, quoted(clock.name))
    return table.in_time(np.arange(len(table.y), dtype=float), None, "the order of the rows")


def _comes_in_runs(values: Column) -> bool:
    """As the places or batches do that a file is grouped by. Its neighbours are alike for that."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    ties = np.mean(np.diff(values) == 0)
    return len(shares) >= _FEWEST_TIMES and bool(ties > shares @ shares + 0.25)


def _is_sorted(values: Column) -> bool:
    """Alone, within the groups of another sorting, or as classes are: each in a run or two."""
    steps = np.sign(np.diff(values))
    changes = np.count_nonzero(steps)
    if changes < len(values) / 4 and changes < 2 * len(np.unique(values)):
        return True
    return bool(abs(steps.sum()) > 0.8 * changes)


def _gain_from_drift(table: Table) -> float:
    """The fall in deviance, or 0 unless it is clear. Most tables fail a quick test first."""
    dependence, structure = table.dependence, table.schema.structure
    assert dependence.times is not None and structure is not None
    rows = np.argsort(dependence.times, kind="stable")[-_MOST_ROWS:]
    X, y, clock = table.X[rows], table.y[rows], structure.clock
    left = quantiles_of(linear_residuals(X, tamed(y))) - 0.5
    if _serial_score(left[None]) < 3.3:
        return 0
    is_dated = clock is not None and clock.quantity.kind == "date"
    is_sorted = np.array([_is_sorted(x) and len(np.unique(x)) > _WINDOW for x in X.T])
    if is_sorted.any() and not is_dated and _serial_score(_about_parabolas(left)) < 3:
        return 0
    # A date may explain a trend, which is gone already, but not the drift itself.
    U = quantiles_of(X) - 0.5
    strength = np.hypot(standardised(y) @ standardised(U), left @ standardised(U**2) * 12**0.5)
    strength[is_sorted] = 0 if is_dated else np.inf
    best = np.argsort(-strength)[: min(_KERNEL_COLUMNS, np.count_nonzero(strength))]
    y = linear_residuals(X, ndtri(quantiles_of(y))) if is_dated else y
    return _clear_gain(X[:, best], y, dependence.on_rows(rows))


def _clear_gain(X: Float[np.ndarray, "n few"], y: Column, dependence: Dependence) -> float:
    """On the latest rows, and on rows from all over a long table."""
    n, gains = len(y), [0.0]
    y = standardised(tamed(y))
    latest, all_over = slice(-BLOCK_ROWS, None), slice(None, None, -(-n // BLOCK_ROWS))
    for rows in [latest, all_over] if n > BLOCK_ROWS else [latest]:
        own, variables = dependence.on_rows(rows), tuple(range(X.shape[1]))
        design = Design.of(X[rows], quantiles_of(X[rows]), np.arange(X.shape[1]), own)
        without = replace(design, dependence=replace(own, times=None))
        target = standardised(y[rows])
        before, after = (Scorer(each, target)[variables].deviance for each in (without, design))
        gain = before - after
        gains.append(gain * (gain > max(_LEAST_GAIN[0], _LEAST_GAIN[1] * len(target))))
    return max(gains)


def _serial_score(runs: Float[np.ndarray, "runs length"]) -> float:
    """The correlation of each value with the next in its run, in standard errors."""
    products = runs[:, 1:] * runs[:, :-1]
    return float(products.sum() / (np.mean(runs**2) * products.size**0.5 + 1e-300))


def _about_parabolas(values: Column) -> Float[np.ndarray, "windows length"]:
    """What a parabola leaves in each window, scaled so that no one window, as at a step, decides.

    The contrasts are the nearest to the rows themselves that leave white noise white.
    """
    windows = values[: len(values) // _WINDOW * _WINDOW].reshape(-1, _WINDOW)
    parabolas = np.linalg.qr(np.vander(np.arange(_WINDOW), 3))[0]
    left, _, right = np.linalg.svd((np.eye(_WINDOW) - parabolas @ parabolas.T)[:, 1:-2], False)
    return standardised((windows @ left @ right).T).T
