"""What runs side by side on a GPU gives the answers of what runs in turn on a CPU."""

import os
import re
import subprocess
import sys
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import median_absolute_error, r2_score

import rkhs_jax as rk
from rkhs_jax._core import device, programs
from rkhs_jax._runs.runner import run_config
from rkhs_jax._solvers import path

RNG = np.random.default_rng(0)
X = RNG.standard_normal((90, 5))
y = 2 * X[:, 0] + 2 * X[:, 1] + 0.3 * RNG.standard_normal(90)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def switch(host_lapack=True):
        # LAPACK stays the host's, whose batched calls could deadlock.
        routes = device.ROUTES["accelerator"]._replace(host_lapack=host_lapack)
        monkeypatch.setitem(device.ROUTES, "cpu", routes)
        jax.clear_caches()

    yield switch
    jax.clear_caches()


@pytest.mark.parametrize(
    "work",
    [
        lambda: rk.cross_validate(rk.lasso, X, y, [1, 0.1, 0.01], folds=4, tol=1e-12).score,
        lambda: rk.stability(rk.lasso, X[1:], y[1:], [1, 0.1, 0.01], splits=3).frequency,
        lambda: rk.kernel_ridge(X, y, 1e-3, parts=4, key=jax.random.key(0)).predict(X),
    ],
    ids=["folds", "halves", "parts"],
)
@pytest.mark.filterwarnings("ignore:The best lam")
@pytest.mark.slow
def test_the_numbers_are_the_same(work, as_on_a_gpu):
    in_turn = work()
    as_on_a_gpu()
    assert_allclose(work(), in_turn, rtol=1e-6)


class NumpyRidge(NamedTuple):
    lam: np.ndarray
    coef: np.ndarray
    ok: np.ndarray

    def predict(self, X):
        return self.coef @ np.asarray(X).T

    @property
    def support(self):
        return abs(self.coef) > 0.5


def numpy_ridge(X, y, lam):
    coef = [Ridge(len(y) * each, fit_intercept=False).fit(X, y).coef_ for each in np.asarray(lam)]
    return NumpyRidge(lam, np.array(coef), np.ones(len(lam), bool))


