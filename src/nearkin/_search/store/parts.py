"""Runs of rows, and which of them one searcher has under what numbers.

Searchers made from one another share their segments, and so their indexes. Each has its own parts.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search.filters import NO_NUMBERS
from nearkin._search.store import arrays
from nearkin._search.store.tombstones import BLOCK, NO_TOMBSTONES, Tombstones
from nearkin._search.threads import spans
from nearkin._types import Array, IntArray, Matrix

#: A segment is copied without its removed rows once they are this share of it. A larger share
#: copies less often, and searches more dead rows.
_MOST_REMOVED = 0.25
#: Neighbours given their numbers at a time, which bounds the memory that it takes.
_RENUMBERED = 2**20


class Segment:
    """Some training rows, which an index knows by their places here."""

    def __init__(self, values: Matrix) -> None:
        self.values = values
        self.is_sparse = sp.issparse(values)
        self.is_mapped = arrays.is_mapped(values)

    def __len__(self) -> int:
        return self.values.shape[0]


@dataclass(frozen=True, eq=False)
class Part:
    segment: Segment
    #: The number of its first live row. The others follow in order, unless it has ``numbers``.
    first: int = 0
    removed: Tombstones = NO_TOMBSTONES
    #: Each row's number, in a part gathered from rows that are not consecutive.
    numbers: IntArray = field(default_factory=lambda: NO_NUMBERS)

    def __len__(self) -> int:
        return len(self.segment) - self.removed.n_removed

    def values(self) -> Matrix:
        values = self.segment.values
        return values[self.removed.live(len(self.segment))] if self.removed.n_removed else values

    def take(self, ranks: IntArray) -> Matrix:
        """Return some rows by their rank: their place among the part's live rows."""
        return arrays.take(self.segment.values, self.removed.rows_at(ranks))

    def select(self, per_row: Array) -> Array:
        """Return this part's entries of an array that has one for each of the searcher's rows."""
        return per_row[self.numbers] if len(self.numbers) else per_row[self.first :][: len(self)]

    def gather(self, ranks: IntArray) -> "Part":
        """Return a part with a copy of just these rows, under the same numbers."""
        numbers = self.numbers[ranks] if len(self.numbers) else self.first + ranks
        return Part(Segment(self.take(ranks)), numbers=arrays.for_kernels(numbers))

    def without(self, ranks: IntArray) -> "Part":
        removed = self.removed.adding(self.removed.rows_at(ranks), len(self.segment))
        part = replace(self, removed=removed)
        is_hollow = removed.n_removed > _MOST_REMOVED * len(self.segment)
        return joined([part]) if is_hollow and not self.segment.is_mapped else part

    def blocks(self, size: int) -> Iterator["Part"]:
        """Yield its rows as parts of at most about this size, which share its memory."""
        first = self.first
        for run in spans(len(self.segment), max(1, size // BLOCK) * BLOCK):
            block = Part(Segment(self.segment.values[run]), first, self.removed.run(run))
            first += len(block)
            if len(block):
                yield block

    def row_filter(self, where: RowFilter) -> RowFilter:
        """Tell a filter how this part numbers its rows, and which are removed."""
        if not (where.is_active or self.removed.n_removed):
            return where
        table = self.removed.table
        return where._replace(
            is_active=True, first=self.first, tombstones=table, numbers=self.numbers
        )

    def renumber(self, rows: IntArray) -> None:
        """Turn the segment's rows into the searcher's, in place. -1 stays."""
        if not (len(self.numbers) or self.first or self.removed.n_removed):
            return
        for run in spans(len(rows), 1 + _RENUMBERED // math.prod(rows.shape[1:])):
            some = rows[run]
            if len(self.numbers):
                numbers = self.numbers[some]
            else:
                numbers = self.removed.ranks_of(some) + self.first
            np.copyto(some, numbers, where=some >= 0)


def joined(parts: Sequence[Part]) -> Part:
    """Return one part that has the live rows of consecutive parts, and no removed ones."""
    if len(parts) == 1 and not parts[0].removed.n_removed:
        return parts[0]
    values = arrays.concatenate([part.values() for part in parts])
    return Part(Segment(values), parts[0].first)
