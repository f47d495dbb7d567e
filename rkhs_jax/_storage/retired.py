"""Parts that no model is built from any more, but that stored ones hold."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from .._core.distances import squared_distances
from .._core.text import Remarks, quoted
from .._core.types import AnyArray
from .._parts.kernels import Kernel, matern12, matern32
from .._tables.cells import GAP_WORDS
from .._tables.variables import UNSEEN, Category, Places


class WarpedBlend(Kernel):
    """The kernel that `regress` learned in format 1. A column with no knee is only stretched."""

    edge: Float[AnyArray, " p"]
    knee: Float[AnyArray, " p"]  # 0 for none.
    stretch: Float[AnyArray, " p"]
    shares: Float[AnyArray, " 3"]
    reach: Float[AnyArray, ""]

    def __call__(self, x: Array, z: Array) -> Array:
        return self.unchecked_gram(x[None], z[None])[0, 0]

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        squares = squared_distances(self._warped(X), self._warped(Z))
        parts = jnp.exp(-squares / 2), matern32(3 * squares), matern12(squares / self.reach**2)
        return self.shares[0] * parts[0] + self.shares[1] * parts[1] + self.shares[2] * parts[2]

    def _warped(self, X: Array) -> Array:
        bent = jnp.arcsinh((X - self.edge) / jnp.where(self.knee > 0, self.knee, 1))
        return jnp.where(self.knee > 0, bent, X) * self.stretch


@dataclass(frozen=True)
class ExactCategory(Category):
    """A category of format 1. Only outer spaces are ignored, and a file's NA or None was a gap."""

    def read(self, column: pd.Series, remarks: Remarks) -> Places:
        which, cells = pd.factorize(column.astype(object))
        texts = [*cells, *[""] * bool((which < 0).any())]
        return np.array([self._exact_place(cell, remarks) for cell in texts], int)[which]

    def _exact_place(self, cell: object, remarks: Remarks) -> int:
        text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()
        label = text.casefold() if self.ignore_case else text
        label = "" if label not in self.levels and text in GAP_WORDS else label
        if label in self.levels:
            return self.levels.index(label)
        remarks.add(UNSEEN, f"{quoted(label)} in {quoted(self.name)}")
        return -1
