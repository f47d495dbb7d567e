import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from rkhs_jax._runs import comparison, runner, typeset

ROOT = Path(__file__).parents[2]
rng = np.random.default_rng(0)
x, colour = rng.normal(size=100), rng.choice(["red", "green", "blue"], 100)
signal = x + (colour == "red")
TABLE = pd.DataFrame({"x": x, "z": rng.normal(size=100), "colour": colour})
TABLE = TABLE.assign(y=signal + 0.5 * rng.normal(size=100), years=rng.uniform(1, 3, 100))
TABLE = TABLE.assign(
    kind=np.array(["low", "mid", "high"])[np.digitize(TABLE.y, [0, 1])],
    count=rng.poisson(TABLE.years * np.exp(signal / 2)),
)
TABLE.loc[::9, "z"] = np.nan
NUMBERS = "{file: table.csv, target: y, drop: [kind, count, years]}"
MEAN, LINE = "sklearn.dummy.DummyRegressor", "sklearn.linear_model.LinearRegression"
PEERS = (
    f"data: {NUMBERS}\nmodels:\n  mean: {{name: {MEAN}}}\n  line: {{name: {LINE}}}\nrepeats: 3\n"
)


class Spy(LinearRegression):
    seen = []  # noqa: RUF012

    def fit(self, X, y):
        self.seen.append((X, y))
        return super().fit(X, y)

    def predict(self, X):
        if len(self.seen) == 3:
            raise RuntimeError("no luck")
        return super().predict(X)


@pytest.fixture
def run(tmp_path, monkeypatch):
    TABLE.to_csv(tmp_path / "table.csv", index=False)

    def run(config, *overrides, out="out", allow_imports=True, draws=False):
        (path := tmp_path / "run.yaml").write_text(config, "utf-8")
        with monkeypatch.context() as patch:
            if not draws:
                patch.setattr("rkhs_jax._runs.results.draw_comparison", lambda *_: None)
            runner.run_config(path, list(overrides), tmp_path / out, allow_imports=allow_imports)
        return [pd.read_csv(tmp_path / out / f"{name}.csv") for name in ("results", "summary")]

    return run


def test_models_share_splits_and_the_summary_follows_from_the_results(run, tmp_path):
    config = f"""
        data: [{NUMBERS}, {{simulation: friedman, n: 80, p: 5}}]
        models:
          ours: {{name: ridge, lam: 0.5}}
          "$5 | a_b%": {{name: sklearn.linear_model.Ridge, alpha: 40}}
          "=mean": {{name: {MEAN}}}
        repeats: 4
    """
    results, summary = run(config, draws=True)
    for table, overlap in ("table", 20 / 80), ("friedman, n 80, p 5", 0):
        errors = results[results.data == table].pivot(index="repeat", columns="model").test_mse
        assert_allclose(errors["ours"], errors["$5 | a_b%"])
        rows = summary[summary.data == table].set_index("model")
        errors, factor = errors[rows.index], np.sqrt(1 / 4 + overlap)
        assert_allclose(rows.test_mse, errors.mean())
        assert_allclose(rows.test_mse_se, errors.std() * factor)
        assert rows.best.sum() == 1
        paired = errors.sub(errors[errors.mean().idxmin()], axis=0)
        assert_allclose(rows.difference, paired.mean(), atol=1e-9)
        assert_allclose(rows.difference_se, paired.std() * factor, atol=1e-9)
    assert (summary.seconds > 0).all()
    assert "'=mean" in set(summary.model)
    out = tmp_path / "out"
    assert r"| \$5 \| a_b% |" in (out / "summary.md").read_text("utf-8")
    assert r"& \$5 \textbar{} a\_b\% &" in (out / "summary.tex").read_text("utf-8")
    assert (out / "summary.png").read_bytes().startswith(b"\x89PNG")
    again = run((out / "config.yaml").read_text("utf-8"), out="again")[0]
    pd.testing.assert_frame_equal(again, results)


