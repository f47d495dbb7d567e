import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import rkhs_jax as rk

TABLE, TARGET = rk.datasets.load("prostate")
X, y = TABLE.drop(columns=TARGET), TABLE[TARGET]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[pytest.mark.slow] * name.startswith(("Auto", "Kernel", "Ridge", "Group"))
        )
        for name in rk.sklearn.__all__
    ],
)
def test_scikit_learns_own_checks(name):
    check_estimator(getattr(rk.sklearn, name)())


def test_padding_changes_no_coefficient():
    peer = linear_model.ElasticNet(0.1, tol=1e-13, max_iter=10**5).fit(X, y)
    assert_allclose(rk.sklearn.ElasticNet(0.1).fit(X, y).coef_, peer.coef_, atol=1e-8)
    alone = rk.sklearn.GroupLasso(0.1).fit(X, y)
    assert_allclose(alone.predict(X), rk.sklearn.Lasso(0.1).fit(X, y).predict(X))
    assert_allclose(
        rk.sklearn.KernelRidge().fit(X, y).predict(X), rk.kernel_ridge(X, y, 1e-3).predict(X)
    )


def test_a_pipeline_of_data_frames_under_a_grid_search():
    steps = rk.sklearn.Selector(), StandardScaler(), rk.sklearn.Ridge()
    pipeline, order = make_pipeline(*steps).set_output(transform="pandas"), np.arange(96) * 7 % 97
    search = GridSearchCV(pipeline, {"ridge__lam": [0.01, 100]}, cv=2, error_score="raise")
    search.fit(X.iloc[order], y.iloc[order])
    assert search.best_params_ == {"ridge__lam": 0.01}
    assert "lcavol" in search.best_estimator_[0].get_feature_names_out()


def with_text():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=97), "kind": rng.choice(["u", "v", "w"], 97)})
    table["day"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 99, 97), "D")
    table["idle"] = pd.array([None, *rng.integers(0, 9, 96)], "Int64")
    effects = table.x + 2 * (table.kind == "v") + table.day.dt.day_of_year / 30
    return table, effects.to_numpy() + 0.1 * rng.normal(size=97)


@pytest.mark.parametrize("library", [pd.DataFrame, polars.from_pandas, pyarrow.table])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_takes_text_dates_and_gaps(library, output):
    table, y = with_text()
    pipeline = make_pipeline(rk.sklearn.Selector(), rk.sklearn.AutoRegressor())
    pipeline.set_output(transform=output).fit(library(table), y)
    assert pipeline[0].get_support().tolist() == [True, True, True, False]
    assert pipeline.score(library(table), y) > 0.98


def test_the_plain_estimators_take_text_too():
    table, y = with_text()
    dummies = pd.get_dummies(table[["x", "kind"]])
    expected = linear_model.LinearRegression().fit(dummies, y).predict(dummies)
    for model in rk.sklearn.Ridge(1e-9), rk.sklearn.GroupLasso(1e-7, penalty_weights=[1, 2]):
        found = model.fit(table[["x", "kind"]], y).predict(table[["x", "kind"]][:5])
        assert_allclose(found, expected[:5], atol=1e-4)


def test_a_regressor_of_two_values_keeps_their_scale():
    low, high = (
        rk.sklearn.AutoRegressor().fit(X, np.where(y > 2.5, b, a)).predict(X, return_std=True)
        for a, b in ((0, 1), (10, 30))
    )
    assert_allclose(high, [10 + 20 * low[0], 20 * low[1]], rtol=1e-4)
