from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import rkhs_jax as rk
from tests.stored.test_storage import TABLE, TARGET


def stored(name):
    return rk.load(Path(__file__).parent / "stored" / "format_1" / f"{name}.rkhs")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_path_draws_the_coefficients_under_names_that_are_not_mathematics(ax):
    tuned = stored("stability")
    rk.plot.path(tuned, [r"$\cost$ in $", "_b", "c" * 200], ax=ax).figure.draw_without_rendering()
    assert_allclose(ax.lines[0].get_ydata(), tuned.path.coef[::-1, 1])
    assert [len(text.get_text()) < 25 for text in ax.get_legend().get_texts()] == [True] * 3


@pytest.mark.parametrize("name", ["cross_validation", "stability"])
def test_a_tuning_curve_marks_the_choice(ax, name):
    tuned = stored(name)
    curve, choice, *_ = rk.plot.tuning(tuned, ax=ax).lines
    assert_allclose(curve.get_ydata(), tuned.score[::-1])
    assert choice.get_xdata()[0] == tuned.best_lam


def test_an_effect_is_the_mean_prediction_as_one_column_varies(ax):
    model = stored("regressor")
    expected = [model.predict(TABLE.assign(svi=level)).mean() for level in ("no", "yes")]
    assert_allclose(rk.plot.effect(model, TABLE, "SVI", ax=ax).lines[-1].get_ydata(), expected)


def test_a_summary_shows_each_chosen_column():
    selection = stored("selection")
    figure = rk.plot.summary(selection, TABLE, TARGET, figure=Figure(layout="constrained"))
    widths = [bar.get_width() for bar in figure.axes[0].patches]
    assert_allclose(widths, np.sort(selection.importance[selection.support])[::-1])
    assert set(selection.selected) <= {ax.get_xlabel() for ax in figure.axes}
