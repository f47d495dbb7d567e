"""Hand over a selection or a regressor: as a table, as JSON, as a file and as a figure."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._storage import save
from .._workflows.held_out import HeldOut
from .._workflows.progress import stages
from .._workflows.selection import ADVICE

_ALWAYS = "rows", "choices", "set_aside", "notices"


def show(result: Any, fields: Iterable[str], as_json: bool) -> None:
    # A selection works some of its results out on first use.
    with stages("Measuring the result", True):
        text = json.dumps(_as_document(result, fields), indent=2) if as_json else str(result)
    print(text)


def _as_document(result: Any, fields: Iterable[str]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            by_name = zip(result.names, value.tolist(), strict=True)
            return {name: plain(each) for name, each in by_name if name not in result.set_aside}
        if isinstance(value, HeldOut):
            return asdict(value) | {"advice": ADVICE if value.costly else None}
        return None if isinstance(value, float) and math.isnan(value) else value

    document = {field: plain(getattr(result, field)) for field in ("target", *fields, *_ALWAYS)}
    if "interactions" in document:
        pairs = document["interactions"].items()
        document["interactions"] = [{"columns": pair, "size": size} for pair, size in pairs]
    return document


def store(result: Any, frame: pd.DataFrame, model: Path | None, picture: Path | None) -> None:
    with stages("Writing", True):
        if model:
            save(result, model)
        if picture:
            from matplotlib.figure import Figure  # Slow to import.

            from .. import plot
            from ..plot._style import write_png

            figure = Figure(layout="constrained")
            write_png(plot.summary(result, frame, result.target, figure=figure), picture)
