import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]


def run(name, folder):
    script, config = (
        ROOT / "experiments" / f"{name}.py",
        ROOT / "configs" / "quick" / f"{name}.yaml",
    )
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, script, config, "--out", folder], check=True, env=environment)
    return pd.read_csv(folder / "results.csv")


def test_the_selection_study_gives_its_table_and_figure(tmp_path):
    results = run("gradient_learning", tmp_path)
    assert results.exact.sum() >= 2
    assert f"| all | {results.exact.sum()} |" in (tmp_path / "counts.md").read_text("utf-8")
    assert (tmp_path / "accuracy_against_time.png").read_bytes().startswith(b"\x89PNG")


def test_the_benchmark_checks_answers_and_reports_a_missing_peer(tmp_path):
    results = run("benchmark", tmp_path).set_index("who")
    assert (results.accuracy.dropna() < 1e-6).all()
    assert results.loc[["rkhs_jax"]].accuracy.notna().all()
    assert results.note["adelie"] == "not run: not installed"


def test_kappa_finds_the_true_columns_more_often_than_cross_validation(tmp_path):
    shares = run("lasso_stability", tmp_path).groupby("tuner").exact.mean()
    assert shares["kappa"] >= 0.7 > 0.4 >= shares["cross-validation"]


def test_parts_keep_the_error_only_if_all_rows_set_lam(tmp_path):
    errors = run("divide_and_conquer", tmp_path).groupby(["lam set by", "parts"]).error.mean()
    assert errors["all rows", 16] < 1.5 * errors["all rows", 1] < errors["one part", 16]


def test_only_sampled_centres_fail_on_an_uneven_design(tmp_path):
    errors = run("sketches", tmp_path).groupby("design").mean().drop(columns="n")
    failed = errors.div(errors.exact, axis=0).stack() > 3
    assert list(failed[failed].index) == [("uneven", "Subsample")]


def test_the_kernel_ridge_study_draws_its_figure(tmp_path):
    errors = run("kernel_ridge", tmp_path).set_index("method").RMSE
    assert errors["exact"] < errors["in parts, sketched"]
    assert (tmp_path / "error_against_time.png").read_bytes().startswith(b"\x89PNG")


def test_regress_is_compared_with_its_peers(tmp_path):
    assert run("regress", tmp_path)["over boosting"][0] < 1.2
