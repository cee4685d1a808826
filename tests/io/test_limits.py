"""Small files that stand for enormous ones."""

import bz2
import gzip
import io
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
