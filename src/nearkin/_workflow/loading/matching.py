"""Pick rows by the values in their columns, as ``--where``, ``--same`` and ``--remove`` do."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._io.names import find_columns
from nearkin._model.table.exact import refuse_rounded
from nearkin._tables import Column, number_duplicates
from nearkin._tables.columns import UNSEEN
from nearkin._tables.reader import ColumnReader
from nearkin._tables.spelling.loose import closest, fold, shown
from nearkin._tables.spelling.spellings import Values
from nearkin._types import BoolArray, IntArray
from nearkin._workflow.loading.inputs import Columns, named_columns, table_of
from nearkin._workflow.loading.queries import QueryReader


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
    used = {column.name: column for column in reader.columns}
    order = reader.origin.names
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
        if column.kind != "date":
            _refuse_rounded(column.name, wanted)
        found = pc.is_in(values, wanted.cast(values.type))
    else:
        values = values.cast(pa.string())
        known = pc.unique(values).drop_null().to_pylist()
        key = fold(text)
        fits = [cell for cell in known if loosely and key in map(fold, [cell, *cell.split("|")])]
        found = pc.is_in(values, pa.array([text, *fits]))
    if not pc.any(found).as_py():
        # A removal is offered only another spelling of its value, and never a neighbouring ID.
        known = known if loosely else [cell for cell in known if fold(cell) == fold(text)]
        hint = "".join(f"; did you mean {shown(c)}?" for c in closest(text, known))
        raise ValueError(f'no row has {shown(text)} in column "{column.name}"{hint}')
    return np.asarray(found)


class Groups:
    """Numbers the rows that have the same values in some columns, as ``--same`` compares them.

    Values that differ among the rows are different groups. A query's value may be spelled in
    another way, as a category's may, if that fits only one of them.
    """

    def __init__(self, table: pa.Table) -> None:
        self._columns = [
            Column(
                name,
                "category",
                categories=pc.unique(_spelled(name, values)).drop_null().to_pylist(),
            )
            for name, values in named_columns(table)
        ]
        self._numbers: dict[tuple[float, ...], int] = {}
        self.of_rows = self.of(table)

    def of(self, table: pa.Table) -> IntArray:
        """Return the groups of some queries. Values that no row has make groups of their own."""
        pairs = zip(self._columns, table.columns, strict=True)
        codes = np.column_stack([column.codes(_spelled(column.name, v)) for column, v in pairs])
        codes = np.nan_to_num(codes, nan=UNSEEN - 1)
        kinds = number_duplicates(codes)
        distinct = codes[np.unique(kinds, return_index=True)[1]].tolist()
        numbers = [self._numbers.setdefault(tuple(row), len(self._numbers)) for row in distinct]
        return np.array(numbers)[kinds]


def _spelled(name: str, values: Values) -> Values:
    if pa.types.is_floating(values.type):
        _refuse_rounded(name, values)
    return values.cast(pa.string())


def _refuse_rounded(name: str, numbers: Values) -> None:
    """Long whole numbers have lost their last digits as floats, so that different ones match."""
    try:
        refuse_rounded(np.asarray(numbers), name)
    except ValueError:
        raise ValueError(
            f'column "{name}" was read as quantities, whose digits past the 15th are lost; to '
            "match such long numbers, read the training file with --id or --text for it"
        ) from None