@pytest.mark.parametrize(
    "tune",
    [
        partial(rk.cross_validate, rk.ridge, folds=3, score=median_absolute_error),
        partial(rk.leave_one_out, rk.ridge, score=r2_score),
        partial(rk.cross_validate, numpy_ridge, folds=4, score=r2_score),
        partial(rk.stability, numpy_ridge, splits=3),
    ],
    ids=["a score on folds", "a score on rows", "a model on folds", "a model on halves"],
)
@pytest.mark.filterwarnings("ignore:The best lam")
def test_a_users_numpy_gives_the_same_numbers(tune, as_on_a_gpu):
    in_turn = tune(X, y, [3, 0.1, 0.01]).score
    as_on_a_gpu()
    assert_allclose(tune(X, y, [3, 0.1, 0.01]).score, in_turn, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:The best lam")
def test_only_a_model_that_can_be_traced_runs_side_by_side(as_on_a_gpu):
    as_on_a_gpu()
    traced = []

    def model(X, y, lam, rows=2):
        traced.append(isinstance(X, jax.core.Tracer))
        return rk.ridge(X, y, lam) if len(X) >= rows else 1 / 0

    rk.cross_validate(model, X, y, [1, 0.1], folds=3)
    assert traced == [False, True]
    with pytest.raises(ZeroDivisionError):
        rk.cross_validate(model, X, y, [1, 0.1], folds=3, rows=90)


@pytest.mark.slow
def test_runs_of_steps_stop_where_single_steps_do(as_on_a_gpu):
    wide = np.random.default_rng(1).standard_normal((90, 300))
    fit = partial(rk.lasso, wide, y, [0.5, 0.3], driver="parallel", tol=1e-3)
    singly = fit()
    as_on_a_gpu()
    in_runs = fit()
    assert_allclose(in_runs.coef, singly.coef, atol=1e-9)
    assert (in_runs.steps == singly.steps).all()
    assert (singly.steps % 10).any()


@pytest.mark.slow
def test_the_search_of_select_gives_the_device_no_work(as_on_a_gpu, monkeypatch):
    as_on_a_gpu()
    monkeypatch.setattr(programs, "_program", None)
    assert list(np.flatnonzero(rk.select(X, y).support)) == [0, 1]


@pytest.mark.slow
def test_parts_that_run_side_by_side_share_a_16_gb_card(as_on_a_gpu, monkeypatch):
    as_on_a_gpu(host_lapack=False)
    monkeypatch.setattr(device, "_capacity", lambda _: 12e9)
    options = {"sketch": rk.sketches.Subsample(1000), "parts": 20, "key": jax.random.key(0)}
    fit = jax.jit(lambda X, y: rk.kernel_ridge(X, y, 0.1, **options).alpha)
    memory = fit.lower(np.zeros((10**6, 8)), np.zeros(10**6)).compile().memory_analysis()
    assert 1e9 < memory.temp_size_in_bytes < 6e9


@pytest.mark.parametrize("model", [rk.kernel_ridge, rk.gaussian_process, rk.learn_kernel])
def test_a_kernel_models_table_counts_toward_its_memory(model, monkeypatch):
    monkeypatch.setattr(device, "_capacity", lambda _: 12e9)
    options = {"sketch": rk.sketches.Subsample(50), "key": jax.random.key(0)}
    fit = partial(model, kernel=rk.kernels.Gaussian(1.0), **options)
    with pytest.raises(rk.InputError, match=r"GB of memory.*fewer rows"):
        jax.eval_shape(fit, *(jax.ShapeDtypeStruct(s, float) for s in [(10**6, 1400), (10**6,)]))


@pytest.mark.parametrize(
    ("model", "n", "p", "targets"),
    [
        (rk.ridge, 500, 100_000, 100),
        (rk.lasso, 500, 100_000, 100),
        (rk.kernel_ridge, 5000, 8, 5000),
        (partial(rk.cross_validate, rk.ridge), 500_000, 8, 30),
    ],
)
def test_the_results_of_all_lams_and_targets_count_toward_memory(model, n, p, targets, monkeypatch):
    monkeypatch.setattr(device, "_capacity", lambda _: 12e9)
    shapes = [jax.ShapeDtypeStruct(shape, float) for shape in [(n, p), (n, targets)]]
    with pytest.raises(rk.InputError, match=r"GB of memory.*fewer lams or targets"):
        jax.eval_shape(model, *shapes)


def test_a_ridge_grid_on_a_tall_table_holds_no_residuals_for_each_lam():
    shapes = [jax.ShapeDtypeStruct(shape, float) for shape in [(20_000, 10), (20_000, 10)]]
    used = jax.jit(rk.ridge).lower(*shapes).compile().memory_analysis()
    assert used.temp_size_in_bytes < 10 * used.argument_size_in_bytes


def test_learning_a_sketched_classifiers_kernel_never_holds_all_the_tiles():
    n, m = 200_000, 400
    options = {"sketch": rk.sketches.Subsample(m), "key": jax.random.key(0), "family": "binomial"}
    learn = jax.jit(partial(rk.learn_kernel, kernel=rk.kernels.Gaussian(1.0), **options))
    text = learn.lower(*(jax.ShapeDtypeStruct(s, float) for s in [(n, 8), (n,)])).as_text()
    shapes = set(re.findall(r"tensor<([\dx]+)xf64", text))
    assert n < max(np.prod([*map(int, shape.split("x"))]) for shape in shapes) < n * m / 10


def test_a_tabular_kernel_makes_the_steps_of_a_tile_at_a_time():
    kernel = rk.kernels.Tabular(rows := np.random.default_rng(0).normal(size=(200, 60)))
    gram, long = jax.jit(lambda X, Z: kernel.gram(X, Z)), jax.ShapeDtypeStruct((10**6, 60), float)
    memory = gram.lower(long, rows[:5]).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 1e9  # All the rows' steps would take 6 GB.


@pytest.mark.slow
def test_gradients_select_the_true_columns(as_on_a_gpu):
    as_on_a_gpu()
    assert list(np.flatnonzero(rk.select(X, y, "gradient").support)) == [0, 1]


def test_a_run_gives_the_same_table(tmp_path, as_on_a_gpu):
    config = tmp_path / "run.yaml"
    config.write_text("{data: {dataset: prostate}, model: {name: ridge}, lam: 1, repeats: 3}")

    def results(folder):
        run_config(config, [], folder)
        return pd.read_csv(folder / "results.csv")

    in_turn = results(tmp_path / "cpu")
    as_on_a_gpu()
    pd.testing.assert_frame_equal(results(tmp_path / "gpu"), in_turn)


@pytest.mark.slow
def test_the_side_by_side_driver_stops_wherever_the_sequential_one_does(monkeypatch):
    table, target = rk.datasets.load("concrete")
    A, b = table.drop(columns=target).to_numpy()[:400], table[target][:400].to_numpy()
    options = {"basis": rk.bases.Polynomial(4), "standardize": True, "max_steps": 3000}
    fit = partial(rk.lasso, (A - A.mean(0)) / A.std(0), b, np.logspace(1, -1.5, 40), **options)
    cold, solve = [], path._solve_side_by_side
    monkeypatch.setattr(path, "_solve_side_by_side", lambda *a: cold.append(solve(*a)) or cold[0])
    assert_allclose(fit(driver="parallel").objective, fit().objective, atol=1e-6 * b.var())
    assert cold[0].gap.max() > 1e-6


def test_a_fit_lies_where_its_rows_do_or_else_on_the_default_device():
    script = """if True:
        import jax, numpy as np, rkhs_jax as rk
        X, other = np.random.default_rng(0).normal(size=(20, 2)), jax.devices()[1]
        for model in rk.ridge, rk.lasso, rk.kernel_ridge:
            with jax.default_device(other):
                first = model(X, X[:, 0], 0.1)
            for fit in first, model(jax.device_put(X, other), X[:, 0], 0.1):
                print({a.device.id for a in (*jax.tree.leaves(fit), fit.predict(X))})
    """
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    env["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    assert subprocess.check_output([sys.executable, "-c", script], env=env).split() == [b"{1}"] * 6


@pytest.mark.parametrize(
    ("model", "n", "p", "folds"), [(rk.lasso, 200, 250, 200), (rk.kernel_ridge, 1500, 8, 60)]
)
@pytest.mark.slow
def test_nested_batches_use_much_of_a_16_gb_card_and_no_more(
    model, n, p, folds, as_on_a_gpu, monkeypatch
):
    as_on_a_gpu()
    monkeypatch.setattr(device, "_capacity", lambda _: 12e9)  # What JAX claims of it.
    tune = jax.jit(lambda X, y: rk.cross_validate(model, X, y, folds=folds).score)
    memory = tune.lower(np.zeros((n, p)), np.zeros(n)).compile().memory_analysis()
    assert 4e8 < memory.temp_size_in_bytes < 6e9


@pytest.mark.parametrize(
    "work",
    [
        lambda X, y: rk.cross_validate(rk.elastic_net, X, y).score,
        lambda X, y: rk.kernel_ridge(X, y, 0.1, kernel=lambda x, z: (1 + x @ z) ** 2).predict(X),
        lambda X, y: rk.gradient_learning(X, y, kernel=lambda x, z: x @ z).predict(X),
        lambda X, y: rk.ridge(X, y, 0.1, basis=Rotated()).predict(X),
    ],
    ids=["folds", "a user's kernel", "gradients", "a user's basis"],
)
def test_every_float32_product_for_cuda_is_at_full_precision(work, as_on_a_gpu):
    as_on_a_gpu(host_lapack=False)
    traced = jax.jit(work).trace(X.astype("float32"), y.astype("float32"))
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products
    assert [line for line in products if "HIGHEST, HIGHEST" not in line] == []


class Rotated:
    def fit(self, X):
        return self

    def __call__(self, X):
        return X @ np.eye(5, dtype="float32")[::-1]


def test_an_array_on_a_device_is_checked_there(as_on_a_gpu, monkeypatch):
    as_on_a_gpu()
    A, copies, asarray = jax.device_put(np.tile(X, (5, 1)).astype("float32")), [], np.asarray

    def watched(array, *arguments, **keywords):
        copies.append(array.size if isinstance(array, jax.Array) else 0)
        return asarray(array, *arguments, **keywords)

    monkeypatch.setattr(np, "asarray", watched)
    rk.ridge(A, np.tile(y, 5), 0.1)
    assert 0 < max(copies) < A.size / 3
    with pytest.raises(rk.InputError, match="nan at index 7, 2"):
        rk.ridge(A.at[7, 2].set(np.nan), np.tile(y, 5), 0.1)


def test_a_decomposition_that_would_crash_an_old_jax_is_refused(as_on_a_gpu, monkeypatch):
    as_on_a_gpu(host_lapack=False)
    monkeypatch.setattr(jax, "__version_info__", (0, 8, 0))

    def shapes(n):
        return jax.eval_shape(partial(rk.kernel_ridge, lam=[1, 2]), np.ones((n, 2)), np.ones(n))

    monkeypatch.setattr(device, "_capacity", lambda _: 8e10)
    assert shapes(16383).alpha.shape == (2, 16383)
    with pytest.raises(rk.InputError, match=r"Upgrade to 0\.8\.1"):
        shapes(16384)
