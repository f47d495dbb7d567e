import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in

RNG, KEY, K = np.random.default_rng(0), jax.random.key(0), rk.kernels
X = RNG.uniform(-3, 3, size=(60, 2))
F = np.sin(2 * X[:, 0]) + np.abs(X[:, 1])
y = F - F.mean() + 0.15 * RNG.normal(size=60)


def summed(start):
    return start[0] * K.Gaussian(start[1]) + start[2] * K.Matern32(start[3])


@pytest.fixture(scope="module")
def best_of_scikit_learn():
    kernel = ConstantKernel() * RBF() + ConstantKernel() * Matern(nu=1.5) + WhiteKernel()
    peer = GaussianProcessRegressor(kernel, n_restarts_optimizer=20, random_state=0)
    return peer.fit(X, y).log_marginal_likelihood_value_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("optimizer", "steps", "dtype"),
    [
        (None, None, "float64"),
        (None, None, "float32"),
        (optax.adam(0.1), None, "float64"),
        (optax.lbfgs(), 40, "float64"),
    ],
    ids=["default", "float32", "adam", "optax's lbfgs"],
)
def test_twenty_starts_give_no_nan_and_reach_scikit_learns_best(
    optimizer, steps, dtype, best_of_scikit_learn
):
    def learn(start):
        options = {"optimizer": optimizer, "steps": steps, "intercept": False}
        return rk.learn_kernel(X, y, kernel=summed(start), **options)

    with computing_in(dtype):
        starts = jnp.exp(np.random.default_rng(1).uniform(-3, 3, (20, 4)))
        learned = jax.device_get(jax.vmap(learn)(starts))
    assert learned.ok.all()
    assert all((leaf > 0).all() for leaf in jax.tree.leaves((learned.kernel, learned.noise)))
    assert learned.log_marginal_likelihood.max() > best_of_scikit_learn - 0.05
    best = jax.tree.map(lambda leaf: leaf[learned.log_marginal_likelihood.argmax()], learned)
    process = rk.gaussian_process(X, y, kernel=best.kernel, noise=best.noise, intercept=False)
    assert_allclose(process.log_marginal_likelihood, best.log_marginal_likelihood, atol=0.01)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        (y, {"noise": 0.05, "sample_weight": RNG.uniform(0.5, 2, 60)}),
        (y, {"noise": 0.05, "sketch": rk.sketches.Subsample(20), "key": KEY}),
        (y + RNG.normal(size=60) / 2 > 0, {"family": "binomial", "noise": 0}),
        (RNG.poisson(np.exp(y + 1)), {"family": "poisson", "noise": 0}),
        (np.c_[RNG.exponential(np.exp(-y)), RNG.random(60) < 0.8], {"family": "cox", "noise": 0}),
    ],
    ids=["weighted", "sketched", "binomial", "poisson", "cox"],
)
def test_it_does_as_well_as_a_search_without_derivatives(target, options):
    def cost(logs):
        kernel = np.exp(logs[0]) * K.Matern52(np.exp(logs[1]))
        return -rk.gaussian_process(X, target, kernel=kernel, **options).log_marginal_likelihood

    expected = optimize.minimize(cost, [0.1, 0.1], method="Powell", tol=0.01).fun
    learned = rk.learn_kernel(X, target, kernel=1.0 * K.Matern52(1.0), **options)
    assert learned.noise == options["noise"]
    found = float(cost(np.log(jax.tree.leaves(learned.kernel)[::-1])))
    assert -learned.log_marginal_likelihood == pytest.approx(found, abs=0.02)
    assert found < expected + 0.1


def test_blocks_add_up_and_a_trace_gives_what_a_plain_call_does():
    def learn(y):
        return rk.learn_kernel(X, y, kernel=summed(np.ones(4)), blocks=25, steps=12)

    plain, traced = learn(y), jax.jit(learn)(y)
    assert_allclose(*map(jax.tree.leaves, (plain, traced)), rtol=1e-6)
    options = {"kernel": plain.kernel, "noise": plain.noise}
    each = [rk.gaussian_process(X[r], y[r], **options) for r in np.split(np.arange(60), 3)]
    assert_allclose(plain.log_marginal_likelihood, sum(p.log_marginal_likelihood for p in each))


def test_a_target_with_no_noise_is_learned_and_interpolated():
    learned = rk.learn_kernel(X, np.sin(X[:, 0]), kernel=1.0 * K.Gaussian([1.0, 1.0]))
    process = rk.gaussian_process(X, np.sin(X[:, 0]), kernel=learned.kernel, noise=learned.noise)
    assert_allclose(process.predict(X / 2), np.sin(X[:, 0] / 2), atol=1e-3)