def test_corrected_errors_match_the_spread_over_new_tables_where_plain_ones_do_not():
    rng, means, errors = np.random.default_rng(0), [], []
    for _ in range(200):
        X, losses = rng.normal(size=(100, 3)), []
        y = X.sum(1) + rng.normal(size=100)
        for _ in range(10):
            test, train = np.split(rng.permutation(100), [20])
            losses.append(
                np.mean((X[test] @ np.linalg.lstsq(X[train], y[train])[0] - y[test]) ** 2)
            )
        means.append(np.mean(losses))
        shared = comparison.overlap(20, 100), 0
        errors.append([comparison.standard_error(pd.Series(losses), each) for each in shared])
    corrected, plain = np.mean(errors, 0) / np.std(means)
    assert 0.85 < corrected < 1.15
    assert plain < 0.6


def test_a_peer_sees_rows_encoded_by_training_alone_and_its_failure_is_counted(run, monkeypatch):
    monkeypatch.setattr(Spy, "seen", [])
    results, summary = run(PEERS, f"models.line.name={__name__}.Spy")
    for X, y in Spy.seen[1:]:
        own = TABLE.x[np.isclose(TABLE.y.to_numpy()[:, None], y).any(1)]
        assert_allclose(X[:, 0], (own - own.mean()) / own.std(ddof=0))
    assert results.error.dropna().tolist() == ["RuntimeError: no luck"]
    assert summary[["failed", "best"]].to_numpy().tolist() == [[0, True], [1, False]]


def test_nothing_is_imported_without_the_flag(run, tmp_path, monkeypatch):
    (tmp_path / "unwanted.py").write_text("class Model: pass")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ValueError, match="pass --allow-imports"):
        run(PEERS, "models.line.name=unwanted.Model", allow_imports=False)
    assert "unwanted" not in sys.modules


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("models.line.name=json.loads", "not a scikit-learn estimator"),
        ("models.line.name=fractions.Fraction", "not a scikit-learn estimator"),
        ("models.line.name=sklearn.preprocessing.StandardScaler", "has no predict"),
        ("models.line.name=sklearn.linear_model.Rige", "nearest is 'Ridge'"),
        ("models.line.name=sklern.Ridge", "cannot import 'sklern'"),
        ("models.line.name=sklearn.svm.SVC", "is a classifier"),
        ("models.line.postive=true", "'line' on 'table'.*nearest is 'positive'"),
        ("models.line.positive=7", "'positive' parameter"),
        ("models.line={name: lasso, tunning: {}}", "nearest valid one is 'models.line.tuning'"),
        ("models.line={name: regress, tuning: {name: stability}}", "tunes itself"),
        ("models.line={name: ridge, tuning: {name: stability, search: {tole: [1]}}}", "'tol'"),
        ("models={a: {name: regress}, b: {name: classify}}", "regress does not suit"),
        ("lam=1", "go inside each model"),
        ("measure=auc", "those of this table are: mse"),
        ("data.test_share=0", "needs test rows"),
        ("data=[{dataset: ozone}, {dataset: ozone}]", "two tables are called 'ozone'"),
        ("data=[{dataset: ozone}, {datset: ozone}]", r"'data\[1\].dataset'"),
        ("sweep={models.lin.positive: [true]}", "models.NAME.KEY"),
    ],
)
def test_mistakes_are_named_before_any_work(run, tmp_path, override, message):
    with pytest.raises(ValueError, match=message):
        run(PEERS, override)
    assert not (tmp_path / "out").exists()


