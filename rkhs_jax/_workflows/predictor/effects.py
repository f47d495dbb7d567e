"""How strongly a fitted mean depends on each variable, and on each pair."""

import itertools
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

ROWS, _PAIRED_ROWS = 256, 64  # A root mean square over these is within about 5% and 10%.
_MAIN_VARIABLES = 10  # Their 45 pairs take four predictions each.
_STEP = 0.5  # In standard deviations. Rough kernels have no second derivative at a point.


class Sloped(Protocol):
    """A function of the rows. Several values for each put an axis last, here and in its slopes."""

    def __call__(self, X: np.ndarray, /) -> np.ndarray: ...

    def slopes(self, X: np.ndarray, /) -> np.ndarray: ...


def effects(
    f: Sloped, X: Float[np.ndarray, "n width"], owners: Int[np.ndarray, " width"]
) -> tuple[Float[np.ndarray, " variables"], dict[tuple[int, int], float]]:
    """The root mean square slope in each variable, and mixed second slope in the main pairs.

    For the main numbers the slope is over a short step, or a few rows on a steep edge could
    outweigh all the others. A category has no slope, so it is swapped between rows.
    """
    moves = [_Move.of(X, owners == variable) for variable in range(owners.max() + 1)]
    X, importance = X[:ROWS], np.zeros(len(moves))
    numbers = [variable for variable, move in enumerate(moves) if not move.swaps]
    if len(numbers) > 2 * _MAIN_VARIABLES:
        importance = np.sqrt(
            np.bincount(owners, np.square(f.slopes(X)).reshape(*X.shape, -1).sum(2).mean(0))
        )
        importance *= [move.sd for move in moves]
        numbers = sorted(numbers, key=lambda variable: -importance[variable])[:_MAIN_VARIABLES]
    stepped = numbers + [variable for variable, move in enumerate(moves) if move.swaps]
    for group in np.array_split(stepped, -(-len(stepped) // _MAIN_VARIABLES)):
        ends = np.array([moves[variable].ends(X) for variable in group])
        low, high = (
            f(ends.reshape(-1, X.shape[1])).reshape(len(group), 2, len(X), -1).swapaxes(0, 1)
        )
        for variable, rise, (start, end) in zip(group, high - low, ends, strict=True):
            importance[variable] = _rms(rise.T / moves[variable].run(start, end))

    main = sorted(np.argsort(-importance)[:_MAIN_VARIABLES].tolist())
    if not (pairs := list(itertools.combinations(main, 2))):
        return importance, {}
    corners = [
        second(first(X[:_PAIRED_ROWS]))
        for a, b in pairs
        for first in (moves[a].up, moves[a].down)
        for second in (moves[b].up, moves[b].down)
    ]
    mixed = np.array([1, -1, -1, 1]) @ f(np.vstack(corners)).reshape(len(pairs), 4, -1)
    mixed = mixed.reshape(len(pairs), len(X[:_PAIRED_ROWS]), -1).swapaxes(1, 2)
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
