"""A table's columns, each as it was given and as it was read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from nearkin._sampling import evenly_spaced
from nearkin._tables.arrow import as_tags, is_readable, simplified, vector_name
from nearkin._tables.columns import Column
from nearkin._tables.inference import read_first
from nearkin._tables.inputs import open_input
from nearkin._tables.reader import ColumnReader
from nearkin._tables.schema import cells_of, without_infinity
from nearkin._tables.spelling.loose import match_names
from nearkin._tables.spelling.spellings import Values, try_cast
from nearkin._types import FloatArray

#: Takes a sentence that the user should see.
type Note = Callable[[str], object]


class Series(NamedTuple):
    """One column."""

    column: Column
    #: Numbers, dates or strings, with null for a blank.
    values: Values
    given: Values

    @property
    def is_blank(self) -> bool:
        return self.values.null_count == len(self.values)

    def sample(self, n_rows: int) -> "Series":
        """Return at most so many rows, evenly spread."""
        rows = evenly_spaced(len(self.values), n_rows)
        return Series(self.column, self.values.take(rows), self.given.take(rows))

    def numbers(self) -> FloatArray:
        """Return numbers, or dates in seconds, with NaN for a blank."""
        cells = cells_of(self.column, self.values)
        return without_infinity(cells[:, None], [self.column])[:, 0]

    def whole_numbers(self) -> Values | None:
        """Return the numbers as integers, if they all are."""
        return try_cast(self.values, pa.int64())

    def strings(self) -> Values:
        """Return the cells as they are spelled: 007 keeps its zeros, and 7.0 is 7."""
        if not self.column.is_numeric:
            return self.values
        source = self.given
        if self.column.kind == "date":
            source = self.values.cast(pa.date32(), safe=False)
        elif pa.types.is_floating(source.type):
            source = self.whole_numbers() or source
        strings = pc.utf8_trim_whitespace(source.cast(pa.string()))
        if pc.any(pc.ends_with(strings, ".0")).as_py():
            strings = pc.replace_substring_regex(strings, r"\.0$", "")
        return pc.if_else(self.values.is_valid(), strings, None)


@dataclass(frozen=True)
class Table:
    """The columns that can be compared, by name. A vector has one for each element."""

    series: dict[str, Series]
    n_rows: int

    @property
    def columns(self) -> list[Column]:
        return [series.column for series in self.series.values()]

    def as_arrow(self) -> pa.Table:
        """Return the values as they were read."""
        schema = pa.schema([column.as_field() for column in self.columns])
        return pa.table([series.values for series in self.series.values()], schema=schema)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """The columns under each name that a user knows: a vector's elements are one."""
        groups: dict[str, list[str]] = {}
        for name in self.series:
            groups.setdefault(vector_name(name) or name, []).append(name)
        return groups


def read_table(
    X: Any, note: Note, *, written: pa.Table | None = None, like: Sequence[Column] = ()
) -> Table:
    """Read a data frame or an array, or a table from a file beside its `written` form."""
    table = open_input(X)
    table = table.with_vectors_split({*table.names} - {*table.described})
    given = {name: as_tags(table.column(at)) for at, name in enumerate(table.names)}
    described = dict(table.described)
    for known, at in zip(like, match_names([c.name for c in like], table.names), strict=True):
        if at is not None:
            described.setdefault(table.names[at], Column(table.names[at]).spelled_like(known))
    reader = ColumnReader(note)
    reader.survey([values for name, values in given.items() if name not in table.described])
    as_written = dict(zip(written.column_names, written.columns, strict=True)) if written else {}
    series = {}
    for name, values in given.items():
        if not is_readable(values.type):
            note(f'Not comparing "{name}": its type, {values.type}, has no distance.')
            continue
        column, read = read_first(reader, described.get(name, Column(name)), "", values, note)
        if name in as_written:
            values = as_tags(simplified(as_written[name]))
        series[name] = Series(column, read, values)
    return Table(series, table.n_rows)