def test_an_interrupted_comparison_resumes_unless_its_models_changed_places(run, monkeypatch):
    whole, calls, fit_peer = run(PEERS)[0], [], runner.fit_peer

    def mortal(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return fit_peer(*arguments)

    monkeypatch.setattr(runner, "fit_peer", mortal)
    with pytest.raises(KeyboardInterrupt):
        run(PEERS, out="broken")
    with pytest.raises(ValueError, match="another config"):
        run(PEERS, f"models={{line: {{name: {LINE}}}, mean: {{name: {MEAN}}}}}", out="broken")
    pd.testing.assert_frame_equal(run(PEERS, out="broken")[0], whole)
    assert len(calls) == 7


def test_a_sweep_repeats_only_its_own_model_and_compares_within_each_size(run):
    sweep = "sweep={data.train_rows: [20, 60], models.line.fit_intercept: [true, false]}"
    _, summary = run(PEERS, sweep, "data.test_rows=40")
    assert summary.model.tolist() == ["mean", "line", "line"] * 2
    assert summary.groupby("train_rows").best.sum().to_dict() == {20: 1, 60: 1}
    assert set(summary.test_rows) == {40}


@given(value=st.floats(-1e3, 1e3), error=st.floats(1, 10), power=st.integers(-12, 12))
def test_a_rounded_mean_is_within_a_twentieth_of_its_error(value, error, power):
    value, error = value * 10.0**power, error * 10.0**power
    text = typeset.with_error(value, error).replace(",", "")
    *shown, unit = re.fullmatch(r"\(?(\S+) ± ([\d.]+)\)?(e\S+)?", text).groups("")
    assert_allclose([float(each + unit) for each in shown], [value, error], atol=0.051 * error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "peer", "front_door", "columns"),
    [
        (
            "target: kind, drop: [y, count, years]",
            "LogisticRegression",
            "classify",
            ["test_log_loss", "test_accuracy", "test_auc"],
        ),
        (
            "target: late, drop: [y, kind, count, years]",
            "LogisticRegression",
            "select",
            ["test_log_loss", "test_accuracy", "test_auc"],
        ),
        (
            "target: count, exposure: years, drop: [y, kind]",
            "PoissonRegressor, alpha: 0.00625",
            "regress",
            ["test_deviance"],
        ),
    ],
)
def test_classes_and_counts_are_judged_alike_for_all(
    run, tmp_path, data, peer, front_door, columns
):
    if "late" in data:
        TABLE.assign(late=TABLE.y > 0.3).to_csv(tmp_path / "table.csv", index=False)
    config = f"""
        data: {{file: table.csv, {data}}}
        models:
          ours: {{name: ridge, lam: 0.0125}}
          peer: {{name: sklearn.linear_model.{peer}, tol: 1e-10}}
          auto: {{name: {front_door}}}
    """
    ours, peer, auto = run(config)[1][columns].to_numpy()
    assert_allclose(ours, peer, 0.02 if "exposure" in data else 1e-5)  # Its mean is by exposure.
    assert_allclose(auto, ours, 0.5)


@pytest.mark.slow
def test_ours_and_a_peer_search_a_second_parameter(run):
    config = """
        data: {simulation: squares, n: 100, p: 3}
        models:
          ours: {name: kernel_ridge, tuning: {name: leave_one_out, search: {lengthscale: [0.1, 3]}}}
          peer:
            name: sklearn.pipeline.Pipeline
            steps:
              - [powers, {name: sklearn.preprocessing.PolynomialFeatures}]
              - [line, {name: sklearn.linear_model.LinearRegression}]
            tuning: {name: cross_validate, search: {powers__degree: [1, 2]}}
    """
    results = run(config)[0]
    assert results.best_lengthscale[0] == 3
    assert results.best_powers__degree[1] == 2
    assert (results.test_mse < 2.5).all()


