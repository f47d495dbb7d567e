"""Means over repeats, their standard errors, and paired differences from the best."""

from typing import Any

import numpy as np
import pandas as pd

from .plan import LOSSES, MEASURES

_WITH_ERRORS = *(f"test_{name}" for name in MEASURES), "exact", "coverage"
COLUMNS = (
    *("train_rows", "test_rows", "repeats", "failed"),
    *(name for each in _WITH_ERRORS for name in (each, f"{each}_se")),
    *("measure", "best", "difference", "difference_se", "lam", "nonzero"),
    *(f"stated_{name}" for name in MEASURES),
    *("seconds", "compile_seconds"),
)


def overlap(test_rows: int, table_rows: int | None) -> float:
    """ρ/(1 − ρ), where ρ is the share of test rows that two random splits have in common.

    Simulations have none in common.
    """
    return 0 if table_rows is None else test_rows / (table_rows - test_rows)


def standard_error(values: pd.Series, overlap: float) -> float:
    """Of their mean, with Nadeau and Bengio's (2003) correction for splits of one table.

    The splits are correlated, so s²/J alone would vanish with more of them, though the table
    grew no larger.
    """
    if len(values) < 2:
        return np.nan
    return float(np.sqrt(np.var(values.to_numpy(), ddof=1) * (1 / len(values) + overlap)))


def compared(models: list[pd.DataFrame], measure: str | None, overlap: float) -> list[dict]:
    """A row of the summary for each model, from its row of results in each of the same splits."""
    values = [_where_ok(rows, measure) for rows in models]
    sign = 1 if str(measure).removeprefix("test_") in LOSSES else -1
    # A model that failed on the hardest splits would look better than it is, so it comes last.
    best = min(values, key=lambda own: (-len(own), sign * own.mean()))
    summary = []
    for rows, own in zip(models, values, strict=True):
        paired = (own - best).dropna()
        row = _described(rows, overlap) | {"measure": measure, "best": own is best and len(own) > 0}
        row |= {"difference": paired.mean(), "difference_se": standard_error(paired, overlap)}
        summary.append(row)
    return summary


def _where_ok(rows: pd.DataFrame, column: str | None) -> pd.Series:
    ok = rows.loc[rows["ok"]]
    return ok[column].astype(float).dropna() if column in ok else pd.Series([], dtype=float)


def _described(rows: pd.DataFrame, overlap: float) -> dict[str, Any]:
    count = int(np.sum(rows["ok"]))
    row: dict[str, Any] = {"repeats": count, "failed": len(rows) - count}
    for name in (name for name in COLUMNS if name in rows):
        values = _where_ok(rows, name)
        # A first fit also imports and loads what it needs, and values of lam span decades.
        row[name] = values.median() if name in ("seconds", "lam") else values.mean()
        if name in _WITH_ERRORS:
            row[f"{name}_se"] = standard_error(values, overlap)
    return row | {"compile_seconds": _where_ok(rows, "compile_seconds").sum()}
