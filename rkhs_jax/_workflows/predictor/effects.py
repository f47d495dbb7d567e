"""How strongly a fitted mean depends on each variable, and on each pair."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from ..._parts.tabular import Tabular
from ..._tables.table import Table
from .data import Hyperparameters
from .result import Predictor
from .rows import KEPT_ROWS, UsableRows

_ROWS = 256  # A root mean square over these is within about 5%, and over a quarter of them 10%.
_MAIN_VARIABLES = 10  # Their 45 pairs take four predictions each.
_STEP = 0.5  # In standard deviations. Rough kernels have no second derivative at a point.

OfRows = Callable[[np.ndarray], np.ndarray]  # Several values for each row put an axis last.


def described(
    result: Predictor,
    table: Table,
    rows: UsableRows,
    ranges: Float[np.ndarray, "2 width"],
    model: Hyperparameters,
    is_learned: bool,
    sketch: str | None,
) -> dict[str, Any]:
    """The fields that say how a predictor depends on its columns, and what was chosen."""
    schema, process, is_hazard = table.schema, result.process, result.family == "cox"

    def values(X: np.ndarray) -> np.ndarray:
        return np.log(result._smooth_predictions(X)) if is_hazard else result._smooth_predictions(X)

    def slopes(X: np.ndarray) -> np.ndarray:
        return result._slopes(X) / (result._smooth_predictions(X)[:, None] if is_hazard else 1)

    X, unit = np.clip(table.X[rows.order[: KEPT_ROWS // 2]], *ranges), _unit(result, table, rows)
    importance, pairs = _effects(values, slopes, X, table.owners)
    name, lengthscales = _of_kernel(model.kernel, table.owners) if is_learned else ("given", None)
    if getattr(result._link, "other", None) is not None:
        name += f", averaged with {result._link.other_share:.2f} of a tree-like one"
    if process._patches is not None:
        sketch = f"{sketch}, with {len(process._patches.fits.alpha):,} exact patches"
    ridge = model.noise if table.outcome is None else 1 / (model.amplitude * float(process.scale))
    return {
        "importance": schema.over_all_columns(importance / unit),
        "lengthscales": schema.over_all_columns(lengthscales, np.nan),
        "interactions": schema.named_pairs({pair: size / unit for pair, size in pairs.items()}),
        "choices": {"kernel": name, "lam": ridge / len(rows.order), "sketch": sketch},
        "_ranges": ranges,
    }


def _unit(result: Predictor, table: Table, rows: UsableRows) -> float:
    """The target's standard deviation, on the scale of the predictions. A log hazard needs none."""
    if (outcome := table.outcome) is None:
        return table.schema.target.sd * table.y[rows.order].std()
    if outcome.classes:
        return float(np.sqrt(result._link.base @ (1 - result._link.base)))
    exposure = 1 if outcome.exposure is None else outcome.exposure.mean()
    return 1 if outcome.event is not None else float((outcome.y.std() or 1) / exposure)


def _of_kernel(kernel: Any, owners: np.ndarray) -> tuple[str, Float[np.ndarray, " variables"]]:
    """Its parts in words, and each variable's lengthscale in the two smooth parts together."""
    assert isinstance(kernel, Tabular)
    smooth, tree, additive = np.split(kernel.variances(), [4, 5])
    terms = {"smooth": smooth.sum(), "tree-like": tree[0], "additive": additive[0]}
    name = " + ".join(f"{share:.2f} {part}" for part, share in terms.items() if share >= 0.005)
    squares = np.bincount(owners, kernel.smooth_relevance()[: len(owners)] ** 2)
    return name, np.sqrt(smooth.sum() * np.bincount(owners) / squares)


