import cvxpy as cp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import rkhs_jax as rk
from rkhs_jax._core import device, programs
from rkhs_jax._models.kernel_ridge import generalized

from .data import SOME_SLOW, contrasts, minimised, table

WEIGHTS = np.random.default_rng(1).integers(0, 4, 60).astype(float)
GRID, KERNEL, KEY = np.array([0.003, 0.3, 0.03]), rk.kernels.Gaussian(2.0), jax.random.key(0)
CENTRES = rk.sketches.Rows(np.arange(12))


def features(X, centres):
    d, V = np.linalg.eigh(np.exp(-cdist(centres, centres, "sqeuclidean") / 8))
    return np.exp(-cdist(X, centres, "sqeuclidean") / 8) @ V / np.sqrt(d)


@pytest.mark.parametrize("name", SOME_SLOW)
def test_exact_fits_agree_with_cvxpy(name):
    X, y, offset = table(name)
    path = rk.kernel_ridge(
        X, y, GRID, kernel=KERNEL, family=name, offset=offset, sample_weight=WEIGHTS
    )
    eta, _ = minimised(
        name, features(X, X), y, offset, lambda w: 0.003 * cp.sum_squares(w) / 2, WEIGHTS
    )
    assert_allclose(contrasts(path[0].linear_predictor(X, offset)), contrasts(eta), atol=3e-3)


@pytest.mark.parametrize("name", ["poisson", "multinomial", "cox"])
@pytest.mark.slow
def test_a_start_from_a_sample_ends_at_the_same_fit(name, monkeypatch):
    X, y, offset = table(name, n=2000)
    options = {"kernel": KERNEL, "family": name, "offset": offset, "sketch": CENTRES}
    options["sample_weight"] = np.resize(WEIGHTS, 2000)
    held = rk.kernel_ridge(X, y, GRID / 100, **options)
    monkeypatch.setattr(generalized, "HELD_ENTRIES", 10_000)
    monkeypatch.setitem(device.ROUTES, "cpu", device.ROUTES["cpu"]._replace(tile=4000))
    programs._program.cache_clear()
    tiled = rk.kernel_ridge(X, y, GRID / 100, **options)
    programs._program.cache_clear()
    assert (tiled.alpha != held.alpha).any()
    assert_allclose(tiled.predict(X, offset), held.predict(X, offset), 5e-4)


@pytest.mark.parametrize("name", ["multinomial", "cox"])
@pytest.mark.slow
def test_a_sketch_agrees_with_cvxpy_whether_its_features_are_held_or_tiled(name):
    X, y, offset = table(name)
    eta, _ = minimised(
        name, features(X, X[:12]), y, offset, lambda w: 0.003 * cp.sum_squares(w) / 2
    )
    options = {"kernel": KERNEL, "family": name, "offset": offset, "sketch": CENTRES}
    for solver in "direct", "cg":
        fit = rk.kernel_ridge(X, y, 0.003, solver=solver, **options)
        assert_allclose(contrasts(fit.linear_predictor(X, offset)), contrasts(eta), atol=3e-3)


def test_a_grid_is_jit_of_vmap_and_a_weight_is_repeated_rows():
    X, y, _ = table("binomial")
    rows, options = np.repeat(np.arange(60), WEIGHTS.astype(int)), {"family": "binomial"}
    expected = rk.kernel_ridge(X[rows], y[rows], GRID, **options).predict(X)
    fits = jax.vmap(
        lambda lam: rk.kernel_ridge(X, y, lam, sample_weight=WEIGHTS, **options).predict(X)
    )
    assert_allclose(jax.jit(fits)(GRID), expected, atol=1e-8)


@pytest.mark.slow
def test_each_part_gets_its_share_of_a_rare_class_and_their_log_odds_are_averaged():
    X, y = table("binomial")[0], np.arange(60) % 20 == 0
    fit = rk.kernel_ridge(X, y, 0.01, kernel=KERNEL, family="binomial", parts=3, key=KEY)
    parts = cdist(fit.centres, X).argmin(1).reshape(3, 20)
    assert y[parts].sum(1).tolist() == [1, 1, 1]
    own = [
        minimised(
            "binomial",
            features(X, X),
            y,
            0,
            lambda w: cp.sum_squares(w) / 200,
            1.0 * np.isin(np.arange(60), rows),
        )[0]
        for rows in parts
    ]
    assert_allclose(fit.linear_predictor(X), np.mean(own, 0), atol=3e-3)


