import numpy as np
import pandas as pd
import pytest
from people import mistyped, people

import nearkin
from nearkin._records.fields import Choices, choose_fields
from nearkin._records.table import read_table

RNG = np.random.default_rng(0)


def chosen(*frames, job="similar", **choices):
    tables = [read_table(frame, str) for frame in frames]
    return choose_fields(tables, Choices(**choices), job, str)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", RNG.integers(2_000_000, 9_999_999, 300), "text"),
        ("x", RNG.integers(2_000, 9_999, 300) * 1000, "number"),
        ("x", RNG.integers(10_000, 99_999, 300), "number"),
        ("zip", RNG.integers(10_000, 99_999, 300), "text"),
        ("zip", RNG.normal(size=300), "number"),
        ("x", [f"{n:05}" for n in RNG.integers(0, 99_999, 300)], "text"),
        ("x", RNG.choice(["male", "female"], 300), "category"),
        ("x", RNG.choice(people(100)["last"], 300), "text"),
        ("x", [f"{n:.2f}" if n > 0.05 else f"{n} gbp" for n in RNG.random(300)], "number"),
        ("x", people(300)["born"], "date"),
        ("x", list(RNG.normal(size=(300, 4))), "vector"),
        ("lat", RNG.uniform(0, 50, 300), "number"),
    ],
)
def test_a_columns_kind_comes_from_its_cells(name, cells, kind):
    table = pd.DataFrame({name: cells, "other": RNG.normal(size=300)})
    assert chosen(table, kinds={name: "keep"})[0].kind == kind


def test_coordinates_need_degrees_as_well_as_names():
    table = pd.DataFrame({"lat": [1.5, 2.5], "long": [3.5, 700]})
    assert [each.kind for each in chosen(table)] == ["number", "number"]
    table = pd.DataFrame({"y": [1.5, 2.5], "x": [3.5, 70]})
    assert [f.kind for f in chosen(table, kinds={"y": "latitude", "x": "longitude"})] == ["place"]


def test_ids_are_left_out_with_a_warning_unless_rows_share_them():
    table = people(50).assign(n=range(50), key=[f"{n:x}" for n in RNG.integers(2**60, size=50)])
    with pytest.warns(nearkin.TableWarning, match="looks like an ID") as caught:
        nearkin.similar(table, rows=0)
    assert 'column_kinds={"n": "keep"}' in str(caught[0].message)
    assert caught[0].filename == __file__
    assert [each.name for each in chosen(table)][5:] == []
    assert [each.name for each in chosen(table, table[:25])][5:] == ["key"]
    assert [each.name for each in chosen(table, kinds={"n": "keep"})][5:] == ["n"]


def test_columns_are_paired_by_their_cells():
    left = people(200)
    copy = mistyped(left)
    right = pd.DataFrame(
        {
            "dob": copy["born"].dt.strftime("%Y-%m-%d"),
            "Town": copy["town"],
            "name": copy["first"] + " " + copy["last"],
            "street": copy["address"],
            "remark": "none at all",
        }
    )
    assert [each.columns for each in chosen(left, right)] == [
        [["first", "last"], ["name"]],
        [["address"], ["street"]],
        [["town"], ["Town"]],
        [["born"], ["dob"]],
    ]
    assert [["town"], ["remark"]] in [
        f.columns for f in chosen(left, right, pairs={"town": "remark"})
    ]


def test_a_slip_in_a_category_is_read_as_the_category_but_another_number_is_not():
    left = pd.DataFrame({"town": ["Leeds", "York", "Zone 1"] * 4, "x": 0})
    right = pd.DataFrame({"town": ["YORK", "Leds", "Zone 12"], "x": 0})
    assert (nearkin.similar(left, right, k=1).distance == 0).tolist() == [True, True, False]


def test_kinds_and_weights_can_be_set_and_seen(capsys):
    nearkin.similar(people(30), column_weights={"born": 7}, column_kinds={"town": "category"})
    assert capsys.readouterr().err == ""
    nearkin.link(
        people(30), column_weights={"born": 7}, column_kinds={"town": "category"}, verbose=True
    )
    assert "town (category, weight 1), born (date, weight 7)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"column_kinds": {"twon": "text"}}, 'did you mean "town"'),
        ({"column_kinds": {"town": "words"}}, "none of text"),
        ({"column_kinds": {"town": "number"}}, "is not a number"),
        ({"column_kinds": ["town"]}, "must be a dict"),
        ({"column_weights": {"town": -1}}, "from 0 up"),
        ({"column_kinds": {"1..5": "ignore"}}, "no column is left"),
        ({"column_pairs": {"town": "city"}}, "needs a second table"),
        ({"many": "left"}, "two tables"),
        ({"many": True}, "one of left"),
    ],
)
def test_a_bad_choice_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        nearkin.link(people(5), **arguments)
