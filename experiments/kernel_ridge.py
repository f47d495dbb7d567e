"""Error against time for exact, sketched, divided, and divided and sketched kernel ridge."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress
from matplotlib.figure import Figure

import rkhs_jax as rk


@dataclass
class Method:
    m: int | None = None
    parts: int = 1

    @property
    def family(self) -> str:
        if self.parts == 1:
            return "sketched" if self.m else "exact"
        return "in parts, sketched" if self.m else "in parts"

    def __str__(self) -> str:
        return ", ".join(
            [f"{self.parts} parts"] * (self.parts > 1) + [f"m = {self.m}"] * bool(self.m)
        )


@dataclass
class Study:
    n: int
    methods: list[Method]
    lam: float
    lengthscale: float
    runs: int = 3
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "n", "lam", "lengthscale", "runs")


def measure(study: Study, method: Method, run: int) -> dict[str, Any]:
    """Friedman's function of five columns, in unit noise."""
    rng = np.random.default_rng([study.seed, run])
    X = rng.uniform(size=(study.n + 2000, 5))
    f = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:] @ [10, 5]
    y = f[2000:] + rng.standard_normal(study.n)
    sketch = rk.sketches.Subsample(method.m) if method.m else None
    options = {"kernel": rk.kernels.Gaussian(study.lengthscale), "key": jax.random.key(run)}
    start = time.perf_counter()
    fit = rk.kernel_ridge(X[2000:], y, study.lam, sketch=sketch, parts=method.parts, **options)
    seconds = time.perf_counter() - start  # Checking the status has waited for the fit.
    error = float(np.sqrt(np.mean((fit.predict(X[:2000]) - f[:2000]) ** 2)))
    return {"method": method.family, "size": str(method), "seconds": seconds, "RMSE": error}


def draw(summary: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    ax = figure.subplots()
    for family, points in summary.groupby("method", sort=False):
        (line,) = ax.loglog(points["seconds"], points["RMSE"], "o-", label=family)
        for point in points.itertuples():
            place = {"xytext": (4, 4), "textcoords": "offset points", "color": line.get_color()}
            ax.annotate(point.size, (point.seconds, point.RMSE), fontsize=7, **place)
    ax.set(xlabel="Seconds a fit, once compiled", ylabel="RMSE against the true function")
    ax.yaxis.set_minor_formatter("{x:g}")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main(study: Study, folder: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    rows = []
    for method in with_progress(study.methods, "Fitting"):
        measure(study, method, 0)
        rows += [measure(study, method, run) for run in range(study.runs)]
    results = pd.DataFrame(rows)
    results.to_csv(folder / "results.csv", index=False)
    summary = results.groupby(["method", "size"], sort=False).mean().reset_index()
    show(summary, folder / "summary.md")
    draw(summary, folder / "error_against_time.png")


if __name__ == "__main__":
    launch(Study, main, __doc__)
