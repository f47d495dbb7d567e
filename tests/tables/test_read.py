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
COUNTS = "".join(f"{i},{2 * i}\n" for i in range(10))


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
        (CLEAN + "8.25,Grand total,62\n,Source: our survey,\n", {}),
        (CLEAN + "Summe,,62\n", {}),
        (CLEAN + "2.06,Average,12.4\n8.25,TOTAL,62\n", {}),
        (CLEAN.replace("y\n", "y\n8.25,All sites,62\n", 1), {}),
        (CLEAN.replace("20\n", "20\n3.75,Subtotal,30\n") + "4.5,Subtotal,32\n8.25,Total,62\n", {}),
        (FRAME.to_csv(index=False, sep=";", decimal=","), {"decimal": ","}),
        (FRAME.to_csv(index=False, sep=";", decimal=","), {}),
        ("Trial 4\n\n" + FRAME.to_csv(index=False, sep=";", decimal=","), {}),
        *((above + CLEAN, {}) for above in ("Trial 4\n\n", "Trial 4,,\n", "sep=,\n")),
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


def test_a_title_in_a_workbook_is_skipped_and_named(tmp_path, caplog):
    rows = [["Trial 4", None, None], list(FRAME), *FRAME.to_numpy()]
    pd.DataFrame(rows).to_excel(tmp_path / "t.xlsx", header=False, index=False)
    assert_frame_equal(rk.read_table(tmp_path / "t.xlsx"), FRAME)
    assert "is a title, so the file is read with --skip-rows 1" in caplog.text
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
        (CLEAN.split("\n", 1)[1], "looks like data"),
        (CLEAN + "1,2\n", "line 7 has 2 cells but the header has 3"),
        (CLEAN + "1,5,a,2\n", "line 7 has 4 cells"),
        (CLEAN + "8.25,,62\n", "row 6 looks like a total"),
        (CLEAN + "8.25,,62\n,Source: us,\n", "row 6 .* total"),
        ("x,y\n" + (COUNTS + "45,90\n") * 2 + "1,2\n", "row 11 looks like a total"),
        ("x,y\n45,90\n" + COUNTS, "row 1 looks like a total"),
        ('t,y\nEly,1\n",2\nEly,3\n",4\nEly,5\n', "quotation mark in line 3 .* line 5"),
        ('y,t\n1,Ely\n2,"\n3,"\n4,Ely\n', "quotation mark in line 3 .* line 4"),
        ('t,u,y\na,b,1\n",",2\na,b,3\n', "line 3 has 2 cells.*stray quotation"),
        ('y,t\n1,Ely\n2,"Ely\n', "quotation mark"),
        pytest.param("t,y\n" + "a,1\n" * 900 + '"a,1\n' + "a,1\n" * 9, "line 902", id="late quote"),
        pytest.param("t,y\n" + "a,1\n" * 900 + "a\n", "line 902 has 1", id="late short row"),
        pytest.param("x;y\n" + "987;1\n" * 900 + "1.200;1\n", "'1.200'", id="late thousands"),
        pytest.param("x;y\n" + "1.250;1\n" * 900 + "987;1\n", "'1.250'", id="late hundreds"),
        ("x;y\n15;1\n1.200;2\n", "decimals or thousands"),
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


def write(frame, path):
    writer = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    writer[path.suffix](path, index=False)
    return path


FORMATS = pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])


@FORMATS
def test_options_mean_the_same_in_every_format(tmp_path, name):
    given = {
        "a": [1.5, -999, 2.5],
        "b": ["1.234,5", "?", "7"],
        "part": ["1.2", "12", "A"],
        "code": ["007", "7", "?"],
        "garage": ["None", "NA", None],
    }
    options = {"decimal": ",", "thousands": ".", "na_values": ["-999", "?"], "categorical": "CODE"}
    if name == "t.csv":
        given["a"] = ["1,5", "-999,0", "2,5"]
    table = rk.read_table(write(pd.DataFrame(given), tmp_path / name), **options)
    expected = given | {"a": [1.5, None, 2.5], "b": [1234.5, None, 7], "code": ["007", "7", None]}
    assert table.astype(object).where(table.notna(), None).to_dict("list") == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("t.parquet", {"skip_rows": 1}),
        ("t.parquet", {"thousands": ","}),
        ("t.parquet", {"encoding": "cp1252"}),
        ("t.xlsx", {"encoding": "cp1252"}),
        ("t.xlsx", {"decimal": ","}),
    ],
)
def test_an_option_that_cannot_apply_draws_a_notice(tmp_path, caplog, name, options):
    assert_frame_equal(rk.read_table(write(FRAME, tmp_path / name), **options), FRAME)
    assert f"({next(iter(options))}=) does not apply" in caplog.text


def test_words_for_gaps_are_levels_only_in_text(tmp_path):
    rows = "1,None,2024-01-31,True\n" * 600 + "NA,Brick,NA,NA\nNone,NaN,,False\n"
    table = read(tmp_path, "n,garage,day,flag\n" + rows)
    assert table.isna().sum().to_dict() == {"n": 2, "garage": 1, "day": 2, "flag": 1}
    assert table.n.dtype == float


def test_a_column_that_turns_to_text_far_down_keeps_its_spelling(tmp_path):
    table = read(tmp_path, "code,y\n" + "0.50,1\nNA,2\n" * 400 + "A7,3\n")
    assert table.code.value_counts().to_dict() == {"0.50": 400, "NA": 400, "A7": 1}


def test_a_thousands_mark_far_down_counts_only_between_groups(tmp_path):
    rows = "a;b;c\n" + "12,5;1;2,5\n" * 600 + "1.200;1.2;7.4\n"
    last = read(tmp_path, rows, decimal=",", thousands=".").iloc[-1]
    assert last.tolist() == [1200, "1.2", "7.4"]


def test_cells_that_span_lines_and_marks_for_inches_are_text(tmp_path):
    frame = pd.DataFrame({"y": [1, 2, 3], "note": ["Hello\nto you, Sam", 'a 5" pipe', "a, b\nc"]})
    assert_frame_equal(read(tmp_path, frame.to_csv(index=False)), frame)
    assert read(tmp_path, 'y,t\n1,5" pipe\n2,6" pipe\n').t.tolist() == ['5" pipe', '6" pipe']


def test_a_label_alone_makes_no_total(tmp_path, caplog):
    assert len(read(tmp_path, CLEAN + "3,Total,5\n")) == 6
    assert "no total of other rows: 'Total' in data row 6" in caplog.text
    rng = np.random.default_rng(0)
    pumps = pd.DataFrame({"brand": rng.choice(["Total", "Shell", "Esso"], 3000)})
    pumps["count"] = rng.integers(1, 5, 3000)
    assert len(read(tmp_path, pumps.to_csv(index=False))) == 3000


@given(st.integers(0, 10**6), st.integers(12, 300), st.integers(1, 4))
def test_counts_are_not_taken_for_totals(tmp_path_factory, seed, rows, columns):
    counts = pd.DataFrame(np.random.default_rng(seed).poisson(2, (rows, columns))).add_prefix("c")
    assert len(read(tmp_path_factory.mktemp("t"), counts.to_csv(index=False))) == rows
