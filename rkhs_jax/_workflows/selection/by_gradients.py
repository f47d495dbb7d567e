"""`select(method="gradient")`: adaptive weights from a pilot fit, then lam by stability."""

import math
from functools import partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from ..._core import grid
from ..._core.checks import as_count
from ..._core.device import routes
from ..._core.errors import InputError, quietly
from ..._core.progress import counting
from ..._core.text import Notices
from ..._core.threads import in_threads
from ..._core.types import SketchLike
from ..._models.fit import reported
from ..._models.gradient_learning import GradientFit, adaptive_gradient_learning
from ..._models.gradient_learning.fit import lam_max_for
from ..._models.gradient_learning.model import as_task
from ..._parts import kernels, sketches
from ..._tables.table import Table
from ..._tuning.stability import fit_halves, judge
from ..._tuning.trial import as_trial
from .study import GradientOptions, Verdict

_FRACTIONS = np.logspace(-0.02, -4, 25)  # Of lam_max: about six to a decade, as each is costly.
_ALL_PAIRS_ROWS, _NEIGHBORS = 2000, 50  # All pairs cost n², which is seconds up to here.
_LARGEST_SKETCH = 50  # Larger ones choose the same columns.
# Half samples see a weak column less often than all rows do, so the published 0.9 misses columns
# far more often than it adds them. Any share from 0.7 to 0.85 does better, and about equally so.
_KAPPA_SHARE = 0.85
_SHUFFLES = 200  # In one call, which is enough for a level of 0.01.


