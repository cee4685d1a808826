"""Decide which columns of a training table are used, and as what."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from nearkin._tables import aside
from nearkin._tables.arrow import as_tags, is_readable, vector_name
from nearkin._tables.cells import TextCells
from nearkin._tables.columns import KINDS, Column, unnamed
from nearkin._tables.inputs import Input, open_input
from nearkin._tables.reader import ColumnReader, Reading
from nearkin._tables.schema import Schema, cells_of, warn_of, without_infinity
from nearkin._tables.spelling.spellings import Values
from nearkin._types import Matrix

#: What a user may say of a column: its kind, or just whether to use it.
CHOICES = (*KINDS, "keep", "ignore")


def fit_schema(
    X: Any,
    kinds: Mapping[Any, str] | None = None,
    *,
    keep_all: bool = False,
    warn: bool = False,
) -> tuple[Schema, Matrix]:
    """Return the schema of a training table, and its cells.

    Parameters
    ----------
    kinds : one of `CHOICES` for some columns, by name or, if they have none, by position
    keep_all : whether to use every column, with all strings as categories
    warn : whether to warn of the columns that are set aside, and of doubtful values
    """
    table = open_input(X)
    if table.matrix is not None and not kinds:
        columns = [Column(name, "number", place) for place, name in enumerate(table.names)]
        schema = Schema(columns, {}, table.names, named=False, is_matrix=True)
        return schema, without_infinity(table.matrix, columns)
    table = open_input(X.toarray()) if sp.issparse(X) else table
    choices = _choices(kinds or {}, table)
    table = table.with_vectors_split({*table.names} - {*table.described, *choices})
    note: Callable[[str], object] = warn_of if warn else str
    reader = ColumnReader(note)
    found = {}
    reasons = {}
    wanted = [(at, name) for at, name in enumerate(table.names) if choices.get(name) != "ignore"]
    given = {name: as_tags(table.column(at)) for at, name in wanted}
    reader.survey([values for name, values in given.items() if name not in table.described])
    for place, name in enumerate(table.names):
        choice = choices.get(name, "")
        if choice == "ignore":
            reasons[name] = aside.IGNORED
        elif not is_readable((values := given.pop(name)).type):
            reasons[name] = f"its type, {values.type}, has no distance"
        else:
            column = replace(table.described.get(name, Column(name)), place=place)
            column, values = read_first(reader, column, choice, values, note)
            guess_text = not keep_all and choice != "category"
            found[name] = _fit_column(column, values, guess_text)
            if not (keep_all or column.keep) and (reason := _reason(*found[name])):
                reasons[name] = reason
    if len(reasons) == len(table.names):
        _take_back(reasons, found)
    if warn and (surprises := [n for n, why in reasons.items() if why != aside.IGNORED]):
        way_back = f'To use one, pass column_kinds={{"{surprises[0]}": "keep"}}.'
        warn_of(f"Not using {_listed(reasons, surprises)}. {way_back}")
    used = [reading for name, reading in found.items() if name not in reasons]
    columns = [column for column, _ in used]
    cells = without_infinity(np.column_stack([cells_of(*reading) for reading in used]), columns)
    texts = {at: np.asarray(values) for at, (c, values) in enumerate(used) if c.kind == "text"}
    schema = Schema(columns, reasons, table.names, table.named, is_matrix=False)
    return schema, TextCells(cells, texts) if texts else cells


def _choices(kinds: Mapping[Any, str], table: Input) -> dict[str, str]:
    if not isinstance(kinds, Mapping) or not all(kind in CHOICES for kind in kinds.values()):
        raise ValueError(f"column_kinds must map columns to one of {CHOICES}; got {kinds!r}.")
    names = [str(key) if str(key) in table.names or table.named else unnamed(key) for key in kinds]
    unknown = [key for key, name in zip(kinds, names, strict=True) if name not in table.names]
    if unknown:
        raise ValueError(f"column_kinds names columns that X lacks: {unknown}.")
    return dict(zip(names, kinds.values(), strict=True))


def read_first(
    reader: ColumnReader, column: Column, choice: str, values: Values, note: Any
) -> Reading:
    """Read a training column as the user's `choice`, or as it was declared, or by guessing."""
    column = replace(column, keep=column.keep or bool(choice))
    if column.kind and values.type == column.arrow_type and choice in ("", "keep", column.kind):
        return column, values
    column = replace(column, kind=choice if choice in KINDS else "")
    try:
        return reader.read(column, values, are_strings=True)
    except ValueError as doubt:
        if column.kind or values.type != pa.string():
            raise
        note(f"Read as strings: {doubt}.")
        return reader.read(replace(column, kind="category"), values)


def _fit_column(column: Column, values: Values, guess_text: bool) -> Reading:
    """Complete a column with what its training values show."""
    column = replace(column, missing_share=values.null_count / len(values))
    if column.is_numeric:
        return column, values
    distinct = pc.unique(values).drop_null().sort().to_pylist()
    n_present = len(values) - values.null_count
    if column.kind == "text" or (guess_text and aside.is_text(distinct, n_present)):
        return replace(column, kind="text", terms=aside.terms_of(distinct)), values
    return replace(column, categories=distinct), values


def _reason(column: Column, values: Values) -> str | None:
    if column.kind == "text":
        return None
    if column.kind == "category":
        n_present = len(values) - values.null_count
        return aside.reason_for_strings(column.categories, n_present, len(values))
    cells = without_infinity(cells_of(column, values)[:, None], [column])[:, 0]
    may_be_id = column.kind == "number" and not column.unit and not vector_name(column.name)
    return aside.reason_for_numbers(column.name, cells, may_be_id=may_be_id)


def _take_back(reasons: dict[str, str], found: dict[str, Reading]) -> None:
    """When nothing else is left, 1, 2, 3... is no ID. Failing that, names are compared as text."""
    numbers = [n for n, (c, _) in found.items() if c.is_numeric and reasons[n] != aside.EMPTY]
    names = [] if numbers else [name for name in found if reasons[name] == aside.IDENTIFIER]
    if not numbers + names:
        raise ValueError(f"No column can be used: {_listed(reasons, list(reasons))}.")
    for name in names:
        column, values = found[name]
        found[name] = replace(column, kind="text", terms="letters", categories=[]), values
    for name in numbers + names:
        del reasons[name]


def _listed(reasons: dict[str, str], names: list[str]) -> str:
    """Name every column, with each reason once."""
    by_reason: dict[str, list[str]] = {}
    for name in names:
        by_reason.setdefault(reasons[name], []).append(f'"{name}"')
    return ", ".join(f"{', '.join(some)} ({reason})" for reason, some in by_reason.items())
