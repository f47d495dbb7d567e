"""Time rkhs_jax and its peers on the same data, each in a process of its own."""

import importlib
import json
import pkgutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import workloads
from common import launch, require_positive, save_markdown, with_progress
from measure import NOT_INSTALLED

COLUMNS = "work", "who", "first call s", "warm s", "time over ours", "peak GB", "accuracy", "note"


@dataclass
class Job:
    work: str  # A module in workloads/.
    settings: dict[str, int | float | str]
    peers: list[str] = field(default_factory=list)
    repeats: int = 3  # Warm calls, of which the fastest counts.

    def __post_init__(self) -> None:
        known = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
        if self.work not in known:
            raise ValueError(f"work must be one of {', '.join(known)}; got {self.work!r}.")
        self.workload = importlib.import_module(f"workloads.{self.work}")
        if unknown := set(self.peers) - set(self.workload.PEERS):
            raise ValueError(f"{self.work} has the peers {self.workload.PEERS}, not {unknown}.")


@dataclass
class Benchmark:
    jobs: list[Job]
    pythons: dict[str, Path] = field(default_factory=dict)  # For peers with their own environment.
    timeout: float = 1800
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(self, "timeout")


def measure(benchmark: Benchmark, job: Job, who: str, scratch: Path) -> dict[str, Any]:
    python = benchmark.pythons.get(who, Path(sys.executable))
    if not python.exists():
        return {"note": "not run: not installed"}
    script = Path(__file__).with_name("measure.py")
    command = [python, script, job.work, who, scratch, str(job.repeats)]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=benchmark.timeout)
    except subprocess.TimeoutExpired:
        return {"note": f"over {benchmark.timeout:g} s"}
    if done.returncode == NOT_INSTALLED:
        return {"note": "not run: not installed"}
    if done.returncode:
        raise RuntimeError(f"{who} failed on {job.work}:\n{done.stderr}")
    return json.loads((scratch / "measured.json").read_text())


def contend(
    benchmark: Benchmark, job: Job, who: str, data: dict[str, Any], scratch: Path
) -> dict[str, Any]:
    """Measure at the loosest of this contender's tolerances that reaches the workload's target."""
    target = getattr(job.workload, "TARGET", np.inf)
    for tol in getattr(job.workload, "TOLERANCES", {}).get(who, [target]):
        np.savez(scratch / "data.npz", **data, tol=tol)
        row = measure(benchmark, job, who, scratch)
        if "note" in row or not hasattr(job.workload, "accuracy"):
            return row
        row["accuracy"] = job.workload.accuracy(data, dict(np.load(scratch / "answer.npz")))
        if row["accuracy"] <= 1.1 * target:
            return row
    return row | {"note": "missed the accuracy"}


def compare(benchmark: Benchmark, job: Job) -> list[dict[str, Any]]:
    data = job.workload.make(np.random.default_rng(benchmark.seed), **job.settings)
    label = f"{job.work} ({', '.join(f'{k} {v}' for k, v in job.settings.items())})"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for who in ["rkhs_jax", *job.peers]:
            rows.append({"work": label, "who": who} | contend(benchmark, job, who, data, scratch))
    ours, agreement = rows[0], getattr(job.workload, "AGREEMENT", None)
    for row in rows[1:]:
        if "warm s" in row and "warm s" in ours:
            row["time over ours"] = row["warm s"] / ours["warm s"]
        if (
            agreement
            and abs(row.get("accuracy", np.nan) / ours.get("accuracy", np.nan) - 1) > agreement
        ):
            row["note"] = "another error than ours"
    return rows


def main(benchmark: Benchmark, folder: Path) -> None:
    rows, text = [], ""
    for job in with_progress(benchmark.jobs, "Timing"):
        rows += compare(benchmark, job)
        table = pd.DataFrame(rows)
        table.to_csv(folder / "results.csv", index=False)  # Jobs are long, so keep each at once.
        table = table[[name for name in COLUMNS if name in table]]
        table["work"] = table.work.mask(table.work.duplicated())
        text = save_markdown(table.astype(object).fillna(""), folder / "results.md")
    print(text)


if __name__ == "__main__":
    launch(Benchmark, main, __doc__)
