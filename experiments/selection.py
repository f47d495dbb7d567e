"""Both selectors beside Boruta, HSIC Lasso and LassoCV, on the same simulated data."""

import contextlib
import importlib.util
import io
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress

import rkhs_jax as rk


def boruta(X: np.ndarray, y: np.ndarray, seed: int, size: int) -> np.ndarray:
    from boruta import BorutaPy
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(max_depth=5)
    return BorutaPy(forest, n_estimators=40, max_iter=30, random_state=seed).fit(X, y).support_


def hsic_lasso(X: np.ndarray, y: np.ndarray, seed: int, size: int) -> np.ndarray:
    """It has no stopping rule, so it is told how many columns matter."""
    from pyHSICLasso import HSICLasso

    model = HSICLasso()
    with contextlib.redirect_stdout(io.StringIO()):
        model.input(X, y)
        model.regression(max(size, 1), B=0, n_jobs=1)
    return np.isin(np.arange(X.shape[1]), model.get_index())


def lasso_cv(X: np.ndarray, y: np.ndarray, seed: int, size: int) -> np.ndarray:
    from sklearn.linear_model import LassoCV

    return LassoCV().fit((X - X.mean(0)) / X.std(0), y).coef_ != 0


def ours(**options: Any) -> Callable[..., np.ndarray]:
    return lambda X, y, seed, size: rk.select(X, y, seed=seed, **options).support


# Each method, and the package that it needs.
METHODS = {
    "auto": (ours(), "rkhs_jax"),
    "auto at 0.01": (ours(level=0.01), "rkhs_jax"),
    "gradient": (ours(method="gradient"), "rkhs_jax"),
    "Boruta": (boruta, "boruta"),
    "HSIC Lasso": (hsic_lasso, "pyHSICLasso"),
    "LassoCV": (lasso_cv, "sklearn"),
}


@dataclass
class Cases:
    """Every problem at every size."""

    problems: list[str]
    sizes: list[list[int]]  # Each is n, p.
    runs: int
    eta: list[float] = field(default_factory=lambda: [0.0])
    name: str | None = None  # To report them together.

    def __post_init__(self) -> None:
        require_positive(self, "runs")
        if unknown := set(self.problems) - set(rk.datasets.__all__):
            raise ValueError(f"rk.datasets has no simulation {unknown.pop()!r}.")


@dataclass
class Study:
    cases: list[Cases]
    methods: list[Literal["auto", "auto at 0.01", "gradient", "Boruta", "HSIC Lasso", "LassoCV"]]
    seed: int = 0


def compare(
    study: Study, problem: str, n: int, p: int, eta: float, run: int
) -> list[dict[str, Any]]:
    rng = np.random.default_rng([study.seed, n, p, run, *problem.encode(), round(100 * eta)])
    key, order = jax.random.key(rng.integers(2**31)), rng.permutation(p)
    X, y, truth = jax.device_get(getattr(rk.datasets, problem)(key, n, p, *[eta] * bool(eta)))
    rows = []
    for name in study.methods:
        method, package = METHODS[name]
        if importlib.util.find_spec(package):
            start = time.perf_counter()
            exact = (
                method(X[:, order].astype(float), y.astype(float), run, truth.sum()) == truth[order]
            ).all()
            rows.append({"method": name, "exact": exact, "seconds": time.perf_counter() - start})
    return rows


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    jobs = [
        (cases.name or problem, problem, n, p, eta, run)
        for cases in study.cases
        for n, p in cases.sizes
        for problem in cases.problems
        for eta in cases.eta
        for run in range(cases.runs)
    ]
    results = pd.DataFrame(
        dict(zip(("case", "problem", "n", "p", "eta", "run"), job, strict=True)) | row
        for job in with_progress(jobs, "Selecting")
        for row in compare(study, *job[1:])
    )
    results.to_csv(folder / "results.csv", index=False)
    exact = results.groupby(["case", "method"], sort=False).exact
    table = (exact.sum().astype(str) + "/" + exact.size().astype(str)).unstack(sort=False)
    table = table.astype(object)
    table.loc["median seconds"] = results.groupby("method").seconds.median()
    table = table.reindex(columns=study.methods, fill_value="not run")
    show(table.reset_index(), folder / "exact.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
