"""The time to read and encode a long CSV file, beside that of `pandas.read_csv` alone."""

import csv
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress

import rkhs_jax as rk

Kind = Literal["decimals", "counts", "counts with gaps", "mixed", "mixed, as R writes it"]


@dataclass
class Study:
    rows: int
    columns: int
    kinds: list[Kind]
    repeats: int = 2
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "rows", "columns", "repeats")


def write(kind: Kind, study: Study, path: Path) -> None:
    rng, n = np.random.default_rng(study.seed), study.rows

    def words(count: int) -> np.ndarray:
        return np.array([f"level {i}" for i in range(count)], object)[rng.integers(0, count, n)]

    def days() -> np.ndarray:
        return rng.choice(pd.date_range("2000", periods=9000).astype(str).to_numpy(object), n)

    def decimals() -> np.ndarray:
        return rng.normal(size=n).round(6)

    def counts() -> np.ndarray:
        return rng.poisson(20, n)

    def with_gaps() -> pd.Series:
        return pd.Series(counts(), dtype="Int64").mask(rng.random(n) < 0.05)

    mixed = [decimals] * 6 + [counts] * 2 + [with_gaps, lambda: words(6)]
    makers = {"decimals": [decimals], "counts": [counts], "counts with gaps": [with_gaps]}
    cycle = makers.get(kind, mixed)
    table = pd.DataFrame({f"x{j}": cycle[j % len(cycle)]() for j in range(study.columns - 1)})
    if cycle is mixed:
        table = table.assign(x0=days(), x1=words(500))
    as_r = {"quoting": csv.QUOTE_NONNUMERIC} if "R" in kind else {}
    text = table.assign(y=decimals()).to_csv(index=False, **as_r)
    path.write_text(text.replace(',""', ",NA") if as_r else text, "utf-8")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(kind: Kind, study: Study) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as folder:
        write(kind, study, path := Path(folder) / "table.csv")
        jobs = lambda: pd.read_csv(path), lambda: rk.encode(rk.read_table(path), "y")
        peer, ours = np.min([[*map(seconds, jobs)] for _ in range(study.repeats)], axis=0)
        size = round(path.stat().st_size / 1e6)
    return {"table": kind, "MB": size, "read_csv, s": peer, "ours, s": ours, "ratio": ours / peer}


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    results = pd.DataFrame(measure(kind, study) for kind in with_progress(study.kinds, "Reading"))
    results.to_csv(folder / "results.csv", index=False)
    show(results, folder / "times.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
