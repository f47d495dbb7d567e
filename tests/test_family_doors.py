"""Classes, counts and survival on the command line, in runs, in figures and as estimators."""

import io
import json

import matplotlib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import rkhs_jax as rk
from rkhs_jax._runs import runner

matplotlib.use("agg")
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc"))
X = TABLE.to_numpy()
KINDS = np.array(["=cmd", "Low", "high"])[
    np.digitize(TABLE.a + 0.3 * rng.normal(size=120), [-0.5, 0.5])
]
YEARS, TIMES = rng.uniform(1, 3, 120), rng.exponential(np.exp(-TABLE.a))
TARGETS = {
    "classes": {"y": KINDS},
    "counts": {"y": rng.poisson(YEARS * np.exp(TABLE.a)), "years": YEARS},
    "survival": {"y": np.minimum(TIMES, 2), "dead": TIMES < 2},
}


def written(name, folder):
    TABLE.assign(**TARGETS[name]).to_csv(path := folder / "table.csv", index=False)
    return path


@pytest.mark.parametrize(
    ("name", "command", "measure"),
    [
        ("classes", ["classify"], "held_out_auc"),
        ("counts", ["regress", "--exposure", "years"], "held_out_deviance"),
        ("survival", ["select", "--event", "dead"], "held_out_concordance"),
    ],
)
def test_a_command_reports_draws_saves_and_predicts(name, command, measure, cli, tmp_path):
    file, model, picture = written(name, tmp_path), tmp_path / "model", tmp_path / "page.png"
    code, out, _ = cli(
        *command, file, "--target", "y", "--json", "--save", model, "--plot", picture
    )
    assert code == 0
    assert 0.7 < json.loads(out)[measure] < 1.5
    assert pd.Series(json.loads(out)["importance"]).idxmax() == "a"
    assert picture.read_bytes().startswith(b"\x89PNG")
    printed, loaded = pd.read_csv(io.StringIO(cli("predict", model, file)[1])), rk.load(model)
    if name != "classes":
        assert_allclose(printed.prediction, loaded.predict(pd.read_csv(file)))
        return
    assert_allclose(printed[["p(=cmd)", "p(Low)", "p(high)"]], loaded.predict_proba(TABLE))
    assert set(printed.prediction) == {"'=cmd", "Low", "high"}
    assert cli("predict", model, file, "--std")[0] == 2
    assert "use classify" in cli("regress", file, "--target", "y")[2]


@pytest.mark.parametrize(
    ("name", "data", "rest", "column"),
    [
        ("classes", "", "model: {name: glm, family: Multinomial}", "test_auc"),
        ("classes", "", "model: {name: classify}", "test_auc"),
        ("counts", "exposure: years", "model: {name: regress}", "test_deviance"),
        ("counts", "exposure: years", "model: {name: ridge}\nlam: 0.01", "test_deviance"),
        (
            "survival",
            "event: dead",
            "model: {name: ridge}\nlam: 1\ntuning: {name: cross_validate, score: concordance}",
            "test_concordance",
        ),
    ],
)
@pytest.mark.slow
def test_a_run_has_the_measures_that_suit_its_family(name, data, rest, column, tmp_path):
    written(name, tmp_path)
    (config := tmp_path / "run.yaml").write_text(
        f"data: {{file: table.csv, target: y, {data}}}\n{rest}"
    )
    assert column in runner.run_config(config, [], tmp_path / "out")
    results = pd.read_csv(tmp_path / "out" / "results.csv")
    assert 0.55 < results[column].iloc[-1] < 1.6


def test_the_estimators_agree_with_scikit_learns():
    ours = rk.sklearn.LinearClassifier(0.05, l1_ratio=0).fit(X, KINDS)
    peer = LogisticRegression(C=1 / (120 * 0.05), tol=1e-12, max_iter=999).fit(X, KINDS)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)
    y = TARGETS["counts"]["y"]
    peer = PoissonRegressor(alpha=0.05, tol=1e-12, max_iter=999).fit(X, y)
    assert_allclose(
        rk.sklearn.Ridge(0.05, family="poisson").fit(X, y).predict(X), peer.predict(X), 1e-5
    )


def test_figures_of_plain_fits_name_what_they_show():
    y = KINDS == "high"
    tuned = rk.cross_validate(rk.lasso, X, y, family="binomial")
    assert rk.plot.tuning(tuned).get_ylabel() == "Held-out deviance"
    points = rk.plot.predictions(tuned.best, X, y).lines[0].get_xydata()
    assert_allclose(points.mean(0), y.mean())
    path = rk.lasso(X, pd.factorize(KINDS)[0], family="multinomial")
    assert_allclose(rk.plot.path(path).lines[0].get_ydata()[0], np.linalg.norm(path.coef[-1, 0]))
