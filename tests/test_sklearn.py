import numpy as np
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
@pytest.mark.parametrize("name", rk.sklearn.__all__)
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
