"""What each format declares is kept."""

import gzip
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from nearkin._io.read import read, read_labels
from nearkin._tables import Column
from tests.io.reading import columns, streamed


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
    frequencies = [*"YQMWDhs", "Q-MAR", "Q-NOV", "Y-JUN", "W-WED", "W-SAT", "2M", "15min", "ms"]
    periods = {freq: pd.period_range("2023-05-10", periods=2, freq=freq) for freq in frequencies}
    frame = pd.DataFrame({**periods, "shop": pd.Categorical([11, 90])})
    frame.to_parquet(tmp_path / "a")
    starts = {name: list(values.to_timestamp()) for name, values in periods.items()}
    assert columns(tmp_path / "a") == {**starts, "shop": ["11", "90"]}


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


def test_libsvm(file):
    expected = {"label": [1, -1], "feature1": [0.5, 0], "feature2": [0, 0], "feature3": [2, 1e-3]}
    assert columns(file("+1 1:0.5 3:2 \n-1 3:1e-3 # a remark\n")) == expected
    wanted = [Column(name, "number") for name in ("feature1", "feature3")]
    assert streamed(file("0 1:4\n"), wanted) == {"feature1": [4], "feature3": [0]}
    assert read(file("1 12:30\n2 13:45\n")).guesses["format"] == "csv"
    with pytest.raises(ValueError, match=r"900,000,000 columns, .* past the limit; .* libsvm file"):
        read(file("1 1:1 900000000:1\n0 2:1\n"))


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("1\t1:1.5\t2:3\n0\t1:2\t2:4\n", [1, 1.5, 3]),
        ("1.5E-4 1:1.5 2:0.4\n1 1:4.5 2:3.8\n", [1.5e-4, 1.5, 0.4]),
        ("1 1:nan 2:0.4\n0 1:3.1 2:5.2\n", [1, None, 0.4]),
        ("\ufeff# a remark\n\n1 qid:3 1:1.5 2:4\r\n\r\n0 qid:3 1:3\r\n", [1, 1.5, 4]),
        ("1 1:25 2:40\n0 1:31 2:52\n", [1, 25, 40]),
        ("7\n0 2:1\n", [7, 0, 0]),
    ],
    ids=["tabs", "exponent", "nan", "blank lines", "like times", "zeros first"],
)
def test_every_spelling_of_libsvm_is_recognised(file, text, first_row):
    names = ["label", "feature1", "feature2"]
    assert read(file(text)).values.to_pylist()[0] == dict(zip(names, first_row, strict=True))


def test_a_name_settles_pairs_that_could_be_times(file):
    text = "1 2:30 9:45\n0 2:15 9:10\n"
    assert columns(file(text, "a.txt"))["column2"] == [9000, 8100]
    assert columns(file(text, "a.svm"))["feature2"] == [30, 15]
    assert columns(file(gzip.compress(text.encode()), "a.libsvm.gz"))["feature9"] == [45, 10]


def test_word2vec_short_of_its_count_is_pointed_out(file):
    rows = "the 0.1 0.2\nof 0.3 0.4\n"
    assert read(file("5 2\n" + rows)).notes == ["The first line counts 5 words, but 2 follow."]
    assert read(file("2 2\n" + rows)).notes == []


@pytest.mark.parametrize("end", ["\n", " \n", "\r\n"])
def test_word2vec(file, end):
    words = [",", '"', "#", "null", "7", ". . ."]
    path = file("6 2\n" + "".join(f"{word} {at} -0.5{end}" for at, word in enumerate(words)))
    assert columns(path) == {"word": words, "vector[0]": [*range(6)], "vector[1]": [-0.5] * 6}


@pytest.mark.parametrize("spell", [np.ndarray.tolist, lambda vector: vector])
def test_vectors_written_into_a_csv_file(tmp_path, spell):
    vectors = np.random.default_rng(0).normal(size=(30, 20)).round(3)
    frame = pd.DataFrame({"n": range(30), "v": list(map(spell, vectors))})
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    assert columns(path) == streamed(path)
    np.testing.assert_array_equal(np.array(list(columns(path).values())[1:]).T, vectors)


def test_vectors_that_numpy_cut_short_are_pointed_out(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(5, 1536))
    pd.DataFrame({"n": range(5), "v": list(vectors)}).to_csv(tmp_path / "a.csv", index=False)
    (note,) = read(tmp_path / "a.csv").notes
    assert '"v" as text: its vectors were cut short' in note


@pytest.mark.parametrize(
    "annotations",
    [
        "c\td\td\n\t\tclass\n",
        "continuous\t1 2\tp q\n\tmeta colour=red\tclass\n",
        "\tdiscrete\t\n\t\t\n",
        "c\td\td\n",
    ],
    ids=["letters", "as Orange 3 writes", "no flag set", "no row of flags"],
)
def test_orange(file, annotations):
    path = file(f"x\tward\tkind\n{annotations}1.5\t1\tp\n2.5\t2\tq\n3\t1\tq\n")
    expected = {"x": [1.5, 2.5, 3], "ward": list("121"), "kind": list("pqq")}
    assert columns(path) == streamed(path) == expected


def test_orange_with_categories_alone(file):
    path = file("status\tsurvived\nd\td\n\tclass\nfirst\tyes\ncrew\tno\n")
    assert columns(path) == {"status": ["first", "crew"], "survived": ["yes", "no"]}


def test_orange_with_spaces_in_its_values(file):
    path = file("town\tx\nDen\\ Haag Rome\tc\nclass\t\nDen Haag\t1\n?\t2\nRome\t?\n")
    assert columns(path) == {"town": ["Den Haag", None, "Rome"], "x": [1, 2, None]}


@pytest.mark.parametrize(
    "rows",
    [
        "c,s\nw,m\nc,m\n",
        "c,s\n,\nd,t\nc,s\n",
        "Den Haag,a town\n,\nRome,port\nBonn,hill\n",
        "Ann Lee,New York\n,\nAnn Lee,New York\nBo,Rome\n",
        "New York,\n,q=1\nParis,y\n,\n",
    ],
)
def test_rows_that_only_resemble_oranges_are_data(file, rows):
    assert len(read(file("a,b\n" + rows)).values) == 3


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
