"""Decide what each column is, and read tables into cells."""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._tables import aside
from nearkin._tables.sources import (
    ARROW_REFUSALS,
    MICROSECONDS,
    Source,
    as_numbers,
    as_text,
    open_source,
    stored_kind,
)
from nearkin._types import Array, FloatArray, Matrix

#: The cell of a category that the training rows did not have.
UNSEEN = -1


@dataclass(frozen=True)
class Column:
    """A used column. Its `kind` is "number", "date" or "text"."""

    name: str
    kind: str
    #: Its position in the training table.
    place: int
    #: The sorted values of a text column.
    categories: list[str]


@dataclass(frozen=True)
class Schema:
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
        source = open_source(X)
        by_name = self.named and source.named
        if not by_name and len(source.names) != len(self.names):
            raise ValueError(
                f"X has {len(source.names)} features, but {owner} is expecting "
                f"{len(self.names)} features as input."
            )
        if self.is_matrix and source.matrix is not None:
            return _without_infinity(source.matrix, self.columns)
        if sp.issparse(X):
            source = open_source(X.toarray())
        places = self._find(source) if by_name else [column.place for column in self.columns]
        pairs = zip(self.columns, places, strict=True)
        return _stack([_cells(c, source.column(place)) for c, place in pairs], self.columns)

    def restore(self, cells: Matrix) -> Any:
        """Return cells in original units, in a form that `read` accepts."""
        if self.is_matrix:
            return cells
        used = {c.name: _original(c, cells[:, at]) for at, c in enumerate(self.columns)}
        if self.named:
            return pa.table(used)
        return pa.table({name: used.get(name, pa.nulls(len(cells))) for name in self.names})

    def _find(self, source: Source) -> list[int]:
        places = {name: place for place, name in enumerate(source.names)}
        missing = [column.name for column in self.columns if column.name not in places]
        if missing:
            raise ValueError(f"X lacks columns that the model was fitted on: {missing[:10]}.")
        return [places[column.name] for column in self.columns]


def fit_schema(X: Any, *, keep_all: bool = False) -> tuple[Schema, Matrix]:
    """Return the schema of a training table, and its cells.

    With `keep_all`, or when no column would be left, constant, ID and text columns are kept.
    """
    source = open_source(X)
    if source.matrix is not None:
        columns = [Column(name, "number", place, []) for place, name in enumerate(source.names)]
        schema = Schema(columns, {}, source.names, named=False, is_matrix=True)
        return schema, _without_infinity(source.matrix, columns)

    found, reasons = {}, {}
    for place, name in enumerate(source.names):
        values = source.column(place)
        if stored_kind(values) is None and values.null_count < len(values):
            reasons[name] = f"its type, {values.type}, has no distance"
            continue
        column, cells = found[name] = _interpret(name, place, values)
        if not keep_all and (reason := _reason(column, cells)):
            reasons[name] = reason
    if len(reasons) == len(source.names):
        reasons = _without_numbers(reasons, [column for column, _ in found.values()])
    used = [pair for name, pair in found.items() if name not in reasons]
    columns = [column for column, _ in used]
    schema = Schema(columns, reasons, source.names, source.named, is_matrix=False)
    return schema, _stack([cells for _, cells in used], columns)


def _without_numbers(reasons: dict[str, str], columns: list[Column]) -> dict[str, str]:
    """Take back the numbers: when they are all there is, 1, 2, 3... is no ID."""
    numbers = {c.name for c in columns if c.kind != "text" and reasons[c.name] != aside.EMPTY}
    if not numbers:
        listed = "; ".join(f'"{name}": {why}' for name, why in list(reasons.items())[:5])
        raise ValueError(
            f"No column can be used ({listed}). Add numbers or categories, or turn text into "
            "vectors first, for example with TfidfVectorizer."
        )
    return {name: why for name, why in reasons.items() if name not in numbers}


def _interpret(name: str, place: int, values: pa.Array) -> tuple[Column, FloatArray]:
    kind = stored_kind(values) or "number"
    if kind != "text":
        column = Column(name, kind, place, [])
        return column, _cells(column, values)
    distinct = as_text(values).unique().drop_null().sort()
    kind = _spelled_kind(distinct, len(values))
    column = Column(name, kind, place, distinct.to_pylist() if kind == "text" else [])
    return column, _cells(column, values)


def _spelled_kind(distinct: pa.Array, n_rows: int) -> str:
    """Tell dates and measurements that are stored as text from categories, such as postcodes."""
    for kind in ("number", "date"):
        try:
            numbers = as_numbers(distinct, kind)
        except ARROW_REFUSALS:
            continue
        if np.isinf(numbers).any() or not len(numbers):
            break
        many = len(numbers) > aside.MAX_DISTINCT_SHARE * n_rows
        return kind if kind == "date" or many or (numbers % 1 > 0).any() else "text"
    return "text"


def _reason(column: Column, cells: FloatArray) -> str | None:
    if column.kind == "text":
        n_present = np.count_nonzero(~np.isnan(cells))
        return aside.reason_for_text(column.name, column.categories, int(n_present), len(cells))
    _without_infinity(cells[:, None], [column])
    return aside.reason_for_numbers(column.name, cells, may_be_id=column.kind == "number")


def _cells(column: Column, values: pa.Array) -> FloatArray:
    try:
        if column.kind != "text":
            return as_numbers(values, column.kind)
        text = as_text(values)
    except ARROW_REFUSALS as error:
        raise ValueError(
            f'Column "{column.name}" cannot be read as the {column.kind} column that it was in '
            f"training: {error}"
        ) from None
    categories = pa.array(column.categories, text.type)
    codes = pc.index_in(text, categories)
    if codes.null_count > text.null_count:
        codes = pc.coalesce(codes, _loose_codes(text, categories))
    missing = text.is_null().to_numpy(zero_copy_only=False)
    return np.where(missing, np.nan, codes.fill_null(UNSEEN).to_numpy())


def _loose_codes(text: pa.Array, categories: pa.Array) -> pa.Array:
    """Match whatever the case, Unicode form or final full stop, where just one category fits."""
    coded = text.dictionary_encode()
    places: dict[str, int | None] = {}
    for place, key in enumerate(map(_loose, categories.to_pylist())):
        places[key] = None if key in places else place
    found = [places.get(_loose(value)) for value in coded.dictionary.to_pylist()]
    return pa.array(found, pa.int32()).take(coded.indices)


def _loose(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def _original(column: Column, cells: Array) -> pa.Array:
    missing = np.isnan(cells)
    if column.kind == "number":
        return pa.array(cells, mask=missing)
    whole = np.where(missing, 0, cells * MICROSECONDS if column.kind == "date" else cells)
    numbers = pa.array(whole.round().astype(np.int64), mask=missing)
    if column.kind == "date":
        return numbers.cast(pa.timestamp("us"))
    return pa.array(column.categories, pa.string()).take(numbers)


def _stack(cells: list[FloatArray], columns: list[Column]) -> FloatArray:
    return _without_infinity(np.column_stack(cells), columns)


def _without_infinity(cells: Matrix, columns: list[Column]) -> Matrix:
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
