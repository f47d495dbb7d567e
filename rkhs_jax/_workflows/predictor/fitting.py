"""The last fit, on all the rows, with each row's latent mean from a fit without it.

A long table gets a sketch for its broad shape, averaged with exact fits to patches of neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.linalg import lapack

from ..._core.dependence import Mask
from ..._core.errors import InputError, quietly
from ..._core.padding import padded_size
from ..._core.status import Status
from ..._core.threads import in_threads, one_blas_thread
from ..._core.types import SketchLike
from ..._models.gaussian_process.fitted import Fitted, Patches, TrainingRows
from ..._models.gaussian_process.observations import Normal
from ..._models.gaussian_process.partition import Partition
from ..._models.gaussian_process.process import GaussianProcess
from ..._models.gaussian_process.task import filled_up
from ..._parts import kernels, sketches
from ..._parts.families import GAUSSIAN
from ..._parts.tabular import Tabular
from ..._tables.table import MIN_ROWS
from .data import Dataset, Hyperparameters
from .rows import KEPT_ROWS, SAMPLE_ROWS, UsableRows

EXACT_ROWS = 6000  # Their kernel matrix is 0.3 GB, and takes a few seconds to factorise.
CENTRES = 1000  # Enough for the broad shape. The detail is the patches'.
SHARES = np.linspace(0, 1, 11)  # A mixture's loss is nearly flat within a tenth of its best share.
_WORTH_PATCHING = 0.003  # Of the loss. Patches make a model as large as its table.
_TRIAL_PATCHES = 12  # The rows of half of them measure that gain to about 0.1%.


class ScoredFit(NamedTuple):
    process: GaussianProcess
    scores: Float[np.ndarray, "n t"]  # Each row's latent mean, less it, its subject or its future.
    variance: Float[np.ndarray, " t"]  # A typical row's, about its score.
    among: Float[np.ndarray, "n t"]  # Each row's latent mean, without that row alone.


Loss = Callable[[Int[np.ndarray, " rows"], ScoredFit], float]


@dataclass(frozen=True)
class Fitter:
    data: Dataset
    rows: UsableRows
    sketch: SketchLike | None
    sketch_name: str | None
    is_patched: bool  # Then `sketch` says only how many centres to choose.
    seed: int

    @classmethod
    def of(
        cls, data: Dataset, rows: UsableRows, sketch: Any, is_learned: bool, seed: int
    ) -> "Fitter":
        """A `sketch` of "auto" is chosen here."""
        n = len(rows.order)
        if not isinstance(sketch, str):
            return cls(data, rows, sketch, sketches.describe(sketch), False, seed)
        if n <= EXACT_ROWS / data.family._width ** (1 / 3):  # Each class has a factor of its own.
            return cls(data, rows, None, None, False, seed)
        # Each sweep passes over the table, so the families that need several get fewer centres.
        m = CENTRES if data.is_numbers else 0.4 * CENTRES
        m = min(m, max(3e8 / n, m / 4, 200))  # Or a million rows would take minutes.
        if not is_learned:  # With no patches, as many as take about half a minute: n m² = 10¹².
            m = np.clip((1e12 / n) ** 0.5, m, 5 * CENTRES)
        m = int(min(m, n / 2) // 100 * 100)
        if is_learned:
            return cls(data, rows, sketches.Pivoted(m), f"Pivoted({m})", True, seed)
        return cls(data, rows, sketches.Rows(rows.order[-m:]), f"Subsample({m})", False, seed)

    @cached_property
    def scored(self) -> Int[np.ndarray, " scored"]:
        """The rows whose scores count, shuffled. A rare event needs many to fix a slope."""
        rows = self.rows.order[: KEPT_ROWS if self.data.is_numbers else 10 * KEPT_ROWS]
        return rows[np.any([test[rows] for _, test in self.splits] or [rows >= 0], axis=0)]

    @cached_property
    def splits(self) -> list[tuple[Mask, Mask]]:
        """Refits, for rows that their subject's other rows or their neighbours would give away."""
        if not (dependence := self.data.dependence):
            return []
        splits = dependence.splits(self.rows.folds)
        tested = np.cumsum([test[self.rows.order[:KEPT_ROWS]].sum() for _, test in splits])
        # However long a stretch of time is, it is one draw of the drift.
        enough = KEPT_ROWS // 8 if dependence.times is None else np.inf
        return splits[: np.searchsorted(tested, enough) + 1]

    def fit(self, model: Hyperparameters, loss: Loss) -> ScoredFit:
        """`loss` is that of some rows' scores, by which the patches get their share."""
        if not self.is_patched:
            return self._held_out(partial(self._overall, model, self.sketch))
        assert isinstance(model.kernel, Tabular)
        data, order = self.data, self.rows.order
        clusters = data.dependence.on_rows(order).clusters
        partition, blocks = Partition.of(model.kernel, data.X[order], clusters, SAMPLE_ROWS)
        blocks = [order[block] for block in blocks]
        # A sample of a patch's size shares its program.
        size = padded_size(SAMPLE_ROWS if data.is_numbers else max(map(len, blocks)))
        of_sketch = partial(self._overall, model, self._pivoted(model, order[-size:]))
        overall = cache(partial(self._held_out, of_sketch))  # It is compiled beside the patches.
        in_patches = partial(
            self._in_patches, model._replace(learns_scale=False), overall, partition
        )

        def best_share(local: ScoredFit, rows: np.ndarray) -> float:
            losses = [loss(rows, _mixed(overall(), local, share)) for share in SHARES]
            best = np.argmin(losses[1:]) + 1
            return SHARES[best] * (losses[best] < (1 - _WORTH_PATCHING) * losses[0])

        if (stride := len(blocks) // _TRIAL_PATCHES) > 2 and not self.splits:
            trial = blocks[stride // 2 :: stride]
            local = in_patches(trial, self._is_used)
            # One patch in a tail may gain much, so both halves must.
            if not all(best_share(local, np.concatenate(trial[half::2])) for half in (0, 1)):
                return overall()
        local = self._held_out(partial(in_patches, blocks))
        if not (share := best_share(local, self.scored)):
            return overall()
        process = _averaged(overall().process, local.process, share)
        return _mixed(overall(), local, share)._replace(process=process)

    def best_noise(self, kernel: kernels.Kernel) -> float:
        """For numbers: n times the lam with the least leave-one-out error."""
        from ..._models.kernel_ridge import kernel_ridge  # Slow to import.

        y, used = self.data.y[:, 0], self._is_used
        weights = used * self.data.weights_of(slice(None))
        lams = np.geomspace(1, 1e-12, 61) if isinstance(kernel, kernels.Stationary) else None
        options: dict[str, Any] = {"kernel": kernel, "sketch": self.sketch, "leave_one_out": True}
        options["key"] = jax.random.key(self.seed % 2**32)
        options["sample_weight"] = None if (weights == 1).all() else weights
        with quietly():
            path = kernel_ridge(self.data.X, y, lams, **options)
        assert path.left_out is not None
        errors = np.square(np.asarray(path.left_out.predictions) - y)[:, used] @ weights[used]
        if np.isnan(errors := np.where(path.ok, errors, np.nan)).all():
            cause = Status(np.max(path.status) or Status.INACCURATE).message
            raise InputError(f"Kernel ridge failed at every lam: {cause}.")
        return float(weights.sum() * np.asarray(path.lam)[np.nanargmin(errors)])

    @cached_property
    def _is_used(self) -> Bool[np.ndarray, " n"]:
        return np.isin(np.arange(len(self.data.X)), self.rows.order)

    def _held_out(self, route: Callable[[np.ndarray], ScoredFit]) -> ScoredFit:
        """`route` fits the rows of a mask."""
        fit = route(self._is_used)
        for fitted, test in self.splits:
            fit.scores[test] = route(self._is_used & fitted).scores[test]
        if not np.isfinite(fit.scores[self.scored]).all():
            raise InputError("The fit failed: raise lam, check the kernel, or use float64.")
        return fit

    def _pivoted(self, model: Hyperparameters, sample: np.ndarray) -> sketches.Rows:
        """The centres, from a sample: each is the row that those before it explain least.

        Random ones would miss the tails.
        """
        assert isinstance(self.sketch, sketches.Pivoted)
        gram = kernels.own_gram(self.data.whole_kernel(model), self.data.X[sample])
        pivots = cast(Any, lapack).dpstrf(np.asarray(gram, float))[1] - 1
        return sketches.Rows(sample[pivots[: self.sketch.m]])

    def _overall(
        self, model: Hyperparameters, sketch: SketchLike | None, counts: Bool[np.ndarray, " n"]
    ) -> ScoredFit:
        # A sketch's row numbers are those of the whole table.
        rows = np.flatnonzero(self._is_used | (sketch is not None))
        process = self.data.fit(model, rows, counts[rows], sketch, self.seed)
        return self._as_fit(process, rows, self.data.left_out(process), counts)

    def _in_patches(
        self,
        model: Hyperparameters,
        of_sketch: Callable[[], ScoredFit],
        partition: Partition,
        rows: list[np.ndarray],
        counts: Bool[np.ndarray, " n"],
    ) -> ScoredFit:
        """The process is the sketch's, but with patches of these rows and their left-out values."""
        # For numbers, the fit of the noise's spread then runs the same program.
        data, blocks = self.data, filled_up(rows, SAMPLE_ROWS * self.data.is_numbers)
        is_real = blocks >= 0
        # A refit may hold out all of a patch, whose rows then keep the sketch's scores.
        is_bare = (counts[blocks] & is_real).sum(1, keepdims=True) < MIN_ROWS
        weights = (counts[blocks] | is_bare) & is_real
        jobs = [partial(data.fit, model, *each) for each in zip(blocks, weights, strict=True)]
        with one_blas_thread():
            sketched, *processes = cast(Any, in_threads)([of_sketch, *jobs])
        overall = sketched.process
        fits: Fitted = jax.tree.map(lambda *parts: np.stack(parts), *(p._fitted for p in processes))
        left_out = np.array(overall._fitted.left_out)
        left_out[:, blocks[is_real]] = np.array(fits.left_out)[:, is_real]
        patches = Patches(partition, fits._replace(left_out=None), np.ones(()))
        fitted = overall._fitted._replace(left_out=Normal(*left_out))
        found = np.stack([*map(data.left_out, processes)], 1)[:, is_real]
        process = replace(overall, _fitted=fitted, _patches=patches)
        fit, bare = self._as_fit(process, blocks[is_real], found, counts), blocks[is_real & is_bare]
        fit.scores[bare] = sketched.scores[bare]
        return fit

    def _as_fit(
        self, process: GaussianProcess, rows: np.ndarray, left_out: np.ndarray, counts: np.ndarray
    ) -> ScoredFit:
        scores = np.zeros((len(counts), left_out.shape[2]))
        scores[rows] = left_out[0]
        variance = np.average(left_out[1], 0, counts[rows] * self.data.weights_of(rows))
        return ScoredFit(process, scores, variance, scores.copy())


def _mixed(overall: ScoredFit, local: ScoredFit, share: float) -> ScoredFit:
    parts = (a + share * (b - a) for a, b in zip(overall[1:], local[1:], strict=True))
    return ScoredFit(overall.process, *parts)


def _averaged(overall: GaussianProcess, local: GaussianProcess, share: float) -> GaussianProcess:
    def times(fitted: Fitted, factor: float) -> Fitted:
        return fitted._replace(alpha=factor * fitted.alpha, intercept=factor * fitted.intercept)

    share, patches = float(share), local._patches
    assert patches is not None
    left_outs = overall._fitted.left_out, local._fitted.left_out
    left_out = jax.tree.map(lambda a, b: a + share * (b - a), *left_outs)
    patches = Patches(patches.partition, times(patches.fits, share), np.asarray(share))
    fitted = times(overall._fitted, 1 - share)._replace(left_out=left_out)
    return replace(overall, _fitted=fitted, _patches=patches)


def of_no_column(width: int, n: int, mean: np.ndarray, variance: float) -> GaussianProcess:
    """The mean of n rows, for a table with no column to use, or with a constant target."""
    one: Any = np.ones(())
    rows = TrainingRows(None, np.full((1, 1), float(n)), one)
    fitted = Fitted(np.zeros((1, width)), 0 * mean[None], mean, rows)
    prior, status = (kernels.Constant(0 * one), variance * one, one), (0 * one).astype(np.int32)
    return GaussianProcess(*prior, np.nan * one, GAUSSIAN, status, fitted, True, ())
