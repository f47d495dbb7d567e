import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rkhs_jax._core.text import Notices
from rkhs_jax._tables.encode import encode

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
        "kind": ["x", "X ", "y", None] * 3,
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
def test_a_two_valued_target_is_fitted_as_0_and_1(values):
    table, notices = encoded({"a": STEPS}, values * 6)
    assert_allclose(table.y, [-1, 1] * 6)
    assert f"0 ('{values[0]}') and 1 ('{values[1]}')" in notices


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, STEPS[:11]), "?"], r"'a' holds '\?' in data row 12.*--na-values '\?'"),
        (["."] * 4 + [*map(str, STEPS[4:])], "--na-values ."),
        ([f"{i},5" for i in STEPS], "'0,5'.*--decimal ,"),
        ([f"{i + 1},500.25" for i in STEPS], "--thousands ,"),
        ([f"${i}" for i in STEPS], "no units"),
        ([f"{i} kg" for i in STEPS], "no units"),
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
