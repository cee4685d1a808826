"""JSON lines and arrays of records."""

import json
from datetime import datetime

import pytest

from nearkin._io import limits
from nearkin._io.read import read
from nearkin._io.readers import json_records, lines
from tests.io.reading import columns, streamed


@pytest.fixture(params=["one block", "a block a line"], autouse=True)
def blocks(request, monkeypatch):
    """Records mean the same whether or not they are among those that the types are taken from."""
    if request.param == "a block a line":
        monkeypatch.setattr(lines, "BLOCK_BYTES", 1)
        monkeypatch.setattr(json_records, "_SAMPLE_RECORDS", 1)


def as_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def test_keys_become_columns(file):
    path = file(
        as_lines(
            {"n": 1, "at": "2024-01-01T10:00:00+09:00", "v": [1, 2], "in": {"a": "x"}},
            {"at": "2024-01-02T10:00:00+09:00", "n": 2.5, "v": None, "in": {"a": "y"}, "late": "z"},
        )
    )
    expected = {
        "n": [1, 2.5],
        "at": [datetime(2024, 1, 1, 10), datetime(2024, 1, 2, 10)],
        "v[0]": [1, None],
        "v[1]": [2, None],
        "in.a": ["x", "y"],
        "late": [None, "z"],
    }
    assert columns(path) == streamed(path) == expected


@pytest.mark.parametrize(
    "text",
    [
        ' {"a": 1}\n\t{"a": 2}\n',
        '\ufeff{"a": 1}\r\n\r\n{"a": 2}',
        '# Made by hand\n```json\n{"a": 1}\n// more\n{"a": 2}\n```\n',
        '[{"a": 1},\n {"a": 2}]',
        '[\n  {\n    "a": 1\n  },\n  {\n    "a": 2\n  }\n]\n',
        '{\n  "a": 1\n}\n{\n  "a": 2\n}\n',
    ],
)
def test_every_layout_of_records_reads_the_same(file, text):
    assert columns(file(text)) == streamed(file(text)) == {"a": [1, 2]}


def test_pythons_nan_and_infinity(file):
    path = file(as_lines({"a": 1, "b": "NaN #1"}, {"a": float("nan")}, {"a": float("inf")}))
    assert columns(path, missing=("inf",)) == {"a": [1, None, None], "b": ["NaN #1", None, None]}


def test_lists_and_objects_may_start_late(file):
    early = {"v": None, "in": None, "n": 1}
    path = file(as_lines(early, early, {"v": [1, 2], "in": {"a": 5}, "n": 2}, early))
    found = columns(path)
    assert (found["v[1]"], found["in.a"]) == ([None, None, 2, None], [None, None, 5, None])


def test_a_nested_time_keeps_its_own_clock(file):
    path = file(as_lines(*[{"n": 1, "in": {"at": "2024-01-01T10:00:00+09:00"}}] * 2))
    assert columns(path)["in.at"] == [datetime(2024, 1, 1, 10)] * 2


def test_a_record_of_over_a_megabyte(file):
    texts = ["y", "ab " * 400_000 + "c", "z"]
    assert columns(file(as_lines(*({"t": text} for text in texts))))["t"] == texts


def test_ids_past_64_bits_keep_their_digits(file):
    ids = [7, 2**63 + 1, 2**63 + 2, 2**128 - 1, 8]
    path = file(as_lines(*({"id": each} for each in ids)))
    assert columns(path)["id"] == columns(path, text=("id",))["id"] == list(map(str, ids))


def test_a_long_whole_number_among_fractions(file):
    assert columns(file(as_lines({"a": 10**20}, {"a": 0.5}, {"a": 10**18 + 1}))) == {
        "a": [1e20, 0.5, 1e18]
    }


def test_a_dotted_key_beside_an_object(file):
    path = file(as_lines({"a.b": 1, "a": {"b": 5}}, {"a.b": 2, "a": {"b": 6}}))
    assert columns(path) == streamed(path) == {"a.b": [1, 2], "a.b_2": [5, 6]}


@pytest.mark.parametrize("other", ["one", [1], {"b": 1}, True])
def test_a_key_of_two_types_is_refused(file, other):
    with pytest.raises(ValueError, match="each key of one type"):
        read(file(as_lines({"a": 1}, {"a": other})))


def test_the_lines_of_an_indented_array_do_not_count_as_rows(file, monkeypatch):
    monkeypatch.setattr(limits, "FREE_CELLS", 0)
    records = [dict.fromkeys(range(50), 1)] * 20
    assert read(file(json.dumps(records, indent=2))).values.shape == (20, 50)


def test_records_with_no_keys_are_rows_too(file):
    assert columns(file(as_lines({"a": 1}, {}, {}, {"a": 2}))) == {"a": [1, None, None, 2]}
    assert columns(file(as_lines({}, {}, {"a": 2}))) == {"a": [None, None, 2]}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["x", "y"], {"a": ["x", "y", None]}),
        ([True, False], {"a": [1, 0, None]}),
        ([[1], [2]], {"a[0]": [1, 2, None]}),
        ([{"b": 1}, {"b": 2}], {"a.b": [1, 2, None]}),
        ([10**18 + 1, 10**18 + 2], {"a": [str(10**18 + 1), str(10**18 + 2), None]}),
    ],
)
def test_nan_is_missing_in_a_key_of_any_type(file, values, expected):
    records = [{"a": value} for value in [*values, float("nan")]]
    assert columns(file(as_lines(*records))) == columns(file(json.dumps(records))) == expected


@pytest.mark.parametrize(
    ("text", "cause"), [("[1,2,3]", "must be objects"), ("[]", "the file has no rows")]
)
def test_json_without_records_is_not_taken_for_csv(file, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(file(text, "a.json"))
