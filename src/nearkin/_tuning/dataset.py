"""What `fit` was given."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin._model import Ids, Targets
from nearkin._tables import Schema, fit_schema
from nearkin._tuning.clues import Clue
from nearkin._tuning.samples import Sample
from nearkin._tuning.targets import spreads_of
from nearkin._types import FloatArray, IntArray, Matrix

#: Why a column is set aside.
SUBJECT = "it identifies subjects"


class Dataset(NamedTuple):
    """Training rows that have been checked."""

    schema: Schema
    cells: Matrix
    targets: Targets
    groups: Any
    sample_weights: FloatArray | None
    #: The table itself, for the IDs that the cells lack; and clues from outside it.
    X: Any = None
    more_clues: tuple[Clue, ...] = ()
    ids: Ids | None = None

    def sample(self, groups: IntArray) -> Sample:
        weights, spreads = self.sample_weights, spreads_of(self.targets)
        columns = self.schema.columns
        return Sample(self.cells, columns, self.targets, groups, weights, weights, spreads)

    def clues(self) -> list[Clue]:
        """Return the used columns and the IDs. A bare matrix has neither names nor dates."""
        if self.schema.is_matrix:
            return list(self.more_clues)
        ids = self.schema.identifiers(self.X)
        return [*self.more_clues, *clues_of(pa.table(ids)), *_clues(self.schema, self.cells)]

    def can_spare(self, name: str) -> bool:
        """Whether a column is left to learn from without this one."""
        return any(column.name != name for column in self.schema.columns)

    def without(self, name: str) -> "Dataset":
        kept = [at for at, column in enumerate(self.schema.columns) if column.name != name]
        if len(kept) == len(self.schema.columns):
            return self
        schema = replace(self.schema, columns=[self.schema.columns[at] for at in kept])
        return self._replace(schema=schema, cells=self.cells[:, kept])

    def without_subject(self, name: str | None) -> "Dataset":
        """Set a column aside as the subjects' identifier, unless the user asked for it."""
        kept = (column.name for column in self.schema.columns if column.keep)
        if name not in self.schema.names or name in kept:
            return self
        rest = self.without(name)
        reasons = rest.schema.set_aside | {name: SUBJECT}
        return rest._replace(schema=replace(rest.schema, set_aside=reasons))


def clues_of(table: pa.Table) -> list[Clue]:
    """Return the columns of a table as clues, but for any that cannot be read as one."""
    clues = []
    for name, values in zip(table.column_names, table.columns, strict=True):
        # IDs were kept as strings only for their spelling, so their kinds are guessed afresh.
        with suppress(ValueError):
            found = _clues(*fit_schema(pa.table({name: values}), keep_all=True))
            clues += found if len(found) == 1 else []  # A vector comes apart into many.
    return clues


def _clues(schema: Schema, cells: Matrix) -> list[Clue]:
    numbers = np.asarray(cells)
    return [
        Clue(column.name, column.kind, numbers[:, at]) for at, column in enumerate(schema.columns)
    ]
