import csv
import gzip
import os
from datetime import datetime

import pyarrow as pa
import pytest
from pyarrow import parquet

from nearkin._io.atomic import atomic_write
from nearkin._io.write import table_writer

TABLE = pa.table({"label": ["007", 'a,"b"\nc', None], "p": [-0.1, None, 1 / 3]})
ROWS = [["007", "-0.1"], ['a,"b"\nc', ""], ["", repr(1 / 3)]]


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz"])
def test_batches_follow_one_header(name, tmp_path):
    with table_writer(tmp_path / name) as write:
        for table in (TABLE[:0], TABLE[:1], TABLE[1:]):
            write(table)
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "rt") as text:
        rows = list(csv.reader(text, delimiter="\t" if name.endswith("TSV") else ","))
    assert rows == [["label", "p"], *ROWS]


def test_parquet(tmp_path):
    with table_writer(tmp_path / "out.parquet") as write:
        write(TABLE[:1])
        write(TABLE[1:])
    assert parquet.read_table(tmp_path / "out.parquet") == TABLE


def test_formulas_stay_text_and_numbers_stay_numbers(capsysbinary):
    formulas, others = ["=1+1", "+A1", "-1+2", "@SUM(A1)", " =1"], ["-1", "+1.5e3", "-", "<b>"]
    with table_writer(None) as write:
        write(pa.table({"=name": [*formulas, *others, None]}))
    lines = capsysbinary.readouterr().out.decode().splitlines()
    assert lines == ["'=name", *("'" + text for text in formulas), *others, '""']


def test_dates_are_written_plainly(capsysbinary):
    with table_writer("-") as write:
        write(pa.table({"day": [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)]}))
    assert capsysbinary.readouterr().out == b"day\n2024-01-02\n2024-01-02 03:04:00\n"


def test_an_interrupted_write_leaves_the_old_file(file):
    path = file("old")
    with pytest.raises(KeyboardInterrupt), table_writer(path) as write:
        write(TABLE)
        raise KeyboardInterrupt
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_a_replaced_file_keeps_its_links_and_permissions(file):
    path = file("old")
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    with atomic_write(link) as out:
        out.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_errors_name_the_output(tmp_path):
    with pytest.raises(OSError, match=r"out\.csv"), table_writer(tmp_path / "none" / "out.csv"):
        pass
    with pytest.raises(ValueError, match=r"name a \.csv"), table_writer(tmp_path / "out.xlsx"):
        pass


def test_a_replaced_file_keeps_its_group(file):
    if not hasattr(os, "chown") or not (os.geteuid() == 0 or os.getgroups()[1:]):
        pytest.skip("needs a second group")
    path, group = file("old"), max({*os.getgroups(), 4242 * (os.geteuid() == 0)} - {os.getegid()})
    os.chown(path, -1, group)
    with atomic_write(path) as out:
        out.write(b"new")
    assert path.stat().st_gid == group


def test_a_descriptor_is_appended_to(file):
    with open(path := file("old "), "ab") as log, atomic_write(f"/dev/fd/{log.fileno()}") as out:
        out.write(b"new")
    assert path.read_text() == "old new"
