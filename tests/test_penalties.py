import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rkhs_jax as rk

SIZES = np.linspace(0, 12, 24_001)


def integral(slope):
    return np.r_[0, np.cumsum((slope[1:] + slope[:-1]) / 2 * np.diff(SIZES))]


COSTS = {
    "L1": lambda lam: lam * SIZES,
    "ElasticNet": lambda lam: lam * (SIZES / 2 + SIZES**2 / 4),
    "SCAD": lambda lam: integral(np.clip((3.7 * lam - SIZES) / 2.7, 0, lam)),
    "MCP": lambda lam: integral(np.maximum(lam - SIZES / 3, 0)),
}


@pytest.mark.parametrize("name", COSTS)
@given(w=st.floats(-10, 10), lam=st.floats(0, 3), step=st.floats(0.01, 10))
def test_the_prox_is_the_global_minimiser_at_any_step(name, w, lam, step):
    penalty = getattr(rk.penalties, name)()
    u = penalty.prox(np.array([w]), lam, step)
    reached = (u[0] - w) ** 2 / (2 * step) + penalty.value(u, lam)
    searched = ((SIZES - abs(w)) ** 2 / (2 * step) + COSTS[name](lam)).min()
    assert reached == pytest.approx(searched, abs=1e-5)


def test_a_group_that_is_zero_has_a_finite_prox_and_gradient():
    penalty, w = rk.penalties.Group(["b", "a", "b", "a"]), np.array([3.0, 0, 4, 0])
    assert_allclose(penalty.prox(w, 1, 0.5**0.5), 0.8 * w)
    assert_allclose(jax.grad(penalty.value)(w, 1.0), 2**0.5 * w / 5)
