"""A predictor's measures on held-out rows, beside those of simpler models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import gammaln

from ..._solvers.ridge import decompose
from ..._tables.outcomes import Outcome
from ..._tables.table import Table
from ..._tuning.measures import auc, concordance, misclassification
from .kinds import Classifier, CountRegressor, Regressor, SurvivalRegressor
from .links import Calibration, mean_loss
from .result import Predictor
from .rows import KEPT_ROWS, UsableRows
from .spread import Spread

Kind = Callable[..., Predictor]  # A result's class, with its measures given already.


def of_numbers(
    table: Table, rows: UsableRows, scored: np.ndarray, predicted: np.ndarray, spread: Spread | None
) -> Kind:
    """The simpler models are the mean, and ridge regression on all the columns at its best lam."""
    own = np.mean((table.y[scored] - predicted) ** 2)
    # With clusters only one fold may have been scored, and these need at least two.
    scored = scored if np.ptp(rows.folds[scored]) else rows.order[: 5 * len(scored)]
    X, y, folds = np.clip(table.X[scored], *rows.ranges), table.y[scored], rows.folds[scored]
    lams = np.r_[np.geomspace(1e-6, 100, 17), 1e15]  # The last gives the mean.
    X, errors = X / np.where(X.std(0) > 0, X.std(0), 1), np.zeros(len(lams))
    for test in folds == np.unique(folds)[:, None]:  # On the host, where it compiles nothing.
        A: Any = X - X[~test].mean(0)
        b: Any = y[:, None] - y[~test].mean()
        solve = partial(decompose(A[~test], None).solve, b[~test])
        errors += np.square(b[test] - A[test] @ np.hstack([*map(solve, lams * len(A[~test]))])).sum(
            0
        )
    rmses = table.schema.target.sd * np.sqrt([own, errors[-1] / len(y), errors.min() / len(y)])
    measures = zip(("held_out_rmse", "mean_rmse", "linear_rmse"), rmses.tolist(), strict=True)
    return partial(Regressor, _spread=spread, **dict(measures))


def of_outcome(outcome: Outcome, means: Float[np.ndarray, "n k"]) -> Kind:
    y: Any = outcome.y
    mean: Any = means if means.shape[1] > 1 else means[:, 0]
    null = Calibration.of(0 * means, 0 * means[0], outcome).means(0 * means)
    losses = {"_loss": mean_loss(means, outcome), "_null_loss": mean_loss(null, outcome)}
    if outcome.classes:
        return partial(
            Classifier,
            held_out_accuracy=1 - float(misclassification(y, mean)),
            held_out_auc=float(auc(y, mean)),
            base_accuracy=float(np.bincount(y.astype(int)).max() / len(y)),
            _classes=outcome.classes,
            **losses,
        )
    if outcome.event is not None:
        times: Any = np.c_[y, outcome.event][:KEPT_ROWS]  # Concordance compares all pairs.
        found, events = float(concordance(times, mean[:KEPT_ROWS])), int(outcome.event.sum())
        return partial(SurvivalRegressor, held_out_concordance=found, events=events, **losses)
    mean = mean * (1 if outcome.exposure is None else outcome.exposure)

    def negative_binomial_likelihood(overdispersion: float) -> float:
        r = 1 / overdispersion
        return (gammaln(y + r) - gammaln(r) - r * np.log1p(mean / r) - y * np.log1p(r / mean)).sum()

    return partial(
        CountRegressor,
        held_out_rmse=float(np.sqrt(np.mean((y - mean) ** 2))),
        mean_rmse=float(np.sqrt(np.mean((y - outcome.expected()) ** 2))),
        overdispersion=float(max(np.geomspace(1e-6, 30, 80), key=negative_binomial_likelihood)),
        _exposure=outcome.exposure_name,
        **losses,
    )