def _effects(
    f: OfRows, slopes: OfRows, X: Float[np.ndarray, "n width"], owners: Int[np.ndarray, " width"]
) -> tuple[Float[np.ndarray, " variables"], dict[tuple[int, int], float]]:
    """The root mean square slope in each variable, and mixed second slope in the main pairs.

    For the main numbers the slope is over a short step, or a few rows on a steep edge could
    outweigh all the others. A category has no slope, so it is swapped between rows.
    """
    moves = [_Move.of(X, owners == variable) for variable in range(owners.max() + 1)]
    X, importance = X[:_ROWS], np.zeros(len(moves))
    numbers = [variable for variable, move in enumerate(moves) if not move.swaps]
    if len(numbers) > 2 * _MAIN_VARIABLES:
        squares = np.square(slopes(X)).reshape(*X.shape, -1).sum(2).mean(0)
        importance = np.sqrt(np.bincount(owners, squares)) * [move.sd for move in moves]
        numbers = sorted(numbers, key=lambda variable: -importance[variable])[:_MAIN_VARIABLES]
    stepped = numbers + [variable for variable, move in enumerate(moves) if move.swaps]
    for group in np.array_split(stepped, -(-len(stepped) // _MAIN_VARIABLES)):
        ends = np.array([moves[variable].ends(X) for variable in group])
        values = f(ends.reshape(-1, X.shape[1])).reshape(len(group), 2, len(X), -1)
        for variable, (low, high), (start, end) in zip(group, values, ends, strict=True):
            importance[variable] = _rms((high - low).T / moves[variable].run(start, end))

    main = sorted(np.argsort(-importance)[:_MAIN_VARIABLES].tolist())
    if not (pairs := list(itertools.combinations(main, 2))):
        return importance, {}
    X = X[: _ROWS // 4]
    corners = [
        second(first(X))
        for a, b in pairs
        for first in (moves[a].up, moves[a].down)
        for second in (moves[b].up, moves[b].down)
    ]
    mixed = np.array([1, -1, -1, 1]) @ f(np.vstack(corners)).reshape(len(pairs), 4, -1)
    mixed = mixed.reshape(len(pairs), len(X), -1).swapaxes(1, 2)
    return importance, {
        (a, b): _rms(each) / moves[a].length / moves[b].length
        for (a, b), each in zip(pairs, mixed, strict=True)
    }


def _rms(values: Float[np.ndarray, "outputs rows"]) -> float:
    return float(np.sqrt(np.mean(values**2, 1).sum()))


@dataclass(frozen=True)
class _Move:
    """A step in one variable that stays among the values that it takes."""

    columns: Bool[np.ndarray, " width"]
    swaps: bool
    pool: Float[np.ndarray, "n columns"]
    sd: float

    @classmethod
    def of(cls, X: np.ndarray, columns: np.ndarray) -> "_Move":
        pool = X[:, columns]
        swaps = columns.sum() > 1 or len(np.unique(pool)) <= 2
        return cls(columns, swaps, np.random.default_rng(0).permutation(pool), float(pool.std()))

    @property
    def length(self) -> float:
        return 2**0.5 if self.swaps else 2 * _STEP

    def up(self, X: np.ndarray) -> np.ndarray:
        return self._to(X, self.pool[: len(X)]) if self.swaps else self.by(X, _STEP)

    def down(self, X: np.ndarray) -> np.ndarray:
        return X if self.swaps else self.by(X, -_STEP)

    def ends(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of a move that is half as long, for a first slope."""
        return (X, self.up(X)) if self.swaps else (self.by(X, -_STEP / 2), self.by(X, _STEP / 2))

    def run(self, start: np.ndarray, end: np.ndarray) -> np.ndarray | float:
        return self.length if self.swaps else (end - start)[:, self.columns][:, 0] / self.sd

    def by(self, X: np.ndarray, step: float) -> np.ndarray:
        return self._to(X, X[:, self.columns] + step * self.sd)

    def _to(self, X: np.ndarray, values: np.ndarray) -> np.ndarray:
        X = X.copy()
        X[:, self.columns] = np.clip(values, self.pool.min(0), self.pool.max(0))
        return X
