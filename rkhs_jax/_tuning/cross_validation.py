"""Choose lam by the error on folds that the fit did not see."""

from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from .._core import xp
from .._core.checks import is_traced
from .._core.control import cond, stacked
from .._core.device import require_memory
from .._core.draws import split_in_three
from .._core.errors import quietly
from .._core.frames import warn_if_misaligned
from .._core.grid import LamLike
from .._core.linalg import divide
from .._core.programs import driven, light, placed, reachable
from .._core.progress import counting
from .._core.types import AnyArray, Labels
from .._core.weights import shares
from .._models.named import takes_frames
from .._models.shortcuts import Model, Summary
from .._models.targets import is_gaussian, labels_of
from .._parts.families import Cox, KnownFamily
from .folds import (
    Folds,
    FoldsLike,
    as_dependence,
    as_folds,
    held_out_whole,
    is_count,
    is_splitter,
    split_by,
    starts,
)
from .measures import ScoreLike, Truth, deviances
from .result import HeldOutTuning, summary
from .search import SearchLike, best_of, parameters_of
from .trial import Subset, Trial, as_grid, as_trial, tuning_key


class CrossValidation(HeldOutTuning):
    """The result of `cross_validate`.

    A row that no fold tests has NaN for `predictions`, and one that several test has their mean.

    Attributes:
        folds: The last fold that tests each row, or −1. Labels count from 0, in their sorted order.
        fold_scores: The score of each lam on each fold.
    """

    folds: Int[Array, " n"]
    fold_scores: Float[Array, "grid folds"]


@takes_frames
def cross_validate(
    model: Model,
    X: ArrayLike,
    y: ArrayLike,
    lam: LamLike = None,
    *,
    folds: FoldsLike = 5,
    clusters: Labels | None = None,
    time: Labels | bool | None = None,
    key: PRNGKeyArray | None = None,
    score: ScoreLike = "deviance",
    search: SearchLike | None = None,
    **options: Any,
) -> CrossValidation:
    """Score each lam by its mean deviance on held-out folds: for a Gaussian, the squared error.

    Whatever the model learns from X, such as scales, knots and medians, it learns from each fold's
    training rows. `score_se` is the standard error over the folds.

    Args:
        model: A function `(X, y, lam)` that takes a grid. It gets `options` too.
        lam: A grid, or None for the model's default grid on all rows.
        folds: A number of random folds, stratified by class or event; or a label for each row,
            where rows with one label are held out together; or pairs of row numbers, to fit and to
            test; or a scikit-learn splitter, which gets `groups=` if that has a label for each row.
        clusters: Each row's subject. Whole subjects are then held out.
        time: Each row's time, or True for their order. The later half of the times is then cut into
            `folds` stretches, and each is predicted from the rows before it.
        key: Decides random folds and the model's sketches. By default `jax.random.key(0)`.
        score: "deviance", "mse", "mae", "misclassification", or one less the "auc" or the
            "concordance"; or a function of a fold's `(y, predictions)`, for which less is better.
            That gets `sample_weight` too, if it takes one.
        search: Names with lists of values, such as `{"l1_ratio": [0.1, 0.5, 1]}`. Each name is an
            option of the model, or an argument of its kernel, basis, penalty or sketch, as
            `lengthscale` is. lam is tuned at every combination, on the same folds, and the result
            is that of the `best_setting`. Not for use under jit.
    """
    if "score" in parameters_of(model) and score != "deviance":
        options, score = options | {"score": score}, "deviance"  # It is the model's own option.
    if dependence := as_dependence(clusters, time, (*np.shape(y), 0)[0]):
        folds = held_out_whole(folds, dependence)
        if clusters is not None and "clusters" in parameters_of(model):  # For its standard errors.
            options |= {"clusters": clusters}
    elif is_splitter(folds):
        # group_lasso has groups of its own, which label the columns.
        for_model = "groups" in parameters_of(model) or not callable(model)
        by_row = not for_model and np.shape(options.get("groups", ())) == np.shape(y)[:1]
        groups = options.pop("groups") if by_row else None
        warn_if_misaligned(X, groups=groups)
        rows = np.empty((np.shape(y)[0], 1))
        folds = split_by(folds, rows if is_traced(X) else X, None if is_traced(y) else y, groups)

    def tune(options: dict[str, Any]) -> CrossValidation:
        return _tune(as_trial(model, X, y, options, min_rows=2), lam, folds, key, score)

    return best_of(tune, model, options, search)


