"""What each format declares is kept."""

import json
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from nearkin._io import lines
from nearkin._io.read import joined, read, read_batches, read_labels
from nearkin._io.records import ReadOptions
from nearkin._tables import Column


def columns(path, **options):
    return read(path, ReadOptions(**options)).values.to_pydict()


def streamed(path, wanted=None):
    wanted = wanted or list(map(Column.from_field, read(path).values.schema))
    return joined(read_batches(path, ReadOptions(), wanted)).values.to_pydict()


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def test_typed_cells_of_a_workbook_are_not_guessed_again(tmp_path):
    rows = [[1.125, "1,2", "007"], [2.375, "2,3", "007"], [3.625, "3,4", "010"], [4, "4", "010"]]
    assert columns(workbook(tmp_path / "a.xlsx", [["kg", "typed", "code"], *rows])) == {
        "kg": [1.125, 2.375, 3.625, 4],
        "typed": [1.2, 2.3, 3.4, 4],
        "code": ["007", "007", "010", "010"],
    }
    alone = workbook(tmp_path / "b.xlsx", [["kg"], [1.125]])
    assert streamed(alone, [Column("kg", "number", decimal=",")]) == {"kg": [1.125]}


def test_excel_day_counts_are_dates_among_dates(tmp_path, file):
    days = [[date(2024, 1, day), day] for day in (2, 3, 4)]
    found = columns(workbook(tmp_path / "a.xlsx", [["day", "x"], *days, [45296.5, 5]]))
    assert found["day"][-1] == datetime(2024, 1, 5, 12)
    wanted = [Column("day", "date")]
    assert streamed(file("day,x\n45296,1\n"), wanted) == {"day": [datetime(2024, 1, 5)]}
    with pytest.raises(ValueError, match='"2024" is not a date'):
        streamed(file("day,x\n2024,1\n"), wanted)


def test_spark_timestamps_do_not_wrap(tmp_path):
    table = pa.table({"until": [datetime(2024, 1, 1), datetime(9999, 12, 31)]})
    parquet.write_table(table, tmp_path / "a", use_deprecated_int96_timestamps=True)
    assert columns(tmp_path / "a") == table.to_pydict()


def test_parquet_columns_of_other_types(tmp_path):
    extra = {"inner": [{"u": 1}, {"u": 2}], "tags": [["x"], ["x", "y"]], "raw": [b"\xff", b"\xfe"]}
    parquet.write_table(pa.table({"a": [0, 9], **extra}), path := tmp_path / "a")
    assert columns(path) == {"a": [0, 9], "tags": ["x", "x|y"]}
    assert ['"inner"' in note or '"raw"' in note for note in read(path).notes] == [True, True]
    assert streamed(path, [Column("a", "number")]) == {"a": [0, 9]}


def test_pandas_types_survive_parquet(tmp_path):
    periods = {freq: pd.period_range("2023-05-10", periods=2, freq=freq) for freq in "YQMWDh"}
    frame = pd.DataFrame({**periods, "shop": pd.Categorical([11, 90])})
    frame.to_parquet(tmp_path / "a")
    starts = {name: list(values.to_timestamp()) for name, values in periods.items()}
    assert columns(tmp_path / "a") == {**starts, "shop": ["11", "90"]}


def test_a_parquet_folder(tmp_path):
    table = pa.table({"x": [1.5, 2, 3, 4], "year": [2023, 2023, 2024, 2024]})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["year"])
    (tmp_path / "_SUCCESS").touch()
    assert columns(tmp_path) == streamed(tmp_path) == table.to_pydict()


@pytest.mark.parametrize(
    ("type", "rows", "expected"),
    [
        ("{yes,'5%'}", ["1,yes % it's checked", "2,'5%'"], ["yes", "5%"]),
        ("{no,yes}", ["{0 1, 1 yes}, {5}", "{0 2}", "3,yes,{0.5}"], ["yes", "no", "yes"]),
        ("{NA,Europe,null}", ["1,NA", "2,null", "3,?"], ["NA", "null", None]),
        ('date "yy-MM-dd"', ["1,24-01-15", "2,?"], [datetime(2024, 1, 15), None]),
        ("date yyyyMMdd", ["1,20240115"], [datetime(2024, 1, 15)]),
        ("date \"dd.MM.yyyy'T'HH:mm\"", ["1,02.01.2024T10:30"], [datetime(2024, 1, 2, 10, 30)]),
    ],
)
def test_arff_declarations(type, rows, expected, file):
    path = file(
        "\n".join(["@relation r", "@attribute x real", f"@attribute c {type}", "@data", *rows])
    )
    assert columns(path)["c"] == expected


