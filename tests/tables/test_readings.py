"""An input with one sensible reading gets it, and one with two is refused."""

import datetime
import io
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import polars
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import rkhs_jax as rk
from rkhs_jax._cli import main
from rkhs_jax._core.text import Pending
from rkhs_jax._tables.encode import encode
from rkhs_jax._tables.outcomes import Asked
from tests.stored.test_storage import FORMAT_2, TABLE

RNG, N = np.random.default_rng(0), 60
X = pd.DataFrame(RNG.normal(size=(N, 2)), columns=["a", "b"])
y, DIED = X.a.abs().rename("y"), pd.Series(RNG.random(N) < 0.6)
CHICAGO = pd.Series(pd.date_range("2024-05-06", periods=N, freq="h", tz="America/Chicago"))


def survival(frame, time, event):
    return encode(frame, time, (), None, Pending(), asked=Asked.of(None, None, event))


def column(counts):
    return np.repeat([*counts], [*counts.values()])


def test_the_column_that_an_event_came_from_is_no_predictor():
    frame = X.assign(status=np.where(DIED, 2, np.arange(N) % 2), alive=np.where(DIED, "n", "y"))
    for rows in frame, frame.sort_values("b"):
        table = survival(rows, rows.a.abs().rename("y"), rows.status == 2)
        assert set(table.schema.set_aside) == {"status", "alive"}
    assert set(survival(frame, y, DIED.to_numpy()).schema.set_aside) == {"alive"}


def test_rows_with_no_time_are_dropped_only_if_that_is_unrelated_to_their_event():
    for missing in ~DIED, ~DIED & (X.index > 10), DIED & (X.index > 10):
        with pytest.raises(rk.InputError, match="censored rows have no time"):
            survival(X, y.mask(missing), DIED)
    assert len(survival(X, y.mask(X.index < 6), DIED).y) == N - 6


def test_records_or_two_columns_are_a_time_and_an_event_whatever_the_index():
    records = np.rec.fromarrays([DIED, y], names="died,days")
    for target, family in (records, None), (np.c_[y, DIED], "cox"):
        outcome = encode(X[::-1], target, (), None, Pending(), asked=Asked(family)).outcome
        assert_array_equal([outcome.y, outcome.event], [y, DIED])
    with pytest.raises(rk.InputError, match="'days' is also a column"):
        encode(X.assign(days=y), records, (), None, Pending(), asked=Asked(None))


@pytest.mark.parametrize(
    ("counts", "levels"),
    [
        ({"AA": 20, "Aa": 20, "aa": 20}, 3),
        ({"AA": 50, "Aa": 9, "aa": 1}, 3),
        ({"mW": 48, "MW": 12}, 2),
        ({"mPa": 48, "MPa": 12}, 2),
        ({"Polish": 30, "polish": 30}, 2),
        ({"M": 29, "m": 1, "F": 30}, 2),
        ({"Gas": 25, "gas": 4, "GAS": 1, "oil": 30}, 2),
        ({"Yes": 15, "yes": 15, "No": 15, "NO": 15}, 2),
    ],
)
def test_case_merges_only_slips(counts, levels):
    table = rk.encode(frame := pd.DataFrame({"kind": column(counts)}), y)
    assert len(table.X.drop_duplicates()) == levels
    assert_frame_equal(table.transform(frame), table.X)


def test_a_genotype_that_training_lacked_is_not_taken_for_another(caplog):
    table = rk.encode(pd.DataFrame({"gene": column({"AA": 30, "aa": 30})}), y)
    assert table.transform({"gene": ["AA", "Aa", "aa"]}).iloc[:, 0].tolist() == [-1, 0, 1]
    assert "not seen in training" in caplog.text


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ({"EU": 28, "AS": 28, "NA": 4}, ("AS", "EU", "NA")),
        ({"pass": 20, "fail": 20, "N/A": 20}, ("N/A", "fail", "pass")),
        ({"Mild": 28, "Severe": 28, "None": 4}, ("Mild", "None", "Severe")),
        ({"oak": 19, "elm": 19, "ash": 19, "NA": 3}, ("ash", "elm", "oak")),
        ({"AA": 20, "Aa": 20, "aa": 20}, ("AA", "Aa", "aa")),
    ],
)
def test_a_word_for_a_gap_may_be_a_class(counts, classes):
    table = rk.encode(X, column(counts))
    assert table.classes == classes
    assert len(table.y) == sum(map(counts.get, classes))


