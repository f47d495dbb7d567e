"""The last fit, on all the rows, with its residuals on rows left out.

A long table gets a sketch for its broad shape, blended with exact fits to patches of neighbours.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from ..._core.errors import FitWarning, InputError
from ..._core.status import Status
from ..._core.threads import in_threads, one_blas_thread
from ..._core.types import SketchLike
from ..._parts import kernels
from ..._parts.tabular import Tabular
from .conditioning import Clustered, Conditioned, exactly, sketched
from .expansion import Expansion, Patched, for_new_rows
from .partition import Partition
from .rows import UsableRows, folds_to_test

EXACT_ROWS = 6000  # Their kernel matrix is 0.3 GB, and takes a few seconds to factorise.
PATCH_ROWS = 2048  # A row then costs about as much as it does in the sketch.
_SCORED_ROWS = 5000  # They fix an error to within 1% or 2%.
CENTRES = 1000  # Enough for the broad shape. The detail is the patches'.
_MOST_CENTRES, _SKETCH_WORK = 5000, 1e12  # The second bounds n m², to about half a minute.
_WORTH_PATCHING = 0.005  # Of the squared error. Patches make a model as large as its table.


class Fitted(NamedTuple):
    fits: Expansion | Patched
    residuals: Float[np.ndarray, "scored 2"]  # Each from a fit without its row.


def sketch_size(n: int, patched: bool, broad: int) -> int:
    most = broad if patched else np.clip((_SKETCH_WORK / n) ** 0.5, broad, _MOST_CENTRES)
    return int(min(most, n / 2) // 100 * 100)


@dataclass(frozen=True)
class Fitter:
    kernel: kernels.Kernel
    X: Float[np.ndarray, "n padded"]
    Y: Float[np.ndarray, "n 2"]
    clusters: Int[np.ndarray, " n"] | None
    rows: UsableRows
    sketch: SketchLike | None
    patched: bool
    seed: int

    def fit(self, noise: float) -> tuple[Fitted, Int[np.ndarray, " scored"]]:
        """The fit, with the residuals of the rows that are returned beside it."""
        used, scored = self._among(self.rows.order), self.rows.order[:_SCORED_ROWS]
        routes = self._routes(noise, scored)
        fits = [route(used) for route in routes]
        residuals = np.array([fit.residuals for fit in fits])
        if self.clusters is not None:
            # Each fold is refitted whole, since the rest of a row's cluster would give it away.
            tests = folds_to_test(self.rows.folds[scored], _SCORED_ROWS // 4)
            for test in tests:
                known = used & (self.rows.folds != self.rows.folds[scored][test][0])
                residuals[:, test] = [route(known).residuals[test] for route in routes]
            scored, residuals = scored[tests.any(0)], residuals[:, tests.any(0)]
        if not np.isfinite(residuals).all():
            raise InputError("Kernel ridge failed: raise lam, check the kernel, or use float64.")
        return _blended(*(Fitted(f.fits, r) for f, r in zip(fits, residuals, strict=True))), scored

    def best_noise(self) -> float:
        """n times the lam with the least leave-one-out error."""
        from ..._models.kernel_ridge import kernel_ridge  # Slow to import.

        used, is_unit = self._among(self.rows.order), isinstance(self.kernel, kernels.Stationary)
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            path = kernel_ridge(
                self.X,
                self.Y[:, 0],
                np.geomspace(1, 1e-12, 61) if is_unit else None,
                kernel=self.kernel,
                sketch=self.sketch,
                key=self._key,
                sample_weight=None if used.all() else 1.0 * used,
                leave_one_out=True,
            )
        assert path.left_out is not None
        errors = np.square(np.asarray(path.left_out.predictions) - self.Y[:, 0])[:, used].mean(1)
        if np.isnan(errors := np.where(path.ok, errors, np.nan)).all():
            cause = Status(np.max(path.status) or Status.INACCURATE).message
            raise InputError(f"Kernel ridge failed at every lam: {cause}.")
        return float(used.sum() * np.asarray(path.lam)[np.nanargmin(errors)])

    def _routes(self, noise: float, scored: np.ndarray) -> list[Callable[[np.ndarray], Fitted]]:
        """Each takes a mask of the rows that count."""
        kernel, X, Y, order = self.kernel, self.X, self.Y, self.rows.order

        def overall(counts: np.ndarray) -> Fitted:
            if self.sketch is None:
                fit = exactly(kernel, X[order], Y[order], counts[order], noise)
            else:
                fit = sketched(kernel, X, Y, counts, noise, scored, self.sketch, self._key)
            return Fitted(self._expansion(fit), fit.residuals[: len(scored)])

        if not self.patched:
            return [overall]
        own = kernel.inner if isinstance(kernel, Clustered) else kernel
        assert isinstance(own, Tabular)
        clusters = None if self.clusters is None else self.clusters[order]
        partition, blocks = Partition.of(own, X[order], clusters, PATCH_ROWS)

        def in_patches(counts: np.ndarray) -> Fitted:
            def patch(rows: np.ndarray) -> Conditioned:
                return exactly(kernel, X[rows], Y[rows], counts[rows], noise, PATCH_ROWS)

            with one_blas_thread():
                fits = in_threads([partial(patch, order[block]) for block in blocks])
            residuals = np.vstack([fit.residuals for fit in fits])[np.argsort(np.hstack(blocks))]
            patches = tuple(map(self._expansion, fits))
            return Fitted(
                Patched(patches[0].times(0), partition, patches), residuals[: len(scored)]
            )

        return [overall, in_patches]

    def _expansion(self, fit: Conditioned) -> Expansion:
        return for_new_rows(self.kernel, *fit[:3])

    def _among(self, rows: np.ndarray) -> Bool[np.ndarray, " n"]:
        return np.isin(np.arange(len(self.X)), rows)

    @property
    def _key(self) -> jax.Array:
        return jax.random.key(self.seed % 2**32)


def _blended(overall: Fitted, local: Fitted | None = None) -> Fitted:
    """The mixture with the least held-out error."""
    if local is None:
        return overall
    assert isinstance(overall.fits, Expansion) and isinstance(local.fits, Patched)
    first, gap = overall.residuals, local.residuals - overall.residuals
    share = float(np.clip(-first[:, 1] @ gap[:, 1] / max(gap[:, 1] @ gap[:, 1], 1e-30), 0, 1))
    residuals = first + share * gap
    if np.sum(residuals[:, 1] ** 2) > (1 - _WORTH_PATCHING) * np.sum(first[:, 1] ** 2):
        return overall
    patches = tuple(patch.times(share) for patch in local.fits.patches)
    return Fitted(Patched(overall.fits.times(1 - share), local.fits.partition, patches), residuals)
