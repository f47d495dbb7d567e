import dataclasses
import json
import os
import shutil
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in
from rkhs_jax._runs.runner import run_config
from rkhs_jax._storage import records, tree

from . import make

STORED = sorted(Path(__file__).parent.glob("format_*/*.rkhs"))
FORMAT_1 = Path(__file__).parent / "format_1"
FORMAT_2 = Path(__file__).parent / "format_2"
TABLE, TARGET = rk.datasets.load("prostate")
TABLE = TABLE.assign(svi=TABLE.svi.map({0: "no", 1: "yes"}))
X = TABLE[["lcavol", "lweight", "age"]].to_numpy()[::3]
FAR = pd.concat([TABLE[:5], TABLE[:1].assign(lcavol=40.0)])


def predictions(result):
    return make.predictions(result, TABLE[:5] if hasattr(result, "names") else X[:5])


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_from_another_process_predict_the_same_and_survive_saving_again(path, tmp_path):
    expected = {k: v for file in path.parent.glob("*.npz") for k, v in np.load(file).items()}
    rtol, first = 1e-4 if "float32" in path.stem else 1e-7, rk.load(path)
    rk.save(first, tmp_path / "again")
    for result in first, rk.load(tmp_path / "again"):
        assert_allclose(predictions(result), expected[path.stem], rtol=rtol)
        if make.has_intervals(result):
            found = result.predict(FAR, return_std=True)
            assert_allclose(found, expected[f"{path.stem}.far"], rtol=rtol)
        if f"{path.stem}.interval" in expected:
            assert_allclose(result.predict_interval(FAR), expected[f"{path.stem}.interval"], rtol)
        assert str(result) == str(first)
        assert len(str(result).splitlines()) < 30


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", ["counts", "classifier"])
def test_an_old_predictors_process_gives_its_predictions_under_jit(name, dtype):
    model = rk.load(FORMAT_2 / f"{name}.rkhs")
    Z = model.transform(TABLE[:5])
    with computing_in(dtype):
        assert_allclose(jax.jit(model.process.predict)(Z), model.process.predict(Z), rtol=1e-4)


@pytest.mark.parametrize("name", records.RECORDS)
def test_every_field_has_a_stored_name(name):
    record = records.RECORDS[name]
    assert sorted(record.attributes.values()) == sorted(tree._field_names(record.kind))


def test_a_class_and_its_fields_can_be_renamed_with_no_change_of_format(monkeypatch):
    @dataclasses.dataclass
    class Response:
        name: str
        centre: float
        sd: float

    monkeypatch.setitem(
        records.RECORDS, "target", records.StoredAs(Response, "name mean=centre sd")
    )
    target = rk.load(FORMAT_1 / "regressor.rkhs")._schema.target
    assert target.centre == pytest.approx(TABLE[TARGET].mean())


def test_what_format_1_stored_has_the_new_methods():
    model, fit = rk.load(FORMAT_1 / "regressor.rkhs"), rk.load(FORMAT_1 / "kernel_ridge.rkhs")
    (mean, std), moved = model.predict(TABLE, True), TABLE.assign(age=TABLE.age + 1e-5)
    assert_allclose(model.predict_interval(TABLE, 0.95)[1], mean + 1.959964 * std)
    slopes = model.gradient(TABLE)[:, model.names.index("age")]
    assert_allclose(slopes, (model.predict(moved) - mean) / 1e-5, atol=2e-3)
    again = rk.kernel_ridge(X, TABLE[TARGET].to_numpy()[::3], fit.lam, kernel=fit.kernel)
    assert_allclose(fit.posterior_std(X), again.posterior_std(X))
    with pytest.raises(ValueError, match="fit it again"):
        rk.load(FORMAT_1 / "sketched.rkhs").posterior_std(X)


