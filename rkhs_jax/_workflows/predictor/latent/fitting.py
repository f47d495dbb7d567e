"""The last fit of the latent processes, with each row's score from a fit without it.

As for numbers, a long table gets a sketch for its broad shape, and exact patches of neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from ...._core.device import require_memory
from ...._core.errors import InputError
from ...._core.programs import compiled
from ...._core.threads import in_threads, one_blas_thread
from ...._core.types import SketchLike
from ...._models.gaussian_process.propagation import (
    Cavities,
    LatentRows,
    Sites,
    exact_cavities,
    first_sites,
    propagate,
)
from ...._parts.kernels import Kernel
from ...._parts.tabular import Tabular
from ..conditioning import Clustered, padded_length, sketched
from ..expansion import Expansion, Patched, for_new_rows
from ..fitting import PATCH_ROWS
from ..learning import least_noise
from ..partition import Partition
from ..rows import UsableRows, folds_to_test
from .targets import Scores

# Wide beside any base rate's error. A flat prior would let a patch of one class run off.
INTERCEPT_VARIANCE = 1.0
_SKETCH_SWEEPS = 8  # Each is a pass over the table, and its many rows soon fix the sites.
_CLUSTERED_ROWS = 1250
_SHARES = np.linspace(0, 1, 6)
_WORTH_PATCHING = 0.002  # Of the loss. Patches make a model as large as its table.


class Process(NamedTuple):
    kernel: Kernel
    amplitude: float
    noise: float  # The variance of a row's own latent effect.


class Scored(NamedTuple):
    fits: Expansion | Patched
    scores: Scores  # Of every row, each from a fit without it.
    variance: Float[np.ndarray, " k"]  # A typical row's, about its score.
    amplitude: float


@dataclass(frozen=True)
class LatentFitter:
    process: Process
    adapts: bool  # Whether the amplitude is still to be found.
    X: Float[np.ndarray, "n padded"]
    targets: LatentRows
    clusters: Int[np.ndarray, " n"] | None
    rows: UsableRows
    sketch: SketchLike | None
    patched: bool
    seed: int

    def fit(
        self, loss: Callable[[Scored, np.ndarray], float]
    ) -> tuple[Scored, Int[np.ndarray, " scored"]]:
        """With the rows whose scores count. `loss` is that of a fit's scores on some rows."""
        scored, folds = self.rows.order, self.rows.folds
        used = np.isin(np.arange(len(self.X)), scored)
        routes = [self._overall, self._in_patches][: 1 + self.patched]
        fits = [route(used) for route in routes]
        if self.clusters is not None:
            # Each fold is refitted whole, since the rest of a row's cluster would give it away.
            tests = folds_to_test(folds[scored], _CLUSTERED_ROWS)
            for test in (scored[each] for each in tests):
                for fit, route in zip(fits, routes, strict=True):
                    fit.scores[test] = route(used & (folds != folds[test[0]])).scores[test]
            scored = scored[tests.any(0)]
        if not all(np.isfinite(fit.scores[scored]).all() for fit in fits):
            raise InputError("The fit failed: raise lam, check the kernel, or use float64.")
        if not self.patched:
            return fits[0], scored
        broad, local = fits
        losses = [loss(_blended(broad, local, share), scored) for share in _SHARES]
        if min(losses) > (1 - _WORTH_PATCHING) * losses[0]:
            return broad, scored
        return _blended(broad, local, float(_SHARES[np.argmin(losses)])), scored

    def _overall(self, counts: Bool[np.ndarray, " n"]) -> Scored:
        if self.sketch is not None:
            return self._by_sketch(counts)
        return self._exactly(
            np.arange(len(counts)), counts, padded_length(len(counts)), self.adapts
        )

    def _in_patches(self, counts: Bool[np.ndarray, " n"]) -> Scored:
        kernel = self.process.kernel
        own = kernel.inner if isinstance(kernel, Clustered) else kernel
        assert isinstance(own, Tabular)
        partition, blocks = Partition.of(own, self.X, self.clusters, PATCH_ROWS)
        with one_blas_thread():
            fits = in_threads(
                [partial(self._exactly, rows, counts, PATCH_ROWS, False) for rows in blocks]
            )
        scores = np.vstack([fit.scores for fit in fits])[np.argsort(np.hstack(blocks))]
        patches: Any = tuple(fit.fits for fit in fits)
        whole, variance = (
            Patched(patches[0].times(0), partition, patches),
            np.mean([fit.variance for fit in fits], 0),
        )
        return Scored(whole, scores, variance, self.process.amplitude)

    def _exactly(self, among: np.ndarray, counts: np.ndarray, length: int, adapts: bool) -> Scored:
        (kernel, amplitude, noise), n, rows = self.process, len(among), np.resize(among, length)
        require_memory(6 * n**2, self.X, f"An exact fit to {n:,} rows", 'Use sketch="auto".')
        K, targets = _gram(kernel, self.X[rows]), jax.tree.map(lambda a: a[:, rows], self.targets)
        last: list[Any] = []

        def condition(sites: Sites, amplitude: Any) -> Cavities:
            scales = np.array([amplitude, noise + least_noise()])
            cavities, alpha = jax.device_get(_conditioned(K, sites, scales))
            last[:] = np.asarray(alpha, float).T, float(amplitude)
            return cavities

        present = counts[rows] & (np.arange(length) < n)
        found = propagate(
            condition, targets, present, self._start(targets), amplitude, adapts=adapts
        )
        alpha, amplitude = last
        fits = for_new_rows(
            kernel, self.X[rows], amplitude * alpha, INTERCEPT_VARIANCE * alpha.sum(0)
        )
        m, v = np.array(found.cavities, float)
        return Scored(fits, m.T[:n], v[:, present].mean(1), amplitude)

    def _by_sketch(self, counts: Bool[np.ndarray, " n"]) -> Scored:
        (kernel, amplitude, noise), every = self.process, np.arange(len(counts))
        assert self.sketch is not None
        given, last = (every, self.sketch, jax.random.key(self.seed % 2**32)), []

        def condition(sites: Sites, amplitude: Any) -> Cavities:
            precisions, z = map(np.asarray, sites)
            precisions = precisions / (1 + noise * precisions)
            fits = [
                sketched(kernel, self.X, y[:, None], w, 1 / amplitude, *given)
                for y, w in zip(z, precisions, strict=True)
            ]
            last[:] = fits, float(amplitude)
            variances = np.array([fit.variances for fit in fits])
            means: Any = z - np.hstack([fit.residuals for fit in fits]).T
            return Cavities(means, amplitude * variances + noise)

        options = {"adapts": self.adapts, "most": _SKETCH_SWEEPS, "tol": 0.1}
        found = propagate(
            condition, self.targets, counts, self._start(self.targets), amplitude, **options
        )
        fits, amplitude = last
        parts = (np.hstack([getattr(fit, name) for fit in fits]) for name in ("alpha", "intercept"))
        m, v = np.array(found.cavities, float)
        fits = for_new_rows(kernel, fits[0].centres, *parts)
        return Scored(fits, m.T, v[:, counts].mean(1), amplitude)

    @staticmethod
    def _start(targets: LatentRows) -> Sites:
        dtype = jax.dtypes.canonicalize_dtype(float)
        return jax.tree.map(lambda part: part.astype(dtype), first_sites(targets))


def _blended(broad: Scored, local: Scored, share: float) -> Scored:
    assert isinstance(broad.fits, Expansion) and isinstance(local.fits, Patched)
    patches = tuple(patch.times(share) for patch in local.fits.patches)
    fits = Patched(broad.fits.times(1 - share), local.fits.partition, patches)
    scores, variance = (a + share * (b - a) for a, b in zip(broad[1:3], local[1:3], strict=True))
    return Scored(fits, scores, variance, broad.amplitude)


@compiled
def _gram(kernel: Kernel, X: Array) -> Array:
    return kernel.unchecked_gram(X, X)


@compiled
def _conditioned(K: Array, sites: Sites, scales: Array) -> tuple[Cavities, Array]:
    identity = jax.numpy.eye(len(K), dtype=K.dtype)
    return exact_cavities(scales[0] * K + INTERCEPT_VARIANCE + scales[1] * identity, sites)
