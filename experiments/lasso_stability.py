"""The LASSO tuned by kappa and by cross-validation, after Sun, Wang and Fang (2013)."""

from dataclasses import dataclass, field
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress

import rkhs_jax as rk


@dataclass
class Study:
    coefficients: list[float]
    correlation: float  # Columns i and j correlate as this to the power |i − j|.
    rows: list[int]
    runs: int
    splits: int = 20
    folds: int = 10
    seed: int = 0
    published: dict[str, list[float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_positive(self, "rows", "runs")
        if not abs(self.correlation) < 1:
            raise ValueError(f"correlation must be between -1 and 1; got {self.correlation}.")
        if any(len(shares) != len(self.rows) for shares in self.published.values()):
            raise ValueError("published needs one share for each of rows.")


def exact_recoveries(study: Study, n: int) -> dict[str, jax.Array]:
    """For each run, whether each tuner chose exactly the true columns."""
    beta = np.array(study.coefficients)
    place = np.arange(len(beta))
    root = np.linalg.cholesky(study.correlation ** np.abs(place[:, None] - place))

    def run(key: jax.Array) -> dict[str, jax.Array]:
        for_X, for_noise, for_tuning = jax.random.split(key, 3)
        X = jax.random.normal(for_X, (n, len(beta))) @ root.T
        y = X @ beta + jax.random.normal(for_noise, (n,))
        options = {"key": for_tuning, "standardize": True}
        tuned = {
            "kappa": rk.stability(rk.lasso, X, y, splits=study.splits, **options),
            "cross-validation": rk.cross_validate(rk.lasso, X, y, folds=study.folds, **options),
        }
        return {name: jnp.all(each.best.support == (beta != 0)) for name, each in tuned.items()}

    key = jax.random.fold_in(jax.random.key(study.seed), n)
    return jax.lax.map(run, jax.random.split(key, study.runs))


def main(study: Study, folder: Path) -> None:
    jax.config.update("jax_enable_x64", True)
    results = pd.concat(
        pd.DataFrame({"n": n, "tuner": tuner, "run": range(study.runs), "exact": np.asarray(exact)})
        for n in with_progress(study.rows, "Tuning")
        for tuner, exact in exact_recoveries(study, n).items()
    )
    results.to_csv(folder / "results.csv", index=False)
    table = results.pivot_table("exact", "tuner", "n")
    for tuner, shares in study.published.items():
        table.loc[f"{tuner}, published"] = pd.Series(shares, study.rows)
    show(table.sort_index().add_prefix("n = ").reset_index(), folder / "shares.md")


if __name__ == "__main__":
    launch(Study, main, __doc__)
