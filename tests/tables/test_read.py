import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import rkhs_jax as rk

FRAME = pd.DataFrame(
    {
        "dose, mg": [1.5, 2.25, np.nan, 4.0, 0.5],
        "site": ["a b", "é", "a b", "c;d", "é"],
        "y": [10, 20, 15, 5, 12],
    }
)
CLEAN = FRAME.to_csv(index=False)


def read(tmp_path, content, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return rk.read_table(path, **options)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        *((FRAME.to_csv(index=False, sep=separator), {}) for separator in ",;\t|"),
        (FRAME.to_csv(index=False, sep=" ", na_rep="NA"), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        ("\n,,\n" + CLEAN.replace("\n", "\n\n") + ",,\n  \n", {}),
        (CLEAN.replace("\n", ",,\n"), {}),
        (CLEAN.replace("\n", ",\n").replace("y,\n", "y\n"), {}),
        (CLEAN.replace("y\n", "y,\n"), {}),
        (CLEAN.replace("site,y", " site , y "), {}),
        (FRAME.to_csv(), {}),
        (FRAME.to_csv(index=False, sep=";", decimal=","), {"decimal": ","}),
        (FRAME.to_csv(index=False, na_rep="?"), {"na_values": "?"}),
        ("Trial 4\n\n" + CLEAN, {"skip_rows": 2}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "table.CSV.GZ"}),
    ],
)
def test_other_ways_to_save_a_table_read_the_same(tmp_path, content, options):
    table = read(tmp_path, content, **options)
    assert_frame_equal(table, FRAME, check_dtype=False, check_index_type=False)


def test_parquet_and_excel_read_the_same(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    FRAME.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    assert_frame_equal(rk.read_table(tmp_path / "t.parquet"), FRAME)
    assert_frame_equal(rk.read_table(tmp_path / "t.xlsx"), FRAME)


def test_a_title_in_a_workbook_is_named(tmp_path):
    rows = [["Trial 4", None, None], list(FRAME), *FRAME.to_numpy()]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    with pytest.raises(ValueError, match=r"title.*--skip-rows 1"):
        rk.read_table(tmp_path / "t.xlsx")
    assert_frame_equal(rk.read_table(tmp_path / "t.xlsx", skip_rows=1), FRAME)


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9)), min_size=1, max_size=3),
    st.sampled_from(",;\t| "),
)
def test_numbers_survive_to_the_last_bit(tmp_path_factory, rows, separator):
    frame = pd.DataFrame(rows, columns=["a", "b"])
    table = read(tmp_path_factory.mktemp("t"), frame.to_csv(index=False, sep=separator))
    assert_frame_equal(table, frame, check_exact=True)


def test_row_labels_from_r_are_no_column(tmp_path):
    table = read(tmp_path, '"a" "y"\n"1" 0.5 2\n"2" 0.7 3\n')
    assert table.to_dict("list") == {"a": [0.5, 0.7], "y": [2, 3]}


def test_a_thousands_mark_is_not_stripped_from_dates(tmp_path):
    table = read(tmp_path, "a;b\n01.02.2024;1.234,5\n13.02.2024;7\n", decimal=",", thousands=".")
    assert table.to_dict("list") == {"a": ["01.02.2024", "13.02.2024"], "b": [1234.5, 7]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "header but no rows"),
        ("Trial 4\n\n" + CLEAN, "'Trial 4'.*title.*--skip-rows 2"),
        ("Trial 4,,\n" + CLEAN, "title.*--skip-rows 1"),
        ("Trial\na,y\n1,2\n3,4\n", "title.*--skip-rows 1"),
        (CLEAN.split("\n", 1)[1], "looks like data"),
        (CLEAN + "1,2\n", "line 7 has 2 cells but the header has 3"),
        (CLEAN + "1,5,a,2\n", "line 7 has 4 cells"),
        (CLEAN + "8.25,,62\n", "total"),
        (CLEAN.replace("site", "y"), "2 columns are named 'y'"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("a;y\n987;1\n1.234;2\n", "'1.234' may mark decimals or thousands"),
        pytest.param("a," * 100_001 + "y\n", "limit of 100,000 columns", id="too wide"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["t.csv.gz", "t.xlsx", "t.parquet"])
def test_a_file_that_belies_its_name_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match=f"Cannot read '{name}'"):
        read(tmp_path, CLEAN, name)
