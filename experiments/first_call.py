"""The time of whole scripts with nothing compiled, beside peers' and the least that JAX takes."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import launch, require_positive, show, with_progress


@dataclass
class Script:
    work: str  # A function in scripts.py.
    label: str
    peer: bool = False  # Whether scikit-learn can do it too.


@dataclass
class Study:
    scripts: list[Script]
    models: list[str]  # To fit at many counts of rows.
    counts: int = 1000
    repeats: int = 5

    def __post_init__(self) -> None:
        require_positive(self, "counts", "repeats")


class Process(NamedTuple):
    seconds: float
    gigabytes: float
    printed: str


def run(*arguments: str) -> Process:
    command = [sys.executable, Path(__file__).with_name("scripts.py"), *arguments]
    with tempfile.TemporaryDirectory() as cache:
        start, env = time.perf_counter(), os.environ | {"XDG_CACHE_HOME": cache}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
            printed, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"scripts.py {' '.join(arguments)} failed.")
    unit = 1 if sys.platform == "darwin" else 1024
    return Process(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9, printed)


def compare(script: Script, repeats: int) -> dict[str, object]:
    """They take turns, so that a slow spell of the machine falls on all."""
    jobs = [("unit", "jax"), (script.work, "rkhs_jax")] + [(script.work, "sklearn")] * script.peer
    unit, ours, *peer = np.median([[run(*job).seconds for job in jobs] for _ in range(repeats)], 0)
    row = {"script": script.label, "seconds": ours, "units": ours / unit}
    return row | {"scikit-learn, s": peer[0] if peer else "", "unit, s": unit}


def at_many_shapes(model: str, counts: int) -> dict[str, object]:
    process = run("many_shapes", model, str(counts))
    seconds = np.array(process.printed.split(), float)
    row = {"model": model, "first fit, s": seconds[0], "next 20, s": seconds[1:21].sum()}
    return row | {f"all {counts:,}, s": seconds.sum(), "peak GB": process.gigabytes}


def main(study: Study, folder: Path) -> None:
    results = pd.DataFrame(
        compare(s, study.repeats) for s in with_progress(study.scripts, "Timing")
    )
    results.to_csv(folder / "results.csv", index=False)
    show(results, folder / "scripts.md")
    if study.models:
        show(
            pd.DataFrame(at_many_shapes(m, study.counts) for m in study.models),
            folder / "shapes.md",
        )


if __name__ == "__main__":
    launch(Study, main, __doc__)
