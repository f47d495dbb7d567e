"""Fitted functions of a table's standardised columns, held in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._core.device import routes
from ..._core.linalg import dot
from ..._core.programs import compiled
from ..._core.threads import in_threads
from ..._core.tiles import map_tiles
from ..._parts.kernels import Kernel
from .conditioning import BRIEF_ROWS, Clustered
from .partition import Partition

_BATCH = 256, 4096  # On a CPU and elsewhere. With one length, no count of rows compiles anew.


@dataclass(frozen=True)
class Expansion:
    """A few functions, intercept + Σ alpha · kernel(x, centre). The centres may be padded."""

    kernel: Kernel
    centres: Float[np.ndarray, "centres padded"]
    alpha: Float[np.ndarray, "centres t"]
    intercept: Float[np.ndarray, " t"]

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n t"]:
        own = jax.device_put((self.kernel, self.centres, self.alpha))
        program = _LONG if len(self.centres) > BRIEF_ROWS else _BRIEF
        return self.intercept + in_batches(lambda X: program(*own, X), self.centres, X)

    def slopes(
        self, X: Float[np.ndarray, "n width"], weights: Float[np.ndarray, "n t"]
    ) -> Float[np.ndarray, "n width"]:
        """Of each row's weighted sum of them."""
        own = jax.device_put((self.kernel, self.centres, self.alpha))
        return in_batches(lambda *rows: _slopes(*own, *rows), self.centres, X, weights)[
            :, : X.shape[1]
        ]

    def times(self, share: float) -> "Expansion":
        return replace(self, alpha=share * self.alpha, intercept=share * self.intercept)


def for_new_rows(
    kernel: Kernel, centres: np.ndarray, alpha: np.ndarray, intercept: np.ndarray
) -> Expansion:
    if isinstance(kernel, Clustered):  # A new row is of a new cluster.
        return Expansion(kernel.inner, centres[:, :-1], alpha, intercept)
    return Expansion(kernel, centres, alpha, intercept)


@dataclass(frozen=True)
class Patched:
    """One expansion for all rows, plus one for each block of a partition."""

    overall: Expansion
    partition: Partition
    patches: tuple[Expansion, ...]

    def __call__(self, X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, "n t"]:
        return self._summed(lambda f, rows: f(X[rows]), X)

    def slopes(
        self, X: Float[np.ndarray, "n width"], weights: Float[np.ndarray, "n t"]
    ) -> Float[np.ndarray, "n width"]:
        return self._summed(lambda f, rows: f.slopes(X[rows], weights[rows]), X)

    def _summed(
        self, of: Callable[[Expansion, np.ndarray], np.ndarray], X: np.ndarray
    ) -> np.ndarray:
        total = of(self.overall, np.arange(len(X)))
        for patch, rows in zip(self.patches, self.partition.blocks(X), strict=True):
            if len(rows):
                total[rows] += of(patch, rows)
        return total


def in_batches(
    function: Callable[..., Array], centres: np.ndarray, X: np.ndarray, *others: np.ndarray
) -> np.ndarray:
    """`function` of the rows of X, padded to the width of `centres`, and of those of `others`."""
    size, padding = _BATCH[routes().side_by_side], ((0, 0), (0, centres.shape[1] - X.shape[1]))

    def batch(first: int) -> np.ndarray:
        rows = np.minimum(np.arange(first, first + size), len(X) - 1)
        return np.asarray(function(np.pad(X[rows], padding), *(a[rows] for a in others)), float)

    return np.concatenate(in_threads([partial(batch, i) for i in range(0, len(X), size)]))[: len(X)]


def _values(kernel: Kernel, centres: Array, alpha: Array, X: Array) -> Array:
    def on_tile(rows: Array) -> Array:
        return dot(kernel.unchecked_gram(rows, centres), alpha)

    return map_tiles(on_tile, X, width=len(centres))


_LONG, _BRIEF = compiled(_values), compiled(_values, optimised=False)


@compiled
def _slopes(kernel: Kernel, centres: Array, alpha: Array, X: Array, weights: Array) -> Array:
    return jax.grad(lambda X: jnp.sum(weights * _values(kernel, centres, alpha, X)))(X)
