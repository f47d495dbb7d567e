"""`rkhs-jax select`."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .. import datasets, sketches
from .._core.text import Notices, listed, quoted
from .._tables.read import read_table
from .._workflows.select import select as select_columns
from .._workflows.selection import Selection
from . import options


def select(
    file: Annotated[
        Path | None,
        Argument(help="CSV, TSV, gzip, Parquet or Excel. Without one, the ozone data."),
    ] = None,
    target: options.Target = None,
    drop: options.Drop = None,
    as_json: options.Json = False,
    method: Annotated[str, Option(help="auto or gradient.")] = "auto",
    level: Annotated[float, Option(help="The chance of choosing anything in pure noise.")] = 0.05,
    seed: options.Seed = 0,
    sketch_size: Annotated[
        int | None, Option(help="Rows of the Gaussian sketch. By default 2 sqrt(n), at most 50.")
    ] = None,
    lam: Annotated[float | None, Option(help="Fit at this penalty, with no tuning.")] = None,
    neighbors: Annotated[
        int | None, Option(help="Pairs per row. By default all, or 50 past 2,000 rows.")
    ] = None,
    splits: Annotated[int, Option(help="How many times to halve the rows.")] = 20,
    max_rows: Annotated[int, Option(help="Sample longer tables down to this.")] = 5000,
    dtype: options.Dtype = "float64",
    categorical: options.Categorical = None,
    decimal: options.Decimal = None,
    thousands: options.Thousands = None,
    skip_rows: options.SkipRows = 0,
    na_values: options.NaValues = None,
    encoding: options.Encoding = "utf-8",
    date_format: options.DateFormat = None,
) -> None:
    """Say which columns of FILE drive the target."""
    if file is None:
        frame, usual_target = datasets.load("ozone")
        target = target or usual_target
    else:
        frame = read_table(
            file,
            decimal=decimal,
            thousands=thousands,
            skip_rows=skip_rows,
            na_values=na_values,
            encoding=encoding,
        )
    if target is None:
        raise ValueError(
            f"Name the column to explain with --target: {listed([*map(quoted, frame)])}."
        )
    frame = options.without_dropped(frame, target, drop)
    if file is None:
        Notices().add(
            "No file given: using the Los Angeles ozone data (Breiman and Friedman 1985)."
        )
    selection = select_columns(
        frame,
        target,
        method,
        level,
        seed,
        sketch="auto" if sketch_size is None else sketches.Gaussian(sketch_size),
        lam=lam,
        neighbors="auto" if neighbors is None else neighbors,
        splits=splits,
        max_rows=max_rows,
        categorical=categorical or (),
        date_format=date_format,
        dtype=dtype,
        progress=True,
    )
    print(json.dumps(_as_json(selection), indent=2) if as_json else selection)


def _as_json(selection: Selection) -> dict[str, Any]:
    def by_name(values: Any) -> dict[str, float | None]:
        return {
            name: None if math.isnan(value) else value
            for name, value in zip(selection.names, values.tolist(), strict=True)
            if name not in selection.set_aside
        }

    return {
        "target": selection.target,
        "selected": selection.selected,
        "importance": by_name(selection.importance),
        "frequency": by_name(selection.frequency),
        "rows": selection.rows,
        "method": selection.method,
        "choices": selection.choices,
        "set_aside": selection.set_aside,
        "notices": selection.notices,
    }
