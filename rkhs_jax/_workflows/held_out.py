"""What selection costs or saves in prediction error, on rows that it never saw."""

from dataclasses import dataclass

import numpy as np

from .._core.precision import computing_in
from .._tables.encode import Table
from .metric import MetricLearner
from .study import Study
from .uncertainty import folds_to_test, predict_others

_FITTED_ROWS, _TESTED_ROWS = 1200, 400


@dataclass(frozen=True)
class HeldOut:
    """Root mean square errors in the target's units, on `rows` rows.

    For each fold the columns are chosen again from the other rows. Both predictors learn their
    kernel as `regress` does, from at most 1,200 of those rows.
    """

    with_selection: float
    without_selection: float
    rows: int
    costly: bool  # Whether selection is clearly the worse.


def held_out(study: Study) -> HeldOut:
    table, rng = study.table, np.random.default_rng([study.seed, 3])
    squares = []
    for test in folds_to_test(study.random_folds(5, rng)):
        order = rng.permutation(len(test))
        rows = np.sort(np.r_[order[~test[order]][:_FITTED_ROWS], order[test[order]][:_TESTED_ROWS]])
        chosen, sample = study.support_on(~test), study.on_rows(rows).table
        with computing_in(study.dtype):
            squares.append(
                [_residuals(t, test[rows]) ** 2 for t in (sample.keeping(chosen), sample)]
            )
    selected, whole = np.hstack(squares)
    ratio, loss = np.sqrt(selected.mean() / max(whole.mean(), 1e-30)), selected - whole
    clear = loss.mean() > 1.5 * loss.std() / len(loss) ** 0.5
    errors = (table.schema.target.sd * float(np.sqrt(each.mean())) for each in (selected, whole))
    return HeldOut(*errors, rows=len(loss), costly=bool(ratio > (1.05 if clear else 1.1)))


def _residuals(table: Table, test: np.ndarray) -> np.ndarray:
    if not table.variables or np.ptp(table.y[~test]) == 0:
        return table.y[test] - table.y[~test].mean()
    metric = MetricLearner(table.X, table.y, table.owners).learn(~test)
    predicted = predict_others(
        metric.kernel, metric.padded(table.X), table.y, ~test, np.asarray(metric.noise)
    )
    return (table.y - np.asarray(predicted))[test]
