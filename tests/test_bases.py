import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import PolynomialFeatures, SplineTransformer

import rkhs_jax as rk

rng = np.random.default_rng(0)
X, NEW, y = rng.normal(size=(30, 2)), 2 * rng.normal(size=(9, 2)), rng.normal(size=30)


@pytest.mark.parametrize(
    ("basis", "peer"),
    [
        (rk.bases.Polynomial(3), PolynomialFeatures(3, include_bias=False)),
        (rk.bases.Spline(), SplineTransformer()),
        (rk.bases.Spline(4, 1), SplineTransformer(4, 1)),
    ],
)
def test_features_agree_with_scikit_learn(basis, peer):
    assert_allclose(basis.fit(X)(NEW), peer.fit(X).transform(NEW), atol=1e-12)


def test_bumps_and_waves_follow_their_formulas():
    x, new = X[:, :1], NEW[:, :1]
    centres, spacing = np.linspace(x.min(), x.max(), 4, retstep=True)
    bumps = np.exp(-((new - centres) ** 2) / (2 * (1.5 * spacing) ** 2))
    assert_allclose(rk.bases.Gaussian(4, 1.5).fit(x)(new), bumps)
    waves = np.hstack([f(2 * np.pi * k * new / 3) for k in (1, 2) for f in (np.sin, np.cos)])
    assert_allclose(rk.bases.Fourier(2, period=3).fit(x)(new), waves, atol=1e-12)


class Centred:
    """A plain object whose `fit` works in place."""

    def fit(self, X):
        self.mean = X.mean(0)

    def __call__(self, X):
        return (X - self.mean) ** 2


def test_a_users_own_basis_is_refitted_on_each_fold():
    folds, basis = np.arange(30) % 3, Centred()
    tuned = rk.cross_validate(rk.least_squares, X, y, folds=folds, basis=basis)
    train = folds != 1
    features = np.c_[np.ones(30), (X - X[train].mean(0)) ** 2]
    expected = features[~train] @ np.linalg.lstsq(features[train], y[train])[0]
    assert_allclose(tuned.predictions[0, ~train], expected)
    assert tuned.best.predict(NEW).shape == (9,)
    assert not hasattr(basis, "mean")