def _tune(
    trial: Trial, lam: LamLike, folds: FoldsLike, key: PRNGKeyArray | None, score: ScoreLike
) -> CrossValidation:
    for_path, for_rows, for_folds = split_in_three(tuning_key(key))
    splits, lam = as_folds(folds, len(trial.y), for_rows), as_grid(lam, trial)
    whole = trial.summary(lam) if splits.fitted is None and not is_traced(splits) else None
    keywords = trial.keywords(for_path, trial.sample_weight)
    path = trial.model(whole, trial.y, lam, **keywords) if whole else trial.fit(lam, for_path)
    predictions = len(splits.tested) * len(path.lam) * trial.predictors_per_row
    job = f"Cross-validation with {predictions:,} predictions"
    require_memory(2 * trial.X.size, trial.y, job, results=predictions)
    truth = trial.truth(path, score)
    family = truth.family
    if is_count(folds) and (labels := labels_of(family, truth.target)) is not None:
        splits = splits.stratified(labels)
    if whole:
        eta, ok = _predict_from_summary(trial, whole, path.lam, splits, for_folds)
    else:
        shape = trial.y.shape[1:] if is_gaussian(family) else (family._width,)[: family._width > 1]
        eta, ok = _predict_by_refits(trial, path.lam, splits, for_folds, shape)
    judge = light(_judge, anywhere=truth.measure.is_own)
    fields = placed(judge(truth, path.lam, eta, ok, path.ok, splits), like=trial.y)
    return CrossValidation(path=path, measure=truth.measure.name, search=None, **fields)


def _predict_from_summary(
    trial: Trial, whole: Summary, lam: Array, folds: Folds, key: PRNGKeyArray
) -> tuple[Float[np.ndarray, "tests grid *targets"], Bool[np.ndarray, " grid"]]:
    """Every fold runs the program of the fit on all rows, and none reads its training rows."""
    predictions, ok = [], np.ones(len(lam), bool)
    with counting("Tuning", len(folds.sizes)) as advance, quietly():
        for rows in np.split(np.asarray(folds.tested), starts(folds.sizes)[1:]):
            if rest := whole.without(rows):
                fit = trial.model(rest, trial.y, lam, **trial.keywords(key, trial.sample_weight))
            else:
                fit = trial.fit(lam, key, np.setdiff1d(folds.tested, rows))
            predictions.append(_predictions(fit, np.asarray(trial.X)[rows])[0])
            ok &= np.asarray(fit.ok)
            advance()
    return np.concatenate(predictions), ok


@driven
def _predict_by_refits(
    trial: Trial, lam: Array, folds: Folds, key: PRNGKeyArray, each: tuple[int, ...]
) -> tuple[Float[Array, "tests grid *targets"], Any]:
    tested = folds.tested, starts(folds.sizes), np.array(folds.sizes)
    fitted, tests = folds.fitted_runs(), len(folds.tested)
    keys = jax.random.split(key, len(folds.sizes)) if trial.takes_key else None
    # The last row takes the predictions for padding.
    shape, ok = (tests + 1, len(lam), *each), np.True_
    predictions = xp.zeros_like(folds.tested, trial.X.dtype, shape=shape)

    def subset(alike: np.ndarray, index: Array) -> Subset:
        own = key if keys is None else keys[xp.take(alike, index)]
        return Subset(own, *_run(fitted, alike, index), _run(tested, alike, index)[0])

    kinds = np.zeros_like(fitted[2]) if trial.pads_folds else fitted[2]
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds == kind)
        predicted, fine = trial.refit(_predictions, lam, partial(subset, alike), len(alike))
        steps = np.arange(predicted.shape[1])
        places = np.where(steps < tested[2][alike, None], tested[1][alike, None] + steps, tests)
        predictions = xp.with_rows(predictions, places, predicted.astype(predictions.dtype))
        ok = ok & fine.all(0)
    return predictions[:tests], ok


