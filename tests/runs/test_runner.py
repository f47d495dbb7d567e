import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import rkhs_jax as rk
from rkhs_jax._runs import fits, runner

CONFIG = """
data: {file: table.csv, target: LPSA}
model: {name: kernel_ridge, kernel: {name: Matern32}, sketch: {name: Subsample, m: 20}}
lam: {from: 1e-6, to: 1, count: 8}
tuning: {name: cross_validate, folds: 3}
sweep: {model.kernel.lengthscale: [0.5, 1, 2]}
repeats: 2
"""
TABLE = rk.datasets.load("prostate")[0]


@pytest.fixture
def run(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)

    def run(*overrides, out="out", config=CONFIG):
        (tmp_path / "run.yaml").write_text(config)
        runner.run_config(tmp_path / "run.yaml", list(overrides), tmp_path / out)
        return pd.read_csv(tmp_path / out / "results.csv")

    return run


def test_a_run_fills_its_folder_and_its_resolved_config_runs_again(run, tmp_path, compilations):
    results, out = run(), tmp_path / "out"
    assert results.groupby(["model.kernel.lengthscale", "repeat"]).best.sum().tolist() == [1] * 6
    assert results.test_mse.nunique() == 48
    assert (out / "test_mse.png").read_bytes().startswith(b"\x89PNG")
    assert "jax" in json.loads((out / "run.json").read_text())["versions"]
    assert sum("_measure_each" in str(each) for each in compilations) <= 1
    assert run(out="again", config=(out / "config.yaml").read_text()).equals(results)


def test_a_run_that_dies_resumes_with_the_same_results(run, monkeypatch):
    whole, calls = run(), []

    def mortal(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return fits.fit_batch(*arguments)

    monkeypatch.setattr(runner, "fit_batch", mortal)
    monkeypatch.setattr(fits.Job, "batch_size", lambda job: 1)
    with pytest.raises(KeyboardInterrupt):
        run(out="broken")
    pd.testing.assert_frame_equal(run(out="broken"), whole)
    assert len(calls) == 7


def test_mapped_batches_give_scikit_learns_errors(run, monkeypatch):
    monkeypatch.setattr(fits.Job, "batch_size", lambda job: 2)
    config = (
        "data: {dataset: prostate, test_share: 0}\nmodel: {name: Ridge}\nsweep: {lam: [1, 2, 3]}"
    )
    X, y = TABLE.drop(columns="lpsa"), TABLE.lpsa
    X = (X - X.mean()) / X.std(ddof=0)
    expected = [np.mean((Ridge(97 * lam).fit(X, y).predict(X) - y) ** 2) for lam in (1, 2, 3)]
    assert_allclose(run(config=config).train_mse, expected)


@pytest.mark.slow
def test_select_runs_and_a_name_like_a_formula_stays_text(run, tmp_path):
    TABLE.rename(columns={"lcavol": "=cmd()"}).to_csv(tmp_path / "table.csv", index=False)
    results = run(
        config="data: {file: table.csv, target: lpsa, test_share: 0}\nmodel: {name: select}"
    )
    assert results.set_index("column").selected["'=cmd()"]


def test_other_results_are_never_overwritten(run, tmp_path):
    run()
    before = (tmp_path / "out" / "results.csv").read_bytes()
    with pytest.raises(ValueError, match="another config"):
        run("seed=1")
    TABLE[1:].to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(ValueError, match="other data"):
        run()
    with pytest.raises(ValueError, match="holds other files"):
        run(out=".")
    assert (tmp_path / "out" / "results.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.kernel.lenghtscale=1", "nearest valid one is 'model.kernel.lengthscale'"),
        ("sweep={model.skech.m: [5]}", "nearest valid one is 'model.sketch'"),
        ("model.name=kernelridge", "nearest valid one is 'kernel_ridge'"),
        ("model.l1_ratio=0.5", "kernel_ridge has no option 'l1_ratio'"),
        ("sweep={model.sketch.m: [5, 500]}", "sketch size is 500"),
        ("sweep={model.kernel.lengthscale: [1, -1]}", "must be positive"),
        ("repeats=50000", "The limits are"),
        ("tuning={name: stability}", "needs a model whose fit has a `support`"),
    ],
)
def test_mistakes_are_named_before_any_work(run, tmp_path, override, message):
    with pytest.raises(ValueError, match=message):
        run(override)
    assert not (tmp_path / "out").exists()


def test_a_second_run_cannot_enter_the_folder(run, monkeypatch, tmp_path):
    def intruding(*arguments):
        with pytest.raises(ValueError, match="Another run is at work"):
            run()
        return fits.fit_batch(*arguments)

    monkeypatch.setattr(runner, "fit_batch", intruding)
    assert len(run()) == 48
    assert not list((tmp_path / "out").glob(".*"))


def test_a_list_with_one_value_for_each_column_still_fits_a_table_with_gaps(run, tmp_path):
    TABLE[["lcavol", "age", "lpsa"]].mask(TABLE > 70).to_csv(tmp_path / "table.csv", index=False)
    model = "model: {name: ridge, penalty_matrix: [[1, 0], [0, 1]]}"
    assert run(config=f"data: {{file: table.csv, target: lpsa}}\nlam: 1\n{model}").ok.all()
