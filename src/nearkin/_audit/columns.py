"""The columns that may show how rows are related, whether or not a model learns from them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin._tables import Schema, fit_schema
from nearkin._tuning.dataset import Dataset
from nearkin._types import Array, FloatArray, IntArray, Matrix


@dataclass(frozen=True, eq=False)
class AuditedColumn:
    """A column as numbers, with NaN for missing. Categories are numbered, and dates are seconds."""

    name: str
    #: As a `Column`'s.
    kind: str
    values: FloatArray
    #: Whether the user said that it names the rows.
    declared_id: bool = False

    @cached_property
    def n_distinct(self) -> int:
        return len(np.unique(self.values[~np.isnan(self.values)]))

    def groups(self) -> IntArray:
        """Number the values in order. Each missing one is a group of its own."""
        return np.unique(self.values, return_inverse=True, equal_nan=False)[1]


def audited_columns(data: Dataset) -> list[AuditedColumn]:
    """Return the used columns and the IDs. A bare matrix has neither names nor dates."""
    if data.schema.is_matrix:
        return []
    ids = data.schema.identifiers(data.X)
    return [*audited_table(pa.table(ids)), *_audited(data.schema, data.cells)]


def audited_table(table: pa.Table) -> list[AuditedColumn]:
    """Return the columns of a table as numbers, but for any that cannot be read as one."""
    columns = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        # IDs were kept as strings only for their spelling, so their kinds are guessed afresh.
        with suppress(ValueError):
            found = _audited(*fit_schema(pa.table({name: values}), keep_all=True))
            columns += found if len(found) == 1 else []  # A vector comes apart into many.
    return columns


def _audited(schema: Schema, cells: Matrix) -> list[AuditedColumn]:
    numbers = np.asarray(cells)
    return [
        AuditedColumn(column.name, column.kind, numbers[:, at])
        for at, column in enumerate(schema.columns)
    ]


def unexplained_share(targets: Array, classify: bool, pairs: Any = slice(None)) -> float:
    """Return the share of a target's variation that remains between rows that are next in line.

    With the rows sorted by a column, that is what the column cannot explain: 0 if it gives the
    target, and about 1 if it says nothing. This is the idea of Chatterjee's correlation.
    `pairs` picks the rows that are compared with their next.
    """
    if classify:
        by_chance = 1 - np.square(np.bincount(targets) / len(targets)).sum()
        return (
            float(np.mean((targets[1:] != targets[:-1])[pairs]) / by_chance) if by_chance else 1.0
        )
    by_chance = 2 * targets.var()
    return float(np.mean(np.diff(targets)[pairs] ** 2) / by_chance) if by_chance else 1.0
