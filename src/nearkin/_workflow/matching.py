"""Pick rows by the values in their columns, as ``--where``, ``--same`` and ``--remove`` do."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.names import find_columns
from nearkin._tables import Column
from nearkin._tables.loose import closest, fold, shown
from nearkin._tables.reader import ColumnReader
from nearkin._tables.spellings import Values
from nearkin._types import Array, BoolArray
from nearkin._workflow.inputs import Columns, named_columns, table_of
from nearkin._workflow.queries import QueryReader


def columns_meant(references: Sequence[str], columns: Columns, order: Sequence[str]) -> pa.Table:
    """Return some of the `columns`. A position counts among the file's, which are `order`."""
    table = table_of(columns[1:] + columns[:1])  # Ours, "row", gives way to a user's of that name.
    names = [
        name
        for each in references
        for name in (
            [each] if each in table.column_names or not order else find_columns([each], order)
        )
    ]
    return table.select(find_columns(names, table.column_names))


def matching_rows(
    columns: Columns, conditions: Sequence[str], reader: QueryReader, *, loosely: bool
) -> BoolArray:
    """Return the rows that meet the conditions COL=VALUE: one of those on each column named.

    `loosely` lets text differ in case and spacing, or be one of a cell's tags, as in a|b|c.
    """
    by_column: dict[str, BoolArray] = {}
    used, order = {column.name: column for column in reader.columns}, reader.origin.names
    for condition in conditions:
        reference, equals, value = condition.partition("=")
        if not equals:
            raise ValueError(f"{shown(condition)} is not of the form COL=VALUE")
        (name, values), *others = named_columns(columns_meant([reference.strip()], columns, order))
        if others:
            raise ValueError(f"{shown(reference)} names several columns; give one")
        found = _equal(used.get(name, Column(name, "number")), values, value.strip(), loosely)
        by_column[name] = by_column.get(name, False) | found
    rows = np.logical_and.reduce(list(by_column.values()))
    if not rows.any():
        raise ValueError(f"no row has all of {', '.join(conditions)}")
    return rows


def _equal(column: Column, values: Values, text: str, loosely: bool) -> BoolArray:
    """Return the cells that hold a value; for an empty one, the missing cells."""
    known: list[str] = []
    if not text:
        found = values.is_null()
    elif pa.types.is_floating(values.type) or column.kind == "date":
        wanted = ColumnReader(lambda _: None).read(column, pa.chunked_array([[text]]))[1]
        found = pc.is_in(values, wanted.cast(values.type))
    else:
        values = values.cast(pa.string())
        known, key = pc.unique(values).drop_null().to_pylist(), fold(text)
        fits = [cell for cell in known if loosely and key in map(fold, [cell, *cell.split("|")])]
        found = pc.is_in(values, pa.array([text, *fits]))
    if not pc.any(found).as_py():
        hint = "".join(f"; did you mean {shown(c)}?" for c in closest(text, known))
        raise ValueError(f'no row has {shown(text)} in column "{column.name}"{hint}')
    return np.asarray(found)


def group_keys(table: pa.Table) -> Array:
    """Return a string for each row, which is the same where all its values are."""
    keys = np.full(len(table), "", object)
    for column in table.columns:
        distinct = pc.unique(strings := column.cast(pa.string()).fill_null(""))
        folded = np.array([fold(text) + "\n" for text in distinct.to_pylist()], object)
        keys += folded[np.asarray(pc.index_in(strings, distinct))]
    return keys
