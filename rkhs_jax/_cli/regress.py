"""`rkhs-jax regress`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._parts import sketches
from .._workflows.predictor.regress import regress as fit_regressor
from . import options, output


def regress(
    file: Annotated[Path, Argument(help="CSV, TSV, gzip, Parquet or Excel.")],
    target: options.Target = None,
    drop: options.Drop = None,
    as_json: options.Json = False,
    save: options.Save = None,
    plot: options.Plot = None,
    seed: options.Seed = 0,
    clusters: options.Clusters = None,
    sketch_size: Annotated[
        int | None, Option(help="How many centres to sample. By default none up to 6,000 rows.")
    ] = None,
    lam: Annotated[float | None, Option(help="Fit at this penalty, with no tuning.")] = None,
    dtype: options.Dtype = "float64",
    categorical: options.Categorical = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = 0,
    na_values: options.NaValues = None,
    encoding: options.Encoding = "utf-8",
    date_format: options.DateFormat = None,
) -> None:
    """Fit a tuned predictor of the target, and report its held-out error."""
    options.check_outputs(save, plot, file)
    codes = *(categorical or ()), clusters
    frame = options.read(file, decimal, thousands, skip_rows, na_values, encoding, *codes)
    frame, target = options.training_table(frame, target, drop)
    model = fit_regressor(
        frame,
        target,
        seed,
        clusters=clusters,
        sketch="auto" if sketch_size is None else sketches.Subsample(sketch_size),
        lam=lam,
        categorical=categorical or (),
        date_format=date_format,
        dtype=dtype,
        progress=True,
    )
    fields = "importance", "lengthscales", "interactions"
    output.show(model, fields, as_json)
    output.store(model, frame, save, plot)
