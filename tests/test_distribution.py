"""What is published: the metadata, the wheel and the source archive."""

import ast
import re
import tarfile
import tomllib
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest

import rkhs_jax as rk

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "rkhs_jax"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_the_licence_expression_has_the_terms_of_every_embedded_table():
    credits = (PACKAGE / "datasets" / "data" / "CREDITS.md").read_text("utf-8")
    rows = [line.split(" | ") for line in credits.splitlines() if line.startswith("| `")]
    terms = {row[0].strip("| `"): row[3] for row in rows}
    assert set(terms) == {path.name for path in PACKAGE.rglob("*.csv")}
    assert set(PROJECT["license"].split(" AND ")) == {"MIT", *terms.values()}
    assert "retention of copyright notice for Prof. I-Cheng Yeh" in credits


def test_no_private_name_of_scikit_learn_is_imported():
    names = []
    for path in [*PACKAGE.rglob("*.py"), *(ROOT / "experiments").rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names += [f"{node.module}.{alias.name}" for alias in node.names]
    theirs = [name.split(".") for name in names if name.startswith("sklearn")]
    assert ["sklearn", "base", "BaseEstimator"] in theirs
    assert [parts for parts in theirs if any(map(is_private, parts))] == []


def test_the_estimators_use_no_private_attribute_that_they_inherit():
    bases = {base for name in rk.sklearn.__all__ for base in getattr(rk.sklearn, name).__mro__}
    inherited = {name for b in bases if b.__module__.startswith("sklearn") for name in vars(b)}
    source = "".join(path.read_text("utf-8") for path in (PACKAGE / "_estimators").glob("*.py"))
    used = set(filter(is_private, re.findall(r"\w+", source)))
    # This one is abstract, and is the documented way to write a selector.
    assert used & inherited == {"_get_support_mask"}


def test_the_archives_hold_the_package_and_its_licences_and_no_more(tmp_path, monkeypatch):
    build = pytest.importorskip("hatchling.build")
    monkeypatch.chdir(ROOT)
    with tarfile.open(tmp_path / build.build_sdist(tmp_path)) as archive:
        archive.extractall(tmp_path, filter="data")
    source = tmp_path / f"rkhs_jax-{rk.__version__}"
    assert {path.name for path in source.iterdir()} - {".gitignore"} == {
        *("rkhs_jax", "tests", "docs", "experiments", "configs", "notebooks", "LICENSES"),
        *("pyproject.toml", "PKG-INFO", "README.md", "LICENSE", "Makefile", "mkdocs.yml"),
        "CHANGELOG.md",
    }

    monkeypatch.chdir(source)
    info = f"{source.name}.dist-info"
    with zipfile.ZipFile(tmp_path / build.build_wheel(tmp_path)) as wheel:
        held, metadata = set(wheel.namelist()), message_from_bytes(wheel.read(f"{info}/METADATA"))
    kinds = ".py", ".csv", ".md", ".typed"
    files = {p.relative_to(ROOT).as_posix() for p in PACKAGE.rglob("*") if p.suffix in kinds}
    assert {name for name in held if not name.startswith(info)} == files
    assert metadata["License-Expression"] == PROJECT["license"]
    licences = metadata.get_all("License-File")
    assert len(licences) == 4
    assert {f"{info}/licenses/{name}" for name in licences} <= held
