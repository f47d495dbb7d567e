import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rkhs_jax as rk
from rkhs_jax._core.precision import computing_in
from rkhs_jax._core.text import Notices
from rkhs_jax._tables import cells
from rkhs_jax._tables.encode import encode
from rkhs_jax._tables.outcomes import Asked

Y = np.arange(12.0) ** 2
STEPS = np.array([0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144])
DATES = pd.Timestamp("2024-01-10") + pd.to_timedelta(STEPS, "D")


def standard(values):
    return (values - np.mean(values)) / np.std(values)


def encoded(columns, y=Y, categorical=(), date_format=None):
    notices = Notices()
    return encode(pd.DataFrame(columns), y, categorical, date_format, notices), " ".join(notices)


@pytest.mark.parametrize(
    "column",
    [
        STEPS + 1_700_000_000,
        STEPS * 1e200,
        STEPS * 1e-200,
        pd.array(STEPS, "Int64"),
        STEPS.astype(object),
        DATES,
        DATES.tz_localize("Asia/Tokyo"),
        DATES.date,
        STEPS.astype(str),
        DATES.to_period("D"),
        pd.Categorical(STEPS, range(145), ordered=True),
        pd.to_timedelta(STEPS, "h"),
        pd.to_timedelta(STEPS - 30, "h").astype(str),
        [f"{step // 60}h {step % 60}m" for step in STEPS],
        [f"{step} min" for step in STEPS],
        [f"{step}:30:00" for step in STEPS],
        (DATES[0] + pd.to_timedelta(STEPS * 9, "min")).strftime("%I:%M %p"),
        (DATES[0] + pd.to_timedelta(STEPS * 7, "D")).strftime("%G-W%V"),
        (pd.Timestamp("1950-01-15") + pd.to_timedelta(STEPS * 140, "D")).strftime("%d-%b-%y"),
        *(
            DATES.strftime(form)
            for form in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%b %d, %Y")
        ),
    ],
)
def test_units_origins_and_date_spellings_do_not_matter(column):
    assert_allclose(encoded({"a": column})[0].X[:, 0], standard(STEPS), atol=1e-7)


def test_ambiguous_dates_need_a_format():
    column = {"a": [f"{day:02}/0{1 + day % 2}/2024" for day in range(1, 13)]}
    with pytest.raises(ValueError, match=r"%d/%m/%Y or as %m/%d/%Y.*--date-format"):
        encoded(column)
    days = [day + 31 * (day % 2) for day in range(1, 13)]
    assert_allclose(encoded(column, date_format="%d/%m/%Y")[0].X[:, 0], standard(days))


def test_gaps_identifiers_and_constants_are_handled_and_counted():
    columns = {
        "a": [np.nan, *STEPS[1:]],
        "id": [f"unit {i}" for i in range(12)],
        "same": 0.1,
        "kind": ["x", "x ", "y", None] * 2 + ["x", "X ", "y", None],
    }
    table, notices = encoded(columns, y=[*Y[:11], None])
    assert_allclose(table.X[:, 0], standard([np.median(STEPS[1:11]), *STEPS[1:11]]))
    assert_array_equal(table.owners, [0, 1, 1, 1])
    assert_allclose(table.X[:, 1:].var(0).sum(), 1)
    assert table.schema.set_aside == {"id": "an identifier", "same": "constant"}
    for part in ("Dropped 1 of 12", "median: 'a' (1)", "own: 'kind' (2)", "only in case"):
        assert part in notices


def test_codes_become_levels_when_named():
    table, _ = encoded({"Code": [1, 2, 7] * 4, "gene": ["AA", "Aa", "aa"] * 4}, Y, ["code", "gene"])
    assert_array_equal(table.owners, [0, 0, 0, 1, 1, 1])


