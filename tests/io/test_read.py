"""Formats, streams and public files."""

import bz2
import gzip
import io
import lzma
import struct
import sys
from datetime import date, datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet
from shared_data import shared

from nearkin._io import source
from nearkin._io.names import find_columns
from nearkin._io.read import joined, read, read_batches, read_labels, read_lines
from nearkin._io.readers import arrays, delimited
from nearkin._io.readers.pictures import PictureStyle
from nearkin._io.records import ReadOptions
from nearkin._tables import Column

COLUMNS = [Column("Body Mass", "number"), Column("land", "category", categories=["DE", "FR"])]
ORDER = ["Body Mass", "land", "y"]


def stream(path, columns=COLUMNS, order=ORDER, **options):
    return joined(
        read_batches(path, ReadOptions(**options), columns, order=order)
    ).values.to_pydict()


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "shape", "n_text"),
    [
        ("messy/adult.data.gz", (32561, 15), 9),
        ("messy/adult.test.gz", (16281, 15), 9),
        ("messy/titanic.csv", (891, 12), 5),
        ("messy/penguins.csv", (344, 8), 3),
        ("messy/penguins_raw.csv", (344, 17), 9),
        ("messy/winequality-red.csv", (1599, 12), 0),
        ("messy/winequality-white.csv", (4898, 12), 0),
        ("messy/bank.csv", (4521, 17), 10),
        ("messy/bank-additional-full.csv.gz", (41188, 21), 11),
        ("messy/AmesHousing.tsv", (2930, 82), 43),
        ("messy/auto-mpg.data", (398, 9), 1),
        ("messy/abalone.data", (4177, 9), 1),
        ("messy/diamonds.csv.gz", (53940, 10), 3),
        ("messy/housing.csv.gz", (20640, 10), 1),
        ("messy/AirQualityUCI.csv", (9357, 15), 1),
        ("messy/credit_default.xlsx", (30000, 25), 0),
        ("messy/deaths.xlsx", (10, 6), 2),
        ("messy/emotions.arff", (593, 78), 0),
        ("messy/yeast.arff", (2417, 117), 0),
        ("messy/credit-g.arff", (1000, 21), 14),
        ("messy/hypothyroid.arff", (3772, 30), 23),
        ("text/sms_spam.tsv", (5574, 2), 2),
    ],
)
def test_public_files(name, shape, n_text):
    table = read(shared(f"data/{name}")).values
    assert (table.shape, table.schema.types.count(pa.string())) == (shape, n_text)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_packed_files_and_standard_input(pack, file, monkeypatch):
    content = pack(b"a,b\n1,2\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert (
        read("-").values.to_pylist() == read(file(content)).values.to_pylist() == [{"a": 1, "b": 2}]
    )


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet("Data")
    for row in (["Title"], [], ["id", "x", "day"], ["007", 1.234, date(2024, 1, 2)], [8, 2, None]):
        sheet.append([None, *row])
    book.save(path := tmp_path / "book.xlsx")
    assert read(path, ReadOptions(text=("id",))).values.to_pydict() == {
        "id": ["007", "8"],
        "x": [1.234, 2],
        "day": [datetime(2024, 1, 2), None],
    }
    assert len(read(path, ReadOptions(sheet="2")).values) == 2
    with pytest.raises(ValueError, match="the sheets are Sheet, Data"):
        read(path, ReadOptions(sheet="Other"))


def test_parquet(tmp_path):
    columns = {
        "n": [1, 0, None],
        "kind": pa.array(["a", "b", "a"]).dictionary_encode(),
        "day": [date(2024, 1, 2)] * 3,
        "v": [[1.0, 2], [3, np.nan], [5, 6]],
        "y": [7, 8, 9],
        "__index_level_0__": [5, 3, 1],
    }
    parquet.write_table(pa.table(columns), path := tmp_path / "rows.parquet")
    assert read(path, ReadOptions(text=("y",), missing=("n=0",))).values.to_pydict() == {
        "n": [1, None, None],
        "kind": ["a", "b", "a"],
        "day": [datetime(2024, 1, 2)] * 3,
        "v[0]": [1, 3, 5],
        "v[1]": [2, None, 6],
        "y": ["7", "8", "9"],
    }


