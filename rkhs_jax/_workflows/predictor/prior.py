"""The parameters of a table's kernel, tied within each variable, and what is expected of them."""

from typing import NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import sparse

from ..._parts.tabular import Tabular

_FIELDS = "relevance", "second", "knee", "rank", "tree", "additive", "shares"
_FIRST_VARIANCE = -2.0  # Of the noise and of the clusters, in logarithms: an R² near 0.9.


class Hyperparameters(NamedTuple):
    kernel: Tabular
    variances: Float[np.ndarray, " 2"]  # Of the noise and of the clusters, in logarithms.


class Prior:
    """A model is the starting one plus `effects @ theta`, and theta is about standard normal."""

    def __init__(self, start: Tabular, owners: Int[np.ndarray, " width"]) -> None:
        self.start, self._count = start, owners.max() + 1
        self._first = self._flat(Hyperparameters(start, np.full(2, _FIRST_VARIANCE)))
        self._edges = np.cumsum([0, *(getattr(start, name).size for name in _FIELDS)])
        # For each entry of a field, the parameter that moves it, or −1 for none.
        variable = np.pad(owners, (0, len(start.knee) - len(owners)), constant_values=-1)
        is_level = (np.bincount(owners)[variable] > 1) & (variable >= 0)
        level = np.where(is_level, np.cumsum(is_level) - 1, -1)
        real, column = np.asarray(start.layout.height) > 0, start.layout.column.astype(int)
        step, everything = np.where(real, np.arange(len(real)), -1), np.where(variable >= 0, 0, -1)

        def of_steps(owner: np.ndarray) -> np.ndarray:
            return np.where(real, owner[column], -1)

        def in_all_parts(owner: np.ndarray, sd: float) -> sparse.csr_array:
            on_steps = self._moving(2 * sd, tree=of_steps(owner), additive=of_steps(owner))
            return self._moving(sd, relevance=owner, second=owner) + on_steps

        # Each number is the prior standard deviation of a logarithm: 1 is a factor of e.
        own = [
            in_all_parts(variable, 1),
            in_all_parts(level, 0.5),
            self._moving(1, second=variable),
            self._moving(1.5, knee=variable),
            self._moving(2, rank=variable),
            self._moving(1, tree=of_steps(variable)),
            self._moving(1.5, additive=of_steps(variable)),
            self._moving(0.7, tree=step, additive=step),
        ]
        shared = [
            in_all_parts(everything, 1.5),
            self._moving(1.5, second=everything),
            self._moving(2, tree=of_steps(everything)),
            self._moving(2, rank=everything),
            self._moving(1, knee=everything),
            self._moving(2.5, shares=np.arange(len(start.shares))),
            self._moving(4, variances=np.arange(2)),
        ]
        self._effects = sparse.hstack(own + shared, format="csr")
        largest = abs(self._effects).max(0).toarray().ravel()
        self.size, count = len(largest), sum(each.indices.max(initial=-1) + 1 for each in own)
        self.shared = np.arange(self.size) >= count  # These treat all the variables alike.
        self.units = 1 / np.maximum(largest, 1)  # So that no first step is far in any logarithm.

    def smooth_start(self) -> tuple[Float[np.ndarray, " size"], Bool[np.ndarray, " size"]]:
        """A theta with a twentieth of the tree-like and additive parts, and their entries."""
        rough = np.isin(np.arange(self.size), self.size - np.array([4, 3]))
        return -1.2 * rough, rough

    def model(self, theta: Float[np.ndarray, " size"]) -> Hyperparameters:
        *fields, variances = np.split(self._first + self._effects @ theta, self._edges[1:])
        kernel = eqx.tree_at(lambda k: [getattr(k, name) for name in _FIELDS], self.start, fields)
        return Hyperparameters(kernel, variances)

    def pull_back(self, gradient: Hyperparameters) -> Float[np.ndarray, " size"]:
        return self._flat(gradient) @ self._effects

    def cost(self, theta: Float[np.ndarray, " size"]) -> tuple[float, Float[np.ndarray, " size"]]:
        """Minus the log density, and its gradient.

        Relevances are drawn toward the larger ones with heavy tails, so a variable can drop out.
        """
        relevance, rest = np.split(theta, [self._count])
        typical = np.log(np.exp(relevance).mean())
        away, shares = relevance - typical, np.exp(relevance - typical) / self._count
        slope = 2 * away / (1 + away**2)
        cost = np.log1p(away**2).sum() + (4 * typical**2 + rest @ rest) / 2
        return float(cost), np.r_[slope + shares * (4 * typical - slope.sum()), rest]

    @staticmethod
    def _flat(model: Hyperparameters) -> np.ndarray:
        return np.hstack([*(getattr(model.kernel, name) for name in _FIELDS), model.variances])

    def _moving(self, sd: float, **owners: np.ndarray) -> sparse.csr_array:
        owner = np.full(len(self._first), -1)
        for name, first in zip((*_FIELDS, "variances"), self._edges, strict=True):
            if name in owners:
                owner[first : first + len(owners[name])] = owners[name]
        entries = np.flatnonzero(owner >= 0)
        cells = np.full(len(entries), float(sd)), (entries, owner[entries])
        return sparse.csr_array(cells, shape=(len(owner), owner.max() + 1))
