"""The directions in which a fitted function changes most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from .._core.checks import as_count, as_flag, as_matrix, is_traced
from .._core.device import require_memory
from .._core.errors import InputError
from .._core.frames import Names, column_names, data_frame, in_fitted_order, names_or_positions
from .._core.linalg import above_rounding
from .._core.precision import computing_in
from .._core.report import Printable, Report
from .._core.text import Notices, listed, printable, silenced
from .._models.fit import Fit
from .._parts.families import Multinomial
from .._tables.frames import TableLike
from .._tables.schema import Schema
from .._tables.variables import Number
from .._tuning.result import Tuning
from .predictor.regress import regress
from .predictor.result import Predictor
from .selection.result import Selection

_DIRECTIONS_SHOWN, _COLUMNS_SHOWN = 4, 15
_MAX_REFITS = 10

Rows = Float[np.ndarray, "n p"]


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Directions(Printable):
    """The eigenvectors of the mean outer product of a fit's gradients, the strongest first.

    Attributes:
        vectors: Orthonormal, with a row for each of `names`. The largest entry of each is positive.
        values: The mean square slope along each vector.
        share: Each value over the sum of all, with any that `k` left out.
        scale: The unit of each column in `vectors`: 1, or with `standardize` its sd.
        names: Of the columns.
        categories: Columns that have no slope, and so a row of zeros.
        rows: How many rows the mean is over.
        standardized: Whether slopes are per standard deviation of each column.
    """

    vectors: Float[np.ndarray, "p k"]
    values: Float[np.ndarray, " k"]
    share: Float[np.ndarray, " k"]
    scale: Float[np.ndarray, " p"]
    names: Names
    categories: Names
    rows: int
    standardized: bool
    _centre: Float[np.ndarray, " p"]
    _reader: Schema | Names | None  # What finds the columns of new rows.

    def transform(self, X: TableLike) -> Float[np.ndarray, "n k"]:
        """Each row's coordinate along each direction, from the mean of the rows that gave them."""
        centred = _numbers(X, self._reader, len(self.names)) - self._centre
        return centred / self.scale @ self.vectors

    def to_frame(self) -> pd.DataFrame:
        """`vectors`, with a row for each column of X, and directions numbered from 1."""
        frame = data_frame(dict(enumerate(self.vectors.T, 1)), self.names)
        return frame.rename_axis(columns="direction")

    def _report(self) -> Report:
        if not len(self.values):
            headline = f"No directions: the fit has no slope at these {self.rows:,} rows."
            return Report([headline], {}, [])
        units = "standard deviations" if self.standardized else "the columns' own units"
        vectors, share = self.vectors[:, :_DIRECTIONS_SHOWN], self.share[:_DIRECTIONS_SHOWN]
        above = [
            f"The first {len(share)} of {len(self.values):,} directions, in {units}, "
            f"from {self.rows:,} rows.",
            f"Shares of the mean square slope: {', '.join(f'{each:.0%}' for each in share)}.",
        ]
        shown, rest = self._leading_columns(len(share), _COLUMNS_SHOWN)
        table = {"column": [printable(self.names[j], 40) for j in shown]}
        for number, vector in enumerate(vectors.T, 1):
            table[str(number)] = [f"{round(entry, 2) + 0:.2f}" for entry in vector[shown]]
        below = [f"And {rest:,} columns with smaller entries."] * bool(rest)
        if self.categories:
            below.append(f"Categories have no slope: {listed([*map(printable, self.categories)])}.")
        return Report(above, table, below)

    def _leading_columns(self, count: int, most: int) -> tuple[np.ndarray, int]:
        """Those that weigh most in the first directions, in order, and how many more count."""
        weights = np.square(self.vectors[:, :count]) @ self.values[:count]
        used = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        return np.sort(used[:most]), len(used[most:])


def directions(
    fit: Any, X: TableLike, *, k: int | None = None, standardize: bool = False, refits: int = 0
) -> Directions:
    """The combinations of columns that a fit depends on, from its gradients at the rows of X.

    If the fit is a function of k linear combinations of the columns, the first k vectors span them.
    The outer products of several targets or classes are added. Not for use in jit.

    Args:
        fit: Anything with a `gradient(X)`: a linear, kernel ridge or gradient-learning fit at one
            lam, a predictor or a selection. Of a tuner's result, its `best`.
        k: Keep at most so many. By default, all whose value can be told from zero.
        standardize: Measure each column in its standard deviations over X. Otherwise it is in its
            own units, so that one in small units has steep slopes and leads.
        refits: For a predictor or a selection, whose kernel follows the columns' axes: this many
            times, turn the columns onto the directions and `regress` its predictions on them. One
            to three are enough. X should be the training rows.
    """
    fit = fit.best if isinstance(fit, Tuning) else fit
    fit = fit.predictor if isinstance(fit, Selection) else fit
    _check(fit, X)
    k = None if k is None else as_count(k, "k")
    refits = as_count(refits, "refits", least=0, most=_MAX_REFITS)
    schema = getattr(fit, "_schema", None)
    reader = schema or getattr(fit, "feature_names", None) or column_names(X)
    rows = _numbers(X, reader)
    n, p = rows.shape
    if not n:
        raise InputError("X has no rows.")
    require_memory(5 * n * p, rows, f"Directions on {n:,} rows by {p:,} columns", "Use fewer rows.")
    names = schema.names if schema else names_or_positions(reader, p)
    variables = schema.variables if schema else ()
    categories = tuple(each.name for each in variables if not isinstance(each, Number))
    slopes = _slopes(fit, X, rows.shape, np.isin(names, categories))
    for _ in range(refits):
        slopes = _refitted_slopes(fit, X, rows, slopes)
    scale = _sds(rows) if as_flag(standardize, "standardize") else np.ones(p)
    vectors, values = _principal_axes((slopes * scale).astype(slopes.dtype), n)
    return Directions(
        vectors=vectors[:, :k],
        values=values[:k],
        share=values[:k] / values.sum(),
        scale=scale,
        names=names,
        categories=categories,
        rows=n,
        standardized=bool(standardize),
        _centre=rows.mean(0),
        _reader=reader,
    )