@pytest.mark.slow
def test_the_example_survives_a_kill(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    config = ROOT / "configs" / "examples" / "comparison.yaml"
    assert len(config.read_text("utf-8").splitlines()) <= 25
    command = [sys.executable, "-m", "rkhs_jax", "run", config, "--allow-imports"]
    command += ["--out", tmp_path, "repeats=1", "data.train_rows=200"]
    with subprocess.Popen(command, cwd=ROOT) as first:
        while first.poll() is None and not (tmp_path / "unfinished" / "1.json").exists():
            time.sleep(0.05)
        first.kill()
    second = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "Resuming" in second.stderr
    errors = pd.read_csv(tmp_path / "summary.csv").set_index(["data", "model"]).test_mse
    assert errors.count() == 15
    assert errors["concrete", "regress"] < errors["concrete", "lasso"]


def test_a_candidate_that_predicts_no_events_loses_its_search(run):
    config = """
        data: {file: table.csv, target: count, exposure: years, drop: kind}
        models:
          tree: {name: sklearn.tree.DecisionTreeRegressor, tuning: {search: {max_depth: [null, 1]}}}
        repeats: 2
    """
    results, _ = run(config)
    assert results.ok.all()
    assert results.best_max_depth.tolist() == [1, 1]


@pytest.mark.slow
def test_a_category_is_not_penalised_for_its_levels_twice(run, tmp_path):
    rng = np.random.default_rng(0)
    level, frame = rng.integers(20, size=400), pd.DataFrame(rng.normal(size=(400, 20)))
    y = rng.normal(size=20)[level] + frame[0] + rng.normal(size=400)
    frame.add_prefix("x").assign(c=level, y=y).to_csv(tmp_path / "levels.csv", index=False)
    config = """
        data: {file: levels.csv, target: y, categorical: c}
        models: {default: {name: group_lasso}, raw: {name: group_lasso, standardize: false}}
        repeats: 3
    """
    summary = run(config, "models.raw.tuning.folds=5")[1].set_index("model")
    assert summary.nonzero["default"] < summary.nonzero["raw"] - 3
    assert summary.best["default"]


def test_a_table_for_a_paper_says_what_it_holds_and_needs(run, tmp_path):
    run(PEERS.replace("mean:", "at λ 1:"))
    latex, markdown = (
        (tmp_path / "out" / f"summary.{e}").read_text("utf-8") for e in ("tex", "md")
    )
    assert latex.isascii()
    assert r"at $\lambda$ 1" in latex
    assert all("standard errors over 3 repeats" in text for text in (latex, markdown))
    run(PEERS.replace("mean:", "평균:"), out="other")
    assert "XeLaTeX" in (tmp_path / "other" / "summary.tex").read_text("utf-8")
    assert "XeLaTeX" not in latex


@pytest.mark.parametrize("naming", [[], ["data.clusters=ID"], ["models.auto.clusters=id"]])
def test_every_model_is_tuned_and_tested_on_new_subjects(run, tmp_path, monkeypatch, naming):
    """Within a subject little changes, and no column tells of another's target."""
    people = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 4)), columns=list("abcy"))
    visits = people.loc[people.index.repeat(4)]
    visits += np.random.default_rng(1).normal(0, 0.01, visits.shape)
    visits.rename_axis("id").to_csv(tmp_path / "visits.csv")
    monkeypatch.setattr(runner, "fit_table", lambda *_: pd.DataFrame({"test_mse": [1.0]}))
    config = """
        data: {file: visits.csv, target: y}
        repeats: 2
        models:
          auto: {name: regress}
          near:
            name: sklearn.neighbors.KNeighborsRegressor
            tuning: {search: {n_neighbors: [1, 60]}}
          kernel: {name: kernel_ridge, lam: [1e-9, 1], tuning: {name: leave_one_out}}
    """
    results, summary = run(config, *naming)
    assert summary.test_mse.min() > 0.5 and set(summary.test_rows) == {48}
    assert set(results.best_n_neighbors.dropna()) == {60}
    assert set(results.lam.dropna()) == {1}
    if not naming:
        results, summary = run(config, "data.clusters=false", "data.time=false", out="other")
        assert summary.test_mse.min() < 0.1
    elif "data" in naming[0]:
        with pytest.raises(ValueError, match="name clusters once"):
            run(config, *naming, "models.auto.clusters=a", out="other")


@pytest.mark.parametrize("time", ["null", "day"])
def test_every_repeat_predicts_the_days_after_its_own(run, tmp_path, monkeypatch, caplog, time):
    days = pd.date_range("2025-01-01", periods=200)
    walk = pd.DataFrame({"day": days, "y": np.random.default_rng(0).normal(size=200).cumsum()})
    walk.sample(frac=1, random_state=0).to_csv(tmp_path / "walk.csv", index=False)
    splits = []
    monkeypatch.setattr(runner, "fit_table", lambda _, split, __: splits.append(split) or TABLE[:1])
    monkeypatch.setattr(runner, "write_results", lambda *_: "")
    (path := tmp_path / "run.yaml").write_text(
        f"data: {{file: walk.csv, target: y, time: {time}}}\nmodel: {{name: regress}}\nrepeats: 2"
    )
    runner.run_config(path, [], tmp_path / "out")
    assert "along 'day'. Splits hold out later times" in caplog.text
    for split, start in zip(splits, (160, 120), strict=True):
        assert sorted(pd.to_datetime(split.train.day)) == list(days[:start])
        assert sorted(pd.to_datetime(split.test.day)) == list(days[start : start + 40])


@pytest.mark.slow
def test_a_group_lasso_may_search_whether_to_standardise(run):
    model = "{name: group_lasso, lam: [0.1, 0.01], tuning: {search: {standardize: [true, false]}}}"
    results, _ = run(f"data: {NUMBERS}\nmodels: {{groups: {model}}}")
    assert results.ok.all()
    assert results.best_standardize.notna().all()
