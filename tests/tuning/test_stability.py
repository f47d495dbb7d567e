import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

import rkhs_jax as rk
from rkhs_jax._tuning.stability import judge

from .. import oracles

KEY = jax.random.key(0)
X, y, TRUTH = rk.datasets.product(KEY, 121, 8)


class Screened(eqx.Module):
    lam: jax.Array
    ok: jax.Array
    support: jax.Array


def screen(X, y, lam, failing=-1.0):
    """Keeps the columns whose covariance with y exceeds lam."""
    strength = jnp.abs(X.T @ (y - y.mean())) / len(y)
    return Screened(lam, (lam != failing) | (len(y) == 121), strength > lam[:, None])


@given(arrays(bool, (3, 2, 4, 5)), st.permutations([1.0, 2.0, 3.0, 4.0]))
def test_the_choice_is_the_smallest_lam_within_a_tenth_of_the_best_kappa(supports, lam):
    lam, ok = np.array(lam), np.ones((3, 2, 4), bool)
    tuning = judge(lam, Screened(lam, ok[0, 0], None), supports, ok)
    kappas = np.array([[*map(oracles.kappa, a, b)] for a, b in supports])
    score = kappas.mean(0)
    assert_allclose(tuning.score, score, atol=1e-12)
    assert_allclose(tuning.score_se, kappas.std(0, ddof=1) / 3**0.5, atol=1e-12)
    assert tuning.best_lam == lam[score >= score.max() - 0.1 * abs(score.max()) - 1e-12].min()


def test_halves_are_disjoint():
    def rows_seen(X, y, lam):
        return Screened(lam, lam > 0, jnp.isin(jnp.arange(10), X[:, 0])[None])

    tuning = rk.stability(rows_seen, np.arange(10)[:, None], np.zeros(10), [1.0])
    assert_allclose(tuning.score, -1)
    assert_allclose(tuning.frequency, 0.5)


def test_a_failed_lam_is_never_chosen():
    lam = [9, 1.0, 0.9, 0.8, 0.001]
    best = float(rk.stability(screen, X, y, lam).best_lam)
    with pytest.warns(rk.FitWarning, match="ignored 1 of 5"):
        tuning = rk.stability(screen, X, y, lam, failing=best)
    assert tuning.best_lam != best
    assert np.isfinite(tuning.best_lam)
    with pytest.raises(ValueError, match="No lam can be chosen"):
        rk.stability(screen, X, y, [best], failing=best)


def test_a_choice_at_the_edge_warns():
    with pytest.warns(rk.FitWarning, match="edge"):
        rk.stability(screen, X, y, [99, 1.0])


@pytest.mark.slow
def test_relative_tuning_finds_the_true_columns_under_jit_and_vmap_too():
    def tune(X, y):
        options = {"key": KEY, "relative": True, "sketch": rk.sketches.Gaussian(12)}
        return rk.stability(rk.adaptive_gradient_learning, X, y, splits=10, **options)

    X_constant_in_most_halves = X.at[:, 7].set(0).at[0, 7].set(1)
    tuning = tune(X_constant_in_most_halves, y)
    assert np.isfinite(tuning.score).all()
    assert_array_equal(tuning.best.support, TRUTH)
    assert_allclose(tuning.best.lam, tuning.best_lam * tuning.path.lam_max)
    mapped = jax.jit(jax.vmap(tune, (None, 0)))(X_constant_in_most_halves, jnp.stack([y, -y]))
    assert_allclose(mapped.best_lam, tuning.best_lam)


def test_sketches_tied_to_the_rows_are_refused():
    with pytest.raises(ValueError, match="tied to all the rows"):
        rk.stability(rk.gradient_learning, X, y, sketch=rk.sketches.Rows([0, 1]))
