import jax
import jax.numpy as jnp
import numpy as np
import optax
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Lasso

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