@pytest.mark.parametrize("values", [["no", "yes"], [3, 7], [False, True]])
def test_a_two_valued_target_is_encoded_as_0_and_1(values):
    found = rk.encode({"a": STEPS}, values * 6)
    assert_allclose(found.y, [0, 1] * 6)
    assert ("two values" in " ".join(found.notices)) == (values[1] is not True)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, STEPS[:11]), "?"], r"'a' holds '\?' in data row 12.*--na-values '\?'"),
        (["."] * 4 + [*map(str, STEPS[4:])], "--na-values ."),
        ([f"{i},5" for i in STEPS], "'0,5'.*--decimal ,"),
        ([f"{i + 1},500.25" for i in STEPS], "--thousands ,"),
        ([f"${i}" for i in STEPS], "no units"),
        ([f"{i} kg" for i in STEPS], "no units"),
        ([f"R$ {i}" for i in STEPS], r"'R\$ 0'.*no units"),
        ([f"{i} EUR" for i in STEPS], "no units"),
        ([f"{i}.5{'kM'[i % 2]}" for i in STEPS], "no units"),
        (["59:30", *(f"1:{i:02}:00" for i in range(11))], "minutes and seconds"),
        ([f"{i % 2}%" for i in STEPS], "--categorical"),
        ([*STEPS[:11], np.inf], "'inf' in data row 12"),
        ([*DATES[:11].strftime("%Y-%m-%d"), "soon"], "'soon'.*not a date"),
    ],
)
def test_numbers_read_as_text_are_never_encoded_or_set_aside(cells, message):
    with pytest.raises(ValueError, match=message):
        encoded({"a": cells, "b": STEPS})


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ("wieght", "nearest names are 'Weight'"),
        (list("abc") * 4, "text with 3 levels"),
        (list("abcdefghijkl"), "text with 12 levels"),
        ([1, 2] + [None] * 10, "Too few rows: 2"),
        (Y[:5], "12 rows but y has 5"),
        (pd.Series(Y)[::-1], "different orders"),
        (pd.Series(STEPS, name="a"), "also a column"),
    ],
)
def test_mistakes_in_the_target_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        encoded({"a": STEPS, "Weight": Y}, y)


def test_a_limit_of_detection_among_measurements_is_no_band():
    with pytest.raises(ValueError, match=r"'<0\.5' in data row 1"):
        encoded({"a": ["<0.5", *map(str, range(1, 40))]}, np.arange(40))


@pytest.mark.parametrize(
    "levels",
    [
        ["<100", "100<=X<500", ">=1000"],
        ["1", "2", "3+"],
        ["0", "1", "2 or more"],
        ["<25", "25-29", ">35"],
        ["(0, 10)", "(10, 20)", "(20, 30)"],
        ["2010-11", "2011-12", "2012-13"],
        ["1970s", "1980s", "1990s"],
        ["None", "NA", "brick"],
    ],
)
def test_bands_and_their_like_are_levels(levels):
    (variable,) = encoded({"a": levels * 4})[0].variables
    assert variable.levels == tuple(sorted(level.casefold() for level in levels))


def test_quarters_are_their_first_days():
    quarters = pd.period_range("2001Q1", periods=12, freq="Q")
    expected = standard((quarters.start_time - quarters.start_time[0]).days)
    for column in quarters, quarters.strftime("Q%q %Y"):
        assert_allclose(encoded({"a": column})[0].X[:, 0], expected)


def test_gaps_get_a_mark_unless_the_options_count_the_columns():
    gaps = np.arange(12) % 3 == 0
    columns = {
        "a": np.where(gaps, np.nan, STEPS),
        "tick": np.where(gaps, 1, np.nan),
        "size": pd.Categorical([None, "S", "L"] * 4, ["S", "M", "L"], ordered=True),
    }
    table, _ = encoded(columns)
    assert_array_equal(table.owners, [0, 0, 1, 2, 2])
    assert_array_equal(table.X[:, [1, 2, 4]] > 0, np.c_[gaps, gaps, gaps])
    assert_allclose(table.X[:, 3], standard([1, 0, 2] * 4), atol=1e-12)
    counted = encode(pd.DataFrame(columns), Y, (), None, Notices(), counted=True)
    assert_array_equal(counted.owners, [0, 1, 1, 1])


