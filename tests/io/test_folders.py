"""Folders of Parquet files."""

import pyarrow as pa
import pytest
from pyarrow import parquet

from nearkin._io.read import read
from tests.io.reading import columns, streamed


@pytest.fixture
def folder(tmp_path):
    def write(parts):
        for name, part in parts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            parquet.write_table(pa.table(part), tmp_path / name)
        return tmp_path

    return write


@pytest.mark.parametrize("name", ["000000_0", "a_data.0.parq", "part-0.parquet"])
def test_parts_are_told_by_their_first_bytes(folder, name):
    path = folder({f"y=1/{name}": {"x": [1.5]}, "y=2/part-0.parquet": {"x": [2.5]}})
    assert columns(path) == streamed(path) == {"x": [1.5, 2.5], "y": [1, 2]}


def test_unfinished_copies_are_skipped_and_other_files_are_named(folder):
    path = folder({"_key=1/a.parquet": {"x": [1.5]}, "_tmp.staging/a.parquet": {"x": [1.5]}})
    (path / "_SUCCESS").touch()
    (path / "more.csv").write_text("x\n2.5\n")
    assert columns(path) == {"x": [1.5], "_key": [1]}
    other, staged = read(path).notes
    assert other == 'Set aside 1 of the files as not Parquet, such as "more.csv".'
    assert "1 of the files as unfinished" in staged and "_tmp.staging" in staged


def test_a_damaged_part_is_not_skipped(folder):
    path = folder({"a.parquet": {"x": [1.5]}})
    (path / "b.parquet").touch()
    with pytest.raises(ValueError, match="damaged"):
        read(path)


def test_keys_are_read_as_other_cells_are(folder):
    names = ["zip=007/town=S%C3%A3o%20Paulo", "zip=010/town=__HIVE_DEFAULT_PARTITION__"]
    path = folder({f"{name}/a.parquet": {"x": [1, 2]} for name in names})
    assert columns(path)["zip"] == [7, 7, 10, 10]
    assert columns(path)["town"] == ["São Paulo", "São Paulo", None, None]
    assert columns(path, text=("zip",))["zip"] == ["007", "007", "010", "010"]


def test_parts_may_differ_in_their_columns(folder):
    path = folder({"k=1/a": {"x": [1], "k": [1]}, "k=2/a": {"x": [2.5], "late": ["z"]}})
    assert columns(path) == {"x": [1, 2.5], "k": [1, 2], "late": [None, "z"]}


def test_parts_that_disagree_on_a_type_are_not_called_damaged(folder):
    path = folder({"a.parquet": {"x": [1]}, "b.parquet": {"x": ["one"]}})
    with pytest.raises(ValueError, match=r"files must have each column of one type .*Field x"):
        read(path)
