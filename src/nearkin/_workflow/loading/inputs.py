"""Small steps between the readers and the commands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin._io.names import distinct_names, find_columns, numbered_names
from nearkin._io.read import read_labels
from nearkin._io.records import Data, ReadOptions
from nearkin._io.tables import stand_ins
from nearkin._tables import Column
from nearkin._tables.arrow import vector_name
from nearkin._types import Array, IntArray
from nearkin._workflow.output.paths import Source
from nearkin._workflow.output.records import RawRows

type Columns = list[tuple[str, Any]]


def keeping_text(options: ReadOptions, *references: str) -> ReadOptions:
    """Return options that also keep these columns spelled as given."""
    return replace(options, text=(*options.text, *references))


def guess_sentences(data: Data) -> list[str]:
    """Return what the reader guessed, if anything."""
    return [data.guessed()] if data.guesses else []


def rows_of(data: Data) -> RawRows:
    """Return a table or a two-dimensional array."""
    values = data.values
    return values[:, None] if isinstance(values, np.ndarray) and values.ndim == 1 else values


def without_columns(table: pa.Table, references: Sequence[str]) -> pa.Table:
    """Return the columns of a table that rows are to be compared by."""
    rest = table.drop_columns(find_columns(references, table.column_names))
    if not rest.num_columns:
        raise ValueError("no column is left to compare rows by; if one should be, pass --separator")
    return rest


def keeping_columns(rows: RawRows, references: Sequence[str]) -> RawRows:
    """Mark some columns of a table as never to be set aside. An array keeps all of its own."""
    if not isinstance(rows, pa.Table):
        return rows
    return _described(
        rows, {n: {"keep": True} for n in find_columns(references, rows.column_names)}
    )


def with_stand_ins(table: pa.Table, missing: Sequence[str]) -> pa.Table:
    """Mark the columns of a table that was an array with their values of ``--missing``."""
    words = stand_ins(missing, table.column_names, strict=True)
    return _described(table, {name: {"missing": each} for name, each in words.items() if each})


def _described(table: pa.Table, changes: dict[str, dict[str, Any]]) -> pa.Table:
    def changed(field: pa.Field) -> pa.Field:
        column = Column.from_field(field) or Column(field.name, "number")
        return replace(column, **changes[field.name]).as_field()

    fields = [changed(field) if field.name in changes else field for field in table.schema]
    return pa.table(table.columns, schema=pa.schema(fields))


def chosen_columns(rows: RawRows, references: Sequence[str]) -> pa.Table | None:
    """Return the columns that the user named, if any."""
    return rows.select(find_columns(references, rows.column_names)) if references else None


def take(rows: RawRows, positions: IntArray) -> RawRows:
    """Return some rows of a table or an array."""
    return rows.take(positions) if isinstance(rows, pa.Table) else rows[positions]


def as_table(rows: RawRows, names: Sequence[str] | None = None) -> pa.Table:
    """Return an array as a table of numbers, and a table as it is."""
    if isinstance(rows, pa.Table):
        return rows
    columns = np.asarray(rows, np.float64).T
    return pa.table(
        [pa.array(column, mask=np.isnan(column)) for column in columns],
        names=list(names or numbered_names(len(columns))),
    )


def as_array(table: pa.Table) -> Array:
    """Return a table of numbers as an array, with NaN for missing values."""
    return np.column_stack([column.to_numpy() for column in table.columns])


def table_of(columns: Columns) -> pa.Table:
    """Return a table in which a name that repeats an earlier one gets a suffix."""
    names, values = zip(*columns, strict=True)
    return pa.table(list(values), names=distinct_names(names))


def named_columns(table: pa.Table) -> Columns:
    """Return a table's columns with their names."""
    return list(zip(table.column_names, table.columns, strict=True))


def readable(rows: RawRows) -> Columns:
    """Return a table's columns. Those of vectors and images would tell the reader nothing."""
    columns = named_columns(rows) if isinstance(rows, pa.Table) else []
    return [(name, values) for name, values in columns if not vector_name(name)]


def read_answers(data: Data, labels: Source | None) -> pa.Table | None:
    """Return the answers that are not among the columns: a labels file, or subfolder names."""
    answers = data.labels if labels is None else read_labels(labels, len(data.values))
    return None if answers is None else pa.table({"label": pa.array(answers, pa.string())})
