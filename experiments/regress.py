"""`rk.regress` beside boosting and grid-searched kernel ridge, on held-out rows of real tables."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import Source, launch, require_positive, show, with_progress
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rkhs_jax as rk


@dataclass
class Case(Source):
    splits: int = 5
    test_share: float = 0.2


@dataclass
class Study:
    tables: list[Case]
    folder: Path | None = None  # Where the files are.
    search_rows: int = 2000  # The grid search is cubic, so it sees at most this many.
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "search_rows")


def searched_kernel_ridge(width: int) -> Any:
    grid = {"alpha": np.geomspace(1e-3, 10, 5), "gamma": np.geomspace(0.03, 3, 5) / width}
    search = GridSearchCV(KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=3)
    pipeline = make_pipeline(SimpleImputer(strategy="median"), StandardScaler(), search)
    return TransformedTargetRegressor(pipeline, transformer=StandardScaler())


def one_split(
    study: Study, case: Case, X: pd.DataFrame, y: pd.Series, split: int
) -> dict[str, Any]:
    order = np.random.default_rng([study.seed, split]).permutation(len(y))
    test, train = np.split(order, [round(case.test_share * len(y))])
    start = time.perf_counter()
    model = rk.regress(X.iloc[train], y.iloc[train], seed=split)
    seconds = time.perf_counter() - start
    mean, std = model.predict(X.iloc[test], return_std=True)

    numbers, y = pd.get_dummies(X.drop(columns=list(model.set_aside))).to_numpy(float), y.to_numpy()
    boosting = HistGradientBoostingRegressor(random_state=split).fit(numbers[train], y[train])
    few = train[: study.search_rows]
    searched = searched_kernel_ridge(numbers.shape[1]).fit(numbers[few], y[few])

    def rmse(predicted: np.ndarray) -> float:
        return np.sqrt(np.mean((predicted - y[test]) ** 2))

    return {
        "table": str(case),
        "RMSE over sd": rmse(mean) / y.std(),
        "over boosting": rmse(mean) / rmse(boosting.predict(numbers[test])),
        "over KernelRidge": rmse(mean) / rmse(searched.predict(numbers[test])),
        "over its own estimate": rmse(mean) / model.held_out_rmse,
        "95% coverage": np.mean(np.abs(mean - y[test]) <= 1.96 * std),
        "seconds": seconds,
    }


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    tables = [(case, *case.load(study.folder)) for case in study.tables]
    jobs = [(*table, split) for table in tables for split in range(table[0].splits)]
    results = pd.DataFrame([one_split(study, *job) for job in with_progress(jobs, "Fitting")])
    results.to_csv(folder / "results.csv", index=False)
    show(results.groupby("table", sort=False).mean().reset_index(), folder / "errors.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
