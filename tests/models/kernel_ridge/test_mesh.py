import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk

from .data import KEY, LAMS, NEW, X, y


def predictions(folder, devices, processes):
    address = ""
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
    files = [folder / f"{rank}.npz" for rank in range(processes)]
    command = [sys.executable, "-m", f"{__package__}.worker"]
    workers = [
        subprocess.Popen(
            [*command, file, str(devices), address, str(rank)], cwd=Path(__file__).parents[3]
        )
        for rank, file in enumerate(files)
    ]
    try:
        assert [worker.wait(300) for worker in workers] == [0] * processes
    finally:
        for worker in workers:
            worker.kill()
    return [dict(np.load(file)) for file in files]


def alone(**options):
    return rk.kernel_ridge(X, y, LAMS, key=KEY, **options).predict(NEW)


def classes_alone():
    options = {"family": "binomial", "key": KEY, "sketch": rk.sketches.Subsample(12)}
    return rk.kernel_ridge(X, y > np.median(y), LAMS, **options).predict(NEW)


def test_four_devices_give_the_predictions_of_one_in_the_memory_reckoned(tmp_path):
    (found,) = predictions(tmp_path, devices=4, processes=1)
    assert_allclose(found["rows"], alone(sketch=rk.sketches.Subsample(12)), atol=1e-9)
    assert_allclose(found["cg"], found["rows"], atol=1e-7)
    assert_allclose(found["classes"], classes_alone(), atol=1e-8)
    assert_allclose(found["dense"], alone(sketch=rk.sketches.Gaussian(12)), atol=1e-9)
    assert_allclose(found["parts"], alone(parts=5), atol=1e-9)
    (rows, reckoned_rows), (parts, reckoned_parts) = (
        found["memory of rows"],
        found["memory of parts"],
    )
    assert rows < reckoned_rows < 1 < parts < reckoned_parts


@pytest.mark.slow
def test_two_processes_with_their_own_rows_give_the_predictions_of_one(tmp_path):
    kernel = rk.kernels.Gaussian(rk.kernels.median_distance(X))
    halves = [rk.kernel_ridge(X[r], y[r], LAMS, kernel=kernel) for r in (slice(25), slice(25, 42))]
    for found in predictions(tmp_path, devices=2, processes=2):
        assert_allclose(found["rows"], alone(sketch=rk.sketches.Subsample(12)), atol=1e-9)
        assert_allclose(found["cg"], found["rows"], atol=1e-7)
        assert_allclose(found["classes"], classes_alone(), atol=1e-8)
        assert_allclose(found["parts"], sum(half.predict(NEW) for half in halves) / 2, atol=1e-9)