@pytest.mark.parametrize(("name", "sketch"), [("multinomial", None), ("cox", CENTRES)])
@pytest.mark.slow
def test_derivatives_in_the_kernel_and_in_lam(name, sketch):
    X, y, _ = table(name)

    def total(scale, lam):
        fit = rk.kernel_ridge(
            X, y, lam, kernel=rk.kernels.Gaussian(scale), family=name, sketch=sketch
        )
        return jnp.sum(fit.predict(X[:5] + 0.1) ** 2)

    slopes, h = jax.grad(total, (0, 1))(2.0, 0.03), 1e-6
    rises = total(2 + h, 0.03) - total(2 - h, 0.03), total(2.0, 0.03 + h) - total(2.0, 0.03 - h)
    assert_allclose(slopes, np.array(rises) / (2 * h), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.slow
def test_the_whole_default_grid_is_ok_on_separable_classes(dtype):
    X = table("binomial")[0].astype(dtype)
    path = rk.kernel_ridge(X, X[:, 0] > 1, family="binomial")
    assert np.ptp(path.predict(X)[0]) < 0.05
    assert_allclose(path.predict(X)[-1], X[:, 0] > 1, atol=0.4)


@pytest.mark.parametrize("neighbors", [None, 8])
def test_gradient_learning_for_two_classes_agrees_with_cvxpy(neighbors):
    (X, y, _), n, lam = table("binomial", n=24, p=3), 24, 0.004
    options = {
        "kernel": KERNEL,
        "bandwidth": 3.0,
        "neighbors": neighbors,
        "sketch": rk.sketches.Rows([0, 1, 2, 3]),
    }
    fit = rk.gradient_learning(X, y, [1, lam], family="binomial", ridge=0.01, **options)
    squares = cdist(X, X, "sqeuclidean")
    Z = np.exp(-squares / 8) @ np.asarray(options["sketch"](KEY, X)).T
    i, j = (
        np.repeat(np.arange(n), neighbors or n - 1),
        np.argsort(squares)[:, 1:][:, :neighbors].ravel(),
    )
    theta, f, b = cp.Variable((4, 3)), cp.Variable(4), cp.Variable()
    eta = b + Z[i] @ f + cp.sum(cp.multiply(Z[i] @ theta, X[j] - X[i]), axis=1)
    loss = np.exp(-squares[i, j] / 9) @ (cp.logistic(eta) - cp.multiply(y[j], eta)) / (n * (n - 1))
    problem = cp.Problem(
        cp.Minimize(loss + 0.01 * cp.sum_squares(f) + lam * cp.sum(cp.norm(theta, axis=0)))
    )
    assert fit.objective[1] == pytest.approx(problem.solve(solver="CLARABEL"), abs=1e-7)
    assert_allclose(fit[1].gradient(X), Z @ theta.value, atol=2e-3)
    assert fit.support.sum(1).tolist() == [0, (np.linalg.norm(theta.value, axis=0) > 1e-5).sum()]
    assert fit.support.any()
    if neighbors is None:
        G, near = Z @ theta.value, np.exp(-squares / 9)
        planes = b.value + Z @ f.value + X @ G.T - (X * G).sum(1)
        assert_allclose(fit[1].linear_predictor(X), (near * planes).sum(1) / near.sum(1), atol=3e-3)


@pytest.mark.slow
def test_gradient_learning_finds_a_boundary_that_no_line_can_follow():
    X = np.random.default_rng(0).uniform(-1, 1, (400, 4))
    y = X[:, 0] * X[:, 1] > 0
    options = {
        "family": "binomial",
        "sketch": rk.sketches.Gaussian(20),
        "key": KEY,
        "bandwidth": 0.7,
    }
    path = rk.adaptive_gradient_learning(X[:200], y[:200], **options)
    assert np.flatnonzero(path.support[8]).tolist() == [0, 1]
    assert np.mean((path.predict(X[200:]) > 0.5) == y[200:], 1).max() > 0.7
