"""A predictor's measures on held-out rows, beside those of simpler models."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.special import gammaln

from ..._core.errors import quietly
from ..._models.linear import ridge
from ..._tables.outcomes import Outcome
from ..._tables.table import Table
from ..._tuning.cross_validation import cross_validate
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
    sample = rows.order[:KEPT_ROWS]
    X, y, folds = np.clip(table.X[sample], *rows.ranges), table.y[sample], rows.folds[sample]
    folds = table.dependence.splits(folds) if table.dependence else folds
    lams = np.r_[np.geomspace(1e-6, 100, 17), 1e15]  # The last gives the mean.
    with quietly():
        errors = np.asarray(cross_validate(ridge, X / _sds(X), y, lams, folds=folds).score, float)
    rmses = table.schema.target.sd * np.sqrt([own, errors[-1], np.nanmin(errors)])
    measures = zip(("held_out_rmse", "mean_rmse", "linear_rmse"), rmses.tolist(), strict=True)
    return partial(Regressor, _spread=spread, **dict(measures))


def _sds(X: Float[np.ndarray, "n width"]) -> Float[np.ndarray, " width"]:
    return np.where(X.std(0) > 0, X.std(0), 1)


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
