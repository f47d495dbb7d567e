import jax
import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

import rkhs_jax as rk

LINKS = {
    "square": lambda u, v: np.sin(u) + v**2 / 2,
    "cosine": lambda u, v: np.tanh(u) + np.cos(1.5 * v),
    "fast wave": lambda u, v: np.sin(2 * u) + v**2 / 2,
    "ratio": lambda u, v: u / (0.5 + v**2),
}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(40, 3)) * [1, 10, 0.1], columns=["a", "b", "c"])
y = X.a * X.b / 10 + 10 * X.c


def two_directions(link, seed, n=300, p=12):
    """Both are dense, and the second enters through an even function."""
    rng = np.random.default_rng(seed)
    X, B = rng.normal(size=(n, p)), np.linalg.qr(rng.normal(size=(p, 2)))[0]
    mean = LINKS[link](*(X @ B).T)
    return X, mean + 0.2 * mean.std() * rng.normal(size=n), B


def angle(found, B):
    return np.degrees(subspace_angles(found.vectors[:, :2], B).max())


def assert_eigenpairs(found, slopes):
    values, vectors = np.linalg.eigh(slopes.T @ slopes / len(slopes))
    k = len(found.values)
    assert_allclose(np.pad(found.values, (0, len(values) - k)), values[::-1], 1e-5, 1e-8)
    assert_allclose(abs(found.vectors.T @ vectors[:, ::-1][:, :k]), np.eye(k), atol=1e-4)


@pytest.mark.parametrize("model", [pytest.param(rk.ridge, marks=pytest.mark.slow), rk.kernel_ridge])
def test_they_are_the_eigenvectors_of_the_outer_product_of_finite_differences(model):
    options = {"basis": rk.bases.Polynomial(2)} if model is rk.ridge else {}
    fit, steps = model(X, y, 1e-3, **options), 1e-5 * np.eye(3)
    slopes = np.transpose([fit.predict(X + h) - fit.predict(X - h) for h in steps]) / 2e-5
    assert_eigenpairs(rk.directions(fit, X[["c", "a", "b"]].assign(other=1)), slopes)
    found = rk.directions(fit, X, standardize=True, k=2)
    assert_allclose(found.values, rk.directions(fit, X, standardize=True).values[:2])
    assert_eigenpairs(rk.directions(fit, X, standardize=True), slopes * X.std(ddof=0).to_numpy())
    assert_allclose(found.transform(X), (X - X.mean()) / X.std(ddof=0) @ found.to_frame())
    assert found.share.sum() < 1


@given(st.integers(0, 1000), st.integers(1, 3))
def test_linear_fits_have_the_span_of_their_coefficients(seed, targets):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(20, 4))
    fit = rk.ridge(A, A @ rng.normal(size=(4, targets)), 0.1)
    found, coef = rk.directions(fit, A), np.reshape(fit.coef, (4, -1))
    assert found.vectors.shape == (4, targets)
    assert_allclose(found.vectors * found.values @ found.vectors.T, coef @ coef.T, atol=1e-10)
    assert (found.vectors.max(0) >= -found.vectors.min(0)).all()


def test_a_flat_fit_has_none_and_mistakes_are_named(tmp_path):
    path = rk.lasso(X, y, [1e3, 0.1])
    assert rk.directions(path[0], X).vectors.shape == (3, 0)
    assert str(rk.directions(path[0], X)).startswith("No directions")
    rk.save(found := rk.directions(path[1], X), tmp_path / "found")
    assert_allclose(rk.load(tmp_path / "found").transform(X), found.transform(X))
    assert str(rk.load(tmp_path / "found")) == str(found)
    for fit, rows, options, message in (
        (path, X, {}, "not a grid"),
        (X, path, {}, "needs a fit with a gradient"),
        (path[1], X[:0], {}, "no rows"),
        (path[1], X, {"refits": 1}, "refits is for a predictor"),
    ):
        with pytest.raises(rk.InputError, match=message):
            rk.directions(fit, rows, **options)


def test_the_figure_draws_the_vectors_and_the_rows_along_them():
    matplotlib.use("agg")
    found = rk.directions(rk.ridge(X, np.c_[y, X.a], 0.1), X)
    axes = rk.plot.directions(found, X.assign(y=y), "y").axes
    assert_allclose([bar.get_width() for bar in axes[1].patches], found.vectors[:, 1])
    assert_allclose(axes[3].collections[0].get_offsets(), np.c_[found.transform(X)[:, 0], y])
    labelled = rk.plot.directions(found, X, np.where(y > 0, "$up", "down"), k=1).axes[2]
    assert [each.get_text() for each in labelled.get_yticklabels()] == [r"\$up", "down"]
    matplotlib.pyplot.close("all")


@pytest.mark.slow
def test_the_reference_class_makes_no_difference():
    classes = np.digitize(y + np.random.default_rng(1).normal(size=40), [-0.5, 0.5])
    one, other = (rk.glm(X, each, family="multinomial") for each in (classes, 2 - classes))
    assert_allclose(rk.directions(one, X).values, rk.directions(other, X).values, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("door", [rk.regress, rk.classify, rk.select])
def test_tables_keep_their_units_and_categories_have_no_slope(door, tmp_path):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(200, 3)) * [1, 100, 1], columns=["a", "b", "idle"])
    table["site"] = rng.choice(["x", "y", "z"], 200)
    target = np.tanh(table.a + table.b / 100) + (table.site == "x") + 0.1 * rng.normal(size=200)
    fit = door(table, target > 0.3 if door is rk.classify else target)
    assert_eigenpairs(rk.directions(fit, table), np.nan_to_num(fit.gradient(table)))
    found = rk.directions(fit, table, standardize=True, refits=1)
    assert_allclose(found.to_frame()[1], [0.5**0.5, 0.5**0.5, 0, 0], atol=0.15)
    assert found.categories == ("site",)
    rk.save(found, tmp_path / "found")
    along = rk.load(tmp_path / "found").transform(table)[:, 0]
    assert np.corrcoef(along, table.a + table.b / 100)[0, 1] > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "link"), list(enumerate(LINKS, 100)))
def test_regress_finds_two_oblique_directions(seed, link):
    X, y, B = two_directions(link, seed)
    refits = {"fast wave": 1, "ratio": 3}.get(link, 0)
    assert angle(rk.directions(rk.regress(X, y), X, refits=refits), B) < 12


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "link"), list(enumerate(LINKS, 100)))
def test_gradient_learning_in_its_own_metric_finds_two_oblique_directions(seed, link):
    X, y, B = two_directions(link, seed)
    learned, plain = (rk.gradient_learning(X, y, refits=refits)[-1] for refits in (5, 0))
    assert angle(rk.directions(learned, X), B) < min(20, angle(rk.directions(plain, X), B))


@pytest.mark.slow
def test_a_learned_metric_serves_classes_sketches_jit_and_storage(tmp_path):
    X, y, B = two_directions("square", 7, n=200, p=5)
    labels, options = y > np.median(y), {"sketch": rk.sketches.Subsample(30), "refits": 2}
    options |= {"key": jax.random.key(0), "family": "binomial", "neighbors": 60}
    fit = rk.gradient_learning(X, labels, 1e-3, **options)
    assert angle(rk.directions(fit, X), B) < 20
    rk.save(fit, tmp_path / "fit")
    assert_allclose(rk.load(tmp_path / "fit").predict(X), fit.predict(X))
    traced = jax.jit(lambda X: rk.gradient_learning(X, labels, 1e-3, **options).predict(X))(X)
    assert_allclose(traced, fit.predict(X), atol=0.01)
