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
