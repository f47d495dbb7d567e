"""`rkhs-jax classify`."""

from .._parts import sketches
from .._workflows.predictor.classify import classify as fit_classifier
from . import options, output


def classify(
    file: options.File,
    target: options.Target = None,
    drop: options.Drop = None,
    as_json: options.Json = False,
    save: options.Save = None,
    plot: options.Plot = None,
    seed: options.Seed = 0,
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
    """Fit a tuned classifier of the target, and report its held-out log loss."""
    options.check_outputs(save, plot, file)
    codes = *(categorical or ()), clusters
    frame = options.read(file, decimal, thousands, skip_rows, na_values, encoding, *codes)
    frame, target = options.training_table(frame, target, drop)
    model = fit_classifier(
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
