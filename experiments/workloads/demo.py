"""The commands of `make demo`, from an empty cache, beside the least that a JAX script takes."""

import os
import subprocess
import sys
import tempfile

import numpy as np

from . import Arrays, Call

PEERS = ("smallest_script",)
_SMALLEST = "import jax, pandas; jax.jit(jax.numpy.linalg.solve)(*[jax.numpy.eye(9)] * 2).item(0)"


def make(rng: np.random.Generator, methods: str) -> Arrays:
    return {"methods": methods.split()}


def _python(*commands: list[str]) -> Call:
    cache = tempfile.TemporaryDirectory()

    def run() -> Arrays:
        options = {"env": os.environ | {"XDG_CACHE_HOME": cache.name}, "capture_output": True}
        for command in commands:
            subprocess.run([sys.executable, *command], check=True, **options)
        return {}

    return run


def rkhs_jax(data: Arrays) -> Call:
    return _python(*(["-m", "rkhs_jax", "select", "--method", name] for name in data["methods"]))


def smallest_script(data: Arrays) -> Call:
    return _python(["-c", _SMALLEST])
