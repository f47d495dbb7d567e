import json
import zipfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in

STORED = sorted(Path(__file__).parent.glob("format_*/*.rkhs"))
FORMAT_1 = Path(__file__).parent / "format_1"
TABLE, TARGET = rk.datasets.load("prostate")
TABLE = TABLE.assign(svi=TABLE.svi.map({0: "no", 1: "yes"}))
X = TABLE[["lcavol", "lweight", "age"]].to_numpy()[::3]


def predictions(result):
    return getattr(result, "best", result).predict(TABLE[:5] if hasattr(result, "names") else X[:5])


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_from_another_process_predict_the_same_and_survive_saving_again(path, tmp_path):
    result, expected = rk.load(path), np.load(path.parent / "predictions.npz")[path.stem]
    assert_allclose(predictions(result), expected, rtol=1e-7)
    rk.save(result, tmp_path / "again")
    assert repr(rk.load(tmp_path / "again")) == repr(result)
    assert len(repr(result).splitlines()) < 20


def test_with_x64_off_a_regressor_is_the_same_and_a_float64_fit_names_the_remedy():
    with computing_in("float32"):
        found = predictions(rk.load(FORMAT_1 / "regressor.rkhs"))
        with pytest.raises(ValueError, match="jax_enable_x64"):
            rk.load(FORMAT_1 / "ridge.rkhs")
    assert_allclose(found, np.load(FORMAT_1 / "predictions.npz")["regressor"], rtol=1e-7)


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
