"""The columns of a training table, and how any later table is read into cells."""

import operator
import sys
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._tables import aside
from nearkin._tables.arrow import vector_name
from nearkin._tables.cells import TextCells, text_hashes
from nearkin._tables.columns import Column, TableWarning
from nearkin._tables.inputs import Input, open_input
from nearkin._tables.reader import ColumnReader
from nearkin._tables.spelling.dates import DATE
from nearkin._tables.spelling.loose import match_names
from nearkin._tables.spelling.spellings import Values
from nearkin._types import FloatArray, Matrix, PicklesFields

MICROSECONDS = 1e6
_PLAIN_NUMBERS = {float, int, bool, *(np.dtype(code).type for code in "?bhilqBHILQefd")}


@dataclass(frozen=True)
class Schema(PicklesFields):
    """The columns of a training table."""

    columns: list[Column]
    #: The reason for each column that is not used.
    set_aside: dict[str, str]
    #: Every column, used or not, in order.
    names: list[str]
    named: bool
    #: Whether the table was a numeric array or sparse matrix, which serves as its own cells.
    is_matrix: bool

    def read(self, X: Any, owner: str = "the model") -> Matrix:
        """Return the cells of `X`, whose columns match by name if both have names."""
        table = open_input(X)
        if table.matrix is not None and self._takes_matrix_as_it_is:
            self._check_width(table, owner)
            return without_infinity(table.matrix, self.columns)
        table, places = self._find(open_input(X.toarray()) if sp.issparse(X) else table, owner)
        cells = np.empty((table.n_rows, len(self.columns)))
        texts = {}
        for at, (column, place) in enumerate(zip(self.columns, places, strict=True)):
            if table.lists and (plain := _plain_cells(column, table.lists[place])):
                cells[:, at] = plain
                continue
            values = _read_as_trained(column, table, place)
            if column.kind == "text":
                texts[at] = values = np.asarray(values)
            cells[:, at] = cells_of(column, values)
            if column.kind == "category" and (cells[:, at] < 0).any():
                warn_of(column.unseen_remark(values))
        if not np.isfinite(cells).all():
            without_infinity(cells, self.columns)
            for at in np.flatnonzero(np.isnan(cells).all(axis=0)).tolist():
                warn_of(self.columns[at].blank_remark(len(cells)))
        return TextCells(cells, texts) if texts else cells

    def with_categories_of(self, X: Any, owner: str = "the model") -> "Schema":
        """Return the schema that knows the categories of `X` too, after its own."""
        if not any(column.kind == "category" for column in self.columns):
            return self
        table, places = self._find(open_input(X.toarray() if sp.issparse(X) else X), owner)
        columns = list(self.columns)
        for at, (column, place) in enumerate(zip(self.columns, places, strict=True)):
            if column.kind == "category":
                new = column.unseen(_read_as_trained(column, table, place))
                columns[at] = replace(column, categories=column.categories + new) if new else column
        is_same = all(map(operator.is_, columns, self.columns))
        return self if is_same else replace(self, columns=columns)

    def restore(self, cells: Matrix) -> Any:
        """Return cells in original units, in a form that `read` and `fit_schema` accept."""
        if self.is_matrix:
            return cells
        used = {c.name: (c, _original(c, cells, at)) for at, c in enumerate(self.columns)}
        blank = pa.nulls(len(cells), pa.float64())
        names = used if self.named else self.names
        pairs = [used.get(name) or (Column(name, "number"), blank) for name in names]
        fields = [column.as_field() for column, _ in pairs]
        return pa.table([values for _, values in pairs], schema=pa.schema(fields))

    def identifiers(self, X: Any) -> dict[str, Values]:
        """Return the values of the training table's columns that were set aside as IDs."""
        wanted = [name for name, why in self.set_aside.items() if why == aside.IDENTIFIER]
        table = open_input(X) if wanted else None
        return {name: table.column(table.names.index(name)) for name in wanted if table}

    @cached_property
    def _takes_matrix_as_it_is(self) -> bool:
        return self.is_matrix and not any(column.missing for column in self.columns)

    def _find(self, table: Input, owner: str) -> tuple[Input, list[Any]]:
        """Return the table, with its vectors split if need be, and the place of each column."""
        if table.names != self.names:
            table = table.with_vectors_split(vectors) if (vectors := self._vectors) else table
            # Numbers as names identify columns too, but only if they are the same numbers.
            if (self.named and table.named) or set(table.names) == set(self.names):
                wanted = [column.name for column in self.columns]
                places = match_names(wanted, table.names)
                absent = [name for name, at in zip(wanted, places, strict=True) if at is None]
                if absent:
                    raise ValueError(
                        f"X lacks columns that the model was fitted on: {absent[:10]}."
                    )
                return table, places
            self._check_width(table, owner)
        return table, [column.place for column in self.columns]

    @cached_property
    def _vectors(self) -> set[str | None]:
        return set(map(vector_name, self.names)) - {None}

    def _check_width(self, table: Input, owner: str) -> None:
        if len(table.names) != len(self.names):
            raise ValueError(
                f"X has {len(table.names)} features, but {owner} is expecting "
                f"{len(self.names)} features as input."
            )


