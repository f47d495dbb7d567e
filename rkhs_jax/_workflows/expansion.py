"""A fitted function of a table's standardised columns, held in NumPy, and what it depends on."""

import itertools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._core.device import compiled
from .._core.linalg import dot
from .._core.tiles import map_tiles
from .metric import Warp

_PAIRED_VARIABLES, _PAIRED_ROWS = 10, 100
_STEP = 0.5  # In standard deviations. Rough kernels have no second derivative at a point.


@dataclass(frozen=True)
class Expansion:
    warp: Warp
    kernel: Any
    centres: Float[np.ndarray, "centres width"]
    alpha: Float[np.ndarray, " centres"]
    intercept: float

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, " n"]:
        # A few padded lengths serve every call, where each new length would compile.
        padding = -len(X) % (256 if len(X) <= 256 else 2048)
        Z = np.pad(self.warp(X), ((0, padding), (0, 0)), "edge")
        values = np.asarray(_values(self.kernel, self.centres, self.alpha, Z), float)
        return self.intercept + values[: len(X)]

    def effects(
        self, X: Float[np.ndarray, "n width"], owners: Int[np.ndarray, " width"]
    ) -> tuple[Float[np.ndarray, " variables"], dict[tuple[int, int], float]]:
        """The root mean square slope in each variable, and mixed second slope in the main pairs.

        For the main numbers the slope is over a short step, or a few rows on a steep edge could
        outweigh all the others. A category has no slope, so it is swapped between rows.
        """
        slopes = np.asarray(_slopes(self.kernel, self.centres, self.alpha, self.warp(X)), float)
        importance = np.sqrt(np.bincount(owners, np.square(slopes * self.warp.slope(X)).mean(0)))
        rows = X[:: -(-len(X) // _PAIRED_ROWS)]
        moves = {v: _Move.of(X, owners == v) for v in np.argsort(-importance)[:_PAIRED_VARIABLES]}
        for variable in np.unique(owners):
            move = moves.get(variable) or _Move.of(X, owners == variable)
            if move.swaps:
                importance[variable] = np.sqrt(np.square(self(move.up(X)) - self(X)).mean() / 2)
            elif variable in moves:
                high, low = (move.by(X, step) for step in (_STEP / 2, -_STEP / 2))
                secants = (self(high) - self(low)) / (high - low)[:, move.columns][:, 0]
                importance[variable] = np.sqrt(np.square(secants).mean())
        pairs = list(itertools.combinations(sorted(moves), 2))
        if not pairs:
            return importance, {}
        corners = [
            second(first(rows))
            for a, b in pairs
            for first in (moves[a].up, moves[a].down)
            for second in (moves[b].up, moves[b].down)
        ]
        mixed = np.array([1, -1, -1, 1]) @ self(np.vstack(corners)).reshape(len(pairs), 4, -1)
        return importance, {
            (int(a), int(b)): float(np.sqrt(np.mean(each**2)) / moves[a].length / moves[b].length)
            for (a, b), each in zip(pairs, mixed, strict=True)
        }


@dataclass(frozen=True)
class _Move:
    """A step in one variable that stays among the values that it takes."""

    columns: np.ndarray
    swaps: bool
    pool: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, columns: np.ndarray) -> "_Move":
        pool = X[:, columns]
        swaps = columns.sum() > 1 or len(np.unique(pool)) <= 2
        return cls(columns, swaps, np.random.default_rng(0).permutation(pool))

    @property
    def length(self) -> float:
        return 2**0.5 if self.swaps else 2 * _STEP

    def up(self, X: np.ndarray) -> np.ndarray:
        return self._to(X, self.pool[: len(X)]) if self.swaps else self.by(X, _STEP)

    def down(self, X: np.ndarray) -> np.ndarray:
        return X if self.swaps else self.by(X, -_STEP)

    def by(self, X: np.ndarray, step: float) -> np.ndarray:
        return self._to(X, X[:, self.columns] + step)

    def _to(self, X: np.ndarray, values: np.ndarray) -> np.ndarray:
        X = X.copy()
        X[:, self.columns] = np.clip(values, self.pool.min(0), self.pool.max(0))
        return X


@compiled
def _values(kernel: Any, centres: Any, alpha: Any, Z: Any) -> Array:
    return map_tiles(
        lambda rows: dot(kernel.unchecked_gram(rows, centres), alpha), Z, width=len(centres)
    )


@compiled
def _slopes(kernel: Any, centres: Any, alpha: Any, Z: Any) -> Array:
    return jax.grad(lambda Z: jnp.sum(_values(kernel, centres, alpha, Z)))(Z)
