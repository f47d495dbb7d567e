"""`rk.regress` beside gradient boosting, on held-out rows of real tables."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from common import Source, launch, require_positive, show, with_progress

import rkhs_jax as rk

Peer = Literal["CatBoost", "tuned LightGBM", "scikit-learn"]


@dataclass
class Case(Source):
    rows: int = 800  # To train on, if that leaves a fifth of the table or `test_rows`.
    splits: int = 3


@dataclass
class Study:
    tables: list[Case]
    peers: list[Peer]
    folder: Path | None = None  # Where the files are.
    test_rows: int = 4000
    trials: int = 12  # Of LightGBM's random search.
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "test_rows", "trials")


def catboost(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, study: Study) -> np.ndarray:
    from catboost import CatBoostRegressor

    text = list(X.select_dtypes("category"))
    model = CatBoostRegressor(cat_features=text, verbose=0, allow_writing_files=False)
    return model.fit(X, y).predict(new)


def tuned_lightgbm(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, study: Study) -> np.ndarray:
    """The best of a random search, each trial stopped early by 3-fold cross-validation."""
    import lightgbm

    X, new = (frame.set_axis(range(X.shape[1]), axis=1) for frame in (X, new))
    rng, trials = np.random.default_rng(study.seed), []
    for _ in range(study.trials):
        options = {
            "num_leaves": int(2 ** rng.uniform(2, 6)),
            "min_data_in_leaf": int(2 ** rng.uniform(1, 5)),
            "feature_fraction": rng.uniform(0.3, 1),
            "bagging_fraction": rng.uniform(0.6, 1),
            "lambda_l2": 10 ** rng.uniform(-2, 1.5),
        } | {"bagging_freq": 1, "learning_rate": 0.05, "objective": "l2", "verbose": -1}
        stop = [lightgbm.early_stopping(30, verbose=False)]
        rows = lightgbm.Dataset(X, y)
        found = lightgbm.cv(options, rows, 1500, nfold=3, stratified=False, callbacks=stop)
        trials.append((found["valid l2-mean"], options))
    curve, options = min(trials, key=lambda trial: trial[0][-1])
    return np.asarray(lightgbm.train(options, lightgbm.Dataset(X, y), len(curve)).predict(new))


def scikit_learn(X: pd.DataFrame, y: pd.Series, new: pd.DataFrame, study: Study) -> np.ndarray:
    from sklearn.ensemble import HistGradientBoostingRegressor

    return HistGradientBoostingRegressor(random_state=study.seed).fit(X, y).predict(new)


PEERS = {"CatBoost": catboost, "tuned LightGBM": tuned_lightgbm, "scikit-learn": scikit_learn}


def one_split(study: Study, case: Case, X: pd.DataFrame, y: pd.Series, split: int) -> pd.DataFrame:
    """A line for each test row, with each model's squared error."""
    order = np.random.default_rng([study.seed, split]).permutation(len(y))
    train, test = np.split(order, [min(case.rows, max(len(y) * 4 // 5, len(y) - study.test_rows))])
    test = test[: study.test_rows]
    start = time.perf_counter()
    model = rk.regress(X.iloc[train], y.iloc[train], seed=split)
    seconds = time.perf_counter() - start
    truth, mean = y.to_numpy()[test], model.predict(X.iloc[test])
    low, high = model.predict_interval(X.iloc[test], 0.9)

    text = X.select_dtypes(exclude="number").fillna("").astype(str).astype("category")
    typed, errors = X.assign(**text), {"ours": (mean - truth) ** 2}
    for name in study.peers:
        predicted = PEERS[name](typed.iloc[train], y.iloc[train], typed.iloc[test], study)
        errors[name] = (predicted - truth) ** 2
    about = {"table": str(case), "rows": len(train), "split": split, "seconds": seconds}
    fifth = np.argsort(np.argsort(mean)) * 5 // len(mean) + 1
    checks = {"stated": model.held_out_rmse**2, "covered": (low <= truth) & (truth <= high)}
    return pd.DataFrame(about | errors | checks | {"sd": y.std(), "fifth": fifth})


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    tables = [(case, *case.load(study.folder)) for case in study.tables]
    jobs = [(*table, split) for table in tables for split in range(table[0].splits)]
    lines = pd.concat([one_split(study, *job) for job in with_progress(jobs, "Fitting")])
    means = lines.groupby(["table", "rows"], sort=False).mean()
    results = pd.DataFrame({"RMSE over sd": means.ours**0.5 / means.sd})
    for name in study.peers:
        results[f"over {name}"] = (means.ours / means[name]) ** 0.5
    results["stated over true"] = (means.stated / means.ours) ** 0.5
    results["90% coverage"], results["seconds"] = means.covered, means.seconds
    results.reset_index().to_csv(folder / "results.csv", index=False)
    results.loc[("geometric mean", ""), :] = np.exp(np.log(results).mean())
    show(results.reset_index(), folder / "errors.md")
    coverage = lines.groupby(["table", "rows", "fifth"], sort=False).covered.mean().unstack()
    many = lines.groupby(["table", "rows"], sort=False).size() >= 1500
    coverage = coverage.loc[many].sort_index(axis=1).add_prefix("fifth ")
    show(coverage.reset_index(), folder / "coverage.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
