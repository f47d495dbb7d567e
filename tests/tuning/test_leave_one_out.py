import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk
from tests.models.linear.data import LAMS, TALL, WIDE

pytestmark = pytest.mark.filterwarnings("ignore:The best lam", "ignore:Tuning ignored")
both_shapes = pytest.mark.parametrize("data", [TALL, WIDE], ids=["tall", "wide"])


def refits(X, y, lam, weights, root=None):
    """Ridge without each row in turn, as plain least squares on a taller matrix."""
    root = np.eye(X.shape[1]) if root is None else root
    predictions = []
    for row in range(len(y)):
        share = np.where(np.arange(len(y)) == row, 0, weights)
        share = share / share.sum()
        centred, mean = X - share @ X, share @ y
        A = np.r_[np.sqrt(share)[:, None] * centred, np.sqrt(lam) * root]
        b = np.r_[np.sqrt(share) * (y - mean), np.zeros(len(root))]
        predictions.append(mean + centred[row] @ np.linalg.lstsq(A, b)[0])
    return np.array(predictions)


@both_shapes
@pytest.mark.parametrize(("weighted", "graph"), [(False, False), (True, False), (True, True)])
def test_it_equals_n_refits(data, weighted, graph):
    X, y, weights = data
    root = np.diff(np.eye(X.shape[1]), axis=0) if graph else None
    options = {"sample_weight": weights} if weighted else {}
    options |= {"penalty_matrix": root.T @ root} if graph else {}
    weights = weights if weighted else np.ones(len(y))
    tuned = rk.leave_one_out(rk.ridge, X, y, LAMS, **options)
    expected = np.array([refits(X, y, lam, weights, root) for lam in LAMS])
    assert_allclose(tuned.predictions, expected, atol=1e-9)
    assert_allclose(tuned.score, np.average((expected - y) ** 2, axis=1, weights=weights))


@both_shapes
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("heavy", [1, 1e8])
def test_extreme_weights_and_lams_agree_with_refits_or_score_nan(data, dtype, heavy):
    X, y, _ = data
    weights, lams = np.r_[heavy, np.ones(len(y) - 1)], np.array([1e-12, 1e-6, 1])
    tune = jax.jit(lambda X, w: rk.leave_one_out(rk.ridge, X, y, lams, sample_weight=w).score)
    score = np.asarray(tune(X.astype(dtype), weights))
    expected = [np.average((refits(X, y, lam, weights) - y) ** 2, weights=weights) for lam in lams]
    answered = ~np.isnan(score)
    assert_allclose(score[answered], np.array(expected)[answered], rtol=1e-3)
    assert answered.all() or (dtype, heavy) == ("float32", 1e8)


def test_generalised_cross_validation_follows_its_formula():
    X, y, _ = TALL
    tuned, centred = rk.leave_one_out(rk.ridge, X, y, LAMS), X - X.mean(0)
    hats = [
        1 / 40 + centred @ np.linalg.solve(centred.T @ centred + 40 * lam * np.eye(8), centred.T)
        for lam in LAMS
    ]
    gcv = [np.mean((y - hat @ y) ** 2) / (1 - np.trace(hat) / 40) ** 2 for hat in hats]
    assert_allclose(tuned.dof, [np.trace(hat) for hat in hats])
    assert_allclose(tuned.gcv, gcv)
    assert tuned.gcv_lam == LAMS[np.argmin(gcv)]


def test_it_has_a_derivative_in_lam_and_says_it_has_none_in_the_data():
    X, y, _ = TALL

    def score(lam, X):
        return rk.leave_one_out(rk.ridge, X, y, lam).score[0]

    slope = (score(0.2 + 1e-6, X) - score(0.2 - 1e-6, X)) / 2e-6
    assert jax.grad(score)(0.2, X) == pytest.approx(slope)
    with pytest.raises(NotImplementedError, match="in lam only"):
        jax.grad(score, 1)(0.2, X)


@pytest.mark.parametrize("model", [rk.ridge, rk.kernel_ridge])
def test_a_wrapped_model_has_the_closed_form_too(model):
    def wrapped(X, y, lam, **options):
        return model(X, y, lam, intercept=False, **options)

    X, y, _ = TALL
    expected = rk.leave_one_out(model, X, y, LAMS, intercept=False)
    assert_allclose(rk.leave_one_out(wrapped, X, y, LAMS).score, expected.score)
    assert_allclose(wrapped(X, y, LAMS[1], leave_one_out=True).left_out[0], expected.predictions[1])


def test_other_models_are_sent_to_cross_validation():
    with pytest.raises(ValueError, match=r"use rk\.cross_validate"):
        rk.leave_one_out(rk.lasso, *TALL[:2])


@pytest.mark.filterwarnings("ignore:The fit is not ok")
@pytest.mark.parametrize("lengthscale", [1.0, 4.0])
def test_a_sketched_float32_score_is_right_to_a_hundredth_or_is_not_ok(lengthscale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)).astype("float32")
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.2 * rng.normal(size=300)
    options = {"kernel": rk.kernels.Gaussian(lengthscale), "sketch": rk.sketches.Subsample(60)}
    rough, exact = (
        rk.leave_one_out(rk.kernel_ridge, X.astype(dtype), y, np.logspace(0, -7, 15), **options)
        for dtype in ("float32", "float64")
    )
    ok = np.asarray(rough.path.ok)
    assert 2 < ok.sum() < len(ok)
    assert_allclose(rough.score[ok], exact.score[ok], rtol=0.01)