def test_a_run_that_an_earlier_release_began_is_finished(tmp_path, caplog):
    folder = shutil.copytree(FORMAT_1 / "killed_run", tmp_path / "run")
    run_config(FORMAT_1 / "killed_run" / "config.yaml", [], folder)
    assert "2 of 4 fits done" in caplog.text
    expected = pd.read_csv(FORMAT_1 / "killed_run_results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "results.csv"), expected)
    assert "complete already" in run_config(folder / "config.yaml", [], folder)


def test_a_comparison_that_format_2_began_is_finished_on_the_same_splits(tmp_path, caplog):
    folder = shutil.copytree(FORMAT_2 / "killed_run", tmp_path / "run")
    run_config(folder / "config.yaml", [], folder)
    assert "2 of 4 fits done" in caplog.text
    expected = pd.read_csv(FORMAT_2 / "killed_run_results.csv")
    pd.testing.assert_frame_equal(pd.read_csv(folder / "results.csv")[expected.columns], expected)


@pytest.mark.parametrize("name", ["two_class_selection", "clustered", "patched_classes"])
def test_format_2_keeps_its_bands(name):
    result = rk.load(FORMAT_2 / f"{name}.rkhs")
    column = result.selected[0] if name == "two_class_selection" else "lcavol"
    band = rk.plot.effect(result, TABLE, column, ax=Figure().subplots()).collections[-1]
    expected = np.load(FORMAT_2 / "more_predictions.npz")[f"{name}.band"]
    assert_allclose(band.get_paths()[0].vertices, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "path", [FORMAT_1 / "regressor.rkhs", FORMAT_2 / "clustered.rkhs"], ids=["1", "2"]
)
def test_an_old_predictor_has_a_process(path):
    model = rk.load(path)
    Z = model.transform(TABLE[:5])
    assert_allclose(jax.jit(model.process.predict)(Z), model.predict(TABLE[:5]))
    assert (model.process.posterior_std(Z) < model.predict(TABLE[:5], return_std=True)[1]).all()
    assert model.kernel.gram(Z).shape == (5, 5)


@pytest.mark.parametrize("name", ["regressor", "ridge", "cross_validation"])
def test_with_x64_off_a_float64_model_predicts_the_same(name):
    with computing_in("float32"):
        found = predictions(rk.load(FORMAT_1 / f"{name}.rkhs"))
    assert_allclose(found, np.load(FORMAT_1 / "predictions.npz")[name], rtol=1e-7)


class Wave:
    def __init__(self, length):
        self.length = length

    def __call__(self, x, z):
        return jnp.exp(-jnp.abs(x - z).sum() / self.length)


def test_a_users_own_kernel_loads_only_if_it_is_passed_in(tmp_path):
    fit = rk.kernel_ridge(X.astype("float32"), X[:, 0], 0.1, kernel=Wave(7.0))
    rk.save(fit, tmp_path / "own")
    with pytest.raises(ValueError, match="your own 'Wave'"):
        rk.load(tmp_path / "own")
    with computing_in("float32"):
        assert_allclose(predictions(rk.load(tmp_path / "own", classes=[Wave])), fit.predict(X[:5]))


def test_bad_files_are_named(tmp_path):
    whole, path = (FORMAT_1 / "kernel_ridge.rkhs").read_bytes(), tmp_path / "bad"
    flipped = whole[:1000] + bytes([whole[1000] ^ 1]) + whole[1001:]
    for content, message in (
        (whole[:-50], "truncated"),
        (flipped, "damaged"),
        (b"a,b", "not written"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            rk.load(path)
    with pytest.raises(ValueError, match="not written by"):
        rk.load(FORMAT_1 / "predictions.npz")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("rkhs_jax.json", json.dumps({"format": 99}))
    with pytest.raises(ValueError, match="format 99, which is newer"):
        rk.load(path)


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(*arguments, **keywords):
        raise OSError("No space left on device")

    fit, path = rk.load(FORMAT_1 / "ridge.rkhs"), tmp_path / "model"
    path.write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", full)
    with pytest.raises(OSError, match="No space"):
        rk.save(fit, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_model_of_format_1_reads_a_file_as_it_did(cli):
    """Then None was a gap, 3.10 was 3.1, and the year 60 was 2060."""
    model, rows = FORMAT_1 / "spellings" / "model.rkhs", FORMAT_1 / "spellings" / "rows.csv"
    expected = pd.read_csv(rows).expected
    assert_allclose(rk.load(model).predict(rk.read_table(rows)), expected, rtol=1e-7)
    _, out, _ = cli("predict", model, rows)
    assert_allclose(np.array(out.split()[1:], float), expected, rtol=1e-7)


@pytest.mark.skipif(os.name != "posix", reason="it needs modes and pipes")
def test_saving_keeps_a_mode_and_a_link_and_replaces_no_pipe(tmp_path):
    fit, file, link = rk.load(FORMAT_1 / "ridge.rkhs"), tmp_path / "model", tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    rk.save(fit, link)
    assert (file.stat().st_mode & 0o777, link.is_symlink()) == (0o600, True)
    assert_allclose(rk.load(file).coef, fit.coef)
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        rk.save(fit, pipe)
    assert pipe.is_fifo()
