"""`rk.classify` beside CatBoost, and `rk.regress` on counts beside a GLM, on held-out rows."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from common import Source, launch, require_positive, show, with_progress
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import train_test_split

import rkhs_jax as rk


@dataclass
class Counts(Source):
    exposure: str | None = None
    categorical: list[str] = field(default_factory=list)  # For the GLM, which needs to be told.


@dataclass
class Study:
    classes: list[Source]
    counts: list[Counts] = field(default_factory=list)
    peer: Literal["CatBoost", "scikit-learn"] = "CatBoost"
    folder: Path | None = None  # Where the files are.
    splits: int = 3
    test_share: float = 0.25

    def __post_init__(self) -> None:
        require_positive(self, "splits", "test_share")


def boosted(
    peer: str, X: pd.DataFrame, y: pd.Series, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    text = X.select_dtypes(exclude="number").fillna("").astype(str).astype("category")
    if peer == "CatBoost":
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(cat_features=list(text), verbose=0, allow_writing_files=False)
    else:
        from sklearn.ensemble import HistGradientBoostingClassifier

        model = HistGradientBoostingClassifier(random_state=0)
    X = X.assign(**text)
    return model.fit(X.iloc[train], y.iloc[train]).predict_proba(X.iloc[test])


def of_classes(study: Study, source: Source, split: int) -> dict[str, object]:
    X, y = source.load(study.folder)
    y = y if y.nunique() < 20 else y > y.median()  # So that the embedded tables can serve.
    train, test = train_test_split(
        np.arange(len(y)), test_size=study.test_share, stratify=y, random_state=split
    )
    start = time.perf_counter()
    model = rk.classify(X.iloc[train], y.iloc[train], seed=split)
    seconds, p = time.perf_counter() - start, model.predict_proba(X.iloc[test])
    ours, peer = (
        log_loss(y.iloc[test], each) for each in (p, boosted(study.peer, X, y, train, test))
    )
    row = {"table": str(source), "rows": len(train), "log loss": ours, "peer": peer}
    return row | {"stated": model.held_out_log_loss, "seconds": seconds}


def of_counts(study: Study, source: Counts, split: int) -> dict[str, object]:
    X, y = source.load(study.folder)
    train, test = train_test_split(
        np.arange(len(y)), test_size=study.test_share, random_state=split
    )
    start = time.perf_counter()
    model = rk.regress(
        X.iloc[train], y.iloc[train], split, family="poisson", exposure=source.exposure
    )
    seconds, ours = time.perf_counter() - start, model.predict(X.iloc[test])
    offset = np.log(X.pop(source.exposure).to_numpy()) if source.exposure else np.zeros(len(y))
    table = rk.encode(X, y, categorical=source.categorical)
    glm = rk.glm(table.X.iloc[train], table.y.iloc[train], family="poisson", offset=offset[train])
    linear = np.asarray(glm.predict(table.X.iloc[test], offset[test]))
    ours, peer = (mean_poisson_deviance(y.iloc[test], each) for each in (ours, linear))
    row = {"table": str(source), "rows": len(train), "deviance": ours, "peer": peer}
    return row | {"stated": model.held_out_deviance, "seconds": seconds}


def summarised(lines: pd.DataFrame, loss: str, peer: str) -> pd.DataFrame:
    means = lines.groupby(["table", "rows"], sort=False).mean()
    ratios = {
        f"over {peer}": means[loss] / means.peer,
        "stated over true": means.stated / means[loss],
    }
    return pd.DataFrame({loss: means[loss]} | ratios | {"seconds": means.seconds})


def main(study: Study, folder: Path) -> None:
    import jax

    jax.config.update("jax_enable_x64", True)
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    jobs = [(source, split) for source in study.classes for split in range(study.splits)]
    lines = pd.DataFrame(of_classes(study, *job) for job in with_progress(jobs, "Classifying"))
    lines.to_csv(folder / "results.csv", index=False)
    results = summarised(lines, "log loss", study.peer)
    results.loc[("geometric mean", ""), :] = np.exp(np.log(results).mean())
    show(results.reset_index(), folder / "classes.md")
    if jobs := [(source, split) for source in study.counts for split in range(study.splits)]:
        lines = pd.DataFrame(of_counts(study, *job) for job in with_progress(jobs, "Counting"))
        results = summarised(lines, "deviance", "a GLM")
        results["over a GLM"] = results["over a GLM"].map("{:.4f}".format)
        show(results.reset_index(), folder / "counts.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
