"""Choose lam by the error on folds that the fit did not see."""

import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from .._core.checks import as_count, as_labels, is_traced
from .._core.device import compiled
from .._core.errors import FitWarning, InputError
from .._core.grid import LamLike
from .._core.linalg import divide
from .._core.types import Labels
from .._core.weights import shares
from .._models.shortcuts import Model, Summary
from .errors import HeldOutTuning, squared_errors, summary
from .result import report
from .trial import Trial, as_grid, as_trial, tuning_key


class CrossValidation(HeldOutTuning):
    folds: Int[Array, " n"]  # Each row's fold, counted from 0 in the sorted order of the labels.
    fold_scores: Float[Array, "grid folds"]


def cross_validate(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    folds: int | Labels = 5,
    key: PRNGKeyArray | None = None,
    **options: Any,
) -> CrossValidation:
    """Score each lam by its mean squared error on held-out folds.

    Whatever the model learns from X, such as scales, knots and medians, it learns from each fold's
    training rows. `score_se` is the standard error over the folds.

    Args:
        model: A function `(X, y, lam)` that takes a grid. It gets `options` too.
        lam: A grid, or None for the model's default grid on all rows.
        folds: A number of random folds, or a label for each row. Rows with one label are held out
            together: use a subject's name for repeated measures, or a period for a time series.
        key: Decides the folds and the model's sketches. By default `jax.random.key(0)`.
    """
    trial = as_trial(model, X, y, options, min_rows=2)
    for_path, for_rows, for_folds = jax.random.split(tuning_key(key), 3)
    order, sizes = _arrange(folds, len(trial.X), for_rows)
    lam = as_grid(lam, trial)
    if not is_traced(order) and (whole := trial.summary(lam)):
        path = trial.model(whole, trial.y, lam, **trial.keywords(for_path, trial.sample_weight))
        predictions, ok = _predict_from_summary(trial, whole, path.lam, order, sizes, for_folds)
    else:
        path = trial.fit(lam, for_path)
        predictions, ok = _predict_by_refits(trial, path.lam, order, sizes, for_folds)
    fields = _judge(trial, path.lam, predictions, ok & path.ok, order, sizes)
    result = CrossValidation(path=path, **fields)
    report(result)
    return result


def _arrange(
    folds: int | Labels, n: int, key: PRNGKeyArray
) -> tuple[Int[Array, " n"], tuple[int, ...]]:
    """The rows, one fold after another, and the size of each fold."""
    if np.ndim(folds) == 0:
        if (count := as_count(folds, "folds", least=2)) > n:
            raise InputError(f"folds is {count} but X has {n} rows; choose at most {n}.")
        sizes = np.bincount(np.arange(n) % count)
        return jax.random.permutation(key, jnp.arange(n, dtype=jnp.int32)), tuple(sizes.tolist())
    labels = as_labels(folds, "folds", n, "row")
    if labels.max() == 0:
        raise InputError("folds needs at least two different labels.")
    return jnp.asarray(np.argsort(labels, kind="stable")), tuple(np.bincount(labels).tolist())


def _predict_from_summary(
    trial: Trial,
    whole: Summary,
    lam: Array,
    order: Array,
    sizes: tuple[int, ...],
    key: PRNGKeyArray,
) -> tuple[Float[np.ndarray, "n grid *targets"], Bool[np.ndarray, " grid"]]:
    """Every fold runs the program of the fit on all rows, and none reads its training rows."""
    predictions, ok = np.zeros((len(order), len(lam), *trial.y.shape[1:])), np.ones(len(lam), bool)
    for rows in np.split(np.asarray(order), np.cumsum(sizes)[:-1]):
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            if rest := whole.without(rows):
                fit = trial.model(rest, trial.y, lam, **trial.keywords(key, trial.sample_weight))
            else:
                fit = trial.fit(lam, key, jnp.asarray(np.setdiff1d(order, rows)))
        predictions[rows] = np.asarray(fit.predict(np.asarray(trial.X)[rows])).swapaxes(0, 1)
        ok &= np.asarray(fit.ok)
    return predictions, ok


@compiled
def _predict_by_refits(
    trial: Trial, lam: Array, order: Array, sizes: tuple[int, ...], key: PRNGKeyArray
) -> tuple[Float[Array, "n grid *targets"], Bool[Array, " grid"]]:
    n, size, ok = len(order), np.array(sizes), jnp.ones(len(lam), bool)
    start, keys = np.cumsum(size) - size, jax.random.split(key, len(size))
    predictions = jnp.zeros((n, len(lam), *trial.y.shape[1:]), trial.X.dtype)
    # Folds of unequal size share a program if rows of weight 0 can pad them.
    padded = trial.shortcuts.ignores_zero_weights(trial.X, trial.options)
    kinds = np.zeros_like(size) if padded else size
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds == kind)
        jobs = jnp.asarray(start[alike]), jnp.asarray(size[alike]), keys[alike]
        held_out = _fold_fitter(trial, lam, order, size[alike].min(), size[alike].max())
        rows, predicted, fitted = trial.map(held_out, jobs)
        predictions = predictions.at[rows].set(predicted.astype(predictions.dtype), mode="drop")
        ok &= fitted.all(0)
    return predictions, ok


@compiled
def _judge(
    trial: Trial, lam: Array, predictions: Any, ok: Array, order: Array, sizes: tuple[int, ...]
) -> dict[str, Array]:
    predictions = predictions.swapaxes(0, 1)
    numbers = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    folds = jnp.zeros(len(order), jnp.int32).at[order].set(numbers)
    share = shares(trial.sample_weight, trial.X)
    errors = share * squared_errors(predictions, trial.y)
    totals, fold_share = (jax.ops.segment_sum(v, folds, len(sizes)) for v in (errors.T, share))
    fold_scores = divide(totals.T, fold_share)
    fields = {"predictions": predictions, "folds": folds, "fold_scores": fold_scores}
    return fields | summary(lam, fold_scores, fold_share, ok)


def _fold_fitter(
    trial: Trial, lam: Array, order: Array, smallest: int, largest: int
) -> Callable[[Any], tuple[Array, Array, Array]]:
    def held_out(job: tuple[Array, Array, PRNGKeyArray]) -> tuple[Array, Array, Array]:
        start, size, key = job
        rows, inside = jnp.roll(order, -start), jnp.arange(len(order)) < size
        present = None if smallest == largest else ~inside[smallest:]
        fit = trial.fit(lam, key, rows[smallest:], present)
        predicted = fit.predict(trial.X[rows[:largest]]).swapaxes(0, 1)
        return jnp.where(inside, rows, len(order))[:largest], predicted, fit.ok

    return held_out