def _predictions(fit: Any, X: AnyArray) -> tuple[Float[Array, "rows grid *targets"], Array]:
    """On the scale of the link, and with no offset."""
    family = getattr(fit, "family", None)
    if not isinstance(family, KnownFamily) or is_gaussian(family):
        return reachable(fit.predict(X)).swapaxes(0, 1), fit.ok
    eta = reachable(fit.linear_predictor(X)).swapaxes(0, 1)
    # Rows of all the folds meet in one partial likelihood, so their fits must agree on a level.
    return eta - reachable(fit._typical_predictor) if isinstance(family, Cox) else eta, fit.ok


def _run(
    runs: tuple[Any, np.ndarray, np.ndarray], among: np.ndarray, index: Array
) -> tuple[Int[Array, " rows"], Bool[Array, " rows"] | None]:
    """One fold's rows, padded to the longest `among` them, and which are its own if any are not."""
    rows, first, size = runs[0], runs[1][among], runs[2][among]
    steps, own = np.arange(size.max()), xp.take(size, index)
    chosen = rows[xp.take(first, index) + xp.minimum(steps, own - 1)]
    return chosen, None if size.min() == size.max() else steps < own


def _judge(
    truth: Truth, lam: Array, eta: Array, ok: Array, path_ok: Array, folds: Folds
) -> dict[str, Array]:
    """`eta` has the linear predictors of each tested row, with an axis for the grid after it."""
    family, measure, *by_row = truth
    rows, count, n = folds.tested, len(folds.sizes), len(truth.y)
    y, target, offset, weights = jax.tree.map(lambda part: part[rows], by_row)
    numbers, share = np.repeat(np.arange(count, dtype=np.int32), folds.sizes), shares(weights, y)
    fold_share = xp.segment_sum(share, numbers, count)
    predictions = family.mean(eta if offset is None else eta + offset[:, None])
    if measure.function is None:
        losses = share * deviances(family, eta.swapaxes(0, 1), target, weights)
        fold_scores = divide(xp.segment_sum(losses.T, numbers, count).T, fold_share)
    else:
        scores = []
        for first, size in zip(starts(folds.sizes), folds.sizes, strict=True):
            own = slice(first, first + size)
            given = None if weights is None else weights[own]
            scores.append(measure.on(y[own], predictions[own].swapaxes(0, 1), given))
        fold_scores = stacked(scores).T
    errors = fold_scores
    if measure.compares_pairs:  # A fold with no pair has no say. If none has one, they are pooled.
        has_pairs = ~xp.isnan(fold_scores).all(0)
        pooled = partial(measure.on, y, predictions.swapaxes(0, 1), weights)
        errors = cond(has_pairs.any(), lambda: fold_scores, lambda: xp.outer(pooled(), ~has_pairs))
        fold_share = shares(fold_share * (has_pairs | ~has_pairs.any()), y)
    sums = xp.segment_sum(predictions, rows, n)
    times = xp.segment_sum(xp.ones_like(predictions[:, :1]), rows, n)
    fields = {"predictions": (sums / times).swapaxes(0, 1), "fold_scores": fold_scores}
    fields["folds"] = xp.segment_max(numbers, rows, n, least=-1)
    return fields | summary(lam, errors, fold_share, ok & path_ok)