@pytest.mark.parametrize("kind", [float, int])
def test_masked_cells_are_gaps(kind):
    cells = np.c_[STEPS, STEPS % 5].astype(kind)
    masked, y = np.ma.masked_equal(cells, 144), np.ma.masked_equal(Y, 0)
    plain = np.where(masked.mask, np.nan, cells)
    found, expected = (
        encode(*data, (), None, Notices()) for data in ((masked, y), (plain[1:], Y[1:]))
    )
    assert_array_equal(found.X, expected.X)


def test_na_in_a_target_is_a_gap_unless_it_is_one_of_two_values():
    assert len(encoded({"a": STEPS}, ["yes", "no"] * 5 + ["NA"] * 2)[0].y) == 10
    assert len(encoded({"a": STEPS}, ["Some", "None"] * 6)[0].y) == 12


def test_an_index_that_differs_draws_a_notice():
    assert "index of y differs" in encoded({"a": STEPS}, pd.Series(Y, range(5, 17)))[1]
    assert not encoded({"a": STEPS}, pd.Series(Y))[1]


def test_a_huge_cell_in_float32_names_its_column():
    columns = {"a": STEPS, "b": [1e12, *STEPS[1:]]}
    assert "float32" not in encoded(columns)[1]
    with computing_in("float32"), pytest.raises(ValueError, match="rounds away the rest of 'b'"):
        encoded(columns)


def test_encode_gives_named_columns_for_a_plain_model():
    frame = pd.DataFrame(
        {"a": STEPS, "kind": list("uvw") * 4, "y": [None, *Y[1:]]}, list("abcdefghijkl")
    )
    table = rk.encode(frame, "y")
    assert list(table.X) == ["a", "kind=u", "kind=v", "kind=w"]
    assert_array_equal(table.groups, [0, 1, 1, 1])
    assert_allclose(table.X.a, standard(STEPS[1:]))
    pd.testing.assert_series_equal(table.y, frame.y[1:])
    pd.testing.assert_frame_equal(table.transform(frame.iloc[3:5, ::-1]), table.X.loc[["d", "e"]])


@pytest.mark.parametrize(
    "asked", [Asked(None), Asked("gamma"), Asked("poisson", "a"), Asked("cox", event=Y > 9)]
)
def test_a_target_of_numbers_is_not_spelled_cell_by_cell(asked, monkeypatch):
    """On a long table that would take longer than all the rest."""
    seen, spelled = [], cells.spelled
    monkeypatch.setattr(cells, "spelled", lambda cell: seen.append(cell) or spelled(cell))
    frame = pd.DataFrame({"a": STEPS + 0.5, "b": STEPS % 5})
    encode(frame, Y + 0.25, (), None, Notices(), asked=asked)
    assert set(seen) <= {True, False}


def test_own_units_keep_gaps_scores_and_new_levels():
    rng = np.random.default_rng(0)
    code, size = (
        rng.integers(70, size=600),
        np.where(np.arange(600) % 9, rng.normal(size=600), np.nan),
    )
    frame = pd.DataFrame({"size": size, "kind": rng.choice(["", "u", "v"], 600), "zip": code})
    frame["y"] = code % 3 + rng.normal(size=600)
    own, usual = (rk.encode(frame, "y", categorical="zip", standardize=s) for s in (False, True))
    assert list(own.X) == ["size", "size=(empty)", "kind=(empty)", "kind=v", "zip"]
    assert_array_equal(own.groups, [0, 0, 1, 1, 2])
    assert_array_equal(own.X["size"], frame["size"].fillna(frame["size"].median()))
    assert_array_equal(own.X.iloc[:, 1:4].T, [np.isnan(size), frame.kind == "", frame.kind == "v"])
    assert_array_equal(own.X.zip, usual.X.zip)
    new = own.transform(frame[:1].assign(kind="w"))
    assert_allclose(new.iloc[0, :4], [*own.X.iloc[0, :2], *own.X.iloc[:, 2:4].mean()])
