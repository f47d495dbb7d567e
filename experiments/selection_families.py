"""How often `rk.select` is right about classes, counts and survival, with a signal and without."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress

import rkhs_jax as rk

Kind = Literal["two classes", "three classes", "counts", "counts with an exposure", "survival"]
RARE = 0.05


@dataclass
class Study:
    kinds: list[Kind]
    runs: int = 10
    null_runs: int = 100
    n: int = 500
    p: int = 40

    def __post_init__(self) -> None:
        require_positive(self, "runs", "null_runs", "n", "p")


def simulated(study: Study, kind: Kind, signal: float, rare: bool, seed: int) -> dict[str, Any]:
    """x0 and x1 act only as a product, and x2 alone. x3 drives only exposure or censoring."""
    rng, n, odds = np.random.default_rng([seed, rare]), study.n, RARE if rare else 1
    X = rng.standard_normal((n, study.p))
    product, alone = signal * X[:, 0] * X[:, 1], signal * X[:, 2]
    if kind == "two classes":
        return {"X": X, "y": 1.5 * (product + alone) + rng.logistic(size=n) > -np.log(odds)}
    if kind == "three classes":
        utilities = np.c_[1.5 * product, 1.5 * alone, np.full(n, np.log(2 * odds) * rare)]
        return {"X": X, "y": np.array(list("abc"))[(utilities + rng.gumbel(size=(n, 3))).argmax(1)]}
    rate = odds * np.exp((product + alone) / 2)
    if kind == "counts":
        return {"X": X, "y": rng.poisson(rate), "family": "poisson"}
    scale = np.exp(X[:, 3] / 2 + 0.3 * rng.standard_normal(n))
    if kind == "counts with an exposure":
        return {"X": X, "y": rng.poisson(scale * rate), "exposure": scale}
    time, end = (
        rng.exponential(np.exp(-0.8 * (product + alone)) / odds),
        rng.exponential(scale * (2 - rare)),
    )
    return {"X": X, "y": np.minimum(time, end), "event": time < end}


def counted(study: Study, kind: Kind) -> dict[str, object]:
    def chosen(signal: float, rare: bool, runs: int) -> list[list[int]]:
        found = (rk.select(**simulated(study, kind, signal, rare, seed)) for seed in range(runs))
        return [np.flatnonzero(each.support).tolist() for each in found]

    exact = chosen(1, False, study.runs).count([0, 1, 2])
    common, rare = (sum(map(bool, chosen(0, each, study.null_runs))) for each in (False, True))
    return {
        "target": kind,
        f"exact, of {study.runs}": exact,
        f"any on noise, of {study.null_runs}": common,
        f"the same, with {RARE:.0%} events": rare,
    }


def main(study: Study, folder: Path) -> None:
    logging.getLogger("rkhs_jax").setLevel(logging.ERROR)
    results = pd.DataFrame(counted(study, kind) for kind in with_progress(study.kinds, "Selecting"))
    results.to_csv(folder / "results.csv", index=False)
    show(results, folder / "results.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
