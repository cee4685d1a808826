"""Training rows with all that is known about them."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from nearkin._model import Numbers, Targets
from nearkin._tables import Column
from nearkin._tuning.targets import signal, spreads_of
from nearkin._types import Array, FloatArray, IntArray, Matrix

# Leaving a row's own group out is much like leaving out one row, until groups reach this size,
# averaged over the rows. Larger ones are held out in folds.
MAX_SMALL_GROUP = 32


@dataclass(frozen=True)
class Sample:
    """Rows to learn from."""

    cells: Matrix
    columns: list[Column]
    targets: Targets
    #: Rows that share a number must not predict each other.
    groups: IntArray
    #: How much each row counts in a score, and in a vote, which class weights also affect.
    weights: FloatArray | None
    vote_weights: FloatArray | None
    #: A typical deviation of each numeric output, in the whole table.
    spreads: FloatArray

    def __len__(self) -> int:
        return len(self.groups)

    def take(self, rows: IntArray) -> "Sample":
        weights = pick(self.weights, rows), pick(self.vote_weights, rows)
        targets = self.targets.take(rows)
        groups = self.groups[rows]
        return Sample(self.cells[rows], self.columns, targets, groups, *weights, self.spreads)

    def without(self, names: Collection[str]) -> "Sample":
        """Return the same rows, less some columns."""
        kept = [at for at, column in enumerate(self.columns) if column.name not in names]
        return replace(self, cells=self.cells[:, kept], columns=[self.columns[at] for at in kept])

    def on_log_scale(self) -> "Sample":
        """Return the same rows with the logarithms of their targets, if all have one."""
        if not (self.targets.values > 0).all():
            return self
        logs = Numbers(np.log(self.targets.values))
        return replace(self, targets=logs, spreads=spreads_of(logs))

    def signal(self) -> FloatArray:
        return signal(self.targets, self.spreads)

    def weighted(self, weights: FloatArray | None, vote_weights: FloatArray | None) -> "Sample":
        return replace(self, weights=weights, vote_weights=vote_weights)

    def grouped(self, groups: IntArray) -> "Sample":
        return replace(self, groups=groups)


def pick(values: Array | None, rows: IntArray | slice) -> Array | None:
    """Index an array that may be None."""
    return None if values is None else values[rows]


def groups_are_small(groups: IntArray) -> bool:
    """Whether each row can be predicted from all rows outside its own group."""
    return bool(np.bincount(groups)[groups].mean() <= MAX_SMALL_GROUP)


def count_outsiders(groups: IntArray) -> int:
    """Return how many rows lie outside the largest group."""
    return len(groups) - int(np.bincount(groups).max())
