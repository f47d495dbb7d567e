"""`rk.gaussian_process`, against scikit-learn, NumPy's formulas and Markov chains."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import log_ndtr, logsumexp, ndtr
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in
from rkhs_jax._models.gaussian_process import inference
from rkhs_jax._models.gaussian_process.observations import LogConcave, Normal, Probit

RNG, KEY = np.random.default_rng(0), jax.random.key(0)
X, NEW = RNG.normal(size=(30, 2)), 1.5 * RNG.normal(size=(7, 2))
F = np.sin(2 * X[:, 0]) + X[:, 1]
y, WEIGHTS = 3 + F + 0.2 * RNG.normal(size=30), RNG.uniform(0.2, 3, 30)
KERNEL = 2 * rk.kernels.Gaussian(1.3) + 0.5 * rk.kernels.Matern32([1.0, 3.0])
PEER = 2 * RBF(1.3) + 0.5 * Matern([1.0, 3.0], nu=1.5)
TARGETS = {
    "gaussian": y,
    "binomial": 1.0 * (F + RNG.normal(size=30) > 0),
    "multinomial": np.digitize(F + RNG.normal(size=30) / 2, [-0.5, 0.5]),
    "poisson": RNG.poisson(np.exp(F)),
    "cox": np.c_[RNG.exponential(np.exp(-F)), RNG.random(30) < 0.8],
}
CENTRES = rk.sketches.Rows(np.arange(10))


def fit(X=X, y=y, **options):
    return rk.gaussian_process(X, y, **{"kernel": KERNEL} | options)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["even", "weighted"])
def test_the_mean_covariance_and_likelihood_are_scikit_learns(weights):
    process = fit(noise=0.1, intercept=False, sample_weight=weights)
    alpha = 0.1 / (1 if weights is None else weights)
    peer = GaussianProcessRegressor(PEER, alpha=alpha, optimizer=None).fit(X, y)
    mean, covariance = peer.predict(NEW, return_cov=True)
    assert process.ok
    assert_allclose([process.predict(NEW), process.posterior_mean(NEW)], [mean] * 2, atol=1e-10)
    assert_allclose(process.posterior_cov(NEW), covariance, atol=1e-10)
    assert_allclose(process.posterior_std(NEW), np.diag(covariance) ** 0.5, atol=1e-10)
    assert_allclose(process.log_marginal_likelihood, peer.log_marginal_likelihood_value_, 1e-11)


def test_an_intercept_is_the_limit_of_a_wide_prior():
    process, wide = fit(), 1e7
    peer = GaussianProcessRegressor(PEER + ConstantKernel(wide), alpha=0.1, optimizer=None)
    mean, covariance = peer.fit(X, y).predict(NEW, return_cov=True)
    assert_allclose(process.predict(NEW), mean, atol=1e-6)
    assert_allclose(process.posterior_cov(NEW), covariance, atol=1e-6)
    flat = peer.log_marginal_likelihood_value_ + np.log(2 * np.pi * wide) / 2
    assert_allclose(process.log_marginal_likelihood, flat, atol=1e-5)


@pytest.mark.parametrize("sketch", [None, rk.sketches.Subsample(12), rk.sketches.Gaussian(12)])
def test_it_is_kernel_ridge_with_its_posterior(sketch):
    options = {"kernel": KERNEL, "sketch": sketch, "key": KEY}
    ridge, process = rk.kernel_ridge(X, y, 0.1 / 30, **options), fit(scale=None, **options)
    assert_allclose(process.predict(NEW), ridge.predict(NEW), 1e-8)
    # Kernel ridge's scale does not allow for the intercept's degree of freedom.
    assert_allclose(process.posterior_std(NEW) ** 2, ridge.posterior_std(NEW) ** 2 * 30 / 29, 1e-7)


@pytest.mark.parametrize("intercept", [False, True])
def test_a_sketch_has_the_likelihood_of_its_low_rank_kernel(intercept):
    Q = PEER(X, X[:10]) @ np.linalg.solve(PEER(X[:10]), PEER(X[:10], X)) + 1e7 * intercept
    lower = np.linalg.cholesky(Q + np.diag(0.1 / WEIGHTS))
    expected = stats.multivariate_normal(cov=stats.Covariance.from_cholesky(lower))
    process = fit(sketch=CENTRES, intercept=intercept, sample_weight=WEIGHTS)
    flat = intercept * np.log(2 * np.pi * 1e7) / 2
    assert_allclose(process.log_marginal_likelihood, expected.logpdf(y) + flat, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"sketch": CENTRES}], ids=str)
def test_leaving_one_out_is_refitting(options):
    weights = WEIGHTS * (np.arange(30) != 17)
    mean, std = fit(sample_weight=weights, **options).leave_one_out()
    for row in range(30):
        rest = fit(sample_weight=weights * (np.arange(30) != row), **options)
        expected = rest.posterior_mean(X)[row], rest.posterior_std(X)[row]
        assert_allclose([mean[row], std[row]], expected, atol=1e-8)


def test_draws_have_the_posteriors_moments_even_at_equal_rows():
    process, rows = fit(), np.r_[NEW, NEW[:1]]
    draws = np.asarray(process.sample(KEY, rows, 40_000))
    assert draws.shape == (40_000, 8)
    assert_allclose(draws.mean(0), process.posterior_mean(rows), atol=0.02)
    assert_allclose(np.cov(draws.T), process.posterior_cov(rows), atol=0.03)
    assert_allclose(draws[:, 0], draws[:, 7], atol=1e-5)


def elliptical_slices(K, log_likelihood, steps=600, chains=200):
    """Draws of f by elliptical slice sampling (Murray, Adams and MacKay 2010), less a burn-in."""
    rng, L = np.random.default_rng(1), np.linalg.cholesky(K + 1e-9 * np.eye(len(K)))
    f, draws = np.zeros((chains, len(K))), []
    for _ in range(steps):
        other, level = rng.normal(size=f.shape) @ L.T, log_likelihood(f)
        level, high = level + np.log(rng.random(chains)), rng.uniform(0, 2 * np.pi, chains)
        low, angle, waiting = high - 2 * np.pi, high, np.ones(chains, bool)
        while waiting.any():
            tried = f * np.cos(angle)[:, None] + other * np.sin(angle)[:, None]
            taken = waiting & (log_likelihood(tried) > level)
            f, waiting = np.where(taken[:, None], tried, f), waiting & ~taken
            low, high = np.where(angle < 0, angle, low), np.where(angle < 0, high, angle)
            angle = rng.uniform(low, high)
        draws.append(f)
    return np.vstack(draws[steps // 4 :])


def test_probabilities_are_those_of_a_long_markov_chain():
    sign = 2 * TARGETS["binomial"] - 1
    f = elliptical_slices(PEER(np.r_[X, NEW]), lambda f: log_ndtr(sign * f[:, :30]).sum(1))
    process = fit(y=TARGETS["binomial"], family="binomial", noise=0, intercept=False)
    assert_allclose(process.predict(np.r_[X, NEW]), ndtr(f).mean(0), atol=0.015)
    assert_allclose(process.posterior_std(NEW), f[:, 30:].std(0), rtol=0.06)


def test_rates_are_those_of_a_long_markov_chain():
    counts, offset = TARGETS["poisson"], np.log(WEIGHTS)
    K = PEER(np.r_[X, NEW]) + 0.1 * np.eye(37)
    f = elliptical_slices(K, lambda f: f[:, :30] @ counts - np.exp(f[:, :30]) @ WEIGHTS, 2000, 60)
    process = fit(y=counts, family="poisson", offset=offset, intercept=False)
    assert_allclose(process.posterior_mean(NEW), f[:, 30:].mean(0), atol=0.08)
    assert_allclose(process.predict(NEW, np.ones(7)), np.e * np.exp(f[:, 30:]).mean(0), rtol=0.12)


@pytest.mark.parametrize(
    ("family", "log_likelihood"),
    [
        ("binomial", lambda f, y: log_ndtr((2 * y - 1) * f)),
        ("poisson", lambda f, y: stats.poisson.logpmf(y, np.exp(f))),
    ],
)
def test_the_evidence_of_a_few_rows_is_their_mean_likelihood_under_the_prior(
    family, log_likelihood
):
    rows, target, weights = X[:5], TARGETS[family][:5], np.array([1, 2, 1, 0, 1])
    f = np.random.default_rng(0).multivariate_normal(np.zeros(5), PEER(rows), 400_000)
    expected = logsumexp(log_likelihood(f, target) @ weights) - np.log(len(f))
    options = {"family": family, "noise": 0, "intercept": False, "sample_weight": weights}
    assert fit(rows, target, **options).log_marginal_likelihood == pytest.approx(expected, abs=0.04)


def test_a_linear_kernel_gives_the_hazards_of_coxs_model():
    rng = np.random.default_rng(0)
    A = rng.normal(size=(300, 2))
    time, end = rng.exponential(np.exp(-A @ [1.2, -0.5])), rng.exponential(3, 300)
    lives = np.c_[np.minimum(time, end), time < end]
    process = fit(A, lives, kernel=10 * rk.kernels.Linear(), family="cox", noise=0)
    slopes = process.posterior_mean(np.eye(2)) - process.posterior_mean(np.zeros((2, 2)))
    assert_allclose(slopes, rk.glm(A, lives, family="cox").coef, rtol=0.03)


@pytest.mark.parametrize("family", TARGETS)
def test_every_family_has_the_same_methods_exact_sketched_and_traced(family):
    family, target = (
        rk.families.Multinomial(3) if family == "multinomial" else family,
        TARGETS[family],
    )
    shape = (3,) if isinstance(family, rk.families.Multinomial) else ()

    def results(target, **options):
        process = fit(y=target, family=family, **options)
        methods = process.predict, process.posterior_std, process.posterior_cov
        drawn = process.sample(KEY, NEW, 4), process.log_marginal_likelihood
        return *(method(NEW) for method in methods), *process.leave_one_out(), *drawn

    exact, shapes = results(target), [(7,), (7,), (7, 7), (30,), (30,), (4, 7)]
    assert [part.shape for part in exact] == [each + shape for each in shapes] + [()]
    for other in results(target, sketch=rk.sketches.Rows(np.arange(30))), jax.jit(results)(target):
        for found, expected in zip(other, exact, strict=True):
            assert_allclose(found, expected, rtol=0.03, atol=0.02)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_a_whole_weight_is_a_repeated_row(family):
    counts, noise = np.arange(30) % 3, 0.1 * (family == "gaussian")
    rows, target = np.repeat(np.arange(30), counts), TARGETS[family]
    weighted = fit(y=target, family=family, noise=noise, sample_weight=counts)
    repeated = fit(X[rows], target[rows], family=family, noise=noise)
    assert_allclose(weighted.predict(NEW), repeated.predict(NEW), rtol=0.01)
    assert_allclose(weighted.posterior_std(NEW), repeated.posterior_std(NEW), rtol=0.01)


@pytest.mark.parametrize("sketch", [None, CENTRES], ids=["exact", "sketched"])
def test_derivatives_of_the_fit_agree_with_finite_differences(sketch):
    @jax.jit
    def summary(lengthscale, noise, rows):
        process = fit(kernel=rk.kernels.Matern52(lengthscale), noise=noise, sketch=sketch)
        return process.predict(rows), process.posterior_std(rows), process.log_marginal_likelihood

    check_grads(summary, (1.5, 0.1, NEW), 1, ["rev"], eps=1e-5)


def test_a_derivative_of_probabilities_follows_the_sites(monkeypatch):
    monkeypatch.setattr(inference, "_TOL", 1e-14)

    def summary(variance):
        kernel = variance * rk.kernels.Gaussian(1.0)
        process = fit(y=TARGETS["binomial"], kernel=kernel, family="binomial", noise=0)
        return jnp.append(process.predict(NEW), process.log_marginal_likelihood)

    expected = (summary(2.01) - summary(1.99)) / 0.02
    assert_allclose(jax.jit(jax.jacrev(summary))(2.0), expected, rtol=0.01)


def test_processes_map_and_a_bad_one_alone_fails():
    processes = jax.vmap(lambda noise: fit(noise=noise))(jnp.array([0.1, jnp.nan, 1.0]))
    assert processes.ok.tolist() == [True, False, True]
    found = jax.vmap(lambda process: process.predict(NEW))(processes)
    assert_allclose(found[2], fit(noise=1.0).predict(NEW))


def test_several_targets_are_fitted_alone_and_columns_are_found_by_name():
    frame, new = (pd.DataFrame(A, columns=["a", "b"]) for A in (X, NEW))
    both, second = fit(frame, np.c_[y, F], scale=None), fit(y=F, scale=None)
    assert_allclose(both.predict(new[["b", "a"]])[:, 1], second.predict(NEW))
    assert_allclose(both.posterior_cov(new)[..., 1], second.posterior_cov(NEW), atol=1e-12)
    assert both.predict(NEW[:0]).shape == (0, 2)


@given(st.floats(-3, 3), st.floats(-1e3, 1e3))
def test_with_the_likeliest_scale_the_targets_units_do_not_matter(log_unit, shift):
    unit, plain = 10**log_unit, fit(scale=None)
    moved = fit(y=unit * y + shift, scale=None)
    assert_allclose((moved.predict(NEW) - shift) / unit, plain.predict(NEW), atol=1e-7)
    assert_allclose(moved.posterior_std(NEW) / unit, plain.posterior_std(NEW), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_float32_is_nearly_float64(family):
    expected = fit(y=TARGETS[family], family=family).predict(NEW)
    with computing_in("float32"):
        found = fit(y=TARGETS[family], family=family).predict(NEW)
    assert found.dtype == np.float32
    assert_allclose(found, expected, rtol=2e-3)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "poisson", "huber"])
def test_reusing_a_factor_reaches_the_same_posterior_in_fewer_sweeps(family, monkeypatch):
    rng, sweeps, sweep = np.random.default_rng(0), [], inference.sweep
    A = rng.normal(size=(150, 2))
    f = 2 * np.sin(2 * A[:, 0]) + A[:, 1]
    target = {
        "binomial": 1.0 * (f > 0),
        "multinomial": np.digitize(f, [-1, 1]),
        "poisson": rng.poisson(np.exp(f)),
        "huber": f + rng.standard_cauchy(150),  # Its heavy rows far out would overshoot.
    }[family]
    options = {"family": family, "noise": 0, "sample_weight": rng.lognormal(0, 1.5, 150)}
    monkeypatch.setattr(inference, "_TOL", 1e-7)
    monkeypatch.setattr(inference, "sweep", lambda *given: sweeps.append(0) or sweep(*given))
    plain, slowly = fit(A, target, **options), len(sweeps)
    monkeypatch.setattr(inference, "FEW_ROWS", 100)
    assert_allclose(fit(A, target, **options).predict(NEW), plain.predict(NEW), 2e-3, 2e-3)
    assert len(sweeps) - slowly < 0.8 * slowly


def test_the_mean_with_a_tabular_kernel_is_that_of_the_formula():
    kernel, new = 3 * rk.kernels.Tabular(X) + 0.5, np.linspace([-3, 2], [3, -2], 5000)
    alpha = np.linalg.solve(kernel.gram(X) + 0.1 * np.eye(30), y)
    process = fit(kernel=kernel, noise=0.1, intercept=False)
    assert_allclose(process.predict(new), kernel.gram(new, X) @ alpha, atol=1e-9)


def test_changing_the_rows_afterwards_leaves_the_fit_as_it_was():
    # JAX shares the memory of an aligned array, and 16 rows need no padding.
    memory = np.empty(16 * 2 + 8)
    rows = memory[-memory.ctypes.data % 64 // 8 :][: 16 * 2].reshape(16, 2)
    rows[:] = X[:16]
    process = fit(rows, y[:16])
    rows[:] = 0
    assert_allclose(process.predict(NEW), fit(X[:16], y[:16]).predict(NEW))


def test_an_indefinite_kernel_is_not_ok():
    with pytest.warns(rk.FitWarning, match="not positive semidefinite"):
        assert fit(kernel=-1 * KERNEL).status == rk.Status.INDEFINITE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": -1}, "noise must be finite and not negative"),
        ({"scale": 0}, "scale must be positive"),
        ({"dispersion": 2}, "takes no dispersion"),
        ({"family": "binomial", "y": np.ones(30)}, "only one class"),
        ({"sketch": rk.sketches.Subsample(5)}, "needs a key"),
        ({"X": np.zeros((10**6, 2)), "y": np.zeros(10**6)}, "Use a sketch"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(rk.InputError, match=message):
        fit(**options)


def counts(y, offset):
    return LogConcave.of(y, offset, rk.families.Poisson(), None)


@pytest.mark.parametrize(
    ("kind", "y", "density"),
    [
        (Probit, 0.0, lambda f: stats.norm.cdf(-f)),
        (counts, 0.0, lambda f: stats.poisson.pmf(0, np.exp(f))),
        (counts, 40.0, lambda f: stats.poisson.pmf(40, np.exp(f))),
    ],
)
def test_a_site_matches_the_moments_of_its_likelihood(kind, y, density):
    one, (m, v) = np.ones((1, 1)), (0.7, 1.3)
    log_density, site = kind(y * one, 0.2 * one).tilted(Normal(m * one, v * one))
    f = np.linspace(-12, 12, 20001)
    tilted = density(f + 0.2) * stats.norm.pdf(f, m, v**0.5)
    total, first, second = integrate.trapezoid([tilted, tilted * f, tilted * f**2], f)
    precision = 1 / v + site.precision
    found = log_density, (m / v + site.precision * site.mean) / precision, 1 / precision
    expected = np.log(total), first / total, second / total - (first / total) ** 2
    assert_allclose(np.ravel(found), expected, rtol=1e-3)
