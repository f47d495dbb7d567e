"""Time one contender for benchmark.py. It needs only NumPy, so it runs in a peer's environment."""

import importlib
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

NOT_INSTALLED = 3


def peak_gigabytes() -> float:
    # On Linux getrusage would count the parent's memory at the fork too.
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def main(work: str, who: str, folder: str, repeats: str) -> None:
    scratch = Path(folder)
    data = dict(np.load(scratch / "data.npz"))
    try:
        run = getattr(importlib.import_module(f"workloads.{work}"), who)(data)
    except ModuleNotFoundError:
        sys.exit(NOT_INSTALLED)
    seconds = []
    for _ in range(1 + int(repeats)):
        start = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - start)
    measured = {"first call s": seconds[0], "peak GB": peak_gigabytes()}
    measured |= {"warm s": min(seconds[1:])} if seconds[1:] else {}
    np.savez(scratch / "answer.npz", **(answer() if callable(answer) else answer))
    (scratch / "measured.json").write_text(json.dumps(measured))


if __name__ == "__main__":
    main(*sys.argv[1:])
