import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso, LogisticRegression

import rkhs_jax as rk
from rkhs_jax._models.gradient_learning.problem import WhitenedGroups
from rkhs_jax._solvers.fista import fista


def test_fista_solves_a_lasso_in_a_plain_optax_loop_from_a_wild_step():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 12)), rng.normal(size=30)
    optimiser = fista(
        lambda w, step: w - jnp.clip(w, -0.1 * step, 0.1 * step), jnp.ones(()), jnp.array(1e4)
    )

    @jax.jit
    def step(w, state):
        updates, state = optimiser.update(X.T @ (X @ w - y) / 30, state, w)
        return optax.apply_updates(w, updates), state

    w = jnp.zeros(12)
    state = optimiser.init(w)
    for _ in range(100):
        w, state = step(w, state)
    expected = Lasso(0.1, fit_intercept=False, tol=1e-14).fit(X, y).coef_
    assert_allclose(w, expected, atol=1e-9)
    assert_array_equal(w == 0, expected == 0)


RNG = np.random.default_rng(1)
X = RNG.normal(size=(80, 10)) + RNG.normal(size=(80, 1))
y = 2 * X[:, 0] - X[:, 1] + RNG.normal(size=80)
L1, proximal_gradient = rk.penalties.L1(), rk.penalties.proximal_gradient


def minimised(loss, optimiser, start, steps=500):
    def advance(_, carry):
        params, state = carry
        updates, state = optimiser.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, steps, advance, (start, optimiser.init(start)))[0]


def squared_error(w):
    return jnp.mean((X @ w - y) ** 2) / 2


def logistic(w):
    return optax.sigmoid_binary_cross_entropy(X @ w, y > 0).mean()


@pytest.mark.parametrize(
    ("before", "factor"),
    [(optax.clip_by_global_norm(1.0), 1), (optax.scale(2.0), 2)],
    ids=["clipped", "scaled"],
)
@pytest.mark.parametrize("step", [1e-3, 1e4])
def test_in_a_chain_it_agrees_with_scikit_learns_lasso_and_logistic(before, factor, step):
    alone = proximal_gradient(L1, 0.05 * factor, step=step)
    assert isinstance(alone, optax.GradientTransformation)
    chain = optax.chain(before, alone, optax.zero_nans())
    exact = {"fit_intercept": False, "tol": 1e-13, "max_iter": 10**5}
    is_old = getattr(LogisticRegression(), "penalty", None) == "l2"
    by_ratio = {"penalty": "l1"} if is_old else {"l1_ratio": 1}
    classes = LogisticRegression(C=1 / (80 * 0.05), solver="saga", **by_ratio, **exact)
    peers = {squared_error: Lasso(0.05, **exact).fit(X, y), logistic: classes.fit(X, y > 0)}
    for loss, peer in peers.items():
        w = minimised(loss, chain, jnp.zeros(10))
        assert_allclose(w, peer.coef_.ravel(), atol=1e-8)
        assert_array_equal(w == 0, peer.coef_.ravel() == 0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_pytree_with_a_free_intercept_recovers_from_a_step_that_overflows(dtype):
    A, counts = X.astype(dtype), np.random.default_rng(2).poisson(np.exp(1 + X[:, 0] / 2))

    def poisson(params):
        eta = params["b"] + A @ params["w"]
        return jnp.mean(jnp.exp(eta) - counts.astype(dtype) * eta)

    start = {"b": jnp.zeros((), dtype), "w": jnp.zeros(10, dtype)}
    found = minimised(poisson, proximal_gradient(L1, [0] + 10 * [0.2], step=1e6), start)
    expected = rk.lasso(X, counts, 0.2, family="poisson")
    assert found["w"].dtype == dtype
    tol = 1e-4 if dtype == "float32" else 1e-8
    assert_allclose(found["w"], expected.coef, atol=tol)
    assert_allclose(found["b"], expected.intercept, atol=tol)


class NotNegative:
    def value(self, w, lam):
        return lam * w.sum()

    def prox(self, w, lam, step):
        return jnp.maximum(w - step * lam, 0)


@pytest.mark.parametrize(
    "penalty", [rk.penalties.Group(np.arange(10) // 2), rk.penalties.SCAD(), NotNegative()]
)
def test_any_penalty_gives_the_fit_of_penalized_under_vmap(penalty):
    def fit(lam):
        return minimised(squared_error, proximal_gradient(penalty, lam), jnp.zeros(10))

    lams = np.array([0.3, 0.2])
    expected = rk.penalized(X, y, lams, penalty=penalty, intercept=False, tol=1e-12).coef
    assert_allclose(jax.vmap(fit)(lams), expected, atol=1e-7)


def test_mistakes_are_refused():
    with pytest.raises(rk.InputError, match="penalty must have"):
        proximal_gradient(rk.penalties.L1, 0.1)
    with pytest.raises(rk.InputError, match="lam must be"):
        proximal_gradient(L1, -0.1)
    with pytest.raises(rk.InputError, match="step must be positive"):
        proximal_gradient(L1, 0.1, step=0)
    optimiser = proximal_gradient(L1, 0.1)
    with pytest.raises(rk.InputError, match="needs the parameters"):
        optimiser.update(jnp.ones(2), optimiser.init(jnp.ones(2)))


def test_a_lasso_does_not_import_optax():
    script = (
        "import sys, rkhs_jax as rk; rk.penalties.L1(); rk.lasso([[0], [1.0]], [0, 1], 0.1);"
        "assert 'optax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


prox = jax.jit(lambda w, s, tau: WhitenedGroups(jnp.ones(1), s).prox(w[None], tau, 1.0)[0])


@given(st.integers(0, 10**6), st.floats(0, 14), st.floats(-8, 1))
def test_the_whitened_prox_meets_its_optimality_condition(seed, decades, log_fraction):
    w, s = np.random.default_rng(seed).normal(size=6), np.logspace(2, 2 - decades, 6)
    tau = np.linalg.norm(s * w) * 10**log_fraction
    t = np.asarray(prox(w, s, tau))
    if t.any():
        assert_allclose(t + tau * t / s**2 / np.linalg.norm(t / s), w, rtol=1e-7)
    else:
        assert log_fraction > -1e-12
