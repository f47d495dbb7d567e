"""The weighted pairs of rows whose differences gradient learning explains.

The loss is Σ_ij w_ij (y_i − y_j − g_iᵀ(x_i − x_j))², with the factor 1 / (n (n − 1)) inside w. It
is a separate quadratic in each row's gradient g_i, with Hessian H_i = 2 Σ_j w_ij Δ_ij Δ_ijᵀ where
Δ_ij = x_i − x_j. The classes here apply the H_i without ever forming the n² differences.
"""

import abc
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ..._core.distances import squared_distances
from ..._core.linalg import dot, einsum
from ..._core.neighbors import nearest_others
from ..._core.tiles import map_tiles

# Up to this many columns, holding every H_i makes a step several times cheaper.
HESSIAN_COLUMNS = 64  # Up to here, a Hessian for each row is cheaper than the pairs.


class Curvature(eqx.Module):
    @abc.abstractmethod
    def __call__(self, G: Float[Array, "n p"]) -> Float[Array, "n p"]:
        """H_i g_i for each row."""

    @abc.abstractmethod
    def take(self, columns: Int[Array, " q"]) -> "Curvature": ...

    def fastest(self) -> "Curvature":
        return self


class RowHessians(Curvature):
    """The H_i themselves: O(np²) a step, whatever the number of pairs."""

    H: Float[Array, "n p p"]

    def __call__(self, G: Array) -> Array:
        return einsum("iab,ib->ia", self.H, G)

    def take(self, columns: Array) -> Curvature:
        return RowHessians(self.H[:, columns][:, :, columns])


class Pairs(Curvature):
    X: Float[Array, "n p"]
    W: Float[Array, "n others"]

    @abc.abstractmethod
    def differences(self, y: Float[Array, " n"]) -> Float[Array, "n others"]:
        """y_i − y_j."""

    @abc.abstractmethod
    def gather(self, R: Float[Array, "n others"]) -> Float[Array, "n p"]:
        """2 Σ_j w_ij R_ij Δ_ij."""

    @abc.abstractmethod
    def diagonal(self) -> Float[Array, "n p"]:
        """The diagonal of each H_i."""

    def take(self, columns: Array) -> Curvature:
        return eqx.tree_at(lambda pairs: pairs.X, self, self.X[:, columns]).fastest()


class AllPairs(Pairs):
    """O(n²p) a step."""

    def differences(self, y: Array) -> Array:
        return y[:, None] - y

    def gather(self, R: Array) -> Array:
        weighted = 2 * self.W * R
        return weighted.sum(1, keepdims=True) * self.X - dot(weighted, self.X)

    def __call__(self, G: Array) -> Array:
        return self.gather((G * self.X).sum(1, keepdims=True) - dot(G, self.X.T))

    def diagonal(self) -> Array:
        X, W = self.X, self.W
        return 2 * (W.sum(1, keepdims=True) * X**2 - 2 * X * dot(W, X) + dot(W, X**2))

    def fastest(self) -> Curvature:
        (n, p), X, W = self.X.shape, self.X, self.W
        if p > min(HESSIAN_COLUMNS, 2 * n):
            return self
        outer = X[:, :, None] * X[:, None]
        cross = X[:, :, None] * dot(W, X)[:, None]
        spread = dot(W, outer.reshape(n, p * p)).reshape(n, p, p)
        return RowHessians(2 * (W.sum(1)[:, None, None] * outer - cross - cross.mT + spread))


class Neighbors(Pairs):
    """O(nkp) a step."""

    others: Int[Array, "n k"]

    def differences(self, y: Array) -> Array:
        return y[:, None] - y[self.others]

    def _by_row(self, function: Callable[..., Array], *arrays: Array) -> Array:
        """`function(Δ, 2w, *arrays)`, on a few rows at a time."""

        def on_tile(rows: Array, others: Array, W: Array, *rest: Array) -> Array:
            return function(rows[:, None] - self.X[others], 2 * W, *rest)

        width = self.others.shape[1] * self.X.shape[1]
        return map_tiles(on_tile, self.X, self.others, self.W, *arrays, width=width)

    def gather(self, R: Array) -> Array:
        return self._by_row(lambda D, W, R: einsum("ik,ikp->ip", W * R, D), R)

    def __call__(self, G: Array) -> Array:
        def apply(D: Array, W: Array, G: Array) -> Array:
            return einsum("ik,ikp->ip", W * einsum("ikp,ip->ik", D, G), D)

        return self._by_row(apply, G)

    def diagonal(self) -> Array:
        return self._by_row(lambda D, W: einsum("ik,ikp->ip", W, D**2))

    def fastest(self) -> Curvature:
        if self.X.shape[1] > min(HESSIAN_COLUMNS, 4 * self.others.shape[1]):
            return self
        return RowHessians(self._by_row(lambda D, W: einsum("ika,ikb->iab", W[..., None] * D, D)))


def weighted_pairs(
    X: Float[Array, "n p"], bandwidth: Float[Array, ""], neighbors: int | None
) -> Pairs:
    """Pairs with w_ij = exp(−‖x_i − x_j‖² / bandwidth²) / (n (n − 1)). X must be centred."""
    n = len(X)

    def weigh(squares: Array) -> Array:
        return jnp.exp(-squares / bandwidth**2) / float(n * (n - 1))

    if neighbors is None:
        # A row paired with itself adds nothing but rounding error.
        return AllPairs(X, jnp.where(jnp.eye(n, dtype=bool), 0, weigh(squared_distances(X, X))))
    others = nearest_others(X, neighbors)
    unweighted = Neighbors(X, jnp.zeros(others.shape, X.dtype), others)
    return Neighbors(X, weigh(unweighted._by_row(lambda D, _: jnp.square(D).sum(2))), others)