def select_by_gradients(
    table: Table, given: GradientOptions, seed: int, notices: Notices, progress: bool
) -> Verdict:
    level, lam, splits, rng = given.level, given.lam, given.splits, np.random.default_rng(seed)
    X, y = _sampled(table, given.max_rows, rng, notices)
    n, count = len(y), len(table.variables)
    if np.ptp(y) == 0:
        return Verdict(np.zeros(count, bool), n, np.zeros(count))

    # One median serves every half, so that all of them estimate the same thing.
    bandwidth = kernels.median_distance(X)
    options = {
        "kernel": kernels.Gaussian(bandwidth) if given.kernel is None else given.kernel,
        "bandwidth": bandwidth,
        "sketch": _sketch(given.sketch, n, halved=lam is None),
        "neighbors": _neighbors(given.neighbors, n, notices),
    }
    for_fit = _keys(rng, ())
    task = as_task(X, y, key=for_fit, **options)
    choices = {"sketch": sketches.describe(task.sketch), "neighbors": task.neighbors}
    # Summing over `membership` takes encoded columns back to variables.
    membership = table.owners[:, None] == np.arange(count)
    # Only the zeros matter here, and they settle long before the objective does.
    options["tol"] = float(_FRACTIONS.min())

    if lam is not None:
        fit = adaptive_gradient_learning(X, y, lam, key=for_fit, **options)
        importance = np.sqrt(np.square(np.asarray(fit.importance, float)) @ membership)
        return Verdict(importance > 0, n, importance, choices=choices | {"lam": float(lam)})

    trial = as_trial(adaptive_gradient_learning, X, y, options, min_rows=4)
    fractions = grid.as_lam(grid.Fractions(_FRACTIONS), task.X.dtype)
    together = splits if routes().side_by_side else 1
    orders = rng.permuted(np.tile(np.arange(n), (splits // together, together, 1)), axis=2)
    halves = [partial(fit_halves, trial, fractions, o, _keys(rng, (together, 2))) for o in orders]

    def on_all_rows() -> tuple[GradientFit, float]:
        with quietly():  # One notice covers every lam that fails.
            path = trial.fit(fractions, for_fit)
        return path, _independence_p_value(path, y, level, rng)

    with counting("Selecting", len(halves) + 1, progress) as advance:
        (path, p_value), *results = jax.device_get(in_threads([on_all_rows, *halves], advance))
    supports, ok = (np.concatenate(part) for part in zip(*results, strict=True))
    tuning = judge(fractions.values, path, supports @ membership, ok, _KAPPA_SHARE)
    best = int(tuning.best_index)
    if (is_failed := np.isnan(np.asarray(tuning.score))).all():
        reported(path)
        raise InputError("Gradient learning failed at every lam. Check the kernel, or use float64.")
    if failed := is_failed.sum():
        notices.add(
            f"{failed} of {len(_FRACTIONS)} values of lam did not converge and were ignored."
        )

    importance = np.sqrt(np.square(np.asarray(path.importance, float)[best]) @ membership)
    kappa = float(np.asarray(tuning.score)[best])
    choices |= {"lam": float(path.lam[best]), "kappa": kappa, "p_value": float(p_value)}
    if p_value > level:
        notices.add(
            f"No column stands out from what a shuffled target gives (p = {p_value:.2g}), "
            "so none is chosen."
        )
        importance = np.zeros(count)
    elif count > 1 and kappa < 0.4:
        notices.add(
            f"Halves of the rows agree poorly on the columns (kappa {kappa:.2f}), "
            "so read this selection as one of several that would do."
        )
    frequency = np.asarray(tuning.frequency, float)[best]
    return Verdict(importance > 0, n, importance, frequency, choices=choices)


def _independence_p_value(
    fit: GradientFit, y: np.ndarray, level: float, rng: np.random.Generator
) -> float:
    """A permutation test by lam_max, since stability picks some columns even in pure noise.

    The target is ranked first. Otherwise one outlier, shuffled to the centre, can hide any effect.
    """
    ranks, batches = np.asarray(pd.Series(y).rank(), fit.lam.dtype), []
    for batch in range(math.ceil(2 / level / _SHUFFLES)):
        targets = rng.permuted(np.tile(ranks, (_SHUFFLES, 1)), axis=1)
        if batch == 0:
            targets[0] = ranks
        batches.append(np.asarray(lam_max_for(fit, targets)))
    return float(np.mean(np.concatenate(batches) >= batches[0][0]))


def _keys(rng: np.random.Generator, shape: tuple[int, ...]) -> PRNGKeyArray:
    """Drawn on the host, since each new shape of a JAX draw costs a compilation."""
    bits = rng.integers(2**32, size=(*shape, 2), dtype=np.uint32)
    return jax.random.wrap_key_data(jax.device_put(bits), impl="threefry2x32")


def _sampled(
    table: Table, max_rows: int | None, rng: np.random.Generator, notices: Notices
) -> tuple[np.ndarray, np.ndarray]:
    n = len(table.y)
    if max_rows is None or n <= max_rows:
        return table.X, table.y
    notices.add(f"Using a random sample of {max_rows:,} of the {n:,} rows; --max-rows raises this.")
    rows = np.sort(rng.choice(n, max_rows, replace=False))
    return table.X[rows], table.y[rows]


def _sketch(sketch: SketchLike | str | None, n: int, halved: bool) -> SketchLike | str | None:
    if isinstance(sketch, str) and sketch == "auto":
        return sketches.Gaussian(min(math.ceil(2 * n**0.5), _LARGEST_SKETCH, n // 2))
    if halved and isinstance(sketch, sketches.RandomSketch) and sketch.m > n // 2:
        raise InputError(
            f"The sketch size is {sketch.m}, but the table has {n} rows and is fitted in halves; "
            f"choose at most {n // 2}."
        )
    return sketch


def _neighbors(neighbors: int | str | None, n: int, notices: Notices) -> int | None:
    if neighbors == "auto":
        if n <= _ALL_PAIRS_ROWS:
            return None
        notices.add(
            f"The table is long, so each row is paired with its {_NEIGHBORS} nearest neighbours."
        )
        return _NEIGHBORS
    if neighbors is not None and as_count(neighbors, "neighbors") >= n // 2:
        raise InputError(
            f"neighbors is {neighbors}, but the table has {n} rows and is fitted in halves; "
            f"choose at most {n // 2 - 1}."
        )
    return None if neighbors is None else int(neighbors)