def test_an_arff_day_that_does_not_exist_is_refused(file):
    head = '@relation r\n@attribute d date "HH:mm:ss yyyy-MM-dd"\n@data\n'
    assert columns(file(head + "'10:20:05 2024-02-29'")) == {
        "d": [datetime(2024, 2, 29, 10, 20, 5)]
    }
    with pytest.raises(ValueError, match="not a date in the declared format"):
        read(file(head + "'10:20:01 2024-02-30'"))


def test_json_lines(file, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 50)
    records = [
        {"n": 1, "at": "2024-01-01T10:00:00+09:00", "v": [1, 2], "in": {"a": "x"}},
        {"at": "2024-01-02T10:00:00+09:00", "n": 2.5, "v": None, "in": {"a": "y"}, "late": "z"},
    ]
    path = file("".join(json.dumps(record) + "\n" for record in records))
    assert (
        columns(path)
        == streamed(path)
        == {
            "n": [1, 2.5],
            "at": [datetime(2024, 1, 1, 10), datetime(2024, 1, 2, 10)],
            "v[0]": [1, None],
            "v[1]": [2, None],
            "in.a": ["x", "y"],
            "late": [None, "z"],
        }
    )
    assert columns(file('# Made by hand\n{"a": NaN, "b": "NaN #1"}\n{"a": 1}')) == {
        "a": [None, 1],
        "b": ["NaN #1", None],
    }
    late_list = file('{"v": null, "n": 1}\n' * 9 + '{"v": [1, 2], "n": 2}\n')
    assert columns(late_list)["v[1]"] == [None] * 9 + [2]
    with pytest.raises(ValueError, match="each key of one type"):
        read(file('{"a": 1}\n{"a": "one"}\n'))


def test_libsvm(file):
    expected = {"label": [1, -1], "feature1": [0.5, 0], "feature2": [0, 0], "feature3": [2, 1e-3]}
    assert columns(file("+1 1:0.5 3:2 \n-1 3:1e-3 # a remark\n")) == expected
    wanted = [Column(name, "number") for name in ("feature1", "feature3")]
    assert streamed(file("0 1:4\n"), wanted) == {"feature1": [4], "feature3": [0]}
    assert read(file("1 12:30\n2 13:45\n")).guesses["format"] == "csv"
    with pytest.raises(ValueError, match="libsvm file has 900,000,000 columns"):
        read(file("1 1:1 900000000:1\n0 2:1\n"))


@pytest.mark.parametrize("end", ["\n", " \n", "\r\n"])
def test_word2vec(file, end):
    words = [",", '"', "#", "null", "7"]
    path = file("5 2\n" + "".join(f"{word} {at} -0.5{end}" for at, word in enumerate(words)))
    assert columns(path) == {"word": words, "vector[0]": [0, 1, 2, 3, 4], "vector[1]": [-0.5] * 5}


@pytest.mark.parametrize("spell", [np.ndarray.tolist, lambda vector: vector])
def test_vectors_written_into_a_csv_file(tmp_path, spell):
    vectors = np.random.default_rng(0).normal(size=(30, 20)).round(3)
    frame = pd.DataFrame({"n": range(30), "v": list(map(spell, vectors))})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    assert columns(path) == streamed(path)
    np.testing.assert_array_equal(np.array(list(columns(path).values())[1:]).T, vectors)


def test_orange(file):
    path = file("x\tward\tkind\nc\td\td\n\t\tclass\n1.5\t1\tp\n2.5\t2\tq\n3\t1\tq\n")
    assert columns(path) == {"x": [1.5, 2.5, 3], "ward": list("121"), "kind": list("pqq")}


@pytest.mark.parametrize("blank", ['""', ""])
def test_a_missing_label_does_not_shift_the_others(file, blank):
    for header in ("", "animal\n"):
        path = file(f"{header}cat\ndog\n{blank}\ncat\ndog\n")
        assert read_labels(path, 5) == ["cat", "dog", None, "cat", "dog"]
    assert read_labels(file("cat\n\ndog\n\ncat\n\n"), 3) == ["cat", "dog", "cat"]
    with pytest.raises(ValueError, match="or a header"):
        read_labels(file(f"animal\ncat\ndog\ncat\n{blank}\n"), 4)


@pytest.mark.parametrize(("name", "header"), [("note", "note\n"), ("column1", "")])
def test_sentences_are_not_cut_at_their_commas(file, name, header):
    notes = ["Hi, are you in?", "Yes, until six"]
    path = file(header + "\n".join(notes))
    assert streamed(path, [Column(name, "text")]) == {name: notes}
