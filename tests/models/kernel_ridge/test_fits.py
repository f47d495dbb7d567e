import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import rkhs_jax as rk

from .data import KERNEL, KEY, LAMS, NEW, WEIGHTS, X, by_formula, gram, y

SKETCHES = [
    rk.sketches.Gaussian(12),
    rk.sketches.Orthogonal(12),
    rk.sketches.Subsample(12),
    rk.sketches.Pivoted(12),
    rk.sketches.Rows([3, 5, 8, 13]),
]
pytestmark = pytest.mark.filterwarnings("ignore:The best lam")


def fit(lam=LAMS, **options):
    return rk.kernel_ridge(X, y, lam, **{"kernel": KERNEL, "key": KEY} | options)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_exact_agrees_with_scikit_learn(weights):
    n = len(y) if weights is None else weights.sum()
    peer = KernelRidge(n * LAMS[0], kernel="precomputed").fit(gram(X, X), y, weights)
    options = {"intercept": False, "sample_weight": weights}
    for each in fit(LAMS[0], **options), fit(**options)[0]:
        assert_allclose(each.alpha, peer.dual_coef_, atol=1e-10)
        assert_allclose(each.predict(NEW), peer.predict(gram(NEW, X)), atol=1e-10)


@pytest.mark.parametrize("sketch", [None, *SKETCHES], ids=lambda sketch: type(sketch).__name__)
def test_every_sketch_agrees_with_the_formula(sketch):
    S = None if sketch is None else sketch(KEY, X, KERNEL)
    expected = [by_formula(lam, S, WEIGHTS) for lam in LAMS]
    assert_allclose(fit(sketch=sketch, sample_weight=WEIGHTS).predict(NEW), expected, atol=1e-9)


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("intercept", [True, False])
def test_one_lam_by_either_solver(solver, intercept):
    one = fit(1e-3, sketch=SKETCHES[2], solver=solver, intercept=intercept, tol=1e-10)
    expected = by_formula(1e-3, SKETCHES[2](KEY, X), intercept=intercept)
    assert_allclose(one.predict(NEW), expected, atol=1e-8)


def test_conjugate_gradients_say_when_they_run_out_of_steps():
    with pytest.warns(rk.FitWarning, match="ran out of steps"):
        assert not fit(1e-3, sketch=SKETCHES[2], solver="cg", max_steps=3).ok


def test_tiles_add_up_to_the_whole():
    rng = np.random.default_rng(0)
    A, kernel = rng.normal(size=(4500, 2)), rk.kernels.Matern12(1.0)
    b, Z = np.sin(A[:, 0]), np.asarray(kernel.gram(A, A[:600]))
    theta = np.linalg.solve(Z.T @ Z + 4500 * 1e-4 * Z[:600], Z.T @ b)
    sketch = rk.sketches.Rows(np.arange(600))
    tiled = rk.kernel_ridge(A, b, 1e-4, kernel=kernel, sketch=sketch, intercept=False)
    assert_allclose(tiled.predict(A), Z @ theta, atol=1e-7)


def test_a_full_sketch_is_exact_and_a_linear_kernel_is_ridge():
    assert_allclose(
        fit(sketch=rk.sketches.Gaussian(42)).predict(NEW), fit().predict(NEW), atol=1e-7
    )
    assert_allclose(fit(kernel=rk.kernels.Linear()).predict(NEW), rk.ridge(X, y, LAMS).predict(NEW))


def test_uneven_parts_average_their_own_fits():
    parted = fit(parts=4)
    members = [np.unique(rows, axis=0) for rows in np.asarray(parted.centres).reshape(4, -1, 3)]
    rows = [[np.flatnonzero((row == X).all(1))[0] for row in part] for part in members]
    assert sorted(sum(rows, [])) == list(range(42))  # noqa: RUF017
    expected = np.mean([by_formula(LAMS[0], np.eye(42)[r], rows=r) for r in rows], axis=0)
    assert_allclose(parted.predict(NEW)[0], expected, atol=1e-9)
    sketched = fit(parts=3, sketch=rk.sketches.Subsample(14))
    assert_allclose(sketched.predict(NEW), fit(parts=3).predict(NEW), atol=1e-8)


@pytest.mark.parametrize("sketch", [None, SKETCHES[2]])
def test_the_effective_dimension_is_the_trace_of_the_hat_matrix(sketch):
    K = gram(X, X)
    if sketch is not None:
        Z = K @ np.asarray(sketch(KEY, X)).T
        K = Z @ np.linalg.solve(np.asarray(sketch(KEY, X)) @ Z, Z.T)
    expected = [np.trace(np.linalg.solve(K + 42 * lam * np.eye(42), K)) for lam in LAMS]
    assert_allclose(fit(sketch=sketch).effective_dimension, expected)
    assert_allclose(fit(LAMS[0], sketch=sketch).effective_dimension, expected[0])


def test_the_gradient_is_the_slope_of_the_prediction():
    path, step = fit(), 1e-6 * np.eye(3)
    slopes = [(path.predict(NEW + h) - path.predict(NEW - h)) / 2e-6 for h in step]
    assert_allclose(path.gradient(NEW), np.stack(slopes, -1), atol=1e-6)


@pytest.mark.parametrize("sketch", [None, SKETCHES[2]])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_leave_one_out_equals_n_refits(sketch, weights):
    options = {"kernel": KERNEL, "sketch": sketch, "key": KEY, "sample_weight": weights}
    tuned = rk.leave_one_out(rk.kernel_ridge, X, y, LAMS, **options)
    S = None if sketch is None else sketch(KEY, X)
    expected = [
        by_formula(LAMS[0], S, weights, True, np.arange(42) != i, X[[i]]) for i in range(42)
    ]
    assert_allclose(tuned.predictions[0], np.ravel(expected), atol=1e-8)


def test_cross_validation_takes_the_median_from_the_training_rows():
    tuned = rk.cross_validate(rk.kernel_ridge, X, y, LAMS, folds=4)
    train = np.asarray(tuned.folds) != 0
    expected = rk.kernel_ridge(X[train], y[train], LAMS).predict(X[~train])
    assert_allclose(tuned.predictions[:, ~train], expected)


@pytest.mark.parametrize(
    ("lam", "options"),
    [
        (0.01, {}),
        (LAMS, {}),
        (LAMS, {"sketch": SKETCHES[2]}),
        (0.01, {"sketch": SKETCHES[0], "parts": 2}),
        (0.01, {"sketch": SKETCHES[2], "solver": "cg", "tol": 1e-12}),
    ],
)
def test_derivatives_agree_with_finite_differences(lam, options):
    @jax.jit
    def loss(log_lam, log_scales):
        kernel = rk.kernels.Matern32(jnp.exp(log_scales))
        return jnp.sum(fit(jnp.exp(log_lam), kernel=kernel, **options).predict(X[:9] + 1e-3) ** 2)

    for scales in [1, 2, 3], [1e-3, 2e-3, 1e-3]:  # The second makes K the identity.
        check_grads(loss, (np.log(lam), np.log(scales)), 1, ["rev"], eps=1e-5)


def test_it_maps_over_lengthscales():
    mapped = jax.vmap(lambda scale: fit(kernel=rk.kernels.Gaussian(scale)).predict(NEW))
    assert_allclose(mapped(np.array([0.5, 1.5]))[1], fit().predict(NEW))