@pytest.mark.parametrize(
    "labels",
    [
        pd.interval_range(0.5, 2.5, 2),
        pd.date_range("2024", periods=2),
        pd.period_range("2024Q1", periods=2, freq="Q"),
        [datetime.date(2024, 1, 1), datetime.date(2024, 1, 2)],
        [b"no", b"yes"],
    ],
)
def test_labels_come_back_as_the_objects_that_they_were_and_are_stored_so(labels, tmp_path):
    target = pd.Series(labels).take(np.arange(N) % 2).reset_index(drop=True)
    classes = encode(X, target, (), None, Pending(), asked=Asked("classes")).outcome.classes
    model = rk.load(FORMAT_2 / "classifier.rkhs")
    rk.save(replace(model, _classes=classes), tmp_path / "model")
    likeliest = model.predict_proba(TABLE).argmax(1)
    assert rk.load(tmp_path / "model").predict(TABLE).tolist() == [labels[i] for i in likeliest]


def test_an_exposure_of_zero_predicts_no_events():
    model, rows = rk.load(FORMAT_2 / "counts.rkhs"), TABLE[:2]
    assert_allclose(model.predict(rows, exposure=[0, 2]), model.predict(rows, exposure=1) * [0, 2])
    assert [bound[0] for bound in model.predict_interval(rows, exposure=[0, 2])] == [0, 0]
    fit = rk.lasso(X, y, 0.1, family="poisson")
    assert_allclose(fit.predict(X[:2], [-np.inf, 0]), fit.predict(X[:2]) * np.array([0, 1]))


@pytest.mark.parametrize("form", [lambda times: times, lambda times: times.astype(str)])
def test_times_must_have_a_zone_in_both_or_in_neither(form):
    zoned, local = (pd.DataFrame({"at": form(t)}) for t in (CHICAGO, CHICAGO.dt.tz_localize(None)))
    for then, now in (zoned, local), (local, zoned):
        with pytest.raises(rk.InputError, match="time zone"):
            rk.encode(then, y).transform(now)
    table = rk.encode(zoned, y)
    for zone in "UTC", "Asia/Tokyo":
        assert_allclose(table.transform({"at": form(CHICAGO.dt.tz_convert(zone))}), table.X)


def test_numbers_and_times_of_unknown_units_are_not_exchanged():
    for then, now in (X.a, CHICAGO), (CHICAGO, [1.7e12]), (CHICAGO.diff(2) * X.a, [3.0]):
        with pytest.raises(rk.InputError, match="unit cannot be known"):
            rk.encode({"at": then}, y).transform({"at": now})


@pytest.mark.parametrize("never", ["9999-12-31", "4712-12-31", "2262-04-11", "0001-01-01"])
@pytest.mark.parametrize("kind", [str, "datetime64[s]"])
def test_the_last_possible_date_is_a_marked_gap(kind, never):
    days, is_open = CHICAGO.dt.strftime("%Y-%m-%d"), X.index % 5 == 0
    ends = np.array(days.mask(is_open, never).tolist(), kind)
    expected = rk.encode({"ends": days.mask(is_open)}, y).X
    assert_allclose((table := rk.encode({"ends": ends}, y)).X, expected)
    assert_allclose(table.transform({"ends": ends}), expected)


