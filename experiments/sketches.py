"""Each sketch beside exact kernel ridge, after Yang, Pilanci and Wainwright (2017).

On the even design m is about the statistical dimension, n^(1/3). On the uneven one a few rows lie
far from the rest, where sampled centres miss them.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress

import rkhs_jax as rk

SKETCHES = ("Gaussian", "Orthogonal", "Subsample", "Pivoted")


@dataclass
class Study:
    rows: list[int]
    runs: int
    noise: float = 0.5
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "rows", "runs")


def errors(study: Study, design: str, n: int, run: int) -> dict[str, float]:
    """The mean squared error of f at the rows."""
    rng = np.random.default_rng([study.seed, n, run])
    if design == "even":
        x, kernel = np.linspace(0, 1, n), rk.kernels.Sobolev()
        f, lam, m = np.abs(x - 0.5) - 0.5, 0.5 * n ** (-2 / 3), math.ceil(n ** (1 / 3))
    else:
        x, kernel, far = rng.uniform(0, 0.5, n), rk.kernels.Gaussian(0.25), math.isqrt(n) // 2
        x[:far] = 2 + rng.standard_normal(far) / n**0.5
        f, lam, m = x**2 - 1, 0.1 / n, math.ceil(4 * math.log(n) ** 0.5)
    X, y = x[:, None], f + study.noise * rng.standard_normal(n)
    sketches = {"exact": None} | {name: getattr(rk.sketches, name)(m) for name in SKETCHES}
    options = {"kernel": kernel, "intercept": False, "key": jax.random.key(run)}
    return {
        name: float(
            np.mean((rk.kernel_ridge(X, y, lam, sketch=sketch, **options).predict(X) - f) ** 2)
        )
        for name, sketch in sketches.items()
    }


def main(study: Study, folder: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    jobs = [
        (d, n, run) for d in ("even", "uneven") for n in study.rows for run in range(study.runs)
    ]
    results = pd.DataFrame(
        {"design": design, "n": n} | errors(study, design, n, run)
        for design, n, run in with_progress(jobs, "Fitting")
    )
    results.to_csv(folder / "results.csv", index=False)
    show(results.groupby(["design", "n"]).mean().reset_index(), folder / "errors.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
