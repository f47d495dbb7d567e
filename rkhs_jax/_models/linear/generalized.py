"""A family's loss as a function of a linear model's coefficients."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.control import each
from ..._core.frozen import static
from ..._core.jobs import batch_size
from ..._core.linalg import divide, dot
from ..._solvers.curvature import Profiled, RowCurvature
from ..._solvers.fista import Point
from ..._solvers.pivoting import Pivoting
from ..._solvers.problem import ANY_SIZE, SMALL, Penalty, Quadratic
from ..._solvers.proximal_newton import Local, Smooth
from ..._solvers.response import Response, Slopes
from ..._solvers.risk_sets import AmongRisks
from .matrices import Compressed, Dense, DesignMatrix, Gram, Sparse
from .penalties import Net
from .posed import Posed
from .problem import SquaredLoss

# With more coefficients than this, or than 2.5 for each row, products with the columns cost less
# than those with the Hessian. Pivoting makes so few that it can afford this number on any table.
_LARGEST_GRAM = 2500
_FEW_ENTRIES = 2**21  # So few columns of a sparse matrix are quicker to work with when dense.
_THREADED_ENTRIES = 1e6  # With fewer, starting BLAS's threads costs more than they save.
_ROUGH_ENTRIES = 5e4  # With fewer, products in float32 save nothing.
# Of the rows' curvatures: how far a cheap Hessian may lag, and a dear one.
_LEAST_DRIFT, _MOST_DRIFT = 0.01, 0.4
_DEAR_WORK = 2e7  # In products: about as long as the rest of a Newton step takes.


class Weighted(DesignMatrix):
    """The matrix whose Gram is AᵀWA. Its columns are A's, once for each class."""

    matrix: DesignMatrix
    W: RowCurvature

    @property
    def _classes(self) -> int:
        return self.W.diagonal.shape[1]

    def gram_times(self, w: Array) -> Array:
        return self._back(self.matrix.times(w.reshape(-1, self._classes)))

    def gram(self) -> Array:
        assert isinstance(self.matrix, Dense)
        columns, k = self.matrix.columns, self._classes
        if isinstance(self.W, Profiled) and k > 1 and xp.on_host(columns):
            return self.W.gram_of_all(columns)
        classes: Any = np.tile(np.arange(k), len(columns))
        return self.W.gram(xp.repeat(columns, k, 0) if k > 1 else columns, classes)

    def take(self, columns: Array) -> tuple[Gram, Array]:
        assert isinstance(self.matrix, Dense)
        taken, classes = self.matrix.columns[columns // self._classes], columns % self._classes
        factor = taken[:, :, None] * (classes[:, None, None] == jnp.arange(self._classes))
        return Gram(self.W.gram(taken, classes)), factor.reshape(len(columns), -1)

    def spread(self, stack: Array) -> Array:
        return each(self._back, stack.reshape(len(stack), -1, self._classes))

    @property
    def working_rank(self) -> int:
        """0 too if the factor that `take` makes could crowd the memory."""
        if not isinstance(self.matrix, Dense):
            return 0
        h, size = self.W.diagonal, min(len(self.matrix.columns) * self._classes / 2.5, 4096)
        return h.size * (batch_size(h.size * size, h) > 1)

    def _back(self, eta: Array) -> Array:
        return self.matrix.transposed_times(self.W.times(eta)).ravel()


class _Rows(NamedTuple):
    residual: Float[Array, "n k"]  # The gradient in the predictors, after `shift`.
    shift: Float[Array, " k"]  # The best move of the intercept alone.
    W: RowCurvature


class LinearLoss(Smooth):
    """w is the coefficients flattened, with each column's classes side by side."""

    matrix: DesignMatrix
    response: Response
    intercept: bool = static()

    @classmethod
    def of(cls, posed: Posed) -> "LinearLoss":
        response = posed.response
        start = response.at_start()
        slope = posed.matrix.transposed_times(start.gradient).ravel()
        scale = xp.outer(posed.variances, start.curvature.diagonal.sum(0)).ravel()
        sizes = response.size(start), slope, xp.where(scale > 0, scale, 1), response.unit(start)
        return cls(*sizes, xp.zeros_like(response.level), posed.matrix, response, posed.intercept)

    def predictors(self, w: Array, free: Array) -> Array:
        return self.matrix.times(w.reshape(-1, len(free))) + free

    def value(self, eta: Array, free: Array) -> Array:
        return self.response.value(eta)

    def near(self, eta: Array, free: Array, damping: Array) -> Local:
        slopes = self.response.slopes(eta, damping)
        return self._local(slopes, slopes.pearson())

    def _local(self, slopes: Slopes, pearson: Array) -> Local:
        (residual, W), total = slopes, slopes.gradient.sum(0)
        shift = xp.zeros_like(total)
        if self.intercept:
            W = Profiled.of(W)
            shift = -dot(W.inverse, total)
            residual = residual + W.whole.times(shift)
        gradient = self.matrix.transposed_times(residual).ravel()
        return Local(gradient, pearson, -dot(shift, total) / 2, _Rows(residual, shift, W))

    def model(self, local: Local, w: Array) -> Quadratic:
        matrix = self._hessian(Weighted(self.matrix, local.details.W))
        if isinstance(matrix, Gram):
            scale = xp.diag(matrix.H)
        else:
            scale = self.matrix.squares_times(local.details.W.diagonal).ravel()
        return self.about(SquaredLoss(self.at_zero, self.slope, scale, matrix), local, w)

    def completed(self, local: Local, move: Array) -> tuple[Array, Array]:
        _, shift, W = local.details
        change = self.matrix.times(move.reshape(-1, len(shift)))
        shift = shift - W.best_shift(change) if self.intercept else shift
        return shift, change + shift

    @property
    def workspace(self) -> int:
        (n, k), q = self.response.offset.shape, len(self.slope)
        return 30 * (n * k + q) + 4 * q * (n + q) * (q <= SMALL)

    def _hessian(self, weighted: Weighted) -> DesignMatrix:
        is_small = isinstance(self.matrix, Dense) and len(self.slope) <= SMALL
        return Gram(weighted.gram()) if is_small else weighted


class HostLoss(LinearLoss):
    """In NumPy, where a working set may have any size, and a Hessian can serve later steps."""

    is_small: bool = static()  # Whether a step is cheap on all the blocks, and not only on a set.
    kept: dict[str, Any] = static(default_factory=dict)

    @classmethod
    def of_same(cls, loss: LinearLoss) -> "HostLoss":
        matrix = Compressed.of(loss.matrix) if isinstance(loss.matrix, Sparse) else loss.matrix
        is_small = len(loss.slope) <= min(SMALL, _THREADED_ENTRIES / len(loss.response.y))
        return cls(**vars(replace(loss, matrix=matrix)), is_small=is_small)

    @property
    def suits_numpy(self) -> bool:
        return True

    @property
    def working_sizes(self) -> tuple[int, ...]:
        is_narrow = isinstance(self.matrix, Dense) and len(self.slope) <= SMALL // 4
        return () if is_narrow else (ANY_SIZE,)

    @property
    def longest_stride(self) -> int:
        return 12 if self.working_sizes else 1

    @property
    def gains_by_threads(self) -> bool:
        return isinstance(self.matrix, Dense) and self.matrix.columns.size > _THREADED_ENTRIES

    def take(self, blocks: Int[np.ndarray, " size"]) -> tuple["HostLoss", Int[np.ndarray, " more"]]:
        """The loss on every class of these blocks' columns, or on all, and which blocks it has."""
        (n, k), matrix = self.response.offset.shape, self.matrix
        columns = np.flatnonzero(np.bincount(blocks // k))
        if isinstance(matrix, Compressed):
            matrix = matrix.with_columns(columns)
            if n * len(columns) <= _FEW_ENTRIES:
                identity = np.eye(len(columns), dtype=self.slope.dtype)
                matrix = Dense(matrix.times(identity).T, matrix.root)
        elif 1.3 * len(columns) * k > len(self.slope) or not self.working_sizes:
            return self, np.arange(len(self.slope))
        else:
            assert isinstance(matrix, Dense)
            matrix = Dense(matrix.columns[columns], matrix.root)
        blocks = (k * columns[:, None] + np.arange(k)).ravel()
        sizes = {"slope": self.slope[blocks], "scale": self.scale[blocks]}
        return replace(self, matrix=matrix, kept={}, **sizes), blocks

    def predictors(self, w: Array, free: Array) -> Array:
        used = np.flatnonzero((w := w.reshape(-1, len(free))).any(1))
        if not isinstance(self.matrix, Dense) or 4 * len(used) > len(w):
            return super().predictors(w, free)
        return dot(self.matrix.columns[used].T, w[used]) + free

    def gradients(self, found: list[Local]) -> Float[np.ndarray, "stack blocks"]:
        """In all the blocks, given what a part found. One pass over the columns serves them all."""
        if len(found[0].gradient) == len(self.slope):
            return np.array([local.gradient for local in found])
        residuals: Any = np.vstack([local.details.residual.T for local in found])
        rough, sizes = self._rough, np.linalg.norm(residuals, axis=1, keepdims=True)
        units = divide(residuals, sizes).astype(rough.root.dtype)
        products = rough.transposed_times(units.T).T.copy()
        if rough is not self.matrix:  # A block that rounding leaves in doubt will want in.
            products += np.copysign(self._doubt, products)
        by_lam = (products * sizes).reshape(len(found), -1, products.shape[1]).swapaxes(1, 2)
        return by_lam.reshape(len(found), -1)

    @cached_property
    def _doubt(self) -> Float[Array, " p"]:
        """Well above the rounding of each rough column's product with a unit vector."""
        return 2e-6 * np.sqrt(np.vecdot(self._rough.columns, self._rough.columns))

    @cached_property
    def _rough(self) -> Any:
        """The columns in float32, for work that only steers, if that is worth a copy."""
        is_dear = isinstance(self.matrix, Dense) and self.matrix.columns.size > _ROUGH_ENTRIES
        is_safe = (abs(np.log10(self.scale)) < 15).all()
        return jax.tree.map(_in_float32, self.matrix) if is_dear and is_safe else self.matrix

    def pivoted(
        self, local: Local, w: Array, penalty: Penalty, lam: Array, most: int, is_stalled: bool
    ) -> tuple[Point | None, int]:
        """Settle this step's Hessian. Then the model's minimiser, if pivoting finds it."""
        W, (n, k), pivots = local.details.W, self.response.offset.shape, isinstance(penalty, Net)
        largest = min(max(2.5 * n / k, _LARGEST_GRAM if pivots else 2 * SMALL), 2 * _LARGEST_GRAM)
        if not isinstance(self.matrix, Dense) or len(w) > largest:
            return None, 0
        self._keep_hessian(W, afresh=is_stalled)
        if is_stalled or not pivots:
            return None, 0
        sizes = penalty.thresholds(lam), penalty.ridge(lam)
        return self.kept["pivoting"].minimise(w, local.gradient, *sizes, most)

    def _keep_hessian(self, W: RowCurvature, afresh: bool) -> None:
        """It only steers. So a dear one is made in float32, and is kept while W grows evenly."""
        h, kept, q = W.diagonal, self.kept, len(self.slope)
        cost = min(len(h) * q**2 / _DEAR_WORK, 1)
        allowed = max(_LEAST_DRIFT, _MOST_DRIFT * cost * (not self.is_small))
        growth = divide(h.sum(), kept["W"].diagonal.sum()) if kept and not afresh else 0
        if growth and abs(h - growth * kept["W"].diagonal).sum() < allowed * h.sum():
            if abs(growth / kept["pivoting"].growth - 1) > allowed / 20:
                kept["pivoting"].growth = growth
            return
        H: Any = np.full((1, 1), np.nan)
        if cost > 0.3 and not afresh and self._rough is not self.matrix:
            H = np.asarray(Weighted(self._rough, jax.tree.map(_in_float32, W)).gram(), h.dtype)
            H.flat[:: q + 1] *= 1 + 30 * np.finfo(np.float32).eps  # To outweigh the rounding.
        H = H if np.isfinite(H.trace()) else Weighted(self.matrix, W).gram()
        kept.update(W=W, pivoting=Pivoting(np.asarray(H)))

    def as_foreseen(
        self,
        before: Local,
        end: Point,
        move: Array,
        change: Array,
        eta: Array,
        damping: Array,
        room: Array,
    ) -> Local:
        """`near`, but with the residual that the last step's model foresaw, if it is near enough.

        That is a better dual point than the true one: the model's minimiser, `end`, makes it
        feasible.
        """
        (residual, shift, W), slopes = before.details, self.response.slopes(eta, damping)
        W, growth = (self.kept["W"], self.kept["pivoting"].growth) if self.kept else (W, 1)
        response, bend, excess = W.times(change), slopes.curvature.diagonal, 1
        miss = (foreseen := residual + growth * response) - slopes.gradient
        if isinstance(W, AmongRisks):  # Its diagonal overstates it, as the risks draw apart.
            spread = change - divide((bend * change).sum(), bend.sum())
            excess = max(1, divide((W.diagonal * spread**2).sum(), (change * response).sum()))
        pearson, misfit = slopes.pearson(), excess * slopes.pearson(miss)
        if self.response.family._is_location or not misfit < room:
            return self._local(slopes, pearson)
        # χ² bounds the gap only while no row's residual moves by more than its curvature.
        doubt = self._doubt_of_model(end.w, move)
        if doubt < room / 2 and (abs(2 * miss) <= bend).all():  # Its gradient saves a pass.
            W = Profiled.of(slopes.curvature) if self.intercept else slopes.curvature
            rows = _Rows(foreseen, 0 * shift, W)
            return Local(end.gradient, pearson, 0 * misfit, rows, misfit + doubt)
        miss *= np.fmin(1, bend / abs(2 * miss)).min(1, keepdims=True)
        local = self._local(Slopes(slopes.gradient + miss, slopes.curvature), pearson)
        misfit = excess * slopes.pearson(local.details.residual - slopes.gradient)
        return local._replace(free_gain=0 * misfit, misfit=misfit)

    def _doubt_of_model(self, w: Array, move: Array) -> Any:
        """What the kept Hessian's rounding may add to the gap."""
        if not self.kept:
            return np.inf
        norms, growth = self.kept["pivoting"].norms, self.kept["pivoting"].growth
        return 1e-5 * growth * ((scaled := norms * move) @ scaled) ** 0.5 * (norms @ abs(w))

    def _hessian(self, weighted: Weighted) -> DesignMatrix:
        if not self.kept:
            return weighted
        H, growth = self.kept["pivoting"].H, self.kept["pivoting"].growth
        return Gram(H if growth == 1 else growth * H)


def _in_float32(part: Any) -> Any:
    return part.astype(np.float32, copy=False) if part.dtype.kind == "f" else part
