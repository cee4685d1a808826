"""JSON records, one a line or in an array.

Arrow is the quicker parser, but left to itself it drops time zones, rounds long whole numbers and
fills in any number of keys. So Python's parser finds the types, and Arrow reads the lines that
fit them.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedReader
from itertools import accumulate, chain, islice
from types import NoneType
from typing import Any

import pyarrow as pa

from nearkin._io.limits import check_cells
from nearkin._io.names import distinct_names
from nearkin._io.readers.lines import chunks
from nearkin._io.readers.parquet import merged_schema, typed_sheet
from nearkin._io.records import Sheet
from nearkin._tables.arrow import ARROW_REFUSALS, vector_name
from nearkin._tables.spelling.loose import match_names, shown

#: Records that the types are first taken from: rare keys against the time of the slower parser.
_SAMPLE_RECORDS = 200
#: Blanks, and lines of comment or Markdown.
_FILLER = re.compile(r"(?:\s|(?:#|//|```).*)*+")
#: Python writes NaN for a missing value of any type, so it must not make its key a float.
_CONSTANTS = {"NaN": None, "Infinity": math.inf, "-Infinity": -math.inf}
_NO_KEYS = pa.struct([])
_ADVICE = "each key becomes a column, so leave out the objects whose keys vary"


def json_sheet(
    stream: BufferedReader, expected: Sequence[str], *, whole: bool, is_lines: bool
) -> Sheet:
    """Return a column for each key. An object within an object gives ``outer.inner``."""
    texts = chunks(stream, whole=not is_lines)
    parts = filter(len, _lines(texts, whole) if is_lines else map(_parsed, texts))
    held = list(islice(parts, None if whole else 1))
    if not held:
        raise ValueError("the file has no rows")
    type = held[-1].type
    if whole and sum(map(len, held)) == 1 and all(pa.types.is_nested(key.type) for key in type):
        raise ValueError('this JSON is one object, not records; in pandas, pass orient="records"')
    tables = [_flat(part.cast(type, safe=False)) for part in held]
    schema = tables[0].schema
    # A key that only later records have must still be found.
    if stream.peek(1):
        keys = list(dict.fromkeys(vector_name(name) or name for name in expected))
        places = match_names(keys, schema.names)
        late = [key for key, at in zip(keys, places, strict=True) if at is None]
        schema = pa.schema([*schema, *(pa.field(key, pa.null()) for key in late)])

    def columns(table: pa.Table) -> pa.Table:
        found = dict(zip(table.column_names, table.columns, strict=True))
        blank = pa.nulls(len(table))
        return pa.table({name: found.get(name, blank) for name in schema.names})

    return typed_sheet(schema, map(columns, chain(tables, map(_flat, parts))))


def _lines(texts: Iterable[bytes], whole: bool) -> Iterator[pa.StructArray]:
    """Yield the records of each run of lines, in a type that has all the keys so far."""
    from pyarrow.json import ParseOptions, ReadOptions, read_json

    schema = None
    n_rows = n_values = 0
    for text in texts:
        if schema is None:
            schema = pa.schema(_parsed(text, _SAMPLE_RECORDS).type)
        if not whole:  # Only one run is held at a time, so each meets the limit by itself.
            n_rows = n_values = 0
        n_rows += text.count(b"\n")
        n_values += text.count(b":")
        check_cells(n_rows, _width(schema), n_values, _ADVICE)
        try:
            one_block = ReadOptions(block_size=min(len(text) + 1, 2**31 - 1))
            no_new_keys = ParseOptions(schema, unexpected_field_behavior="error")
            table = read_json(pa.BufferReader(text), one_block, no_new_keys)
            part = table.to_struct_array().combine_chunks()
        except ARROW_REFUSALS:
            part = _parsed(text)
            schema = merged_schema(
                [schema, pa.schema(part.type)], "JSON records must have each key"
            )
            check_cells(n_rows, _width(schema), n_values, _ADVICE)
        yield part.cast(pa.struct(schema), safe=False)


def _parsed(text: bytes, count: int | None = None) -> pa.StructArray:
    """Return the first `count` records of a text, or all of them, by Python's parser."""
    n_values = text.count(b":")
    n_columns = 0

    def add_columns(n_rows: int, n_keys: int) -> None:
        nonlocal n_columns
        n_columns += n_keys
        check_cells(n_rows, n_columns, n_values, _ADVICE)

    try:
        records = list(islice(_records(text.decode()), count))
        if set(map(type, records)) - {dict}:
            raise ValueError('JSON records must be objects, such as {"age": 31}')
        return _array(records, "", add_columns) if any(records) else pa.array(records, _NO_KEYS)
    except json.JSONDecodeError as error:
        place = shown(error.doc[max(0, error.pos - 20) :])
        raise ValueError(f"the JSON is damaged or cut short at {place} ({error.msg})") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except (UnicodeError, *ARROW_REFUSALS) as error:
        raise ValueError(
            f"the JSON has a number too long, or text not in UTF-8 ({error})"
        ) from None


def _records(text: str) -> Iterator[Any]:
    decoder = json.JSONDecoder(parse_constant=_CONSTANTS.get)
    end = 0
    while (start := _FILLER.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        value, end = decoder.raw_decode(text, start)
        yield from value if isinstance(value, list) else [value]


def _array(cells: list[Any], key: str, add_columns: Callable[[int, int], None]) -> pa.Array:
    """Return the values of one key. `add_columns` may refuse an object's keys as too many."""
    kinds = set(map(type, cells)) - {NoneType}
    if kinds == {dict}:
        objects = [cell or {} for cell in cells]
        keys = list(dict.fromkeys(chain.from_iterable(objects)))
        add_columns(len(cells), len(keys))
        columns = [_array([each.get(k) for each in objects], k, add_columns) for k in keys]
        return pa.StructArray.from_arrays(columns, keys) if keys else pa.nulls(len(cells))
    if kinds == {list}:
        ends = accumulate((len(cell or ()) for cell in cells), initial=0)
        items = _array(list(chain.from_iterable(filter(None, cells))), key, add_columns)
        is_null = pa.array([cell is None for cell in cells])
        return pa.ListArray.from_arrays(list(ends), items, mask=is_null)
    if kinds == {int, float}:
        return pa.array([cell if cell is None else float(cell) for cell in cells])
    if len(kinds) > 1:
        raise ValueError(f"JSON records must have each key of one type, unlike {shown(key)}")
    try:
        return pa.array(cells, pa.int64() if kinds == {int} else None)
    except OverflowError:
        return pa.array(cells, pa.decimal256(76))


def _width(keys: Iterable[pa.Field]) -> int:
    return sum(_width(key.type) if pa.types.is_struct(key.type) else 1 for key in keys)


def _flat(records: pa.StructArray) -> pa.Table:
    table = pa.Table.from_struct_array(records)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table.rename_columns(distinct_names(table.column_names))
