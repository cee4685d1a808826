"""Write tables a batch at a time."""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.atomic import atomic_write
from nearkin._io.records import ReadOptions
from nearkin._tables.spelling.spellings import Values, matches

#: What a spreadsheet would run, unless it is a signed number or a sign alone.
_FORMULA = r"(?s)\s*[-=+@].*|[\t\r].*"
_HARMLESS = r"[-+]|[-+](?:\d[\d.,]*|\.\d+)(?:[eE][-+]?\d+)?%?"
#: What a terminal would obey.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


class Write(Protocol):
    """Appends a table to the output."""

    def __call__(self, table: pa.Table, copy_of: ReadOptions | None = None) -> None:
        """`copy_of` tells how a file was read, if the table has that file's cells as written.

        Text from a delimited file then keeps its semicolons, which tell of decimal commas, and its
        lack of a header. Nor does it get apostrophes: any formula was one in that file too.
        """


@contextmanager
def table_writer(path: str | os.PathLike[str] | None) -> Iterator[Write]:
    """Give a function that appends tables to a file, or to standard output for None or "-".

    The name picks the format: Parquet, TSV or else CSV, gzipped after ``.gz``. The file appears
    only if the block ends without an error.
    """
    if path is None or path == "-":
        if sys.stdout is None:
            raise ValueError("standard output is closed; name a file with -o")
        sys.stdout.flush()
        yield _text_writer(sys.stdout.buffer, ",", on_screen=sys.stdout.isatty())
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    if name.endswith(
        (".xlsx", ".xls", ".ods", ".npy", ".json", ".jsonl", ".arff", ".zip", ".bz2", ".xz")
    ):
        raise ValueError(f"cannot write {path}: name a .csv, .tsv, .csv.gz or .parquet file")
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_write(path))
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 3, file, mtime=0))
        name = name.removesuffix(".gz")
        if is_parquet(path):
            yield _parquet_writer(file, stack)
        else:
            yield _text_writer(file, "\t" if name.endswith(".tsv") else ",", on_screen=False)


def is_parquet(path: str | os.PathLike[str]) -> bool:
    """Whether a file of this name is written as Parquet, and not as text."""
    return Path(path).name.lower().removesuffix(".gz").endswith((".parquet", ".pq"))


def _parquet_writer(file: Any, stack: ExitStack) -> Write:
    from pyarrow.parquet import ParquetWriter

    writer = None

    def write(table: pa.Table, copy_of: ReadOptions | None = None) -> None:
        nonlocal writer
        writer = writer or stack.enter_context(ParquetWriter(file, table.schema))
        writer.write_table(table.cast(writer.schema))

    return write


def _text_writer(file: Any, separator: str, *, on_screen: bool) -> Write:
    has_header = False

    def write_rows(columns: list[Values], mark: str, is_copy: bool) -> None:
        # A lone empty cell needs quotes, or its row would pass for a blank line.
        empty = '""' if len(columns) == 1 else ""
        cells = [_cells(column, on_screen, is_copy).fill_null(empty) for column in columns]
        cells[-1] = pc.binary_join_element_wise(cells[-1], "", "\n")
        lines = pc.binary_join_element_wise(*cells, mark)
        _, offsets, text = lines.buffers()
        start, end = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
        file.write(memoryview(text)[start:end])

    def write(table: pa.Table, copy_of: ReadOptions | None = None) -> None:
        nonlocal has_header
        is_copy = copy_of is not None and copy_of.format == "csv"
        layout = copy_of if copy_of and is_copy else ReadOptions()
        mark = ";" if (separator, layout.separator) == (",", ";") else separator
        if not has_header and layout.header is not False:
            write_rows([pa.array([name]) for name in table.column_names], mark, is_copy)
            has_header = True
        for batch in table.to_batches(1 << 16):
            if len(batch):
                write_rows(batch.columns, mark, is_copy)

    return write


def _cells(column: Values, on_screen: bool, is_copy: bool) -> Values:
    """Return a column as CSV cells in which text stays text."""
    text = pc.cast(column, pa.string())
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
    if pa.types.is_primitive(column.type):
        return text
    encoded = text.dictionary_encode()
    words = encoded.dictionary
    if on_screen:
        words = pc.replace_substring_regex(words, _CONTROL, "\ufffd")
    if not is_copy:
        is_formula = pc.and_not(matches(words, _FORMULA), matches(words, _HARMLESS))
        words = pc.if_else(is_formula, pc.binary_join_element_wise("'", words, ""), words)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(words, '"', '""'), '"', "")
    needs_quotes = pc.match_substring_regex(words, r'[",;\t\r\n]|^$')
    return pc.if_else(needs_quotes, quoted, words).take(encoded.indices)