def warn_of(sentence: str | None) -> None:
    """Warn, if there is anything to say, in the name of the nearest caller outside nearkin."""
    if sentence:
        modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
        ours = ("nearkin.", "functools")  # A cached property is called through the second.
        depth = sum(1 for _ in takewhile(lambda name: name.startswith(ours), modules))
        warnings.warn(sentence, TableWarning, stacklevel=depth + 1)


def _plain_cells(column: Column, values: list[Any]) -> list[Any] | None:
    """Return the cells of a few values, if all are plain numbers or known categories."""
    types = set(map(type, values))
    if column.kind == "number":
        return values if types <= _PLAIN_NUMBERS and not column.missing else None
    if column.kind != "category" or not types <= {str, float, np.float64}:
        return None
    codes = [column.exact_codes.get(value) if value == value else value for value in values]
    return None if None in codes else codes


def _read_as_trained(column: Column, table: Input, place: int) -> Values:
    values = table.column(place)
    reader = ColumnReader(warn_of)
    written = table.described.get(table.names[place], Column(column.name))
    is_ready = values.type == column.arrow_type and (written.kind or column.kind == "number")
    is_alike = written.unit in ("", column.unit) and written.zone in ("", column.zone)
    if is_ready and is_alike and set(column.missing) <= set(written.missing):
        return values
    if written.zone not in ("", column.zone) and values.type == DATE:
        values = pc.assume_timezone(values, written.zone, ambiguous="earliest")
    values = reader.read(column, values)[1]
    if column.kind == "number" and written.unit not in ("", column.unit):
        return reader.in_own_unit(column, values, written.unit)[1]
    return values


def cells_of(column: Column, values: Values) -> FloatArray:
    """Return the cells of values that have been read. Dates become seconds since 1970."""
    if column.kind == "category":
        return column.codes(values)
    if column.kind == "text":
        return text_hashes(np.asarray(values))
    if column.kind == "date":
        return np.asarray(values.cast(pa.int64()).cast(pa.float64(), safe=False)) / MICROSECONDS
    return np.asarray(values)


def _original(column: Column, cells: Matrix, at: int) -> Values:
    if column.kind == "text":
        return pa.array(cells.texts[at], pa.string())
    numbers = cells[:, at]
    if column.kind == "number":
        return pa.array(numbers, pa.float64(), mask=np.isnan(numbers))
    if column.kind == "date":
        ticks = np.nan_to_num(numbers * MICROSECONDS).round().astype(np.int64)
        return pa.array(ticks, DATE, mask=np.isnan(numbers))
    codes = pa.array(np.nan_to_num(numbers).astype(np.int64), mask=~(numbers >= 0))
    return pa.array(column.categories, pa.string()).take(codes)


def without_infinity(cells: Matrix, columns: list[Column]) -> Matrix:
    if sp.issparse(cells):
        if not np.isfinite(cells.data).all():
            raise ValueError("Input X contains NaN or infinity, which a sparse matrix must not.")
    elif cells.dtype.kind == "f" and np.isinf(cells).any():
        row, place = np.argwhere(np.isinf(cells))[0]
        raise ValueError(
            f'Input X contains infinity in column "{columns[place].name}", row {row}: use NaN '
            "for a missing value."
        )
    return cells
