"""What `fit` was given."""

from dataclasses import replace
from typing import Any, NamedTuple

from nearkin._model import Ids, Targets
from nearkin._tables import Schema
from nearkin._tables.aside import SUBJECT
from nearkin._tuning.samples import Sample
from nearkin._tuning.targets import spreads_of
from nearkin._types import FloatArray, IntArray, Matrix


class Dataset(NamedTuple):
    """Training rows that have been checked."""

    schema: Schema
    cells: Matrix
    targets: Targets
    groups: Any
    sample_weights: FloatArray | None
    #: The table itself, for the IDs that the cells lack.
    X: Any = None
    ids: Ids | None = None

    def sample(self, groups: IntArray) -> Sample:
        weights = self.sample_weights
        spreads = spreads_of(self.targets)
        columns = self.schema.columns
        return Sample(self.cells, columns, self.targets, groups, weights, weights, spreads)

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
