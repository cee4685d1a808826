"""Numbers, dates, text and missing values."""

from datetime import datetime

import pyarrow as pa
import pytest

from nearkin._io.read import read
from nearkin._io.records import ReadOptions
from nearkin._tables.spelling.spellings import as_numbers


@pytest.fixture
def column(file):
    def read_cells(cells, separator=";", **options):
        rows = "".join(f'{at}{separator}"{cell}"\n' for at, cell in enumerate(cells))
        data = read(file(f"id{separator}x\n{rows}"), ReadOptions(**options))
        return data.values["x"].to_pylist()

    return read_cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1"] * 3000 + ["1.5"], [1] * 3000 + [1.5]),
        (["1.234,5", "2", "1.000"], [1234.5, 2, 1000]),
        (["1,234.5", "1,000", "1,23,456"], [1234.5, 1000, 123456]),
        (["1 234,5", "1\xa0000", "1'000"], [1234.5, 1000, 1000]),
        (["(1.5)", "2.5-", "\u22123", "\uff14"], [-1.5, -2.5, -3, 4]),
        (["$1,200.50", "-$3", "4 €"], [1200.5, -3, 4]),
        (["12%", "0.5 %"], [0.12, 0.005]),
        (["12 kg", "7.5 kg"], [12, 7.5]),
        (["1e3", "3504.", ".5"], [1000, 3504, 0.5]),
        (["1", "NA", "?", "", "n/a", "#DIV/0!", "NaN", "-"], [1] + [None] * 7),
        (["TRUE", "false", ""], [1, 0, None]),
        (["yes", "no", "NA", "None"], ["yes", "no", None, "None"]),
        (["DE", "NA", "FR", ""], ["DE", "NA", "FR", None]),
        (["0", "1", "2", "3+"] * 3, ["0", "1", "2", "3+"] * 3),
        (["12 kg", "7 lb"], ["12 kg", "7 lb"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
    ],
)
def test_cells(cells, expected, column):
    assert column(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01"],
        ["2024/1/31", "2024/2/1"],
        ["31/01/2024", "01/02/2024"],
        ["1/31/24", "2/1/24"],
        ["31.01.2024", "01.02.2024"],
        ["31 Jan 2024", "1 February 2024"],
        ["31-Jan-24", "01-Feb-24"],
        ["January 31, 2024", "Feb 1, 2024"],
        ["1/31/2024 12:00 AM", "2/1/2024 0:00"],
        ["2024-01-31T05:30:00+05:30", "2024-01-31T19:00:00.000-0500"],
    ],
)
def test_dates(cells, column):
    assert column([*cells, "NA"]) == [datetime(2024, 1, 31), datetime(2024, 2, 1), None]


def test_ambiguous_cells_ask_for_an_option(column):
    with pytest.raises(ValueError, match=r'"01/02/2024" can be read in two ways.*--date-order'):
        column(["01/02/2024", "03/03/2024"])
    assert column(["01/02/2024"], date_order="mdy") == [datetime(2024, 1, 2)]
    with pytest.raises(ValueError, match=r'"1.234" can be read in two ways.*--decimal'):
        column(["1.234", "987"])
    assert column(["1.234", "987"], decimal=",") == [1234, 987]
    assert column(["1.234", "987"], separator=",") == [1.234, 987]
    assert column(["1,234", "987"], separator=",") == [1234, 987]


@pytest.mark.parametrize("stray", ["n.k", "about 3", "inf"])
def test_a_stray_word_among_numbers_is_named(stray, column):
    cells = ["1.5", "2", stray, "4", "5"]
    with pytest.raises(ValueError, match=f'column "x", row 3: "{stray}" is not a .*--missing'):
        column(cells)
    assert column(cells, missing=(stray,)) == [1.5, 2, None, 4, 5]
    assert column(cells, text=("x",)) == cells


def test_stand_ins_match_as_numbers_and_only_in_their_column(file):
    path = file("Glucose;b\n0,0;0\n-200,0;-200\n1,5;1\n")
    table = read(path, ReadOptions(missing=("glucose=0", "-200"))).values
    assert table.to_pydict() == {"Glucose": [None, None, 1.5], "b": [0, None, 1]}
    with pytest.raises(ValueError, match='did you mean "Glucose"'):
        read(path, ReadOptions(missing=("Glucoze=0",)))


def test_text_columns_keep_their_spelling(column):
    for cells in (["007", "7", "1.50"], ["TRUE", "FALSE"]):
        assert column(cells, text=("-1",)) == cells


def test_two_spellings_of_a_category_are_pointed_out(file):
    (note,) = read(file("x,y\n1,Paris\n2,Paris\n3,PARIS\n4,Paris\n")).notes
    assert '"Paris" and "PARIS"' in note


def test_as_numbers():
    assert as_numbers(pa.array(["1,5", None, "007"]), ",").to_pylist() == [1.5, None, 7]
    assert as_numbers(pa.array(["1", "yes"])) is None


@pytest.mark.parametrize(
    "years", [[1968, 1969, 1955, 1990], [1998, 2003, 1961], [2024, 2054], [2024], [1985]]
)
def test_two_digit_years_stay_together(years, column):
    assert [day.year for day in column([f"1/31/{year % 100:02}" for year in years])] == years


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-01", "2024-04"], [datetime(2024, 1, 1), datetime(2024, 4, 1)]),
        (["2024Q1", "2024-Q2"], [datetime(2024, 1, 1), datetime(2024, 4, 1)]),
        (["Jan 2024", "April 2024"], [datetime(2024, 1, 1), datetime(2024, 4, 1)]),
        (["2011-12", "2012-13"], ["2011-12", "2012-13"]),
        (["0:30", "1:05 pm", "2 days 00:00:01.5"], [1800, 47_100, 172_801.5]),
        (["1 day", "2 days"], [1, 2]),
    ],
)
def test_periods_and_durations(cells, expected, column):
    assert column(cells) == expected


def test_a_day_that_does_not_exist_is_refused(column):
    with pytest.raises(ValueError, match='"30/02/2024" is not a date'):
        column(["28/02/2024", "29/02/2024", "30/02/2024", "01/03/2024"])


def test_one_column_settles_the_date_order_of_another(file):
    table = read(file("a,b\n01/02/2024,31/01/2024\n")).values
    assert table["a"].to_pylist() == [datetime(2024, 2, 1)]
