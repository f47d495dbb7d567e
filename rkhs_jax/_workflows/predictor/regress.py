"""A Gaussian process that makes its own choices."""

from collections.abc import Sequence

from ..._core.checks import as_count
from ..._core.precision import computing_in
from ..._core.text import Notices
from ..._core.types import KernelLike, Labels, SketchLike
from ..._parts.kernels import counts_columns
from ..._tables.encode import encode
from ..._tables.frames import TableLike, TargetLike
from .regressor import Regressor
from .training import Given, Training


def regress(
    X: TableLike,
    y: TargetLike,
    seed: int = 0,
    *,
    clusters: str | Labels | None = None,
    kernel: KernelLike | None = None,
    sketch: SketchLike | str | None = "auto",
    lam: float | None = None,
    categorical: Sequence[str] | str = (),
    date_format: str | None = None,
    dtype: str = "float64",
    progress: bool = False,
) -> Regressor:
    """Fit kernel ridge to a table, choosing the kernel, lam and the sketch. Not for use in jit.

    Args:
        X: A data frame or an array. Columns may hold numbers, text, dates and empty cells.
        y: The target, or the name of its column in X.
        clusters: A label for each row, or the name of the column that holds them, where rows with
            one label are repeated measures. Predictions and errors are then for new clusters.
        kernel: Acts on the standardised columns. By default a `rk.kernels.Tabular` is learned.
        sketch: "auto" is none up to 6,000 rows, and sampled centres past that. None is no sketch.
        lam: By default it is learned with the kernel. With a given kernel, it is the one with the
            least leave-one-out error.
        categorical: Columns whose cells are codes, however they look.
        date_format: How to read dates that are ambiguous, such as "%d/%m/%Y".
        dtype: "float32" is for GPUs that are slow at float64. JAX's x64 setting has no effect.
        progress: Show a bar in a terminal or notebook.
    """
    seed, notices = as_count(seed, "seed", least=0), Notices()
    with computing_in(dtype):
        table = encode(X, y, categorical, date_format, notices, clusters, counts_columns(kernel))
        given = Given(kernel, sketch, lam).checked(table)
    return Training(table, given, seed, dtype, notices).regressor(progress)
