import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import rkhs_jax as rk

RNG = np.random.default_rng(0)
SUBJECT = RNG.permutation(120) // 4
X = RNG.normal(size=(30, 6))[SUBJECT]
Y = X[:, 0] + RNG.normal(size=30)[SUBJECT]
DAYS = pd.Timestamp("2025-01-01") + pd.to_timedelta(SUBJECT, "D")


def by_scikit_learn(fitted, tested):
    return Ridge(0.1 * fitted.sum()).fit(X[fitted], Y[fitted]).predict(X[tested])


def tuned(y=Y, **options):
    return rk.cross_validate(rk.ridge, X, y, [0.1], standardize=False, **options)


def test_whole_subjects_are_held_out():
    result = tuned(clusters=[f"P{each}" for each in SUBJECT])
    folds = np.asarray(result.folds)
    assert pd.Series(folds).groupby(SUBJECT).nunique().max() == 1
    for fold in range(5):
        expected = by_scikit_learn(folds != fold, folds == fold)
        assert_allclose(result.predictions[0, folds == fold], expected, atol=1e-8)
    assert_allclose(jax.jit(lambda y: tuned(y, clusters=SUBJECT).score)(Y), result.score)


def test_later_stretches_are_predicted_from_their_past():
    predictions = np.asarray(tuned(time=DAYS).predictions[0])
    assert np.isnan(predictions[SUBJECT < 15]).all()
    for first in range(15, 30, 3):
        tested = (first <= SUBJECT) & (first + 3 > SUBJECT)
        assert_allclose(predictions[tested], by_scikit_learn(first > SUBJECT, tested), atol=1e-8)


def test_a_model_with_clusters_of_its_own_gets_them_too():
    best = rk.cross_validate(rk.glm, X, Y, clusters=SUBJECT).best
    assert_allclose(best.to_frame().values, rk.glm(X, Y, clusters=SUBJECT).to_frame().values)


def test_halves_of_copied_rows_agree_on_noise_unless_they_are_of_subjects():
    noise = np.random.default_rng(1).normal(size=(30, 41))[SUBJECT]
    of_rows, of_subjects, of_times = (
        rk.stability(rk.lasso, noise[:, 1:], noise[:, 0], [0.15], **options).score[0]
        for options in ({}, {"clusters": SUBJECT}, {"time": DAYS})
    )
    assert of_rows > 0.3 and max(of_subjects, of_times) < 0.1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"clusters": SUBJECT % 3}, "too few different values for 5 folds"),
        ({"clusters": SUBJECT, "folds": SUBJECT}, "how many"),
        ({"time": DAYS.strftime("%d/%m/%Y")}, "not text"),
        ({"time": DAYS[1:]}, "one label per row"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        tuned(**options)


def test_leaving_one_row_out_is_refused():
    with pytest.raises(ValueError, match="cross_validate"):
        rk.leave_one_out(rk.ridge, X, Y, clusters=SUBJECT)
