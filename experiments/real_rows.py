"""The front door on repeated subjects, series in time, independent rows, slips and wide tables."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import launch, show, with_progress
from scipy.signal import lfilter

import rkhs_jax as rk

Tables = tuple[pd.DataFrame, pd.DataFrame]  # To train on, and to test.
IDLE = ["a", "b", "c"]
_STRENGTH = (0.3 / 0.7) ** 0.5  # Beside noise of variance 1, for an R² of 0.3.


@dataclass
class Study:
    runs: dict[str, int]  # Of each kind, or of "independent", "slip" or "wide".
    wide: tuple[int, int] = (100, 5000)
    bikeshare: Path | None = None
    seed: int = 0


def subjects(rng: np.random.Generator) -> Tables:
    """a and b are a subject's traits, and c varies. Half of x, and of the noise, is a subject's."""
    visits = rng.integers(2, 11)

    def of(count: int, prefix: str) -> pd.DataFrame:
        ids = np.repeat(np.arange(count), visits)
        traits, own = rng.standard_normal((4, count))[:, ids], rng.standard_normal((3, len(ids)))
        x, noise = (traits[2:] + own[1:]) / 2**0.5
        columns = {"a": traits[0], "b": traits[1], "c": own[0], "x": x, "y": _STRENGTH * x + noise}
        return pd.DataFrame({"who": [f"{prefix}{each}" for each in ids]} | columns)

    return of(rng.integers(20, 201), "S"), of(500, "N")


def series(rng: np.random.Generator, rho: float) -> Tables:
    """All five are AR(1), with no date. The test is of 30 futures of the next 60 rows."""
    steps = rng.standard_normal((30, 360, 5))
    steps[:, :300] = steps[0, :300]
    values = lfilter([1], [1, -rho], steps, axis=1)
    values[..., 4] += _STRENGTH * values[..., 3]
    parts = values[0, :300], values[:, 300:].reshape(-1, 5)
    train, test = (pd.DataFrame(part, columns=[*IDLE, "x", "y"]) for part in parts)
    return train, test


def rmse(guess: Any, truth: Any) -> float:
    return float(np.sqrt(np.mean(np.square(guess - truth))))


def covered(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    low, high = model.predict_interval(X, 0.9)
    return float(np.mean((low <= y) & (y <= high)))


def judged(kind: str, rng: np.random.Generator) -> dict[str, Any]:
    train, test = subjects(rng) if kind == "subjects" else series(rng, float(kind.split()[-1]))
    chosen, model = rk.select(train, "y").selected, rk.regress(train, "y")
    adjusted = rk.significance(train, "y").to_frame().adjusted
    return {
        "rows": kind,
        "idle selected": bool(set(chosen) - {"x"}),
        "idle p < 0.05": adjusted[IDLE].min() < 0.05,
        "true selected": "x" in chosen,
        "true p < 0.05": adjusted["x"] < 0.05,
        "90% intervals hold": covered(model, test, test.y),
        "stated / true RMSE": model.held_out_rmse / rmse(model.predict(test), test.y),
    }


def independent(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """With an age, a region and a date, each of whose values repeat."""
    T = pd.DataFrame(rng.standard_normal((n, 3)), columns=IDLE)
    T["age"], T["region"] = rng.integers(18, 80, n), rng.integers(0, rng.integers(3, 40), n)
    T["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D")
    mean = np.sin(2 * T.a) + T.a * T.b + T.age / 20 + rng.standard_normal(40)[T.region]
    noise = rng.uniform(0.2, 1.5) * rng.standard_normal(n)
    return T.assign(region="R" + T.region.astype(str), y=10 + mean + noise)


def sides(study: Study) -> Iterator[tuple[str, int, float]]:
    from sklearn.linear_model import LassoCV

    def is_claimed(rng: np.random.Generator) -> bool:
        T = independent(rng, rng.integers(100, 1000))
        T = T if rng.random() < 0.3 else T.sort_values(rng.choice(T.columns), kind="stable")
        return "Stated errors are for" in repr(rk.select(T, "y"))

    def cost_of_a_slip(rng: np.random.Generator) -> float:
        T = independent(rng, 2400)
        clean, test = T[:400], T[400:]
        typed = clean.assign(y=clean.y * np.r_[1000, np.ones(399)])
        return np.divide(*(rmse(rk.regress(t, "y").predict(test), test.y) for t in (typed, clean)))

    def over_the_lasso(rng: np.random.Generator) -> float:
        (n, p), count = study.wide, rng.integers(2, 9)
        X = rng.standard_normal((n + 500, p))
        y = X[:, :count] @ rng.uniform(1, 3, count) + rng.standard_normal(len(X))
        fits = rk.regress(X[:n], y[:n]), LassoCV().fit(X[:n], y[:n])
        return np.divide(*(rmse(fit.predict(X[n:]), y[n:]) for fit in fits))

    wide = "{:,} rows by {:,} columns, 2 to 8 true: RMSE over LassoCV's".format(*study.wide)
    for kind, measure, name in (
        ("independent", is_claimed, "Independent rows: share taken for subjects or a series"),
        ("slip", cost_of_a_slip, "One target 1,000 times too large: RMSE over the clean table's"),
        ("wide", over_the_lasso, wide),
    ):
        if runs := study.runs.get(kind):
            seeds = with_progress(range(runs), kind)
            found = [measure(np.random.default_rng([study.seed, run])) for run in seeds]
            yield name, runs, float(np.mean(found))
    if study.bikeshare:
        T = rk.read_table(study.bikeshare).drop(columns=["casual", "registered"], errors="ignore")
        is_late = T.day > np.quantile(T.day.unique(), 0.75)
        share = covered(rk.regress(T[~is_late], "bikers"), T[is_late], T.bikers[is_late])
        yield "Bikeshare's last quarter: share that 90% intervals hold", 1, share


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    kinds = [kind for kind in study.runs if kind == "subjects" or kind.startswith("AR(1)")]
    jobs = with_progress([(k, run) for k in kinds for run in range(study.runs[k])], "Fitting")
    if rows := [judged(kind, np.random.default_rng([study.seed, run])) for kind, run in jobs]:
        (results := pd.DataFrame(rows)).to_csv(folder / "results.csv", index=False)
        how = dict.fromkeys(results.columns[1:], "mean") | {"stated / true RMSE": "median"}
        show(results.groupby("rows", sort=False).agg(how).reset_index(), folder / "dependent.md")
    show(pd.DataFrame(sides(study), columns=["measure", "runs", "mean"]), folder / "others.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
