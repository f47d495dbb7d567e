"""A kernel ridge predictor that makes its own choices."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from .._core.checks import as_count, as_positive
from .._core.errors import FitWarning, InputError
from .._core.precision import computing_in
from .._core.status import Status
from .._core.text import Notices
from .._models.kernel_ridge import kernel_ridge_left_out
from .._parts import kernels, sketches
from .._tables.encode import Table, encode
from . import uncertainty
from .expansion import Expansion
from .metric import SHAPES, Metric, MetricLearner, Warp
from .progress import stages
from .regressor import Regressor

_LEARNING_ROWS, _EXACT_ROWS, _SCORED_ROWS = 2000, 4000, 10_000
_LARGEST_SKETCH, _SKETCH_WORK = 5000, 1e12  # The second bounds n m².


def regress(
    X: Any,
    y: Any,
    seed: int = 0,
    *,
    kernel: Any = None,
    sketch: Any = "auto",
    lam: float | None = None,
    categorical: Sequence[str] | str = (),
    date_format: str | None = None,
    dtype: str = "float64",
    progress: bool = False,
) -> Regressor:
    """Fit kernel ridge to a table, choosing the kernel, lam and the sketch. Not for use in jit.

    Args:
        X: A data frame or an array. Columns may hold numbers, text, dates and empty cells.
        y: The target, or the name of its column in X.
        kernel: Acts on the standardised columns. By default it is learned by marginal likelihood.
        sketch: "auto" is none up to 4,000 rows, and sampled centres past that. None is no sketch.
        lam: By default, the one with the least leave-one-out error.
        categorical: Columns whose cells are codes, however they look.
        date_format: How to read dates that are ambiguous, such as "%d/%m/%Y".
        dtype: "float32" is for GPUs that are slow at float64. JAX's x64 setting has no effect.
        progress: Show a bar in a terminal or notebook.
    """
    seed, notices = as_count(seed, "seed", least=0), Notices()
    with computing_in(dtype):
        table = encode(X, y, categorical, date_format, notices)
    options = {"kernel": kernel, "sketch": sketch, "lam": lam, "progress": progress}
    return regress_table(table, notices, seed=seed, dtype=dtype, **options)


def regress_table(
    table: Table,
    notices: Notices,
    *,
    seed: int,
    dtype: str,
    kernel: Any = None,
    sketch: Any = "auto",
    lam: float | None = None,
    progress: bool = False,
) -> Regressor:
    n, rng = len(table.y), np.random.default_rng(seed)
    common: dict[str, Any] = {"_schema": table.schema, "rows": n, "dtype": dtype}
    if not (table.y.any() and table.variables):
        spread = float(table.y.std(ddof=1))
        return Regressor.constant(spread * (1 + 1 / n) ** 0.5, tuple(notices), **common)
    with computing_in(dtype), stages("Learning the kernel", progress) as begin:
        if lam is not None:
            lam = float(as_positive(lam, "lam", float))
        order = rng.permutation(n)
        anchors, others = np.sort(order[:_LEARNING_ROWS]), np.sort(order[_LEARNING_ROWS:])
        # A long table has rows to spare for testing. A short one relearns its kernel without them.
        spare = len(others) >= 400
        if kernel is None:
            metric, tested = _learn(table, anchors, None if spare else rng)
        else:
            kernel, tested = kernels.as_kernel(kernel, table.X), None  # pyright: ignore[reportArgumentType]
            metric = Metric(Warp.identity(table.X.shape[1]), kernel, np.nan, None)

        begin("Fitting")
        Z = metric.warp(table.X)
        if isinstance(sketch, str) and sketch == "auto":
            sketch = _sketch(n, metric, Z[anchors], table.y[anchors])
        scored = rng.choice(others, min(len(others), _SCORED_ROWS), replace=False)
        scored = np.r_[anchors, scored]
        fit, residuals = _fit(Z, table.y, metric.kernel, sketch, lam, scored, seed)

        begin("Measuring the error")
        noise = metric.noise if kernel is None else n * float(fit.lam)
        noise = max(noise, 1e-9 if dtype == "float64" else 1e-4)
        own = Z[anchors], table.y[anchors], np.asarray(noise)
        _, doubt, scale = jax.device_get(uncertainty.left_out(metric.kernel, *own))
        if spare:
            at = Z[scored[len(anchors) :]]
            doubt = np.asarray(uncertainty.unexplained(metric.kernel, own[0], own[2], at)[0])
            tested = _Tested(residuals[len(anchors) :], doubt, noise)
        tested = tested or _Tested(residuals[: len(anchors)], doubt, noise)
        floor, gain = uncertainty.calibrate(*tested, free=spare)

        f = Expansion(metric.warp, metric.kernel, fit.centres, fit.alpha, float(fit.intercept))
        importance, interactions = f.effects(
            table.X[anchors[:: -(-len(anchors) // 500)]], table.owners
        )
    if n > _LEARNING_ROWS and kernel is None:
        notices.add(
            f"The kernel was learned on {_LEARNING_ROWS:,} of the {n:,} rows; the fit uses all."
        )
    return Regressor(
        **common,
        importance=table.schema.over_all_columns(importance),
        lengthscales=table.schema.over_all_columns(metric.lengthscales, np.nan),
        interactions=table.schema.named_pairs(interactions),
        held_out_rmse=table.schema.target.sd * float(np.sqrt(np.mean(tested.residuals**2))),
        held_out_rows=len(tested.residuals),
        choices=_choices(metric, sketch, float(fit.lam)),
        notices=tuple(notices),
        _f=f,
        _spread=uncertainty.Spread(Z[anchors], noise, floor, gain, float(scale)),
    )


class _Tested(NamedTuple):
    """Errors on rows that played no part in learning the kernel."""

    residuals: Float[np.ndarray, " rows"]
    doubt: Float[np.ndarray, " rows"]
    noise: float


def _learn(
    table: Table, rows: np.ndarray, rng: np.random.Generator | None
) -> tuple[Metric, _Tested | None]:
    X, y = table.X[rows], table.y[rows]
    learner, residuals, doubts = MetricLearner(X, y, table.owners), [], []
    for test in () if rng is None else uncertainty.folds_to_test(rng.permutation(len(y)) % 5):
        metric = learner.learn(~test)
        on_all = metric.kernel, metric.warp(X), y, np.asarray(metric.noise)
        residual, doubt, _ = jax.device_get(uncertainty.left_out(*on_all))
        residuals.append(residual[test])
        doubts.append(doubt[test] / metric.noise)
    metric = learner.learn(np.ones(len(y), bool), warm=True)
    if rng is None:
        return metric, None
    return metric, _Tested(np.hstack(residuals), metric.noise * np.hstack(doubts), metric.noise)


def _sketch(n: int, metric: Metric, Z: np.ndarray, y: np.ndarray) -> Any:
    """Enough centres for the detail that the sample shows, as far as the work allows."""
    if n <= _EXACT_ROWS:
        return None
    m = min(_LARGEST_SKETCH, max(1000, (_SKETCH_WORK / n) ** 0.5), n / 2)
    if metric.lengthscales is not None:
        doubt = np.asarray(uncertainty.left_out(metric.kernel, Z, y, np.asarray(metric.noise))[1])
        dimension = np.sum(doubt / (doubt + metric.noise))
        m = min(m, max(500, 3 * dimension * (n / len(y)) ** 0.5))
    return sketches.Subsample(int(m // 100 * 100))


def _fit(
    Z: np.ndarray, y: np.ndarray, kernel: Any, sketch: Any, lam: Any, scored: np.ndarray, seed: int
) -> tuple[Any, Float[np.ndarray, " scored"]]:
    """The fit at the best lam, and its leave-one-out residuals."""
    options = {"kernel": kernel, "sketch": sketch, "key": jax.random.key(seed % 2**32)}
    grid = None if lam is None else [lam]
    if lam is None and isinstance(kernel, kernels.Stationary):
        grid = np.geomspace(1, 1e-12, 61)
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        path, left_out = jax.device_get(kernel_ridge_left_out(Z, y, grid, scored, **options))
    residuals = left_out.residuals[..., 0].astype(float)
    errors = np.where(path.ok, np.square(residuals).mean(0), np.nan)
    if np.isnan(errors).all():
        cause = Status(path.status.max() or Status.INACCURATE).message
        raise InputError(f"Kernel ridge failed at every lam: {cause}.")
    best = int(np.nanargmin(errors))
    return path.map_grid(lambda part: part[best]), residuals[:, best]


def _choices(metric: Metric, sketch: Any, lam: float) -> dict[str, Any]:
    kernel = "given"
    if metric.lengthscales is not None:
        terms = sorted(zip(metric.kernel.shares, SHAPES, strict=True), reverse=True)
        kernel = " + ".join(f"{share:.2f} {shape}" for share, shape in terms if share >= 0.005)
    return {"kernel": kernel, "lam": lam, "sketch": sketches.describe(sketch)}
