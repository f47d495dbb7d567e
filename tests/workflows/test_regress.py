import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in
from rkhs_jax._workflows.predictor import fitting


def table(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "idle"])
    frame = frame.assign(size=rng.lognormal(size=n), site=rng.choice(["north", "south"], n))
    mean = frame.a * frame.b + np.log(frame["size"]) + (frame.site == "south")
    return frame, 100 + 10 * (mean + 0.3 * rng.normal(size=n))


X, y = table(200, 0)
NEW, TRUTH = table(2000, 1)


@pytest.fixture(scope="module")
def model():
    return rk.regress(X, y)


def rmse(predicted):
    return np.sqrt(np.mean((predicted - TRUTH) ** 2))


def test_it_nears_the_noise_and_knows_its_own_error(model):
    mean, std = model.predict(NEW, return_std=True)
    assert rmse(mean) < 1.25 * 3
    assert model.held_out_rmse == pytest.approx(rmse(mean), rel=0.2)
    assert 0.92 < np.mean(np.abs(mean - TRUTH) < 1.96 * std) < 0.98
    far = model.predict(NEW.assign(a=30), return_std=True)[1]  # The truth stays put where b is 0.
    assert far[abs(NEW.b) > 0.5].min() > 5 * np.median(std)


def test_importances_and_interactions_are_those_of_the_function(model):
    importance = model.to_frame().importance
    assert_allclose(importance[["a", "b", "site"]], 10 * np.array([1, 1, 0.5]) / y.std(), rtol=0.2)
    assert importance["idle"] < 0.05
    assert list(model.interactions) == [("a", "b")]
    assert model.interactions["a", "b"] == pytest.approx(10 / y.std(), rel=0.2)
    assert "a x b" in str(model)


def test_new_rows_may_be_reordered_padded_empty_or_new(model, caplog):
    expected = model.predict(NEW[:5])
    assert_allclose(model.predict(NEW[:5].iloc[:, ::-1].assign(extra="x")), expected)
    assert_allclose(model.predict(NEW[:5].to_numpy()), expected)
    assert model.predict(NEW[:0]).shape == (0,)
    odd = model.predict(NEW[:5].assign(a=np.nan, site="east"))
    assert np.isfinite(odd).all()
    assert "'east' in 'site'" in caplog.text
    assert "median: 'a' (5)" in caplog.text
    with pytest.raises(ValueError, match="Unknown column 'b'"):
        model.predict(NEW.drop(columns="b"))


def test_unix_times_and_the_x64_setting_change_nothing():
    seconds = np.arange(200.0)
    expected = rk.regress(X.assign(idle=seconds), y).predict(X.assign(idle=seconds))
    stamped = X.assign(idle=seconds + 1.7e9)
    with computing_in("float32"):
        assert_allclose(rk.regress(stamped, y).predict(stamped), expected, rtol=1e-6)


def test_float32_is_as_accurate(model):
    assert rmse(rk.regress(X, y, dtype="float32").predict(NEW)) < 1.1 * rmse(model.predict(NEW))


def test_a_given_kernel_sketch_and_lam_are_held_fixed():
    A, options = (
        X[["a", "b"]],
        {"kernel": rk.kernels.Matern32(2.0), "sketch": rk.sketches.Subsample(30)},
    )
    Z = (A - A.mean()) / A.std(ddof=0)
    expected = rk.kernel_ridge(Z, y, 1e-3, key=jax.random.key(0), **options).predict(Z)
    assert_allclose(rk.regress(A, y, lam=1e-3, **options).predict(A), expected)


@pytest.mark.slow
def test_a_long_tables_centres_reach_its_tails(monkeypatch):
    monkeypatch.setattr(fitting, "EXACT_ROWS", 200)
    monkeypatch.setattr(fitting, "CENTRES", 100)
    rng = np.random.default_rng(0)
    A = rng.normal(size=(400, 2))
    model = rk.regress(A, np.sin(2 * A).sum(1) + 0.1 * rng.normal(size=400))
    centres, rows = model.process._fitted.centres, model.transform(A)
    assert (rows[:, 0].argmax() == np.abs(rows[:, None] - centres).sum(2).argmin(0)).any()
    assert np.abs(centres).mean() > 1.2 * np.abs(rows).mean()


