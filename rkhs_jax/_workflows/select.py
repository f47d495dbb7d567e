"""Which columns of a table drive its target."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._core.checks import as_count, one_of
from .._core.precision import computing_in
from .._core.text import Notices
from .._tables.encode import MIN_ROWS, encode
from .gradient_selector import select_by_gradients
from .selection import Selection


def select(
    X: Any,
    y: Any,
    method: str = "auto",
    level: float = 0.05,
    seed: int = 0,
    *,
    kernel: Any = None,
    sketch: Any = "auto",
    lam: float | None = None,
    neighbors: int | str | None = "auto",
    splits: int = 20,
    max_rows: int | None = 5000,
    categorical: Sequence[str] | str = (),
    date_format: str | None = None,
    dtype: str = "float64",
    progress: bool = False,
) -> Selection:
    """Find the columns of X that the mean of y depends on, in any smooth way. Not for use in jit.

    Args:
        X: A data frame or an array. Columns may hold numbers, text, dates and empty cells.
        y: The target, or the name of its column in X.
        method: "gradient" is sketched gradient learning, tuned by stability. "auto" is the best
            method that the library has, which today is the same.
        level: The chance of choosing anything when y is independent of X.
        kernel: Acts on the standardised columns. By default Gaussian, at their median distance.
        sketch: "auto" is a Gaussian sketch of about 2√n rows, and at most 50. None is no sketch.
        lam: Fit at this penalty, on the standardised data, with no tuning and no test at `level`.
        neighbors: "auto" is all pairs up to 2,000 rows, and 50 neighbours past that. None is
            always all pairs.
        splits: How many times the rows are halved to measure stability.
        max_rows: Longer tables are sampled down to this. None uses every row.
        categorical: Columns whose cells are codes, however they look.
        date_format: How to read dates that are ambiguous, such as "%d/%m/%Y".
        dtype: "float32" is for GPUs that are slow at float64. JAX's x64 setting has no effect.
        progress: Show a bar in a terminal or notebook.
    """
    one_of(method, "method", ("auto", "gradient"))
    if not isinstance(level, numbers.Real) or not 1e-4 <= level <= 1:
        raise ValueError(f"level must be between 0.0001 and 1; got {level!r}.")
    seed = as_count(seed, "seed", least=0)
    if lam is not None and np.ndim(lam):
        raise ValueError("lam must be one number. To choose from a grid, use rk.stability.")
    splits = as_count(splits, "splits")
    if max_rows is not None:
        max_rows = as_count(max_rows, "max_rows", least=MIN_ROWS)

    notices = Notices()
    with computing_in(dtype):
        table = encode(X, y, categorical, date_format, notices)
        verdict = select_by_gradients(
            table,
            notices,
            level=float(level),
            seed=seed,
            kernel=kernel,
            sketch=sketch,
            lam=lam,
            neighbors=neighbors,
            splits=splits,
            max_rows=max_rows,
            dtype=dtype,
            progress=progress,
        )

    def over_all_columns(values: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(table.names), values.dtype)
        spread[[name not in table.set_aside for name in table.names]] = values
        return spread

    return Selection(
        names=table.names,
        support=over_all_columns(verdict.support),
        importance=over_all_columns(verdict.importance),
        frequency=over_all_columns(verdict.frequency),
        target=table.target,
        rows=verdict.rows,
        method="gradient",
        choices=verdict.choices,
        set_aside=table.set_aside,
        notices=tuple(notices),
    )
