"""A plain call is padded and driven by the host. It gives what a traced one does, at any shape."""

import io
import os
import signal
import threading
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import rkhs_jax as rk
from rkhs_jax._core import programs, progress
from rkhs_jax._core.draws import permutations
from rkhs_jax._core.padding import padded_size
from rkhs_jax._solvers.stride import QuadraticSolver

pytestmark = pytest.mark.filterwarnings("ignore:The best lam")
RNG, KEY, S = np.random.default_rng(0), jax.random.key(3), rk.sketches
X = RNG.standard_normal((60, 3))
y = np.sin(2 * X[:, 0]) + X[:, 1] + 0.1 * RNG.standard_normal(60)
LAMS = np.array([0.1, 0.01])


def kernel_fit(X, y, **options):
    fit = rk.kernel_ridge(X, y, LAMS, key=KEY, **options)
    return fit.alpha, fit.centres, fit.predict(X), fit.posterior_std(X)


def gradient_fit(X, y, **options):
    fit = rk.gradient_learning(X, y, LAMS / 10, key=KEY, tol=1e-12, **options)
    return fit.importance, fit.predict(X), fit.gradient(X)


def tuned(tuner, model, X, y):
    result = tuner(model, X, y, LAMS)
    return result.score, result.best_lam, result.best.predict(X)


WORK = {
    "least squares": lambda X, y: rk.least_squares(X, y).standard_errors,
    "a basis": lambda X, y: rk.ridge(X, y, 0.1, basis=rk.bases.Spline()).predict(X),
    "groups": lambda X, y: rk.group_lasso(X, y, LAMS, groups=[0, 0, 1]).predict(X),
    "exact kernel": kernel_fit,
    "sketched parts": partial(kernel_fit, parts=3, sketch=S.Gaussian(5)),
    "orthogonal sketch": partial(kernel_fit, sketch=S.Orthogonal(9)),
    "pivoted sketch": partial(kernel_fit, sketch=S.Pivoted(9)),
    "gradients": gradient_fit,
    "neighbours": partial(gradient_fit, neighbors=5, sketch=S.Subsample(6)),
    "folds": partial(tuned, rk.cross_validate, rk.lasso),
    "leave-one-out": partial(tuned, rk.leave_one_out, rk.kernel_ridge),
    "stability": lambda X, y: rk.stability(rk.lasso, X, y, LAMS, splits=3).frequency,
}


@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_other_counts_of_rows_compile_nothing_and_give_what_jit_does(work, compilations):
    work(X[:59], y[:59])
    compilations.clear()
    *_, plain = (work(X[:n], y[:n]) for n in (58, 56, 55))
    assert not compilations
    traced = jax.jit(work)(X[:55], y[:55])
    for found, expected in zip(jax.tree.leaves(plain), jax.tree.leaves(traced), strict=True):
        assert isinstance(found, jax.Array)
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert_allclose(found, expected, atol=1e-5)


def wide(n, p):
    A = np.random.default_rng(1).standard_normal((n, p))
    return A, A[:, :8].sum(1) + np.cos(np.arange(n))


def test_a_wide_path_takes_the_same_steps_on_the_host_and_compiles_once(compilations):
    A, b = wide(90, 900)
    rk.lasso(A[:70], b[:70])
    compilations.clear()
    plain = rk.lasso(A, b)
    assert not compilations
    traced = jax.jit(rk.lasso)(A, b)
    assert_array_equal(plain.steps[:12], traced.steps[:12])  # Later, rounding sways the step size.
    assert_allclose(plain.objective, traced.objective, atol=1e-6 * b.var())


def test_more_copies_of_a_column_than_a_working_set_holds_are_solved():
    A, b = wide(40, 800)
    A[:, 300:] = A[:, :1]
    many, one = rk.lasso(A, b, LAMS), rk.lasso(A[:, :300], b, LAMS)
    assert_allclose(many.objective, one.objective, atol=1e-6 * b.var())


@pytest.mark.parametrize("name", ["Lasso", "KernelRidge"])
def test_a_grid_search_compiles_no_more_than_one_fit(name, compilations):
    estimator = getattr(rk.sklearn, name)()
    estimator.fit(X[:50], y[:50]).predict(X[:9])
    compilations.clear()
    GridSearchCV(estimator, {"lam": LAMS}, cv=7).fit(X, y)
    assert not compilations


@given(st.integers(1, 10**8))
def test_a_padded_size_is_its_own_and_wastes_little(count):
    size = padded_size(count)
    assert count <= size == padded_size(size) <= max(count + 31, 1.125 * count)


@pytest.mark.parametrize(("n", "count"), [(37, 1), (1625, 1), (1626, 1), (100, 20)])
def test_padding_leaves_a_shuffle_as_jax_draws_it(n, count):
    rows = np.tile(np.arange(n), (count, 1))
    expected = jax.random.permutation(KEY, rows, axis=1, independent=True)
    assert_array_equal(permutations(KEY, n, count), expected)


def test_the_least_used_programs_are_let_go(monkeypatch):
    few = programs.functools.lru_cache(3)(programs._program.__wrapped__)
    monkeypatch.setattr(programs, "_program", few)
    live = jax.devices()[0].client.live_executables
    double, before = programs.compiled(lambda x: 2 * x), len(live())
    for n in range(1, 12):
        double(np.ones(n))
    assert len(live()) - before <= 3


def test_a_fit_keeps_no_array_of_the_caller():
    for _ in range(8):  # Memory is shared only where it happens to be aligned.
        lams, A = LAMS.copy(), X.copy()
        fits = rk.lasso(A, y, lams), rk.kernel_ridge(A[:32], y[:32], lams)
        lams[:], A[:] = 0, 0
        assert_array_equal([fit.lam for fit in fits], [LAMS, LAMS])
        assert_array_equal(fits[1].centres, X[:32])


def test_long_tuning_shows_one_bar(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    rk.cross_validate(rk.lasso, X, y, LAMS)
    assert "Tuning" in screen.getvalue()
    assert "path" not in screen.getvalue().partition("Tuning")[2]


def test_an_interrupt_stops_a_path_between_strides(monkeypatch):
    strides, stride = [], QuadraticSolver.stride

    def interrupted(*arguments):
        strides.append(os.kill(os.getpid(), signal.SIGINT))
        return stride(*arguments)

    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals go to the main thread")
    monkeypatch.setattr(QuadraticSolver, "stride", interrupted)
    monkeypatch.setattr(progress, "_outermost", lock := threading.Lock())
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rk.lasso(*wide(90, 900))
    signal.signal(signal.SIGINT, previous)
    assert len(strides) <= 1
    assert not lock.locked()