def test_dense_and_sparse_arff(file):
    text = (
        "% a comment\n@RELATION r\n@attribute 'a b' numeric\n@attribute c {'x, y', 'it\\'s'}\n"
        "@attribute d {1,2}\n@data\n1.5, 'it\\'s', 2\n?,?,1\n{0 3}\n{1 'it\\'s', 2 2}\n"
    )
    assert read(file(text)).values.to_pydict() == {
        "a b": [1.5, None, 3, 0],
        "c": ["it's", None, "x, y", "it's"],
        "d": ["2", "1", "1", "2"],
    }


def test_arrays_whole_and_in_batches(file, monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 20)
    images = np.arange(60, dtype=np.uint8).reshape(10, 2, 3)
    idx = b"\0\0\x08\x03" + struct.pack(">3I", 10, 2, 3) + images.tobytes()
    for content in (gzip.compress(idx), npy(images.astype(">f4")), npy(np.asfortranarray(images))):
        for data in (read(file(content)), joined(read_batches(file(content), ReadOptions(), None))):
            assert data.image_shape == (2, 3)
            assert np.array_equal(data.values, images.reshape(10, 6))
    masked = read(file(npy([[0, 0], [1, 2]])), ReadOptions(missing=("2=0",))).values
    assert np.array_equal(masked, [[0, np.nan], [1, 2]], equal_nan=True)


def test_a_folder_of_pictures(tmp_path):
    for name, shade in (("cat/a.png", 10), ("cat/b.BMP", 20), ("007/c.png", 30)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (3, 2), shade).save(tmp_path / name)
    (tmp_path / "README.txt").touch()
    data = read(tmp_path)
    assert (data.labels, data.image_shape) == (["007", "cat", "cat"], (2, 3))
    assert data.values[:, 0].tolist() == [30, 10, 20]
    assert "README.txt" in data.notes[0]

    Image.new("RGB", (3, 2), (9, 9, 9)).save(colour := tmp_path / "cat/d.png")
    assert read(tmp_path).image_shape == (2, 3, 3)
    (grey,) = read_batches(
        colour, ReadOptions(), None, style=PictureStyle((2, 3), lambda: data.values)
    )
    assert grey.values.tolist() == [[9] * 6]
    Image.new("L", (4, 4)).save(tmp_path / "cat/e.png")
    with pytest.raises(ValueError, match=r'"cat/e.png" is 4 x 4 pixels, not 3 x 2'):
        read(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "no rows"),
        (b"a,b\n", "no rows below its header"),
        (b'[{"a": 1}, {"a"', "JSON is damaged or cut short"),
        (b'{"a": 1}\n{"a": 2\n', "JSON is damaged or cut short"),
        (b'{"a": 1' + b"0" * 400 + b'}\n{"a": 0.5}', "a number too long"),
        (b"[[1, 2], [3, 4]]", "JSON records must be objects"),
        (b'{"a": {"0": 1, "1": 2}}', "one object, not records"),
        (b'{"a": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nested too deeply"),
        ('{"a": 1}\n{"a": 2}'.encode("utf-16"), "JSON or ARFF that is not in UTF-8"),
        (b"%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 5\n", "Matrix Market"),
        (b"1 1:0.5 2:3\n0 2:1 1:x\n", "not a libsvm file"),
        (b"1,2 1:0.5 2:3\n0 1:1\n", "libsvm file of one label a row"),
        (b"3 2\na 0.1 0.2\nb 0.1 0.2\nc 0.1 0.2 0.3\n", "word2vec row .* not have 2 numbers"),
        (b"3 2\na 0.1 0.2\nb 0.1 0.2\nc 0.1\n", 'word2vec row "c 0.1" does not have 2 numbers'),
        (gzip.compress(b"a,b\n1,2\n" * 99)[:-12], "cut short"),
        (b"PAR1" + bytes(40), "damaged"),
        (b"PK\3\4" + bytes(40), "not a readable workbook"),
        (b"\x89PNG" + bytes(40), "not a readable picture"),
        (b"\0\0\x08\x03" + b"\xff" * 40, "ends before its array"),
        (npy(np.array([{}])), "Python objects"),
        (npy(np.array([["a", "b"]])), "not numbers"),
        (np.random.default_rng(0).bytes(2000), "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_get_one_clear_line(content, message, file):
    with pytest.raises(ValueError, match=rf"^\S+data.csv: .*{message}.*$"):
        read(file(content))


@pytest.mark.parametrize(
    "text",
    [
        "extra, LAND ,body_mass\nx,NA,1.5\n",
        "Body Mass;land;y\n1,5;NA;\n",
        "1.5,NA\n",
        "1.5,NA,yes\n",
    ],
)
def test_a_stream_gives_the_training_columns(text, file):
    assert stream(file(text)) == {"Body Mass": [1.5], "land": ["NA"]}


def test_a_file_with_no_header_may_leave_out_the_target(file):
    order = ["y", "Body Mass", "land", "unused"]
    (batch,) = read_batches(file("1.5,DE,7\n"), ReadOptions(), COLUMNS, order=order, targets=["y"])
    assert batch.values.to_pylist() == [{"Body Mass": 1.5, "land": "DE"}]


def test_a_stream_keeps_the_training_columns_and_carries_ids(file):
    path = file("id,land,Body Mass\n007,01,0\n008,02,5\n")
    assert stream(path, text=("ID",), missing=("1=0", "gone=1")) == {
        "Body Mass": [None, 5],
        "land": ["01", "02"],
        "id": ["007", "008"],
    }
    assert stream(path, None, None, text=("id",))["land"] == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Body Mas,land\n1,DE\n", 'no column "Body Mass"; did you mean "Body Mas"'),
        ("1,DE,2,3\n", "there are 4, not 2 or 3"),
        ("Body Mass,land\n" + "1,DE\n" * 999 + "heavy,DE\n1,DE\n", 'row 1000: "heavy" is not a'),
    ],
    ids=["misspelt", "too wide", "late word"],
)
def test_a_stream_names_what_is_wrong(text, message, file, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 500)
    with pytest.raises(ValueError, match=message):
        stream(file(text))


