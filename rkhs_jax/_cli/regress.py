"""`rkhs-jax regress`."""

from .._parts import sketches
from .._workflows.predictor.regress import regress as fit_regressor
from . import options, output


def regress(
    file: options.File,
    target: options.Target = None,
    drop: options.Drop = None,
    as_json: options.Json = False,
    save: options.Save = None,
    plot: options.Plot = None,
    seed: options.Seed = 0,
    family: options.Family = None,
    exposure: options.Exposure = None,
    event: options.Event = None,
    clusters: options.Clusters = None,
    sketch_size: options.SketchSize = None,
    lam: options.Lam = None,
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
        family=family,
        exposure=exposure,
        event=event,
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
    output.store(model, frame, save, plot, event)
