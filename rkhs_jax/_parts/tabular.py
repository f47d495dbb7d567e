"""A kernel for tables: smooth, tree-like, additive and linear parts, all learnable."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from .._core.checks import as_float, as_labels, as_matrix, is_traced
from .._core.distances import squared_distances_to
from .._core.errors import InputError
from .._core.linalg import dot, own_products
from .._core.outliers import tamed
from .._core.tiles import map_tiles
from .._core.types import AnyArray, Labels
from .kernels import Expansion, Kernel, matern12, matern32
from .pairs import ColumnPairs, with_pairs

_FIRST_SHARES = 0.3, 0.3, 0.1, 0.1, 0.2, 0.2  # Each is large enough to have a gradient.
_FIRST_SLOPE, _NO_LINE = 0.1, -100.0
TAME = 0.8  # The least share of a column's standard deviation that is not from its wild cells.
_KNEES = np.geomspace(0.05, 5, 9)  # In standard deviations: from a logarithm to a straight line.
_FEWEST_TO_WARP = 5  # Distinct values.
_MOST_MIXED = 24  # Columns. The parameters grow as their square.
_QUANTILES = 64  # Enough to measure a warped column's spread.
# A product costs in proportion to all the steps, so a wider table gets fewer in each column.
_STEPS_EACH, _STEPS_IN_ALL = (2, 12, 32), 768
_STEP_PADDING = 128  # So that most tables share their compiled programs.


class Measurements(NamedTuple):
    """What was measured of the table. All are floats, so that `jax.grad` takes the whole kernel."""

    edge: Float[AnyArray, " p"]  # The end of the column that is far from its tail.
    unit: Float[AnyArray, " p"]
    warps: Float[AnyArray, " p"]  # 1 or 0.
    quantiles: Float[AnyArray, "quantiles p"]  # In units, from the edge.
    column: Float[AnyArray, " steps"]
    start: Float[AnyArray, " steps"]
    length: Float[AnyArray, " steps"]
    height: Float[AnyArray, " steps"]  # On the scale of ranks. 0 for padding.
    mean: Float[AnyArray, " steps"]


class _Features(NamedTuple):
    smooth: Float[Array, "n p"]
    second: Float[Array, "n p"]
    tree: Float[Array, "n steps"]
    additive: Float[Array, "n steps+2*p"]  # With the lines.


class Tabular(Kernel):
    """The kernel of `rk.regress`, at the values that its learning starts from.

    Each column of X is warped by an inverse hyperbolic sine. It also gives "steps": features that
    each rise from 0 to 1 between two of its quantiles. The kernel is the sum of two smooth parts on
    the warped columns, each with its own lengthscales; of a tree-like part, about exp(−L1 distance)
    between the steps; of an additive part, their inner product; and of a linear part, in each
    column's own values and in its warped ones, which alone carries a trend past the rows measured.

    Any value of the attributes below is valid, since all but `mixing` are logarithms or logits.
    Learn them with `rk.learn_kernel`. The gradient in `layout` and `pairs` is zero.

    Args:
        X: The rows to measure. They must be concrete, so build the kernel outside `jit`.
        groups: A label for each column. The indicators of one category share one.
        pairs: Further columns, each made from two of X's, as `rk.regress` finds them. They come
            first in the attributes, and have no linear part.
        mixes: Whether it has a `mixing` matrix, which needs a prior or many rows.

    Attributes:
        relevance, second: Each column's inverse lengthscale, in the first smooth part and in the
            second.
        knee: How many standard deviations from its edge a column turns from a line to a logarithm.
        rank: The share of each column's rank in its warp.
        tree, additive: The weight of each step in those parts.
        linear: The variance of the slope in each column, and in its warp. It is −100 for a column
            with two values, and for one with wild cells, which would decide the slope.
        mixing: With this added to the identity, the smooth parts mix the first 24 warped columns.
        shares: The variances of Gaussian and Matérn 3/2 on `relevance`, of Matérn 1/2 and 3/2 on
            `second`, and of the tree-like and additive parts.
    """

    layout: Measurements
    relevance: Float[AnyArray, " p"]
    second: Float[AnyArray, " p"]
    knee: Float[AnyArray, " p"]
    rank: Float[AnyArray, " p"]
    tree: Float[AnyArray, " steps"]
    additive: Float[AnyArray, " steps"]
    linear: Float[AnyArray, "2 p"]
    shares: Float[AnyArray, " 6"]
    pairs: ColumnPairs | None
    mixing: Float[AnyArray, "few few"] | None

    def __init__(
        self,
        X: ArrayLike,
        groups: Labels | None = None,
        *,
        pairs: ColumnPairs | None = None,
        mixes: bool = False,
    ) -> None:
        if is_traced(X):
            raise InputError("Tabular measures X on the host, so build it outside jit and vmap.")
        X = np.asarray(as_matrix(X, dtype=np.float64, transfer=False))
        if not X.size:
            raise InputError(f"Tabular needs rows and columns to measure; got shape {X.shape}.")
        p = X.shape[1]
        groups = np.arange(p) if groups is None else as_labels(groups, "groups", p, "column")
        self.pairs, made = pairs, 0 if pairs is None else len(pairs.slope)
        if pairs is not None:  # No step may be so short that rounding would decide it.
            X, groups = np.c_[pairs(X).round(5), X], np.r_[np.arange(made), made + groups]
        ordered, p = np.sort(tamed(X), axis=0), made + p
        self.layout = layout = _measured(ordered, groups)
        variables = max(len(np.unique(groups[ordered[0] < ordered[-1]])), 1)
        self.relevance = self.second = np.full(p, -np.log(2 * variables) / 2)
        placed = (ordered - layout.edge) / layout.unit
        skews = [np.abs(skewness(np.arcsinh(placed / knee))) for knee in _KNEES]
        self.knee, self.rank = np.log(_KNEES[np.argmin(skews, axis=0)]), np.full(p, -1.0)
        # A step that is a whole column is the largest distance that the column has.
        whole = np.where(np.bincount(groups)[groups] > 1, 4, 2)[layout.column.astype(int)]
        self.tree = -np.log(variables * np.where(layout.height == 1, whole, 1))
        self.additive = self.tree + np.log(2)
        has_line = (np.diff(ordered, axis=0) > 0).sum(0) > 1
        has_line &= ordered.std(0) > TAME * X.std(0)
        has_line[:made] = False
        # The warp of a column with no skew is nearly its own line, and would only bend a trend.
        slopes = np.stack([np.ones(p), np.clip(skewness(ordered) ** 2, 1e-3, 1)])
        self.linear = np.where(has_line, np.log(_FIRST_SLOPE / variables * slopes), _NO_LINE)
        self.shares = np.log(_FIRST_SHARES)
        self.mixing = np.zeros((min(p, _MOST_MIXED),) * 2) if mixes else None

    def __call__(self, x: Array, z: Array) -> Array:
        return self.unchecked_gram(as_float(x, "x")[None], as_float(z, "z")[None])[0, 0]

    def variances(self) -> Float[np.ndarray, " 7"]:
        """Each part's k(x, x), which for the additive and linear ones is a typical value."""
        height, mean = np.asarray(self.layout.height), np.asarray(self.layout.mean)
        additive = np.exp(self.additive) @ (height * mean * (1 - mean))
        return np.r_[np.exp(self.shares) * np.r_[np.ones(5), additive], np.exp(self.linear).sum()]

    def scaled(self, factor: Any) -> "Tabular":
        """The same kernel times a factor."""
        moved = self.shares + np.log(factor), self.linear + np.log(factor)
        return eqx.tree_at(lambda k: (k.shares, k.linear), self, moved)

    def smooth_relevance(self) -> Float[np.ndarray, " p"]:
        """Each column's root mean square slope in the smooth parts together, up to a factor."""
        first, second = np.exp(self.shares[:4]).reshape(2, 2).sum(1)
        return np.sqrt(first * np.exp(2 * self.relevance) + second * np.exp(2 * self.second))

    @property
    def made(self) -> int:
        """How many of the attributes' columns are `pairs`."""
        return 0 if self.pairs is None else self.pairs.slope.shape[-1]

    def on_first_columns(self, count: int) -> "Tabular":
        """The same kernel without the later columns, which must be constant."""

        def by_column(kernel: Tabular) -> list[Any]:
            own = kernel.relevance, kernel.second, kernel.knee, kernel.rank, kernel.linear
            return [*kernel.layout[:4], *own]

        return eqx.tree_at(
            by_column, self, replace_fn=lambda values: values[..., : self.made + count]
        )

    def check_rows(self, X: AnyArray) -> None:
        if X.shape[1] != (p := self.relevance.shape[-1] - self.made):
            raise InputError(f"The kernel was built for {p} columns but X has {X.shape[1]}.")

    def unchecked_gram(self, X: Array, Z: Array) -> Array:
        kernel = jax.tree.map(lambda leaf: jnp.asarray(leaf, X.dtype), self)
        by_distance = kernel._by_distance(right := kernel._features(Z))

        def on_tile(*left: Array) -> Array:
            is_own = left[3] is right.additive
            additive = own_products(left[3]) if is_own else dot(left[3], right.additive.T)
            return additive + by_distance(*left[:3])

        if X is Z:
            return map_tiles(on_tile, *right, width=len(Z))
        width = max(len(Z), len(self.tree))  # A row's steps may outnumber its values of the kernel.
        return map_tiles(lambda rows: on_tile(*kernel._features(rows)), X, width=width)

    def _expansion(self, Z: Array, alpha: Array) -> Expansion:
        """The additive part is a line in its features, which halves the work."""
        kernel = jax.tree.map(lambda leaf: jnp.asarray(leaf, Z.dtype), self)
        by_distance = kernel._by_distance(right := kernel._features(Z))
        slopes = dot(alpha.T, right.additive).T

        def at(X: Array) -> Array:
            left = kernel._features(X)
            return dot(by_distance(*left[:3]), alpha) + dot(left.additive, slopes)

        return at

    def _by_distance(self, right: _Features) -> Callable[..., Array]:
        """The smooth and the tree-like parts, from the first three features of other rows."""
        to_smooth, to_second, to_tree = map(squared_distances_to, right[:3])

        def parts(*left: Array) -> Array:
            smooth, second, tree = to_smooth(left[0]), to_second(left[1]), to_tree(left[2])
            each = jnp.exp(-smooth / 2), matern32(3 * smooth), matern12(second), matern32(second)
            shares = jnp.exp(self.shares)
            return sum(
                (shares[i] * part for i, part in enumerate(each)), shares[4] * jnp.exp(-tree)
            )

        return parts

    def _mix(self, Z: Array) -> Array:
        if self.mixing is None:
            return Z
        warps = jax.lax.stop_gradient(self.layout.warps)
        chosen = (jnp.arange(1, len(self.mixing) + 1)[:, None] == jnp.cumsum(warps)) * warps
        return Z + dot(dot(dot(Z, chosen.T), jnp.asarray(self.mixing)), chosen)

    def _features(self, X: Array) -> _Features:
        at: Measurements = jax.lax.stop_gradient(self.layout)
        X = with_pairs(X, jax.lax.optimization_barrier(jax.lax.stop_gradient(self.pairs)))
        column, knee = at.column.astype(jnp.int32), jnp.exp(self.knee)
        column = jax.lax.optimization_barrier(column)  # jaxlib 0.7.2 misfolds a constant gather.
        # Squared differences of these ramps add up to nearly an L1 distance between ranks.
        steps = jnp.clip((X[:, column] - at.start) / at.length, 0, 1) - at.mean
        ranks = jax.ops.segment_sum((12**0.5 * at.height * steps).T, column, X.shape[1]).T
        values = (X - at.edge) / at.unit
        bent = jnp.arcsinh(at.quantiles / knee)
        warped = (jnp.arcsinh(values / knee) - bent.mean(0)) / jnp.sqrt(bent.var(0) + 1 - at.warps)
        slopes = jnp.exp(self.linear / 2)
        lines = slopes[0] * (values - at.quantiles.mean(0)), slopes[1] * at.warps * warped
        warped += (ranks - warped) / (1 + jnp.exp(-self.rank))
        values = jnp.where(at.warps > 0, warped, values)
        steps *= jnp.sqrt(at.height)
        return _Features(
            self._mix(values * jnp.exp(self.relevance)),
            self._mix(values * jnp.exp(self.second)),
            steps * jnp.exp(self.tree / 2),
            jnp.hstack([steps * jnp.exp((self.additive + self.shares[5]) / 2), *lines]),
        )


