"""Small files that stand for enormous ones."""

import bz2
import gzip
import io
import json
import lzma
import struct

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet

from nearkin._io import limits
from nearkin._io.read import read


@pytest.fixture
def no_allowance(monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 0)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_a_packed_file_is_held_to_its_expansion(file, no_allowance, pack):
    with pytest.raises(ValueError, match="500 times its size"):
        read(file(pack(b"0" * 6_000_000)))
    ordinary = "a,b\n" + "".join(f"{row},0\n" for row in range(5_000))
    assert len(read(file(pack(ordinary.encode()))).values) == 5_000


def test_parquet_is_held_to_its_expansion(tmp_path, no_allowance):
    parquet.write_table(pa.table({"a": np.zeros(1_000_000, "u1")}), tmp_path / "zeros")
    parquet.write_table(pa.table({"a": np.arange(1_000)}), tmp_path / "ordinary")
    with pytest.raises(ValueError, match="past the limit"):
        read(tmp_path / "zeros")
    assert len(read(tmp_path / "ordinary").values) == 1_000


@pytest.mark.parametrize("nest", ["alone", "in lists", "in a folder"])
def test_one_long_text_in_every_row_of_parquet(tmp_path, nest):
    texts = pa.DictionaryArray.from_arrays(np.zeros(100_000, "i4"), ["word " * 20_000])
    column = pa.ListArray.from_arrays([0, len(texts)], texts) if nest == "in lists" else texts
    parquet.write_table(pa.table({"t": column}), tmp_path / "a", store_schema=False)
    with pytest.raises(ValueError, match="past the limit"):
        read(tmp_path if nest == "in a folder" else tmp_path / "a")


def test_parquet_texts_that_each_repeat_the_one_before(tmp_path, no_allowance):
    encoding = {"use_dictionary": False, "column_encoding": {"t": "DELTA_BYTE_ARRAY"}}
    parquet.write_table(pa.table({"t": ["word " * 20_000] * 300}), tmp_path / "long", **encoding)
    parquet.write_table(pa.table({"t": ["word"] * 300}), tmp_path / "short", **encoding)
    with pytest.raises(ValueError, match="past the limit"):
        read(tmp_path / "long")
    assert len(read(tmp_path / "short").values) == 300


def test_the_files_of_a_folder_share_one_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_BYTES", 10**6)
    monkeypatch.setattr(limits, "EXPANSION", 1)
    for kind in ("parquet", "png"):
        (tmp_path / kind).mkdir()
    for name in "ab":
        parquet.write_table(pa.table({"a": np.zeros(10**5)}), tmp_path / f"parquet/{name}.parquet")
        Image.new("L", (800, 1000)).save(tmp_path / f"png/{name}.png")
    for kind, n_rows in (("parquet", 100_000), ("png", 1)):
        assert len(read(tmp_path / kind / f"a.{kind}").values) == n_rows
        with pytest.raises(ValueError, match="past the limit"):
            read(tmp_path / kind)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def sparse_arff(n):
    attributes = "".join(f"@attribute w{at} numeric\n" for at in range(n))
    return f"@relation r\n{attributes}@data\n" + "".join(f"{{{at} 1}}\n" for at in range(n))


#: Files that spell out about n cells of a table of n x n.
NEARLY_EMPTY = {
    "json lines": lambda n: json_lines({"counts": {f"w{at}": 1}} for at in range(n)),
    "json array": lambda n: json.dumps([{f"w{at}": 1} for at in range(n)]),
    "one wide record": lambda n: json_lines([dict.fromkeys(range(n), 1), *[{"0": 1}] * n]),
    "many objects": lambda n: json_lines({at % 150: {at // 150: 1}} for at in range(n)),
    "objects after nulls": lambda n: json_lines(
        {"a": 1, "b": {at: 1} if at > 200 else None} for at in range(n)
    ),
    "objects in lists": lambda n: json_lines({"a": 1, "v": [{f"w{at}": 1}]} for at in range(n)),
    "one long vector": lambda n: json_lines([{"a": 1, "v": [1] * n}, *[{"a": 2}] * n]),
    "arff": sparse_arff,
    "libsvm": lambda n: "".join(f"1 {at + 1}:1\n" for at in range(n)),
}


@pytest.mark.parametrize("form", NEARLY_EMPTY)
def test_a_nearly_empty_table_is_not_filled_in(file, form):
    assert len(read(file(NEARLY_EMPTY[form](100))).values) >= 100
    with pytest.raises(ValueError, match="nearly all empty, are past the limit"):
        read(file(NEARLY_EMPTY[form](20_000)))


def test_short_rows_below_wide_ones_are_not_filled_in(file):
    wide = ",".join(["1.5"] * 1000) + "\n"
    with pytest.raises(ValueError, match="past the limit; give each row all of its cells"):
        read(file(wide * 300 + "1\n" * 100_000))


def test_a_stray_value_in_the_far_corner_of_a_sheet(tmp_path, monkeypatch):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for row in (["a", "b"], [1, 2], [3, 4]):
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert read(path).values.shape == (2, 2)
    book.active["XFD1048576"] = 1
    book.save(path)
    with pytest.raises(ValueError, match="column XFD and row 1,048,576"):
        read(path)
    monkeypatch.setattr(limits, "FREE_BYTES", 0)
    monkeypatch.setattr(limits, "EXPANSION", 1)
    with pytest.raises(ValueError, match="unpacks to over"):
        read(path)


def test_a_huge_picture(tmp_path):
    Image.new("1", (9_000, 8_000)).save(tmp_path / "blank.png")
    with pytest.raises(ValueError, match="9000 x 8000 pixels, past the limit"):
        read(tmp_path / "blank.png")


def test_headers_that_promise_too_much(file):
    npy = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 10**6)}
    np.lib.format.write_array_header_1_0(npy, header)
    for start in (npy.getvalue(), b"\0\0\x08\x02" + struct.pack(">II", 2**31, 2**31)):
        with pytest.raises(ValueError, match="ends before its array"):
            read(file(start + bytes(64)))