def _check(fit: Any, X: TableLike) -> None:
    if not callable(getattr(fit, "gradient", None)):
        raise InputError(f"directions needs a fit with a gradient(X); got {type(fit).__name__}.")
    if is_traced(fit, X):
        raise InputError("directions cannot be used under jit or vmap; fit.gradient(X) can.")
    if isinstance(fit, Fit) and np.ndim(fit.lam):
        raise InputError("directions needs the fit at one lam, such as fit[-1], and not a grid.")


def _numbers(X: TableLike, reader: Schema | Names | None, width: int | None = None) -> Rows:
    """In the fit's order and the columns' own units, with 0 for any not used as a number."""
    if not isinstance(reader, Schema):
        X = in_fitted_order(X, reader)
        with computing_in("float64"):
            return np.asarray(as_matrix(X, width, np.float64, transfer=False))
    with silenced():  # `gradient` gives the same notices.
        encoded = reader.in_own_units(reader.encode(X, Notices()))
    rows = np.zeros((len(encoded), len(reader.names)))
    for variable, first in zip(reader.variables, reader.firsts, strict=True):
        if isinstance(variable, Number):
            rows[:, reader.names.index(variable.name)] = encoded[:, first]
    return rows


def _slopes(
    fit: Any, X: TableLike, shape: tuple[int, ...], is_category: np.ndarray
) -> Float[np.ndarray, "gradients p"]:
    """One gradient for each row and each target or class."""
    slopes = np.asarray(fit.gradient(X))
    if slopes.shape[:2] != shape:
        raise InputError(f"gradient(X) must have shape {shape}; got {slopes.shape}.")
    slopes = np.where(is_category[:, None], 0, slopes.reshape(*shape, -1) * 1.0)
    if not np.isfinite(slopes).all():
        raise InputError("The fit's gradient is not finite at every row of X; see its status.")
    if isinstance(getattr(fit, "family", None), Multinomial):
        slopes = slopes - slopes.mean(2, keepdims=True)  # A slope that all classes share is idle.
    return slopes.swapaxes(1, 2).reshape(-1, shape[1])


def _refitted_slopes(fit: Any, X: TableLike, rows: Rows, slopes: Rows) -> Rows:
    """Those of a second predictor, whose columns are the first's directions and its categories."""
    if not isinstance(fit, Predictor) or len(slopes) > len(rows):
        raise InputError(
            "refits is for a predictor or a selection with one target or two classes. "
            "rk.gradient_learning has refits of its own."
        )
    schema, sds = fit._schema, _sds(rows)
    turn = _principal_axes(slopes * sds, len(rows))[0] / sds[:, None]
    if not turn.size:
        return slopes
    with silenced():
        encoded = schema.encode(X, Notices())
        numbers = schema.firsts[[isinstance(each, Number) for each in schema.variables]]
        turned = np.c_[(rows - rows.mean(0)) @ turn, np.delete(encoded, numbers, 1)]
        smooth = fit._smooth_predictions(encoded)
        second = regress(turned, smooth, clusters=False, time=False, dtype=fit.dtype)
        return second.gradient(turned)[:, : turn.shape[1]] @ turn.T


def _sds(rows: Rows) -> Float[np.ndarray, " p"]:
    return np.where(np.ptp(rows, axis=0) > 0, rows.std(0), 1)


def _principal_axes(
    slopes: Float[np.ndarray, "gradients p"], rows: int
) -> tuple[Float[np.ndarray, "p k"], Float[np.ndarray, " k"]]:
    """A column with no slope gets exact zeros."""
    used = slopes.any(0)
    if not used.any():
        return np.zeros((len(used), 0)), np.zeros(0)
    _, sizes, axes = np.linalg.svd(slopes[:, used].astype(float), full_matrices=False)
    as_computed: Any = sizes.astype(slopes.dtype)
    kept = np.asarray(above_rounding(as_computed, 64 * int(used.sum())))
    sizes, axes = sizes[kept], axes[kept]
    vectors = np.zeros((len(used), len(sizes)))
    vectors[used] = axes.T * np.sign(axes[np.arange(len(axes)), abs(axes).argmax(1)])
    return vectors, sizes**2 / rows
