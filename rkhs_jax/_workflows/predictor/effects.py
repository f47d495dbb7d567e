"""How strongly a fitted mean depends on each variable, and on each pair."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ..._parts.tabular import Tabular
from ..._tables.table import Table
from .data import Hyperparameters
from .result import Predictor
from .rows import UsableRows, drawn

_ROWS = 512  # A root mean square over these is within about 5%.
_MAIN_VARIABLES, _MOST_SWAPPED = 10, 60  # Each pair of the first, and each of the second, is tried.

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

    typical = drawn(table, rows.order)
    X, unit = np.clip(table.X[typical[:_ROWS]], *ranges), _unit(result, table, typical)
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


def _unit(result: Predictor, table: Table, typical: np.ndarray) -> float:
    """The target's standard deviation, on the scale of the predictions. A log hazard needs none."""
    if (outcome := table.outcome) is None:
        return table.schema.target.sd * table.y[typical].std()
    if outcome.classes:
        return float(np.sqrt(result._link.base @ (1 - result._link.base)))
    exposure = 1 if outcome.exposure is None else outcome.exposure.mean()
    return 1 if outcome.event is not None else float((outcome.y.std() or 1) / exposure)


def _of_kernel(kernel: Any, owners: np.ndarray) -> tuple[str, Float[np.ndarray, " variables"]]:
    """Its parts in words, and each variable's lengthscale in the two smooth parts together."""
    assert isinstance(kernel, Tabular)
    smooth, others = np.split(kernel.variances(), [4])
    terms = dict(
        zip(("smooth", "tree-like", "additive", "linear"), [smooth.sum(), *others], strict=True)
    )
    name = " + ".join(f"{share:.2f} {part}" for part, share in terms.items() if share >= 0.005)
    of_pairs, squares = np.split(kernel.smooth_relevance() ** 2, [kernel.made])
    if kernel.pairs is not None:  # Each of a pair's columns has half.
        halves = of_pairs * kernel.pairs.is_used / 2
        np.add.at(squares, kernel.pairs.columns.astype(int).ravel(), np.tile(halves, 2))
    squares = np.bincount(owners, squares[: len(owners)])
    return name, np.sqrt(smooth.sum() * np.bincount(owners) / squares)


def _effects(
    f: OfRows, slopes: OfRows, X: Float[np.ndarray, "n width"], owners: Int[np.ndarray, " width"]
) -> tuple[Float[np.ndarray, " variables"], dict[tuple[int, int], float]]:
    """How much f changes when a variable takes another row's value, and when two do at once."""
    count, rng = owners.max() + 1, np.random.default_rng(0)
    X = np.resize(X, (_ROWS, X.shape[1]))  # A short table's rows each meet several others.
    variables, importance = np.arange(count), np.zeros(count)
    if count > 2 * _MOST_SWAPPED:  # The least important get the same change to first order.
        squares = np.square(slopes(X)[:, : len(owners)]).reshape(*X.shape, -1).sum(2).mean(0)
        importance = np.sqrt(np.bincount(owners, squares * X.var(0)))
        variables = np.argsort(-importance)[:_MOST_SWAPPED]
    lenders = {variable: rng.permutation(_ROWS) for variable in variables.tolist()}

    def change(rows: int, *swapped: int) -> np.ndarray:
        Z = X[:rows].copy()
        for variable in swapped:
            Z[:, owners == variable] = X[np.ix_(lenders[variable][:rows], owners == variable)]
        return Z

    def at(tables: list[np.ndarray]) -> Float[np.ndarray, "tables rows outputs"]:
        return f(np.vstack(tables)).reshape(len(tables), len(tables[0]), -1)

    base, few, alone = at([X])[0], _ROWS // 4, dict[int, np.ndarray]()

    def swap(rows: int, chosen: list[int]) -> list[int]:
        """The most important of these variables, once each has been swapped in so many rows."""
        moved = at([change(rows, each) for each in chosen]) - base[:rows]
        alone.update(zip(chosen, moved, strict=True))
        importance[chosen] = [_rms(each) / 2**0.5 for each in moved]
        return sorted(sorted(chosen, key=lambda each: -importance[each])[:_MAIN_VARIABLES])

    main = [*lenders]
    main = swap(_ROWS, swap(few, main) if len(main) > _MAIN_VARIABLES else main)
    if not (pairs := list(itertools.combinations(main, 2))):
        return importance, {}
    together = at([change(few, *pair) for pair in pairs]) - base[:few]
    return importance, {
        (a, b): _rms(both - alone[a][:few] - alone[b][:few]) / 2
        for (a, b), both in zip(pairs, together, strict=True)
    }


def _rms(values: Float[np.ndarray, "rows outputs"]) -> float:
    return float(np.sqrt(np.mean(values**2, 0).sum()))