@pytest.mark.slow
def test_a_long_table_is_fitted_by_a_sketch_and_patches(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "EXACT_ROWS", 400)
    monkeypatch.setattr(fitting, "SAMPLE_ROWS", 384)
    monkeypatch.setattr(fitting, "CENTRES", 100)
    rng = np.random.default_rng(0)
    A = rng.uniform(size=(3500, 2))
    b = np.sin(25 * A[:, 0]) * np.sin(25 * A[:, 1]) + 0.1 * rng.normal(size=3500)
    rk.save(rk.regress(A[:1500], b[:1500]), tmp_path / "model")
    model, new, truth = rk.load(tmp_path / "model"), A[1500:], b[1500:]
    error = np.sqrt(np.mean((model.predict(new) - truth) ** 2))
    assert model.choices["sketch"] == "Pivoted(100), with 4 exact patches"
    assert error < 0.14
    assert model.held_out_rmse == pytest.approx(error, rel=0.1)
    rise = model.predict(new[:50] + np.array([1e-7, 0])) - model.predict(new[:50])
    assert_allclose(model.gradient(new[:50])[:, 0], rise / 1e-7, atol=0.01)
    Z = model.transform(new[:50])
    assert_allclose(jax.jit(model.process.predict)(Z), model.predict(new[:50]), atol=1e-9)
    slopes = jax.grad(lambda Z: model.process.predict(Z).sum())(Z)
    assert_allclose(slopes / A[:1500].std(0), model.gradient(new[:50]), atol=1e-7)
    draws = model.process.sample(jax.random.key(0), Z[:9], 4000)
    assert_allclose(draws.std(0), model.process.posterior_std(Z[:9]), rtol=0.1)
    mean, _ = model.process.leave_one_out()
    assert np.sqrt(np.mean((mean - b[:1500]) ** 2)) == pytest.approx(error, rel=0.1)


def test_the_gradient_is_in_the_columns_and_the_targets_own_units():
    prices = np.exp(y / 20)
    model, rows = rk.regress(X.assign(a=1000 * X.a, same=1), prices), NEW[:40].assign(same=1)
    gradient = pd.DataFrame(model.gradient(rows), columns=model.names)
    for name in "a", "size":
        high, low = (model.predict(rows.assign(**{name: rows[name] + h})) for h in (1e-4, -1e-4))
        assert_allclose(gradient[name], (high - low) / 2e-4, rtol=1e-3, atol=1e-5)
    assert gradient.site.isna().all()
    assert (gradient.same == 0).all()


def test_the_report_has_one_error_in_plain_digits_beside_simpler_models():
    model = rk.regress(X, 1e5 * y)
    ridge = RidgeCV(np.geomspace(1e-3, 1e3, 13), scoring="neg_mean_squared_error")
    ridge.fit(pd.get_dummies(X), 1e5 * y)
    assert model.linear_rmse == pytest.approx(np.sqrt(-ridge.best_score_), rel=0.04)
    assert model.mean_rmse == pytest.approx(1e5 * y.std(), rel=0.02)
    assert f"RMSE {model.held_out_rmse:,.0f} (R² {model.held_out_r2:.3f})" in str(model)
    assert f"a linear model {model.linear_rmse:,.0f}" in str(model)


def test_constant_and_two_valued_targets():
    assert_allclose(rk.regress(X, np.full(200, 7.5)).predict(NEW), 7.5)
    shares = rk.regress(X, np.where(X.a > 0, "yes", "no")).predict(NEW)
    assert np.mean((shares > 0.5) == (NEW.a > 0)) > 0.95