def test_polars_needs_no_pyarrow(monkeypatch):
    size = pd.Categorical(["S", "M", "L"] * 20, ["S", "M", "L"], ordered=True)
    frame = X.assign(kind=["u", "v", None] * 20, size=size, at=CHICAGO, y=y)
    theirs = polars.from_pandas(frame).cast({"size": polars.Enum(["S", "M", "L"])})
    expected = rk.encode(frame, "y")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pd.option_context("mode.string_storage", "python"):  # As pandas has it without pyarrow.
        assert_allclose(rk.encode(theirs.drop("y"), theirs["y"]).X, expected.X)


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=3),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["", "Sales in 2024\n\n"]),
)
def test_amounts_in_any_notation_need_no_option(tmp_path_factory, cents, marks, title):
    amounts, path = np.array(cents) / 100, tmp_path_factory.mktemp("t") / "t.csv"
    cells = [f"{amount:,.2f}".translate(str.maketrans(",.", marks)) for amount in amounts]
    path.write_text(title + "shop;amount\n" + "".join(f"Ely;{cell}\n" for cell in cells))
    assert_array_equal(rk.read_table(path).amount, amounts)


@pytest.mark.parametrize(
    ("above", "names"),
    [
        ("Sales, 2024\n\nshop,area,price\n", ["shop", "area", "price"]),
        ("Sales, by shop, 2024\n\nshop,area,price\n", ["shop", "area", "price"]),
        ("Sales\n\nshop,2023,2024\n", ["shop", "2023", "2024"]),
        ("Sales,,\n,,\nshop,2023,2024\n", ["shop", "2023", "2024"]),
        ("shop,area,price\n\n", ["shop", "area", "price"]),
    ],
)
def test_a_blank_line_sets_off_a_title_but_not_a_header(above, names, tmp_path):
    rows = "Ely,NA,4.5\nRye,70,2.5\nEly,55,1.5\nDiss,61,3.5\n"
    (path := tmp_path / "t.csv").write_text(above + rows)
    assert_frame_equal(rk.read_table(path), pd.read_csv(io.StringIO(rows), names=names))


def test_a_leading_zero_shows_that_a_mark_is_decimal(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b\n1;0,125\n2;1,250\n")
    assert rk.read_table(path).b.tolist() == [0.125, 1.25]
    path.write_text("a;b\n1,5;0.125\n2,5;0.250\n")
    assert rk.read_table(path).b.tolist() == [0.125, 0.25]


def test_other_columns_settle_a_mark_only_if_they_need_it(tmp_path):
    (path := tmp_path / "t.csv").write_text("a;b;c\n1,5;1,234;1.234\n2,5;2,468;2.468\n")
    assert rk.read_table(path).iloc[0].tolist() == [1.5, 1.234, 1234]
    path.write_text("a,b\n" + "".join(f'0.{i},"{i},234"\n' for i in range(1, 13)))
    with pytest.raises(rk.InputError, match=r"'1,234'.*--thousands ,.*--decimal ,"):
        rk.encode(rk.read_table(path), "a")
    path.write_text("a;b\n1,5;2.5\n2,5;1.125\n")
    assert rk.read_table(path).to_dict("list") == {"a": ["1,5", "2,5"], "b": [2.5, 1.125]}


def test_the_command_needs_the_offset_of_a_fit_that_had_one(cli, tmp_path):
    years, files = RNG.uniform(2, 20, N), (tmp_path / "fit", tmp_path / "t.csv")
    claims = RNG.poisson(years)
    rk.save(rk.lasso(X, claims, 0.1, family="poisson", offset=np.log(years)), files[0])
    X.assign(years=years, log_years=np.log(years)).to_csv(files[1], index=False)
    status, _, message = cli("predict", *files)
    assert status == 2 and "--offset" in message
    for option in ("--exposure", "years"), ("--offset", "log_years"):
        found = pd.read_csv(io.StringIO(cli("predict", *files, *option)[1]))
        assert_allclose(found.prediction.sum(), claims.sum(), 1e-5)


def test_the_command_writes_utf8_in_any_locale(tmp_path, monkeypatch):
    model = replace(rk.load(FORMAT_2 / "classifier.rkhs"), _classes=("Kraków", "Łódź"))
    rk.save(model, tmp_path / "model")
    TABLE[:2].to_csv(tmp_path / "t.csv", index=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    with pytest.raises(SystemExit):
        main(["predict", str(tmp_path / "model"), str(tmp_path / "t.csv")])
    sys.stdout.flush()
    assert printed.getvalue().decode().startswith("prediction,p(Kraków),p(Łódź)\n")
