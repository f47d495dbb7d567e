"""The search for a sufficient set of columns, on a table of any kind of target."""

import numpy as np

from .._models.sufficient_set.criteria import Thresholds
from .._models.sufficient_set.design import Design, Variables, standardised, with_
from .._models.sufficient_set.selector import Finding, sufficient_set, sufficient_set_for_classes
from .._tables.ranks import quantiles_of
from .._tables.table import Table


def design_of(table: Table, ranks: bool) -> Design:
    """An exposure is one more variable, so that no column is chosen as a proxy for it."""
    X, owners, is_ordered = table.X, table.owners, table.schema.is_graded
    if table.outcome and table.outcome.exposure is not None:
        X = np.c_[X, standardised(np.log(table.outcome.exposure))]
        owners, is_ordered = np.r_[owners, owners[-1] + 1], np.r_[is_ordered, True]
    quantiles = quantiles_of(X)
    design = Design.of(X, quantiles, owners, table.dependence)
    return design.with_short_tails(quantiles, is_ordered) if ranks else design


def search(
    table: Table, level: float, fdr: bool = False, keep: Variables = (), ranks: bool = True
) -> Finding:
    """The table must come shuffled."""
    design, outcome, count = design_of(table, ranks), table.outcome, len(table.variables)
    keep = with_(keep, *range(count, design.count))
    thresholds = Thresholds(level, design.count - len(keep), fdr)
    if outcome and (classes := len(outcome.classes)) > 2:
        found = sufficient_set_for_classes(design, outcome.y.astype(int), classes, thresholds, keep)
    else:
        # Survival times and counts with an exposure are scores already.
        is_scored = outcome and not (outcome.exposure is None and outcome.event is None)
        quantiles = quantiles_of(table.y) if ranks and not is_scored else None
        found = sufficient_set(design, table.y, thresholds, keep, quantiles)
    return Finding._make({k: v for k, v in part.items() if k < count} for part in found)
