"""The predictor of a selection, and what selecting costs or saves in its error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..._core.precision import computing_in
from ..._core.text import Notices
from ..._tables.table import Table
from ..predictor.kinds import Regressor
from ..predictor.rows import usable_rows
from ..predictor.training import Given, Training
from ..predictor.validation import Support
from .study import Study

_CLEAR_COST = 1.05  # A ratio of RMSEs. Without the evidence of a test, twice the excess is needed.


@dataclass(frozen=True)
class HeldOut:
    """Root mean square errors in the target's units, on `rows` rows.

    For classes they are log losses, and for counts and survival deviances.

    `with_selection` is the predictor's own held-out error. `without_selection` is that, times the
    ratio of the two errors on rows that neither the choice of columns nor a kernel had seen.
    """

    with_selection: float
    without_selection: float
    rows: int
    costly: bool  # Whether selection is clearly the worse.


@dataclass(frozen=True)
class Unfitted:
    """What a selection keeps, so that it can fit its predictor on first use."""

    table: Table
    study: Study
    support: Support
    given: Given
    notices: Notices

    @cached_property
    def training(self) -> Training:
        """On a short table the columns are chosen again without each test, to judge the choice."""
        table, study = self.table, self.study
        rows = usable_rows(table, study.seed, self.notices)
        others = rows.outside_each_test() if study.table.is_short else ()
        supports = self.support, [study.support_on(each, among=table) for each in others]
        return Training(table, rows, self.given, study.seed, study.dtype, self.notices, *supports)

    def held_out(self, predictor: Any) -> HeldOut:
        is_plain, rows = isinstance(predictor, Regressor), predictor.held_out_rows
        error = predictor.held_out_rmse if is_plain else predictor._loss
        if self.support.all() or not error:
            return HeldOut(error, error, rows, costly=False)
        with computing_in(self.study.dtype):
            validation = self.training.validation
            selected, whole = validation.errors, validation.errors_with_all_variables()
        ratio, loss = float(np.sqrt(selected.mean() / max(whole.mean(), 1e-30))), selected - whole
        is_clear = loss.mean() > 1.5 * loss.std() / len(loss) ** 0.5
        without = error / ratio if is_plain else max(error - float(loss.mean()), error / ratio**2)
        limit = _CLEAR_COST if is_clear else 2 * _CLEAR_COST - 1
        return HeldOut(error, without, rows, costly=ratio > limit)


def beaten_by_a_line(model: object) -> bool:
    """Whether a linear model of all the columns is clearly the better."""
    return isinstance(model, Regressor) and model.held_out_rmse > _CLEAR_COST * model.linear_rmse
