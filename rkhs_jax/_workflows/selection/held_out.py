"""What selection costs or saves in prediction error, on rows that it never saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.precision import computing_in
from ..predictor.regressor import Regressor
from ..predictor.training import Training

_CLEAR_COST, _LIKELY_COST = 1.05, 1.1  # Ratios of RMSEs: with the evidence of a test, and without.


@dataclass(frozen=True)
class HeldOut:
    """Root mean square errors in the target's units, on `rows` rows.

    For several classes they are log losses, and for counts and survival deviances.

    `with_selection` is the predictor's own `held_out_rmse`. `without_selection` is that, times the
    ratio of the two errors on rows that neither the choice of columns nor a kernel had seen.
    """

    with_selection: float
    without_selection: float
    rows: int
    costly: bool  # Whether selection is clearly the worse.


def held_out(training: Training, predictor: Any) -> HeldOut:
    is_plain, rows = isinstance(predictor, Regressor), predictor.held_out_rows
    error = predictor.held_out_rmse if is_plain else predictor._loss
    if training.support.all() or not error:
        return HeldOut(error, error, rows, costly=False)
    with computing_in(training.dtype):
        selected, whole = training.validated.errors, training.validated.errors_with_all_variables()
    ratio, loss = float(np.sqrt(selected.mean() / max(whole.mean(), 1e-30))), selected - whole
    clear = loss.mean() > 1.5 * loss.std() / len(loss) ** 0.5
    without = error / ratio if is_plain else max(error - float(loss.mean()), error / ratio**2)
    return HeldOut(error, without, rows, ratio > (_CLEAR_COST if clear else _LIKELY_COST))


def beaten_by_a_line(regressor: object) -> bool:
    """Whether a linear model of all the columns is clearly the better."""
    return (
        isinstance(regressor, Regressor)
        and regressor.held_out_rmse > _CLEAR_COST * regressor.linear_rmse
    )