def test_a_stream_is_read_only_as_far_as_needed(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARS", 10_000)
    monkeypatch.setattr(source, "HEAD_BYTES", 10_001)
    content = io.BytesIO(("Body Mass,land\n" + "1,éééé\n" * 100_000).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(content))
    done = 0
    for batch in read_batches("-", ReadOptions(), COLUMNS):
        done += len(batch.values)
        assert content.tell() < done * 11 + 90_000 + io.DEFAULT_BUFFER_SIZE
    assert done == 100_000


def test_labels_and_lines(file):
    for content in ("007\n1\n1\n", "label\n007\n1\n1\n", npy(["007", "1", "1"])):
        assert read_labels(file(content), 3) == ["007", "1", "1"]
    assert read_labels(file(b"\0\0\x08\x01\0\0\0\x02\x07\x02"), 2) == ["7", "2"]
    with pytest.raises(ValueError, match="3 labels for 2 rows"):
        read_labels(file("a\nb\na\n"), 2)
    with pytest.raises(ValueError, match="one column"):
        read_labels(file("id,label\n1,a\n2,b\n"), 2)
    assert read_lines(file(gzip.compress(b'the\r\n,\r\n"\r\nnan\r\n'))) == ["the", ",", '"', "nan"]


def test_columns_by_name_position_list_and_range():
    names = ["a", "b,c", "2", "D"]
    assert find_columns(["b,c", "2", "1", "d, a"], names) == ["b,c", "2", "a", "D"]
    assert find_columns(["-2..-1"], names) == ["2", "D"]
    with pytest.raises(ValueError, match="count from 1 to 4"):
        find_columns(["0"], names)
