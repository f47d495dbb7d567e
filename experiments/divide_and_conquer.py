"""Averaged kernel ridge on min(x, 1 − x), after Zhang, Duchi and Wainwright (2015)."""

from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress

import rkhs_jax as rk


@dataclass
class Study:
    rows: list[int]
    parts: list[int]
    runs: int
    noise: float = 0.2
    lam_factor: float = 0.2  # lam is this times (a number of rows)^(−2/3).
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "rows", "parts", "runs", "lam_factor")


def errors(study: Study, n: int, parts: int, run: int) -> dict[str, float]:
    """The mean squared error of f, with lam set by all the rows and by one part's."""
    rng, grid = np.random.default_rng([study.seed, n, run]), np.linspace(0, 1, 1000)[:, None]
    X = rng.uniform(size=(n, 1))
    y = np.minimum(X, 1 - X)[:, 0] + study.noise * rng.standard_normal(n)
    options = {"kernel": rk.kernels.Sobolev(), "parts": parts, "key": jax.random.key(run)}

    def error(rows: float) -> float:
        fit = rk.kernel_ridge(X, y, study.lam_factor * rows ** (-2 / 3), intercept=False, **options)
        return float(np.mean((fit.predict(grid) - np.minimum(grid, 1 - grid)[:, 0]) ** 2))

    by_all = error(n)
    return {"all rows": by_all, "one part": by_all if parts == 1 else error(n / parts)}


def main(study: Study, folder: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    jobs = [
        (n, parts, run) for n in study.rows for parts in study.parts for run in range(study.runs)
    ]
    results = pd.DataFrame(
        {"n": n, "parts": parts, "run": run, "lam set by": rule, "error": error}
        for n, parts, run in with_progress(jobs, "Fitting")
        for rule, error in errors(study, n, parts, run).items()
    )
    results.to_csv(folder / "results.csv", index=False)
    table = results.pivot_table("error", ["lam set by", "n"], "parts")
    show(table.add_prefix("parts = ").reset_index(), folder / "errors.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
