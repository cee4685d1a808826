import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from nearkin._tables import TableWarning, aside, fit_schema


@pytest.fixture
def frame():
    random, n = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "CustomerId": random.choice(10**6, n, replace=False),
            "counter": random.permutation(n),
            "year": np.arange(1950, 1950 + n),
            "price": random.choice(10**6, n, replace=False),
            "code": [f"A{at}" for at in range(n)],
            "remark": [f"seen on visit {at}" for at in range(n)],
            "same": "x",
            "nothing": np.nan,
            "colour": pd.Categorical(random.choice(["red", "blue", None], n)),
            "member": pd.array(random.choice([True, False, None], n), "boolean"),
            "when": pd.date_range("2020-01-01", periods=n, freq="31h"),
            "spelled day": pd.date_range("2020-01-01", periods=n).astype(str),
            "spelled size": random.choice(["1.5", "2.25", ""], n),
            "postcode": random.choice(["007", "010"], n),
        }
    )


def test_kinds_and_reasons(frame):
    schema, _ = fit_schema(frame)
    assert schema.set_aside == {
        "CustomerId": aside.IDENTIFIER,
        "counter": aside.IDENTIFIER,
        "code": aside.IDENTIFIER,
        "same": aside.CONSTANT,
        "nothing": aside.EMPTY,
    }
    kinds = {column.name: column.kind for column in schema.columns}
    assert [name for name in kinds if kinds[name] == "date"] == ["when", "spelled day"]
    assert [name for name in kinds if kinds[name] == "category"] == ["colour", "postcode"]
    assert kinds["remark"] == "text"


@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pl.from_pandas])
def test_every_library_gives_the_same_cells(frame, convert):
    schema, cells = fit_schema(frame)
    np.testing.assert_array_equal(fit_schema(convert(frame))[1], cells)
    np.testing.assert_array_equal(schema.read(convert(frame)), cells)


@pytest.mark.parametrize("named", [True, False])
def test_restored_rows_read_back(frame, named):
    schema, cells = fit_schema(frame if named else frame.to_numpy())
    np.testing.assert_array_equal(schema.read(schema.restore(cells)), cells)


def test_columns_match_by_name_and_unused_ones_may_go(frame):
    schema, cells = fit_schema(frame)
    query = frame.drop(columns="code").iloc[:, ::-1].assign(extra=1)
    np.testing.assert_array_equal(schema.read(query), cells)
    with pytest.raises(ValueError, match=r"lacks.*price"):
        schema.read(frame.drop(columns="price"))


@pytest.mark.parametrize(("value", "cause"), [("cheap", "cheap"), (np.inf, "infinity")])
def test_a_bad_number_names_its_column(frame, value, cause):
    with pytest.raises(ValueError, match='"price"') as error:
        fit_schema(frame)[0].read(frame.assign(price=value))
    assert cause in str(error.value)


def test_a_lone_counter_is_used_and_lone_codes_are_text(frame):
    assert [column.name for column in fit_schema(frame[["counter"]])[0].columns] == ["counter"]
    assert [column.kind for column in fit_schema(frame[["code"]])[0].columns] == ["text"]
    with pytest.raises(ValueError, match=r"No column can be used.*same"):
        fit_schema(frame[["same"]])


def test_mixed_types_become_categories():
    schema, cells = fit_schema(pd.DataFrame({"a": [1, "b", None, 1]}))
    assert schema.columns[0].categories == ["1", "b"]
    np.testing.assert_array_equal(cells[:, 0], [0, 1, np.nan, 0])


def test_categories_match_loosely_unless_that_is_ambiguous():
    schema, _ = fit_schema(pd.DataFrame({"a": ["Anvers", "b1", "B1"]}))
    with pytest.warns(TableWarning):
        cells = schema.read(pd.DataFrame({"a": ["ANVERS.", "b1", "b1.", "new", None]}))
    np.testing.assert_array_equal(cells[:, 0], [0, 2, -1, -1, np.nan])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (pd.Categorical([11, 12, 90] * 10), "category"),
        (pd.Categorical([1, 2, 3] * 10, ordered=True), "number"),
        (pd.cut(np.arange(30), 3), "category"),
        (["1.1", "1.10", "1.2"] * 10, "category"),
        (["4", "6", "?"] * 10, "number"),
        ([f"2023-01-{day:02}T10:00:00Z" for day in range(1, 31)], "date"),
        (pd.period_range("2020", periods=30, freq="Q"), "date"),
        (pd.arrays.SparseArray([0, 0, 2.5] * 10), "number"),
        (pd.to_timedelta(range(30), "s"), "number"),
        (["red|big", "red", "small|blue|red"] * 10, "text"),
        ([["red", "big"], ["red"], ["small", "red"]] * 10, "text"),
        (["very much so", "not at all", "I cannot say"] * 10, "category"),
    ],
)
def test_no_useful_column_is_lost(values, kind):
    schema, _ = fit_schema(pd.DataFrame({"x": values, "other": np.arange(30) / 7}))
    assert (schema.columns[0].name, schema.columns[0].kind) == ("x", kind)


def test_columns_set_aside_are_warned_of_and_can_be_put_back(frame):
    with pytest.warns(
        TableWarning, match='"counter", "code" \\(it looks like an ID\\).*column_kinds'
    ):
        schema, _ = fit_schema(frame, warn=True)
    assert schema.identifiers(frame)["counter"].to_pylist() == list(frame.counter)
    kinds = {"counter": "keep", "code": "text", "year": "category", "price": "ignore"}
    used = {column.name: column.kind for column in fit_schema(frame, kinds)[0].columns}
    assert [used.get(name) for name in kinds] == ["number", "text", "category", None]
    with pytest.raises(ValueError, match=r"columns that X lacks: \['cost'\]"):
        fit_schema(frame, {"cost": "number"})
