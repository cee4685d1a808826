import datetime

import numpy as np
import pytest

from nearkin._report.summary import MAX_CLASSES, MAX_COLUMNS, format_value, summarise


def test_long_lists_keep_the_target_and_the_weakest_classes(reports):
    record = reports.record("sprawling")
    summary = summarise(record)
    assert len(summary.columns) == MAX_COLUMNS
    assert summary.columns[-1].role == "target"
    weakest = sorted(entry.f1 for entry in record.scores.classes)[:MAX_CLASSES]
    assert sorted(entry.f1 for entry in summary.classes) == weakest


@pytest.mark.parametrize("name", ["repeats", "regression"])
def test_bars_start_at_zero_and_fit_their_track(reports, name):
    own, *others = summarise(reports.record(name)).comparison
    assert 0 <= own.interval[0] <= own.length <= own.interval[1] <= 1
    for bar in others:
        assert bar.length == pytest.approx(own.length * bar.score / own.score)
        assert bar.length <= 1


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "—"),
        (np.nan, "—"),
        (1987.0, "1987"),
        (-122.23, "-122.23"),
        (452600.0, "452,600"),
        (np.float32(0.123456), "0.1235"),
        (datetime.datetime(2020, 1, 2), "2020-01-02"),
        ("007", "007"),
    ],
)
def test_values_read_as_people_write_them(value, text):
    assert format_value(value) == text
