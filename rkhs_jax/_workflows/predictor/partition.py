"""Cut a table into blocks of neighbours, and find the block of a new row."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from ..._parts.tabular import Tabular

_MOST_COLUMNS = 64  # A few cuts could not follow more.


@dataclass(frozen=True)
class Partition:
    """Each cut is across the widest direction of its rows, in about the kernel's metric."""

    columns: Int[np.ndarray, " few"]
    unit: Float[np.ndarray, " few"]
    directions: Float[np.ndarray, "cuts few"]  # Each cut, then those on its left, then the rest.
    thresholds: Float[np.ndarray, " cuts"]

    @classmethod
    def of(
        cls,
        kernel: Tabular,
        X: Float[np.ndarray, "n width"],
        clusters: np.ndarray | None,
        size: int,
    ) -> tuple["Partition", list[Int[np.ndarray, " rows"]]]:
        """With its blocks, of at most `size` rows. A cluster stays together where it can."""
        unit = np.asarray(kernel.layout.unit)
        first, second = np.logaddexp(kernel.shares[0:4:2], kernel.shares[1:4:2])
        scale = np.exp(np.logaddexp(first + 2 * kernel.relevance, second + 2 * kernel.second) / 2)
        columns = np.argsort(-scale * X[:10_000, : len(unit)].std(0) / unit)[:_MOST_COLUMNS]
        columns = columns[X[:, columns].any(0)]  # The rest are padding.
        Z, cuts = np.arcsinh(X[:, columns] / unit[columns]) * scale[columns], []
        if clusters is not None:
            labels = np.unique(clusters, return_inverse=True)[1]
            Z = (np.stack([np.bincount(labels, z) for z in Z.T]) / np.bincount(labels)).T[labels]

        def halved(rows: np.ndarray, count: int) -> list[np.ndarray]:
            if count == 1:
                return [rows]
            centred = Z[rows] - Z[rows].mean(0)
            widest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
            rows, left = rows[np.argsort(centred @ widest, kind="stable")], count // 2
            cut = len(rows) * left // count
            cuts.append([*widest * scale[columns], (Z[rows[cut - 1 : cut + 1]] @ widest).mean()])
            return halved(rows[:cut], left) + halved(rows[cut:], count - left)

        blocks = halved(np.arange(len(X)), -(-len(X) // size))
        planes = np.reshape(cuts, (-1, len(columns) + 1))
        return cls(columns, unit[columns], planes[:, :-1], planes[:, -1]), blocks

    def blocks(self, X: Float[np.ndarray, "n width"]) -> list[Int[np.ndarray, " rows"]]:
        Z = np.arcsinh(X[:, self.columns] / self.unit)

        def routed(rows: np.ndarray, cut: int, count: int) -> list[np.ndarray]:
            if count == 1:
                return [rows]
            # A sum along each row, whose rounding does not depend on the other rows.
            goes_left, left = (
                (Z[rows] * self.directions[cut]).sum(1) < self.thresholds[cut],
                count // 2,
            )
            return routed(rows[goes_left], cut + 1, left) + routed(
                rows[~goes_left], cut + left, count - left
            )

        return routed(np.arange(len(X)), 0, len(self.thresholds) + 1)
