"""What runs side by side on a GPU gives the answers of what runs in turn on a CPU."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk
from rkhs_jax._core import device
from rkhs_jax._runs.runner import run_config

RNG = np.random.default_rng(0)
X = RNG.standard_normal((90, 5))
y = 2 * X[:, 0] + 2 * X[:, 1] + 0.3 * RNG.standard_normal(90)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def switch():
        # LAPACK stays the host's, whose batched calls could deadlock.
        routes = device.ROUTES["accelerator"]._replace(host_lapack=True)
        monkeypatch.setitem(device.ROUTES, "cpu", routes)
        jax.clear_caches()

    yield switch
    jax.clear_caches()


@pytest.mark.parametrize(
    "work",
    [
        lambda: rk.cross_validate(rk.lasso, X, y, [1, 0.1, 0.01], folds=4, tol=1e-12).score,
        lambda: rk.kernel_ridge(X, y, 1e-3, parts=4, key=jax.random.key(0)).predict(X),
    ],
    ids=["folds", "parts"],
)
@pytest.mark.filterwarnings("ignore:The best lam")
def test_the_numbers_are_the_same(work, as_on_a_gpu):
    in_turn = work()
    as_on_a_gpu()
    assert_allclose(work(), in_turn, rtol=1e-6)


@pytest.mark.parametrize("method", ["auto", "gradient"])
def test_the_selectors_find_the_true_columns(method, as_on_a_gpu):
    as_on_a_gpu()
    assert list(np.flatnonzero(rk.select(X, y, method).support)) == [0, 1]


def test_a_run_gives_the_same_table(tmp_path, as_on_a_gpu):
    config = tmp_path / "run.yaml"
    config.write_text("{data: {dataset: prostate}, model: {name: ridge}, lam: 1, repeats: 3}")

    def results(folder):
        run_config(config, [], folder)
        return pd.read_csv(folder / "results.csv")

    in_turn = results(tmp_path / "cpu")
    as_on_a_gpu()
    pd.testing.assert_frame_equal(results(tmp_path / "gpu"), in_turn)
