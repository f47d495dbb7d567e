"""The selection study of Yang, Lv and Wang (2016), without a sketch and at several sketch sizes."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress
from matplotlib.figure import Figure

import rkhs_jax as rk


@dataclass
class Case:
    problem: Literal["additive", "product"]
    n: int
    p: int
    eta: float = 0
    published: int | None = None  # Exact recoveries in the paper's 50 runs.

    def __str__(self) -> str:
        return f"{self.problem} {self.n}, {self.p}, {self.eta:g}"


@dataclass
class Method:
    sketch: int | Literal["auto", "none"] | None
    runs: int

    def __post_init__(self) -> None:
        require_positive(self, "runs")
        self.sketch = self.sketch or "none"

    def __str__(self) -> str:
        return "no sketch" if self.sketch == "none" else f"m = {self.sketch}"

    def as_option(self) -> Any:
        if isinstance(self.sketch, int):
            return rk.sketches.Gaussian(self.sketch)
        return None if self.sketch == "none" else "auto"


@dataclass
class Study:
    cases: list[Case]
    methods: list[Method]
    splits: int = 20
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "splits")
        if not self.cases or not self.methods:
            raise ValueError("cases and methods must not be empty.")


def run_once(study: Study, case: Case, method: Method, run: int) -> dict[str, Any]:
    """Every method sees the same data in a given run."""
    key = jax.random.fold_in(jax.random.key(study.seed), study.cases.index(case))
    simulate = getattr(rk.datasets, case.problem)
    X, y, truth = jax.device_get(simulate(jax.random.fold_in(key, run), case.n, case.p, case.eta))
    start = time.perf_counter()
    found = rk.select(X, y, "gradient", seed=run, sketch=method.as_option(), splits=study.splits)
    return {
        "case": str(case),
        "method": str(method),
        "run": run,
        "exact": bool((found.support == truth).all()),
        "missed": int((truth & ~found.support).sum()),
        "extra": int((found.support & ~truth).sum()),
        "seconds": time.perf_counter() - start,
    }


def count_table(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """Runs with exactly the true columns, by case."""
    table = results.pivot_table("exact", "case", "method", "sum", sort=False).astype(int)
    table.columns = [f"{method}, of {method.runs}" for method in study.methods]
    if all(case.published is not None for case in study.cases):
        table.insert(0, "published, of 50", [case.published for case in study.cases])
    table.loc["all"] = table.sum()
    return table.rename_axis("problem n, p, η").reset_index()


def comparison(study: Study, results: pd.DataFrame) -> pd.DataFrame:
    """Accuracy and warm time on the runs that all methods share."""
    shared = results[results.run < min(method.runs for method in study.methods)]
    methods = shared.groupby("method", sort=False)
    share, runs = methods.exact.mean(), methods.size()
    columns = {"runs": runs, "exact": share, "standard error": np.sqrt(share * (1 - share) / runs)}
    return pd.DataFrame(columns | {"seconds a run": methods.seconds.mean()}).reset_index()


def draw(summary: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    ax = figure.subplots()
    for _, row in summary.iterrows():
        point = row["seconds a run"], 100 * row["exact"]
        ax.errorbar(*point, 100 * row["standard error"], fmt="o", capsize=3, label=row["method"])
    ax.set(xlabel="Seconds a selection, once compiled", ylabel="Runs with exactly the true set (%)")
    ax.set(xlim=(0, 1.1 * summary["seconds a run"].max()), ylim=(None, 100))
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=150)


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    rows, compiled = [], set()
    jobs = [(c, m, run) for c in study.cases for m in study.methods for run in range(m.runs)]
    for case, method, run in with_progress(jobs, "Selecting"):
        if (shape := (case.n, case.p, method.sketch)) not in compiled:
            compiled.add(shape)
            run_once(study, case, method, run)
        rows.append(run_once(study, case, method, run))
    results = pd.DataFrame(rows)
    results.to_csv(folder / "results.csv", index=False)
    show(count_table(study, results), folder / "counts.md")
    summary = comparison(study, results)
    show(summary, folder / "comparison.md")
    draw(summary, folder / "accuracy_against_time.png")


if __name__ == "__main__":
    launch(Study, main, __doc__)
