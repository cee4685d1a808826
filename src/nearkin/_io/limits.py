"""The limit on the bytes and cells that any reader may produce. docs/files.md states it."""

import io
import re
import zipfile
from typing import Any, BinaryIO

#: A file may unpack to this many bytes, and to `EXPANSION` times its own size on top. Lower
#: limits refuse sooner; these are far above what tables and arrays reach.
FREE_BYTES = 1 << 28
EXPANSION = 500
#: A table is held as a full rectangle, which may span this many cells, and `SPARSENESS` times
#: the cells that the file spells out on top.
FREE_CELLS = 20_000_000
SPARSENESS = 20
#: A column costs about as much as this many cells, however short it is.
_COLUMN_CELLS = 200
#: Each pixel becomes a column. This admits a phone's photographs.
MAX_PIXELS = 64_000_000

SPARSE_ADVICE = "in Python, fit on a sparse matrix"

_CHUNK_BYTES = 1 << 22
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,10})"[^<>]*+(?<!/)>')


def check_bytes(unpacked: int, packed: int, advice: str = "give it uncompressed or as CSV") -> None:
    """Raise if `packed` bytes are too few to stand for `unpacked` ones."""
    if unpacked > FREE_BYTES + EXPANSION * packed:
        raise ValueError(
            f"it unpacks to over {FREE_BYTES >> 20} MB and over {EXPANSION} times its size, which "
            f"is past the limit; if that is right, {advice}"
        )


def check_cells(n_rows: int, n_columns: int, n_filled: int, advice: str) -> None:
    """Raise if a full table would be far larger than the cells that a file gives of it."""
    is_full = n_filled >= n_rows * n_columns
    if not is_full and max(n_rows, _COLUMN_CELLS) * n_columns > FREE_CELLS + SPARSENESS * n_filled:
        raise ValueError(
            f"{n_rows:,} rows of {n_columns:,} columns, nearly all empty, are past the limit; "
            + advice
        )


class Counted(io.RawIOBase):
    """A stream that counts its bytes, and holds them to the limit if they come from `packed`."""

    def __init__(self, stream: Any, packed: "Counted | None" = None) -> None:
        self._stream = stream
        self._packed = packed
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size: int = self._stream.readinto1(memoryview(buffer)[:_CHUNK_BYTES])
        self.count += size
        if self._packed is not None:
            check_bytes(self.count, self._packed.count)
        return size


def check_workbook(file: BinaryIO) -> None:
    """Raise if a zipped workbook unpacks to too much, or has a cell far from all the others."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            check_bytes(sum(member.file_size for member in members), file.seek(0, io.SEEK_END))
            for member in members:
                if re.search(r"worksheets/[^/]+\.xml$", member.filename):
                    with archive.open(member) as sheet:
                        _check_span(sheet)
    file.seek(0)


def _check_span(sheet: Any) -> None:
    filled = 0
    last_row = 0
    letters = {b"A"}
    rest = b""
    while chunk := sheet.read(_CHUNK_BYTES):
        text, bracket, rest = (rest + chunk).rpartition(b">")
        cells = _FILLED_CELL.findall(text + bracket)
        if cells:
            filled += len(cells)
            letters.update(column for column, _ in cells)
            last_row = max(last_row, max(int(row) for _, row in cells))
    last_column = max(letters, key=lambda column: (len(column), column))
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(last_column)))
    corner = f"column {last_column.decode()} and row {last_row:,}"
    check_cells(last_row, width, filled, f"delete the stray cells out to {corner}")
