"""`rkhs-jax demo`."""

from concurrent.futures import ThreadPoolExecutor

from .. import datasets
from .._core.report import Report
from .._core.text import listed
from .._workflows import report
from .._workflows.selection.select import select

_MEANINGS = {
    "vdht": "height of 500 mb pressure",
    "wdsp": "wind speed",
    "hmdt": "humidity",
    "sbtp": "temperature at Sandburg",
    "ibht": "inversion base height",
    "dgpg": "pressure gradient",
    "ibtp": "inversion base temperature",
    "vsty": "visibility",
    "day": "day of the year",
}


def demo() -> None:
    """Show both selectors side by side, on the ozone data."""
    frame, target = datasets.load("ozone")
    with ThreadPoolExecutor(1) as other:  # So that each compiles while the other is traced.
        begun = other.submit(select, frame, target)
        by_gradients, default = select(frame, target, "gradient", progress=True), begun.result()
    # The gradients' own sizes, which need no predictor.
    sizes, evidence = by_gradients._known.get("importance", ()), default.evidence
    importance = dict(zip(default.names, sizes, strict=True))
    chosen = list(dict.fromkeys(default.selected + by_gradients.selected))
    slopes = [f"{importance[name]:.3f}" if importance[name] else "-" for name in chosen]
    table = {
        "column": chosen,
        "meaning": [_MEANINGS[name] for name in chosen],
        "gradient learning": slopes,
        "default": [report.number(evidence[default.names.index(name)], ".1f") for name in chosen],
    }
    source = f"{len(frame)} days of 1976 (Breiman and Friedman 1985)"
    above = [f"What drives ozone in Los Angeles? {source}."]
    below = [
        f"Chosen by neither: {listed([name for name in default.names if name not in chosen])}",
        "Gradient learning gives a column's typical slope, in standard deviations. The default",
        "keeps only what the other columns lack, and gives the log likelihood lost without it.",
        "For interactions and held-out error, run: rkhs-jax select",
    ]
    print(Report(above, table, below).text())
