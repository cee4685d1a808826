"""Parquet files, and folders of them."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from nearkin._io.limits import check_expansion
from nearkin._io.names import distinct_names
from nearkin._io.records import BLOCK_CELLS, Sheet
from nearkin._tables.arrow import simplified

#: Spark's timestamps would be read as nanoseconds, which wrap around after the year 2262.
_OPTIONS = {"coerce_int96_timestamp_unit": "us"}


def parquet_sheet(file: BinaryIO) -> Sheet:
    """Return a Parquet file's columns."""
    from pyarrow.parquet import ParquetFile

    parquet = ParquetFile(file, buffer_size=1 << 16, pre_buffer=False, **_OPTIONS)
    n_rows = _block_rows(parquet.metadata, file.seek(0, io.SEEK_END))
    return typed_sheet(parquet.schema_arrow, parquet.iter_batches(n_rows))


def parquet_folder_sheet(folder: Path, files: list[Path]) -> Sheet:
    """Return the rows of a folder's files. Subfolders such as ``year=2024`` add a column."""
    from pyarrow import dataset

    rows = dataset.dataset(
        [str(folder / file) for file in files],
        format=dataset.ParquetFileFormat(**_OPTIONS),
        partitioning="hive",
        partition_base_dir=str(folder),
    )
    parts = list(rows.get_fragments())
    n_rows = min(_block_rows(part.metadata, Path(part.path).stat().st_size) for part in parts)
    schemas = [rows.schema, *(part.physical_schema for part in parts)]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    batches = (part.to_batches(schema, batch_size=n_rows, batch_readahead=1) for part in parts)
    return typed_sheet(schema, chain.from_iterable(batches))


def _block_rows(metadata: Any, size: int) -> int:
    """Return how many rows to read at once, after checking that the file unpacks to few enough."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    # A cell takes at least two bytes as text.
    check_expansion(sum(max(2 * c.num_values, c.total_uncompressed_size) for c in chunks), size)
    return max(1, BLOCK_CELLS * metadata.num_rows // (sum(c.num_values for c in chunks) or 1))


def typed_sheet(schema: pa.Schema, batches: Iterable[Any]) -> Sheet:
    """Return the columns of Arrow tables or batches, less pandas' unnamed index."""
    fields = {at: f for at, f in enumerate(schema) if not f.name.startswith("__index_level_")}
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
    numbers = {field.name for field in fields.values() if pa.types.is_integer(field.type)}
    kinds = dict.fromkeys(categories & numbers, "category")
    return Sheet(names, blocks(), kinds=kinds, strings=frozenset(names))
