"""Parquet files, and folders of them."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.limits import check_bytes
from nearkin._io.names import distinct_names
from nearkin._io.records import BLOCK_CELLS, Sheet
from nearkin._tables.arrow import ARROW_REFUSALS, simplified
from nearkin._tables.spelling.spellings import Values

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData, FileMetaData

#: Spark's timestamps would be read as nanoseconds, which wrap around after the year 2262.
_OPTIONS = {"coerce_int96_timestamp_unit": "us"}
#: Read a page at a time, and not a whole column.
_STREAMED = {"buffer_size": 1 << 16, "pre_buffer": False}
#: The columns in which pandas and Dask keep an index that has no name.
_INDEXES = ("__index_level_", "__null_dask_index__")
_ADVICE = "leave out the columns that repeat one value, or save it as CSV"


def parquet_sheet(file: BinaryIO) -> Sheet:
    """Return a Parquet file's columns."""
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, **_STREAMED, **_OPTIONS)
    n_rows = _block_rows([file], file.seek(0, io.SEEK_END))
    return typed_sheet(parquet.schema_arrow, parquet.iter_batches(n_rows))


def parquet_folder_sheet(folder: Path, files: list[Path]) -> Sheet:
    """Return the rows of a folder's files. Subfolders such as ``year=2024`` add a column."""
    from pyarrow import dataset

    paths = [str(folder / file) for file in sorted(files, key=_numeric_order)]
    n_rows = _block_rows(paths, sum(Path(path).stat().st_size for path in paths))
    format = dataset.ParquetFileFormat(**_OPTIONS)
    schemas = [
        part.physical_schema for part in dataset.dataset(paths, format=format).get_fragments()
    ]
    stored = merged_schema(schemas, "the folder's files must have each column")
    # Polars keeps a key in the files too. The others are read as text, so that 007 can stay 007.
    subfolders = dict.fromkeys(name for file in files for name in file.parent.parts)
    keys = dict.fromkeys(unquote(name.split("=")[0]) for name in subfolders if "=" in name)
    added = [key for key in keys if key not in stored.names]
    schema = pa.schema([*stored, *((key, pa.string()) for key in added)], stored.metadata)
    in_paths = [schema.field(key) for key in keys if any(key not in s.names for s in schemas)]
    partitioning = dataset.HivePartitioning(pa.schema(in_paths))
    rows = dataset.dataset(
        paths, schema, format, partitioning=partitioning, partition_base_dir=str(folder)
    )
    batches = (
        part.to_batches(schema, batch_size=n_rows, batch_readahead=1)
        for part in rows.get_fragments()
    )
    sheet = typed_sheet(schema, chain.from_iterable(batches))
    return replace(sheet, strings=sheet.strings.difference(added))


def merged_schema(schemas: list[pa.Schema], subject: str) -> pa.Schema:
    """Return all the columns of some schemas, each in a type that holds the others."""
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except ARROW_REFUSALS as error:
        raise ValueError(f"{subject} of one type ({error})") from None


def _numeric_order(file: Path) -> str:
    """Return a key by which part.2 comes before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.as_posix())


def _block_rows(files: Sequence[BinaryIO | str], size: int) -> int:
    """Return how many rows to read at once, after checking that the files unpack to few enough."""
    from pyarrow.parquet import read_metadata

    n_bytes = 0
    widest = 1
    for file in files:
        metadata = read_metadata(file)
        cell_bytes = [max(8, column.length) for column in metadata.schema]
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            chunks = list(map(group.column, range(group.num_columns)))
            widest = max(widest, sum(c.num_values for c in chunks) // (group.num_rows or 1))
            for chunk, each in zip(chunks, cell_bytes, strict=True):
                n_bytes += max(each * chunk.num_values, chunk.total_uncompressed_size)
            check_bytes(n_bytes, size, _ADVICE)
            for chunk in chunks:
                for more in _repeated_bytes(file, metadata, number, chunk):
                    n_bytes += more
                    check_bytes(n_bytes, size, _ADVICE)
    return max(1, BLOCK_CELLS // widest)


def _repeated_bytes(
    file: BinaryIO | str, metadata: "FileMetaData", group: int, chunk: "ColumnChunkMetaData"
) -> Iterator[int]:
    """Yield the sizes of a column's texts, if it stores repeats once: its metadata counts less."""
    if chunk.physical_type != "BYTE_ARRAY":
        return
    from pyarrow.parquet import ParquetFile

    paths = [chunk.path_in_schema]
    if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Each text refers to the one before it.
        plain = ParquetFile(file, metadata=metadata, **_STREAMED)
        yield from (batch.nbytes for batch in plain.iter_batches(256, [group], paths))
    elif chunk.has_dictionary_page:
        coded = ParquetFile(file, metadata=metadata, read_dictionary=paths, **_STREAMED)
        sizes = set()
        for batch in coded.iter_batches(1 << 14, [group], paths, use_threads=False):
            for values in chain.from_iterable(map(_dictionaries, batch.columns)):
                yield pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0
                sizes.add(len(values.dictionary))
            if len(sizes) > 1:  # The dictionary grew, so from here on each text is stored in full.
                return


def _dictionaries(values: Values) -> list[pa.DictionaryArray]:
    if pa.types.is_nested(values.type):
        inner = values.flatten() if pa.types.is_struct(values.type) else [values.values]
        return list(chain.from_iterable(map(_dictionaries, inner)))
    return [values] if pa.types.is_dictionary(values.type) else []


def typed_sheet(schema: pa.Schema, batches: Iterable[pa.Table | pa.RecordBatch]) -> Sheet:
    """Return the columns of Arrow tables or batches, less pandas' unnamed index."""
    fields = {at: f for at, f in enumerate(schema) if not f.name.startswith(_INDEXES)}
    if not fields:
        raise ValueError("the file has no rows")
    # Only pandas' own notes tell that numbers were categories.
    notes = (schema.pandas_metadata or {}).get("columns", [])
    categories = {
        note.get("field_name")
        for note in notes
        if note.get("pandas_type") == "categorical" and not note["metadata"]["ordered"]
    }

    def blocks() -> Iterator[pa.Table]:
        for batch in batches:
            yield pa.table({str(at): simplified(batch[at], f) for at, f in fields.items()})

    names = distinct_names([field.name for field in fields.values()])
    codes = {f.name for f in schema if pa.types.is_integer(f.type) or f.type == pa.string()}
    kinds = dict.fromkeys(categories & codes, "category")
    return Sheet(names, blocks(), kinds=kinds, strings=frozenset(names))
