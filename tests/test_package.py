import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

import rkhs_jax as rk

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


def test_importing_changes_no_setting_and_loads_no_table_library():
    script = (
        "import sys, jax; before = dict(jax.config.values); import rkhs_jax as rk;"
        "rk.lasso, rk.kernel_ridge, rk.gradient_learning, rk.cross_validate;"
        "assert before.items() <= jax.config.values.items();"
        "assert not {'pandas', 'matplotlib', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def test_every_public_name_resolves_and_is_in_the_manual():
    manual = (ROOT / "docs" / "interface.md").read_text("utf-8")
    for name in rk.__all__:
        assert getattr(rk, name)
        assert f"rk.{name}" in manual


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_manual_says(page, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": __name__}
    for code, shown in EXAMPLE.findall(page.read_text("utf-8")):
        exec(code, scope)
        assert capsys.readouterr().out == shown


@pytest.mark.slow
def test_the_notebook_runs_and_each_step_improves_on_the_last():
    matplotlib.use("agg")
    cells = json.loads((ROOT / "notebooks" / "tour.ipynb").read_text("utf-8"))["cells"]
    code, scope = ["".join(c["source"]) for c in cells if c["cell_type"] == "code"], {}
    exec("\n".join(cell for cell in code if not cell.startswith("%pip")), scope)
    assert scope["rmse"](scope["tuned"]) < 0.6 * scope["rmse"](scope["ridge"].best)
    assert scope["selection"].support.tolist() == scope["truth"].tolist()
