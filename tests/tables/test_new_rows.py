"""New rows that are written otherwise than the training rows are converted, or refused by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from nearkin._tables import TableWarning, fit_schema

# pyarrow 22 converts times with a zone by a call that pandas 3.1 deprecates.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Series.values returning an ndarray")
TIMES = pd.date_range("2023-03-01", periods=40, freq="31h", tz="CET")


def cells(training, new):
    schema, _ = fit_schema(pd.DataFrame({"x": training}))
    return schema.read(pd.DataFrame({"x": new}))[:, 0].tolist()


def seconds(*times):
    return [pd.Timestamp(time).timestamp() for time in times]


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["50 kg", "60.5 kg"], ["100 lbs", "500 g", "7"], [45.359237, 0.5, 7]),
        (["1,5", "2,25"], ["1,234", "1.234"], [1.234, 1234]),
        (["1.5", "?", "2"], [3, None], [3, np.nan]),
        (pd.to_timedelta([1, 2], "h"), ["2 days", "30 min"], [172_800, 1800]),
        (["1 day", "2 days"], pd.to_timedelta([36], "h"), [1.5]),
        (["001", "002"] * 2, [2.0, 1.0], [1, 0]),
        (["12/31/2014", "1/5/2014"], ["10/2/2014"], seconds("2014-10-02")),
        (["12/31/1950", "1/5/1930"], ["10/2/45"], seconds("1945-10-02")),
        (["2024-01-31", "2024-02-01"], [45296], seconds("2024-01-05")),
        (pd.period_range("2023-01", periods=3, freq="M"), ["2023-07"], seconds("2023-07-01")),
        (pd.cut([1, 5], [0, 2, 9]), ["(2, 9]"], [1]),
    ],
)
def test_converted(training, new, expected):
    np.testing.assert_allclose(cells(training, new), expected)


@pytest.mark.parametrize("training", [TIMES, TIMES.astype(str), TIMES[:5].astype(str)])
@pytest.mark.parametrize(
    "new",
    [
        ["2023-01-05T08:00:00Z"],
        ["2023-01-05 09:00"],
        pd.to_datetime(["2023-01-05 17:00"]).tz_localize("Asia/Tokyo"),
        pd.to_datetime(["2023-01-05 09:00"]),
    ],
)
def test_times_follow_the_training_clock(training, new):
    assert cells(training, new) == seconds("2023-01-05 09:00")


@pytest.mark.parametrize("training", [TIMES, TIMES.astype(str)])
def test_the_clock_keeps_summer_time(training):
    assert cells(training, ["2024-07-01T07:00:00Z"]) == seconds("2024-07-01 09:00")


@pytest.mark.parametrize(
    ("training", "new", "cause"),
    [
        (["50 kg", "60 kg"], ["3 m"], '"x" is in "m" but was in "kg"'),
        (["$5", "$6"], ["€5"], '"x" is in "€" but was in "\\$"'),
        ([1.5, 2], TIMES, '"x", row 0: .* is not a number'),
        (TIMES, [3], '"x", row 0: "3" is not a date'),
    ],
)
def test_refused(training, new, cause):
    with pytest.raises(ValueError, match=cause):
        cells(training, new)


@pytest.mark.parametrize(
    ("training", "new", "remark"),
    [
        (["a", "b"], ["c", "A"], '"x" has values that have not been seen before: "c"\\.'),
        (["1.1", "1.2", "v"], ["1.10"], "not been seen"),
        (
            ["31/01/2023", "01/02/2023"],
            ["01/09/2023", "03/25/2023"],
            '"01/09/2023" was not read as',
        ),
        (["1,5", "2,25"], ["1,234", "2.5"], '"1,234" was not read as'),
        ([1.5, 2], [None, None], '"x" is blank'),
        (TIMES.tz_localize(None), TIMES, '"x" has a time zone but had none'),
    ],
)
def test_pointed_out(training, new, remark):
    with pytest.warns(TableWarning, match=remark):
        cells(training, new)


def test_a_subclass_of_a_pandas_frame_is_read_like_one():
    class Frame(pd.DataFrame):
        pass

    schema, found = fit_schema(Frame({"mixed": ["x", 1] * 20}))
    assert (schema.columns[0].categories, found[:2, 0].tolist()) == (["1", "x"], [1, 0])


def test_columns_named_by_numbers_match_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)))
    schema, expected = fit_schema(frame)
    np.testing.assert_array_equal(schema.read(frame[[2, 0, 1]]), expected)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_one_row_reads_as_it_does_among_many(convert):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "big": random.integers(2**60, size=40),
            "small": random.normal(size=40).astype("f4"),
            "some": pd.array(random.choice([1, 5, None], 40), "Int64"),
            "flag": random.random(40) > 0.5,
            "kind": random.choice(["a", " b", None, "?"], 40),
            "shop": pd.Categorical(random.choice([7, 9], 40).astype(str)),
            "when": TIMES,
            "vector": list(random.normal(size=(40, 3))),
        }
    )
    schema, expected = fit_schema(frame)
    rows = [schema.read(convert(frame[at : at + 1])) for at in range(40)]
    np.testing.assert_array_equal(np.vstack(rows), expected)
    assert len(schema.columns) == 10


@pytest.fixture
def no_legacy_zones(monkeypatch):
    """Fail as Arrow does on Debian 13, whose zone data has only the names of places."""
    local_timestamp = pc.local_timestamp

    def among_places(times):
        if times.type.tz in ("CET", "EET", "US/Eastern", "Asia/Calcutta"):
            raise pa.ArrowInvalid(f"{times.type.tz} not found in timezone database")
        return local_timestamp(times)

    monkeypatch.setattr(pc, "local_timestamp", among_places)


@pytest.mark.parametrize(
    ("zone", "time"),
    [("CET", "9:00"), ("EET", "10:00"), ("US/Eastern", "3:00"), ("Asia/Calcutta", "12:30")],
)
@pytest.mark.parametrize("type", [None, str])
def test_summer_time_needs_no_legacy_zone_names(no_legacy_zones, zone, time, type):
    times = TIMES.tz_convert(zone)
    training = times.astype(type) if type else times
    assert cells(training, ["2024-07-01T07:00:00Z"]) == seconds(f"2024-07-01 {time}")
