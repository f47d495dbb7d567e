"""What `make demo` runs, from an empty cache, beside the least that a JAX script takes."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from . import Arrays, Call

PEERS = ("smallest_script",)
_SMALLEST = "import jax, pandas; jax.jit(jax.numpy.linalg.solve)(*[jax.numpy.eye(9)] * 2).item(0)"


def make(rng: np.random.Generator, command: str) -> Arrays:
    return {"command": command.split()}


def _python(*arguments: str) -> Call:
    cache = tempfile.TemporaryDirectory()

    def run() -> Arrays:
        env = os.environ | {"XDG_CACHE_HOME": cache.name}
        subprocess.run([sys.executable, *arguments], check=True, env=env, capture_output=True)
        return {}

    return run


def rkhs_jax(data: Arrays) -> Call:
    return _python("-m", "rkhs_jax", *data["command"])


def smallest_script(data: Arrays) -> Call:
    return _python("-c", _SMALLEST)