class Deep(rk.kernels.Kernel):
    network: eqx.nn.MLP
    scale: float

    def __call__(self, x, z):
        return self.scale * jnp.exp(-jnp.sum((self.network(x) - self.network(z)) ** 2))


class PlainModule(eqx.Module):
    network: eqx.nn.MLP
    scale: float
    __call__ = Deep.__call__


@pytest.mark.parametrize(("kind", "activation"), [(Deep, jnp.tanh), (PlainModule, jax.nn.relu)])
def test_a_kernel_with_a_network_learns_is_stored_and_loads(kind, activation, tmp_path):
    start = kind(eqx.nn.MLP(2, 2, 8, 1, activation, key=KEY), 1.0)
    learned = rk.learn_kernel(X, y, kernel=start, optimizer=optax.adam(0.03), steps=100)
    before = rk.gaussian_process(X, y, kernel=start, noise=0.1 * y.var())
    process = rk.gaussian_process(X, y, kernel=learned.kernel, noise=learned.noise)
    assert isinstance(learned.kernel, kind)
    assert learned.kernel.scale > 0
    assert not np.allclose(learned.kernel.network.layers[0].weight, start.network.layers[0].weight)
    assert process.log_marginal_likelihood > before.log_marginal_likelihood + 20
    rk.save(process, tmp_path / "process")
    rk.save(learned, tmp_path / "learned")
    loaded, again = (rk.load(tmp_path / name, classes=[kind]) for name in ("process", "learned"))
    assert_allclose(loaded.posterior_cov(X[:5]), process.posterior_cov(X[:5]))
    refitted = rk.gaussian_process(X, y, kernel=again.kernel, noise=again.noise)
    assert_allclose([loaded.predict(X), refitted.predict(X)], [process.predict(X)] * 2)


def test_bad_options_are_named_and_a_hopeless_kernel_is_not_ok():
    with pytest.raises(rk.InputError, match="optax"):
        rk.learn_kernel(X, y, kernel=K.Gaussian(), optimizer="adam")
    with pytest.raises(rk.InputError, match="not both"):
        rk.learn_kernel(X, y, kernel=K.Gaussian(), blocks=9, sketch=rk.sketches.Rows([0, 1]))
    with pytest.warns(rk.FitWarning, match="not learned"):
        assert not rk.learn_kernel(X, y, kernel=-1 * K.Gaussian()).ok


def test_one_block_a_step_reaches_the_maximum_over_all_blocks():
    def learn(lengthscale, **options):
        return rk.learn_kernel(X, y, kernel=1.0 * K.Gaussian(lengthscale), blocks=30, **options)

    options = {"optimizer": optax.adam(optax.linear_schedule(0.1, 0, 300)), "stochastic": True}
    whole, found = learn(1.0), learn(1.0, **options)
    assert_allclose(jax.tree.leaves(found.kernel), jax.tree.leaves(whole.kernel), rtol=0.1)
    assert_allclose(found.log_marginal_likelihood, whole.log_marginal_likelihood, atol=0.1)
    traced = jax.jit(lambda start: learn(start, **options).noise)(1.0)
    assert_allclose(traced, found.noise, rtol=1e-6)
    with pytest.raises(rk.InputError, match="optimizer"):
        learn(1.0, stochastic=True)


@pytest.mark.slow
def test_a_row_carries_its_site_from_block_to_block():
    blocks = np.array([np.roll(np.r_[:60, -1], shift)[:31] for shift in (0, 20, 40)])

    def learn(lengthscale, **options):
        kernel, classes = 1.0 * K.Gaussian(lengthscale), 1.0 * (y + np.cos(9 * F) > 0)
        given = {"family": "binomial", "intercept": False, "blocks": blocks}
        return rk.learn_kernel(X, classes, kernel=kernel, **given, **options)

    options = {"optimizer": optax.adam(optax.linear_schedule(0.1, 0, 300)), "stochastic": True}
    whole, found = learn(1.0), learn(1.0, **options)
    assert_allclose(jax.tree.leaves(found.kernel), jax.tree.leaves(whole.kernel), rtol=0.1)
    traced = jax.jit(lambda start: learn(start, **options).kernel)(1.0)
    assert_allclose(jax.tree.leaves(traced), jax.tree.leaves(found.kernel), rtol=1e-6)
