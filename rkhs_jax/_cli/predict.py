"""`rkhs-jax predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from typer import Argument, Option

from .._core.errors import InputError
from .._core.frames import in_fitted_order
from .._core.precision import computing_in
from .._core.text import Notices, Remarks, as_csv_text
from .._models.fit import Fit
from .._models.gaussian_process.process import GaussianProcess
from .._parts.families import Multinomial
from .._tables.frames import companion
from .._tables.outcomes import read_exposure
from .._tables.quantities import Quantity
from .._tuning.result import Tuning
from .._workflows.predictor.result import Predictor
from .._workflows.selection.result import Selection
from . import options


def predict(
    model: Annotated[Path, Argument(help="A file from --save or rk.save.")],
    file: Annotated[Path, Argument(help="The rows to predict. Columns are found by name.")],
    std: Annotated[bool, Option("--std", help="Add each prediction's standard deviation.")] = False,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add bounds that hold this share, such as 0.9.")
    ] = None,
    offset: Annotated[str | None, options.option("For a fit that had an offset.", "COL")] = None,
    exposure: Annotated[str | None, options.option("Its log is the offset.", "COL")] = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = 0,
    na_values: options.NaValues = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """Print a CSV with one prediction for each row of FILE, and each class's probability."""
    from .._storage import load  # It imports every model.

    with computing_in("float64"):
        result = load(model)
        reading = file, decimal, thousands, skip_rows, na_values, encoding
        if isinstance(result, Fit | Tuning | GaussianProcess):
            if std or interval is not None:
                raise InputError("--std and --interval need a model from select or regress.")
            fit = result.best if isinstance(result, Tuning) else result
            columns = _of_fit(fit, options.read(*reading), offset, exposure)
        elif not isinstance(result, Selection | Predictor):
            raise InputError(f"The file holds a {type(result).__name__}, which does not predict.")
        elif offset or exposure:
            raise InputError(
                "--offset and --exposure are for plain models. This one knows its own."
            )
        else:
            predictor = result.predictor if isinstance(result, Selection) else result
            frame = options.read(*reading, *predictor._schema.text_columns)
            columns = predictor._columns(frame, std, interval)
    table = pd.DataFrame(columns)
    labels = table.select_dtypes(exclude="number").map(as_csv_text)
    table.assign(**labels).to_csv(sys.stdout, index=False, lineterminator="\n")


def _of_fit(
    fit: Any, frame: pd.DataFrame, offset: str | None, exposure: str | None
) -> dict[str, np.ndarray]:
    if np.ndim(getattr(fit, "lam", 0)):
        raise InputError(
            "The model is a grid of fits. Save one of them, as in rk.save(fit[i], path)."
        )
    if (offset and exposure) or (fit._has_offset and not (offset or exposure)):
        raise InputError(
            "For a model with an offset, name one column: that of the offset with --offset, or "
            "that of the exposure, whose log it is, with --exposure."
        )
    frame, shift = frame.reset_index(drop=True), None
    if name := offset or exposure:
        column = companion(frame, name, "offset" if offset else "exposure")
        frame = frame if fit.feature_names else frame.drop(columns=column.name)
        with np.errstate(divide="ignore"):
            shift = (
                Quantity("number").read(column, Remarks())
                if offset
                else np.log(read_exposure(column, Notices()))
            )
    frame = in_fitted_order(frame, fit.feature_names)
    X = pd.DataFrame({name: Quantity(None).read(cells, Remarks()) for name, cells in frame.items()})
    predicted = np.asarray(fit.predict(X, shift))
    if fit.feature_names is None:
        Notices().add("The model was fitted without names, so columns are taken in order.")
    if isinstance(fit.family, Multinomial):
        by_class = {f"p({place})": p for place, p in enumerate(predicted.T)}
        return {"prediction": predicted.argmax(1)} | by_class
    if predicted.ndim == 1:
        return {"prediction": predicted}
    return {f"prediction_{index + 1}": each for index, each in enumerate(predicted.T)}
