"""Formats with one record a line: JSON lines, libsvm and word2vec."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import pyarrow as pa

from nearkin._io.limits import is_too_sparse
from nearkin._io.parquet import typed_sheet
from nearkin._io.records import Sheet
from nearkin._tables.arrow import element_names, vector_name
from nearkin._tables.loose import match_names
from nearkin._types import Array, Matrix

#: Bytes parsed at once: fewer calls against the memory of a stream.
BLOCK_BYTES = 1 << 22
#: A column costs about as much memory as this many cells, however short it is.
_COLUMN_CELLS = 200
#: A string, which is left alone; the NaN that Python writes; or a line of comment or Markdown.
_NOT_JSON = re.compile(rb'("(?:[^"\\]|\\.)*+")|(NaN)|^(?:\xef\xbb\xbf)?(?:#|//|```).*', re.M)


def _chunks(stream: BinaryIO, whole: bool) -> Iterator[bytes]:
    while chunk := stream.read(-1 if whole else BLOCK_BYTES):
        if (chunk := chunk + stream.readline()).strip():
            yield chunk


def json_sheet(stream: BinaryIO, expected: Sequence[str], whole: bool) -> Sheet:
    """Return a column for each key. An object within an object gives ``outer.inner``."""
    tables = map(_json_table, _chunks(stream, whole))
    first = next(tables, pa.table({}))
    schema = first.schema
    # A key that only later records have must still be found.
    if len(first) and stream.peek(1):  # type: ignore[attr-defined]
        keys = list(dict.fromkeys(vector_name(name) or name for name in expected))
        late = [
            key for key, at in zip(keys, match_names(keys, schema.names), strict=True) if at is None
        ]
        schema = pa.schema([*schema, *(pa.field(key, pa.null()) for key in late)])
    batches = (
        [
            table[name] if name in table.schema.names else pa.nulls(len(table))
            for name in schema.names
        ]
        for table in chain([first], tables)
    )
    return typed_sheet(schema, batches)


def _json_table(chunk: bytes) -> pa.Table:
    from pyarrow import json

    if any(mark in chunk for mark in (b"NaN", b"```", b"#", b"//")):
        chunk = _NOT_JSON.sub(lambda found: found[1] or (b"null" if found[2] else b""), chunk)

    def read(schema: pa.Schema | None = None) -> pa.Table:
        # One block, since Arrow can fail on a list or an object that a whole block has as null.
        size = json.ReadOptions(block_size=min(len(chunk) + 1, 2**31 - 1))
        return json.read_json(pa.BufferReader(chunk), size, json.ParseOptions(schema))

    try:
        table = read()
        # Arrow drops the zone from the times that it recognises, so keep them as strings.
        if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
            table = read(pa.schema(dict.fromkeys(times, pa.string()))).select(table.column_names)
    except pa.ArrowInvalid as error:
        raise ValueError(
            f"each line must be an object, and each key of one type ({error})"
        ) from None
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def libsvm_sheet(stream: BinaryIO, expected: Sequence[str], whole: bool) -> Sheet:
    """Return the columns label, feature1, feature2 and so on, with zeros filled in."""
    from sklearn.datasets import load_svmlight_file

    def parse(chunk: bytes) -> tuple:
        try:
            return load_svmlight_file(io.BytesIO(chunk), zero_based=True)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"this is not a libsvm file of one label a row ({error})") from None

    parts = map(parse, _chunks(stream, whole))
    first = next(parts, None) or parse(b"")
    known = [int(name[7:]) for name in expected if name[:7] == "feature" and name[7:].isdecimal()]
    start = min([1, *known, first[0].indices.min(initial=1)])
    end = max([first[0].shape[1], *(index + 1 for index in known)])

    def dense(rows: Matrix, labels: Array) -> pa.Table:
        rows.resize((len(labels), end))
        values = [labels, *rows[:, start:].toarray(order="F").T]
        return pa.table(values, list(map(str, range(len(values)))))

    if is_too_sparse(max(len(first[1]), _COLUMN_CELLS) * end, first[0].nnz):
        raise ValueError(
            f"this libsvm file has {end - 1:,} columns, nearly all zero, which is past the limit; "
            "in Python, fit on the sparse matrix from sklearn.datasets.load_svmlight_file"
        )
    names = ["label", *(f"feature{index}" for index in range(start, end))]
    return Sheet(names, (dense(*part) for part in chain([first], parts)))


def word2vec_sheet(stream: BinaryIO) -> Sheet:
    """Return the columns word, vector[0], vector[1] and so on. The count line is optional."""
    from pyarrow import csv

    first = stream.readline()
    if len(first.split()) == 2:
        first = stream.readline()
    cells = first.rstrip(b"\r\n").split(b" ")
    names = ["word", *element_names("vector", len(first.rstrip().split(b" ")) - 1)]
    types = dict.fromkeys(names, pa.float64()) | {"word": pa.dictionary(pa.int32(), pa.string())}

    def block(chunk: bytes) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(chunk),
            csv.ReadOptions(column_names=[*names, ""][: len(cells)]),  # Lines may end in a space.
            csv.ParseOptions(delimiter=" ", quote_char=False),
            csv.ConvertOptions(column_types=types, include_columns=names),
        )

    return Sheet(names, map(block, chain([first], _chunks(stream, whole=False))))