def skewness(X: Float[np.ndarray, "n *p"]) -> Float[np.ndarray, "*p"]:
    X = X - X.mean(0)
    return (X * X * X).mean(0) / np.maximum(X.std(0) ** 3, 1e-30)


def _measured(ordered: Float[np.ndarray, "n p"], groups: np.ndarray) -> Measurements:
    distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(0)
    edge = np.where(skewness(ordered) >= 0, ordered[0], ordered[-1])
    unit = np.sqrt(np.bincount(groups, ordered.var(0)))[groups]
    unit[unit == 0] = 1
    quantiles = ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).round().astype(int)]

    least, usual, most = _STEPS_EACH
    wanted = usual * (distinct > 2).sum() + (distinct == 2).sum()
    budget = min(wanted + -wanted % _STEP_PADDING, _STEPS_IN_ALL) - (distinct == 2).sum()
    each = int(np.clip(budget // max((distinct > 2).sum(), 1), least, most))
    steps = np.hstack([_steps(index, values, each) for index, values in enumerate(ordered.T)])
    padding = np.tile([[0.0], [0], [1], [0], [0]], -steps.shape[1] % _STEP_PADDING)
    warps = 1.0 * (distinct >= _FEWEST_TO_WARP)
    return Measurements(edge, unit, warps, (quantiles - edge) / unit, *np.hstack([steps, padding]))


def _steps(column: int, ordered: np.ndarray, count: int) -> Float[np.ndarray, "5 steps"]:
    values, repeats = np.unique(ordered, return_counts=True)
    # A repeated value counts for less than its rows, or a column of mostly zeros would be one step.
    ranks = np.cumsum(np.sqrt(repeats)) - np.sqrt(repeats) / 2
    ranks = (ranks - ranks[0]) / max(np.ptp(ranks), 1)
    knots = np.arange(len(values))
    if len(values) > count + 1:
        knots = np.unique(np.searchsorted(ranks, np.linspace(0, 1, count + 1) - 1e-9))
    start, length = values[knots[:-1]], np.diff(values[knots])
    mean = repeats @ np.clip((values[:, None] - start) / length, 0, 1) / len(ordered)
    return np.stack([np.full_like(start, column), start, length, np.diff(ranks[knots]), mean])
