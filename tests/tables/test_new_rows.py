"""A value means at `predict` what it meant in training, however it comes."""

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import rkhs_jax as rk
from rkhs_jax._core.text import Notices
from rkhs_jax._tables.encode import encode

from .test_read import write

DAYS = pd.date_range("1965-01-13", periods=12, freq="400D")
HOURS = pd.to_timedelta(np.arange(12) * 5, "h")


def trained(column, categorical=()):
    return encode({"a": column}, np.arange(12), categorical, None, Notices())


@pytest.mark.parametrize(
    ("then", "now", "categorical"),
    [
        (np.arange(12) / 4, [f"{i / 4}" for i in range(12)], ()),
        ([True, False] * 6, ["TRUE", "false"] * 6, ()),
        ([1, 2] * 6, ["1.0", "2.0"] * 6, "a"),
        (["01", "02"] * 6, [1.0, 2.0] * 6, "a"),
        ([0.1, 0.3] * 6, np.float32([0.1, 0.3] * 6), "a"),
        (["true", "false"] * 6, [True, False] * 6, ()),
        ([1, None] * 6, ["1", "NA"] * 6, ()),
        (["wet land", "café"] * 6, [" Wet\xa0 land", "cafe\u0301\u200b"] * 6, ()),
        (DAYS, DAYS.strftime("%Y-%m-%d"), ()),
        (DAYS, DAYS.strftime("%d-%b-%y"), ()),
        (DAYS, DAYS.strftime("%Y%m%d").astype(int), ()),
        (DAYS, DAYS.date, "a"),
        (DAYS.strftime("%d/%m/%y"), DAYS, ()),
        (DAYS.strftime("%d/%m/%y"), DAYS.strftime("%B %d, %Y"), ()),
        (HOURS, [f"{5 * i}:00" for i in range(12)], ()),
        (HOURS.astype(str), HOURS, ()),
        (pd.Categorical(list("SML") * 4, list("SML"), ordered=True), list("SML") * 4, ()),
    ],
)
def test_a_value_means_the_same_in_any_type(then, now, categorical):
    table, notices = trained(then, categorical), Notices()
    assert_allclose(table.schema.encode({"a": now}, notices), table.X)
    assert not notices


@pytest.mark.parametrize(
    ("then", "now", "categorical", "message"),
    [
        (["3.1", "3.10"] * 6, [3.1], "a", "cannot tell its level '3.1' from '3.10'"),
        (DAYS, ["01/02/2024"], (), "year first"),
        (DAYS, [45_000], (), "'45000'.*not a date"),
        (DAYS.strftime("%d/%m/%Y"), ["01/02/2024", "01/13/2024"], (), "'01/13/2024'.*not a date"),
        (np.arange(12), ["1,5"], (), "--decimal"),
        (HOURS, ["soon"], (), "not a duration"),
    ],
)
def test_a_value_that_could_be_misread_is_named(then, now, categorical, message):
    with pytest.raises(ValueError, match=message):
        trained(then, categorical).schema.encode({"a": now}, Notices())


@pytest.mark.parametrize(
    ("then", "now", "notice"),
    [
        (["None", "brick"] * 6, [None], "'' as 'none' in 'a'"),
        (["a", "b"] * 6, ["c"], "not seen in training"),
        (DAYS, [1.7e9], "count as seconds"),
    ],
)
def test_a_guess_draws_a_notice(then, now, notice):
    trained(then).schema.encode({"a": now}, notices := Notices())
    assert notice in notices[0]


def mixed_table(rows=240):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=rows).round(6),
            "count": np.where(rng.random(rows) < 0.3, np.nan, rng.integers(0, 900, rows)),
            "flag": rng.random(rows) < 0.5,
            "tick": np.where(rng.random(rows) < 0.5, 1, np.nan),
            "garage": rng.choice(np.array(["None", "NA", "brick", None]), rows),
            "part": rng.choice(["007", "12", "true", "A"], rows),
            "version": rng.choice(["3.1", "3.10"], rows),
            "band": rng.choice(["<100", "100-500", "500+"], rows),
            "shop": [f"shop {i}" for i in rng.integers(0, 70, rows)],
            "day": pd.Timestamp("1960-01-01") + pd.to_timedelta(rng.integers(0, 9000, rows), "D"),
            "wait": pd.to_timedelta(rng.integers(0, 200_000, rows), "s"),
            "size": pd.Categorical(rng.choice(list("SML"), rows), list("SML"), ordered=True),
        }
    )
    codes = table.astype(str).apply(lambda column: pd.factorize(column, sort=True)[0])
    effects = (codes / codes.std()).assign(shop=3 * rng.normal(size=70)[codes.shop])
    return table, effects.sum(axis=1).to_numpy() + rng.normal(size=rows)


@pytest.fixture(scope="module")
def fitted():
    table, y = mixed_table()
    model = rk.regress(table, y, kernel=rk.kernels.Gaussian(4.0), categorical="version")
    assert model.importance.min() > 0.01
    return table, model, model.predict(table)


@given(
    st.permutations(range(12)),
    st.lists(st.integers(0, 239), min_size=1, max_size=5),
    st.sampled_from(["", "t.csv", "t.xlsx", "t.parquet"]),
    st.sampled_from([pd.DataFrame, polars.from_pandas, pyarrow.Table.from_pandas]),
)
def test_predictions_ignore_order_format_library_and_other_rows(
    fitted, tmp_path_factory, columns, rows, name, library
):
    table, model, expected = fitted
    new = table.iloc[rows, columns].reset_index(drop=True)
    if name == "t.xlsx":
        new["wait"] = new.wait.astype(str)  # pandas would write a bare count of days.
    if name:
        new = rk.read_table(write(new, tmp_path_factory.mktemp("t") / name), categorical="version")
    assert_allclose(model.predict(library(new)), expected[rows], rtol=1e-9)


@pytest.mark.parametrize(
    "library", [polars.from_pandas, lambda t: polars.from_pandas(t).lazy(), pyarrow.table]
)
def test_other_libraries_train_as_pandas_does(library):
    table, y = mixed_table()
    table = table.drop(columns="size").assign(y=y)
    found, expected = (encode(t, "y", "version", None, Notices()) for t in (library(table), table))
    assert found.schema == expected.schema
    assert_allclose(found.X, expected.X)
