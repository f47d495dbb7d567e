"""A family's loss as a function of a linear model's coefficients."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ..._core import xp
from ..._core.control import each
from ..._core.frozen import static
from ..._core.linalg import divide, dot
from ..._solvers.curvature import Profiled, RowCurvature
from ..._solvers.problem import ANY_SIZE, SMALL, Quadratic
from ..._solvers.proximal_newton import Local, Smooth
from ..._solvers.response import Response
from .matrices import Compressed, Dense, DesignMatrix, Gram, Sparse
from .posed import Posed
from .problem import SquaredLoss

_LARGEST_GRAM = 2500  # Past this, products with the columns cost less than forming it.
_FEW_ENTRIES = 2**21  # So few columns of a sparse matrix are quicker to work with when dense.
_THREADED_ENTRIES = 1e6  # With fewer, starting BLAS's threads costs more than they save.
_ROOM = 1.4  # A dear working set is larger by this, so that its Hessian serves several lams.
# Of the rows' curvatures: how far a cheap Hessian may lag, and the dearest.
_LEAST_DRIFT, _MOST_DRIFT = 0.01, 0.4
_DEAR_WORK = 3e7  # In products: about as long as the rest of a Newton step takes.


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
        return self.matrix.working_rank * self._classes

    def _back(self, eta: Array) -> Array:
        return self.matrix.transposed_times(self.W.times(eta)).ravel()


class _Rows(NamedTuple):
    residual: Float[Array, "n k"]  # The gradient in the predictors, after `shift`.
    shift: Float[Array, " k"]  # The best move of the intercept alone.
    W: Profiled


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
        W, total = Profiled.of(slopes.curvature, self.intercept), slopes.gradient.sum(0)
        shift = -dot(W.inverse, total)
        residual = slopes.gradient + W.of_shift(shift)
        gradient = self.matrix.transposed_times(residual).ravel()
        return Local(gradient, slopes.pearson(), -dot(shift, total) / 2, _Rows(residual, shift, W))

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
        shift = shift - W.best_shift(change)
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

    kept: dict[str, Any] = static(default_factory=dict)

    @classmethod
    def of_same(cls, loss: LinearLoss) -> "HostLoss":
        matrix = Compressed.of(loss.matrix) if isinstance(loss.matrix, Sparse) else loss.matrix
        return cls(**vars(replace(loss, matrix=matrix)))

    @property
    def suits_numpy(self) -> bool:
        return True

    @property
    def working_sizes(self) -> tuple[int, ...]:
        is_narrow = isinstance(self.matrix, Dense) and len(self.slope) <= SMALL // 4
        return () if is_narrow else (ANY_SIZE,)

    @property
    def gains_by_threads(self) -> bool:
        return isinstance(self.matrix, Dense) and self.matrix.columns.size > _THREADED_ENTRIES

    def take(self, blocks: Int[np.ndarray, " size"]) -> tuple["HostLoss", Int[np.ndarray, " more"]]:
        """The loss on every class of these blocks' columns, or on all, and which blocks it has."""
        (n, k), matrix = self.response.offset.shape, self.matrix
        columns = np.unique(blocks // k)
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

    def room_for(self, blocks: int) -> int:
        return int(_ROOM * blocks) if self._is_dear(blocks) else blocks

    def _is_dear(self, blocks: int) -> bool:
        """Whether the Hessian of so many costs more than a few steps with an older one."""
        n = len(self.response.share)
        # With few rows for each column it is so ill conditioned that an older one misleads.
        return isinstance(self.matrix, Dense) and n * blocks**2 > _DEAR_WORK and n > 4 * blocks

    def gradient(self, local: Local) -> Array:
        """In all the blocks, given what a part found."""
        return self.matrix.transposed_times(local.details.residual).ravel()

    def _hessian(self, weighted: Weighted) -> DesignMatrix:
        """The larger it is, the further the rows' curvatures may drift before it is made again."""
        h, q = weighted.W.diagonal, len(self.slope)
        if not isinstance(self.matrix, Dense) or q > _LARGEST_GRAM:
            return weighted
        allowed = min(len(h) * q**2 / _DEAR_WORK / 20, _MOST_DRIFT) if self._is_dear(q) else 0
        growth = divide(h.sum(), self.kept["h"].sum()) if self.kept else 0
        if growth and abs(h - growth * self.kept["h"]).sum() < (allowed + _LEAST_DRIFT) * h.sum():
            return Gram(growth * self.kept["H"])
        self.kept.update(h=h, H=weighted.gram())
        return Gram(self.kept["H"])
