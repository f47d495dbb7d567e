"""A tuned predictor's process is a JAX object like any other."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"a": RNG.normal(size=160), "b": RNG.lognormal(size=160)})
TABLE["site"] = RNG.choice(["north", "south", "west"], 160)
F = np.sin(2 * TABLE.a) + np.log(TABLE.b) + (TABLE.site == "west")
NOISE, KNOWN, NEW = RNG.normal(size=160), TABLE[:120], TABLE[115:]
COPIED = np.r_[:100, :20]
FITS = {
    "prices": lambda: rk.regress(KNOWN, 1e4 * np.exp(F / 2 + 0.1 * NOISE)[:120]),
    "no noise": lambda: rk.regress(KNOWN, np.sin(KNOWN.a)),
    "copies": lambda: rk.regress(TABLE.iloc[19 + COPIED], (F + NOISE).to_numpy()[19 + COPIED]),
    "two classes": lambda: rk.classify(KNOWN, (F + NOISE / 2 > 0)[:120]),
    "classes": lambda: rk.classify(KNOWN, np.digitize(F + NOISE / 2, [-0.5, 1])[:120]),
    "counts": lambda: rk.regress(KNOWN, np.exp(F + NOISE / 3).round()[:120], family="poisson"),
    "survival": lambda: rk.regress(KNOWN, np.exp(NOISE - F)[:120], event=NOISE[40:] > -1),
}


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name != "prices")) for name in FITS],
)
def model(request):
    return FITS[request.param]()


def predictions(model):
    return model.predict_proba(NEW) if hasattr(model, "classes") else model.predict(NEW)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_it_predicts_as_the_model_does_under_jit_vmap_and_grad(model, dtype):
    Z, expected, predict = model.transform(NEW), predictions(model), model.process.predict
    tolerance = {"rtol": 1e-5, "atol": 1e-6} if dtype == "float32" else {"rtol": 1e-7}
    with computing_in(dtype):
        assert_allclose(predict(Z), expected, rtol=1e-12)
        assert_allclose(jitted := jax.jit(predict)(Z), expected, **tolerance)
        assert_allclose(
            jax.vmap(predict)(Z.reshape(5, 9, -1)).reshape(jitted.shape), expected, **tolerance
        )
        slopes = jax.jit(jax.grad(lambda Z: predict(Z).reshape(len(Z), -1)[:, -1].sum()))(Z)
    assert jitted.dtype == slopes.dtype == dtype
    own = model.gradient(NEW)[:, 0].reshape(len(Z), -1)[:, -1] * model._schema.variables[0].sd
    assert_allclose(slopes[5:, 0], own[5:], rtol=1e-4, atol=1e-5)


def test_it_is_an_argument_of_jit_and_has_a_posterior(model):
    Z, process = model.transform(NEW), model.process
    assert_allclose(jax.jit(lambda p, Z: p.predict(Z))(process, Z), predictions(model), rtol=1e-7)
    draws, std = process.sample(jax.random.key(0), Z[5:12], 4000), process.posterior_std(Z[5:12])
    assert_allclose(draws.std(0), std, rtol=0.1)
    assert (abs(draws.mean(0) - process.posterior_mean(Z[5:12])) < 0.1 * std).all()


def test_the_posterior_is_in_the_targets_units_and_the_kernel_can_be_used_again():
    y = 500 + 100 * (F + 0.3 * NOISE)
    model = rk.regress(KNOWN, y[:120])
    Z, new, process = model.transform(KNOWN), model.transform(TABLE[120:]), model.process
    again = rk.gaussian_process(Z, y[:120], kernel=model.kernel, noise=process.noise, scale=None)
    assert_allclose(again.predict(new), model.predict(TABLE[120:]))
    assert_allclose(again.posterior_cov(new), process.posterior_cov(new), atol=1e-6)
    assert_allclose(again.leave_one_out(), process.leave_one_out())
    assert_allclose(again.log_marginal_likelihood, process.log_marginal_likelihood)
    ridge = rk.kernel_ridge(Z, y[:120], model.choices["lam"], kernel=model.kernel)
    assert_allclose(ridge.predict(new), again.predict(new))
    errors = (process.posterior_mean(new) - 500 - 100 * F[120:]) / process.posterior_std(new)
    assert 0.6 < np.sqrt(np.mean(errors**2)) < 1.6
