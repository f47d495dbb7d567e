"""A hierarchical prior on the parameters of the tabular kernel."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ..._core import xp
from ..._core.dependence import random_effects
from ..._core.linalg import dot, log_sum_exp
from ..._core.types import AnyArray
from ..._parts.kernels import Expansion, Kernel
from ..._parts.tabular import Tabular
from .parameters import Parameters

# Prior standard deviations, in logarithms: 1 is a factor of e. The first table's effects are for
# each variable, but `level` is for each level of a category and `step` for each step. The second's
# are shared by all. A `weight` multiplies the squared distances of every part.
_OWN = {"weight": 2, "level": 1, "second": 1, "knee": 1.5, "rank": 2, "tree": 1, "additive": 1.5}
_OWN |= {"line": 2, "curve": 2}
_SHARED = {"weight": 3, "second": 1.5, "tree": 2, "rank": 2, "knee": 1, "line": 2.5, "curve": 2.5}


class Dependent(Kernel):
    """`inner` on all but the last two columns, plus `random_effects` of these sizes on those."""

    inner: Kernel
    sizes: Float[AnyArray, " 3"]
    positive = ("sizes",)

    def __call__(self, x: Array, z: Array) -> Array:
        return self.unchecked_gram(x[None], z[None])[0, 0]

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        left = X[:, :-2]
        K = self.inner.unchecked_gram(left, left if X is Z else Z[:, :-2])
        return sum(random_effects(X[:, -2:], Z[:, -2:], self.sizes.astype(K.dtype))[:2], K)

    def _expansion(self, Z: Array, alpha: Array) -> Expansion:
        inner, sizes = self.inner._expansion(Z[:, :-2], alpha), self.sizes.astype(alpha.dtype)

        def at(X: Array) -> Array:
            of_subjects, of_drift, _ = random_effects(X[:, -2:], Z[:, -2:], sizes)
            return inner(X[:, :-2]) + dot(of_subjects + of_drift, alpha)

        return at


class TabularPrior(Parameters):
    """Each parameter of `start` is moved by the sum of an effect of its own and a shared one.

    theta holds those effects in their prior standard deviations: first `_OWN`'s, then the steps',
    the mixing matrix, `_SHARED`'s, the six parts' shares, the noise's variance, the sizes of any
    random effects, and a factor on any dispersion.

    Attributes:
        owners: The variable of each column, or −1 for one that is padding.
        noise_floor: The least noise, over the sum of the parts' variances.
        has_noise: 1, or 0 for a family with none.
        intercept_variance: That of a constant, which is added to the kernel.
        mixing_share: Of the mixing matrix that theta holds.
        first_sizes: Where the sizes of `random_effects` start, or None for independent rows.
        origin, units: theta is origin + units · move. A unit of 0 holds an entry fixed.
    """

    start: Tabular
    owners: Int[AnyArray, " p"]
    noise_floor: Float[AnyArray, ""]
    has_noise: Float[AnyArray, ""]
    intercept_variance: Float[AnyArray, ""]
    mixing_share: Float[AnyArray, ""]
    first_sizes: Float[AnyArray, " 3"] | None
    origin: Float[AnyArray, " size"] | None = None
    units: Float[AnyArray, " size"] | None = None

    @property
    def sds(self) -> Float[np.ndarray, " size"]:
        own = np.repeat([*_OWN.values()], len(self.owners))
        steps, mixing = [0.7] * len(self.start.tree), [0.2] * self._mixed**2
        return np.r_[own, steps, mixing, [*_SHARED.values()], [2.5] * 6, [4] * 5]

    @property
    def _mixed(self) -> int:
        assert self.start.mixing is not None
        return len(self.start.mixing)

    @property
    def is_shared(self) -> Bool[np.ndarray, " size"]:
        return np.arange(-len(self.sds), 0) >= -(len(_SHARED) + 6 + 5)

    @property
    def is_rough(self) -> Bool[np.ndarray, " size"]:
        """The entries for the shares of the tree-like and the additive part."""
        return np.isin(np.arange(-len(self.sds), 0), [-7, -6])

    def starting_at(self, theta: np.ndarray, free: np.ndarray | bool = True) -> "TabularPrior":
        """A move of 1 changes no logarithm by more than 1, so a first step cannot go far."""
        return replace(self, origin=theta, units=free / np.maximum(self.sds, 1))

    def theta(self, move: Any) -> Any:
        assert self.origin is not None and self.units is not None
        return self.origin + self.units * move

    def zeros(self) -> np.ndarray:
        return np.zeros(len(self.sds), self.noise_floor.dtype)

    def model(self, move: Any) -> tuple[Kernel, Any]:
        kernel, noise, sizes = self.at(self.theta(move).astype(move.dtype))
        whole = kernel + self.intercept_variance
        return whole if sizes is None else Dependent(whole, sizes), noise

    def dispersed(self, move: Any) -> Any:
        return xp.exp(self.theta(move)[-1] * self.sds[-1]).astype(move.dtype)

    def at(self, theta: Any) -> tuple[Tabular, Any, Any]:
        """The kernel, the noise's variance, and the sizes of any random effects."""
        start, owners, p = self.start, self.owners, len(self.owners)
        edges = np.cumsum([len(_OWN) * p, len(start.tree), self._mixed**2, len(_SHARED), 6])
        effects = xp.split(theta * self.sds.astype(theta.dtype), edges)
        own, step, mixing, shared, shares, variances = effects
        own = dict(zip(_OWN, own.reshape(-1, p), strict=True))
        is_level = (owners[:, None] == owners).sum(1) > 1
        total = {name: own[name][owners] for name in _OWN} | {"level": own["level"] * is_level}
        total |= {name: total[name] + shared[place] for place, name in enumerate(_SHARED)}
        weight, column = total["weight"] + total["level"], start.layout.column.astype(np.int32)
        moves = {
            "relevance": weight / 2,
            "second": weight / 2 + total["second"],
            "knee": total["knee"],
            "rank": total["rank"],
            "tree": (weight + total["tree"])[column] + step,
            "additive": (weight + total["additive"])[column] + step,
            "linear": weight + xp.stack([total["line"], total["curve"]]),
            "shares": shares,
            "mixing": self.mixing_share * mixing.reshape(self._mixed, self._mixed),
        }
        fields = [getattr(start, name) + move for name, move in moves.items()]
        kernel = eqx.tree_at(lambda k: [getattr(k, name) for name in moves], start, fields)
        noise = xp.exp(variances[0] - 2)  # It starts at an R² near 0.9.
        floor = self.noise_floor * (1 + xp.exp(kernel.shares).sum())
        sizes = None if self.first_sizes is None else self.first_sizes * xp.exp(variances[1:4])
        return kernel, self.has_noise * noise + floor, sizes

    def penalty(self, move: Any) -> Any:
        """Normal, but for the variables' weights.

        Those are drawn toward the larger ones with Cauchy's tails, so a variable can drop out.
        """
        weights, rest = xp.split(self.theta(move), [len(self.owners)])
        is_real = np.arange(len(weights)) <= self.owners.max()
        typical = log_sum_exp(xp.where(is_real, weights, -np.inf), 0) - xp.log(is_real.sum())
        spread = (is_real * xp.log1p((weights - typical) ** 2)).sum()
        return (spread + (4 * typical**2 + rest @ rest) / 2).astype(move.dtype)
