"""Which of a segment's rows one searcher has, and under what numbers.

Searchers made from one another share their segments, and so their indexes. Each has its own parts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearkin._kernels.collectors.order import merge
from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import storage
from nearkin._search.filters import NO_NUMBERS
from nearkin._search.results import no_neighbours
from nearkin._search.segment import Segment
from nearkin._search.threads import spans
from nearkin._search.tombstones import BLOCK, NO_TOMBSTONES, Tombstones
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

#: A segment is copied without its removed rows once they are this share of it. A larger share
#: copies less often, and searches more dead rows.
_MOST_REMOVED = 0.25
#: A segment joins the next unless it has this many times its rows. A larger factor leaves fewer
#: segments to search, and copies each row more often.
_SIZE_RATIO = 2
#: So does a segment of fewer numbers than this, which is sooner copied than searched apart.
_SMALL_VALUES = 2**13
#: Neighbours given their numbers at a time, which bounds the memory that it takes.
_RENUMBERED = 2**20


@dataclass(eq=False)
class Part:
    segment: Segment
    #: The number of its first live row. The others follow in order, unless it has ``numbers``.
    first: int = 0
    removed: Tombstones = NO_TOMBSTONES
    #: Each row's number, in a part gathered from rows that are not consecutive.
    numbers: IntArray = field(default_factory=lambda: NO_NUMBERS)
    #: What ``subsets`` remembers of the last selective filter.
    last_subset: Any = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.segment) - self.removed.n_removed

    def values(self) -> Matrix:
        values = self.segment.values
        return values[self.removed.live(len(self.segment))] if self.removed.n_removed else values

    def take(self, ranks: IntArray) -> Matrix:
        """Return some rows by their rank: their place among the part's live rows."""
        return storage.take(self.segment.held, self.removed.rows_at(ranks))

    def select(self, per_row: Array) -> Array:
        """Return this part's entries of an array that has one for each of the searcher's rows."""
        return per_row[self.numbers] if len(self.numbers) else per_row[self.first :][: len(self)]

    def gather(self, ranks: IntArray) -> "Part":
        """Return a part with a copy of just these rows, under the same numbers."""
        numbers = self.numbers[ranks] if len(self.numbers) else self.first + ranks
        return Part(self.segment.like(self.take(ranks)), numbers=storage.for_kernels(numbers))

    def without(self, ranks: IntArray) -> "Part":
        removed = self.removed.adding(self.removed.rows_at(ranks), len(self.segment))
        part = replace(self, removed=removed)
        is_hollow = removed.n_removed > _MOST_REMOVED * len(self.segment)
        return joined([part]) if is_hollow and not self.segment.is_mapped else part

    def blocks(self) -> Iterator["Part"]:
        """Yield the part itself; or, if no index of it can be kept, a bounded piece at a time."""
        size = self.segment.block_rows()
        if size is None:
            yield self
            return
        first = self.first
        for run in spans(len(self.segment), max(1, size // BLOCK) * BLOCK):
            block = Part(self.segment.like(self.segment.values[run]), first, self.removed.run(run))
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
        if len(self.numbers):
            np.copyto(rows, self.numbers[rows], where=rows >= 0)
        elif self.first or self.removed.n_removed:
            np.copyto(rows, self.removed.ranks_of(rows) + self.first, where=rows >= 0)

    def nearest(
        self,
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        found = self.segment.nearest(queries, k, limits, self.row_filter(where), n_jobs)
        self.renumber(found.rows)
        return found

    def within(
        self,
        queries: Matrix,
        radii: FloatArray,
        where: RowFilter,
        n_jobs: int | None,
        distances: bool,
    ) -> Neighbourhoods:
        found = self.segment.within(queries, radii, self.row_filter(where), n_jobs, distances)
        for run in spans(len(found.rows), _RENUMBERED):
            self.renumber(found.rows[run])
        return found


def nearest_in_parts(
    parts: Iterable[Part],
    search: Callable[[Part, FloatArray | None], Neighbours],
    k: int,
    best: Neighbours | None = None,
) -> Neighbours:
    """Merge ``search(part, limits)`` over parts. Each need look no farther than the k-th so far."""
    for part in parts:
        found = search(part, None if best is None else best.distances[:, -1].copy())
        if best is None and found.rows.shape[1] == k:
            best = found
        else:
            best = best or no_neighbours(len(found.rows), k)
            merge(found, best)
    assert best is not None
    return best


def joined(parts: Sequence[Part]) -> Part:
    """Return one part that has the live rows of consecutive parts, and no removed ones."""
    if len(parts) == 1 and not parts[0].removed.n_removed:
        return parts[0]
    values = storage.concatenate([part.values() for part in parts])
    return Part(parts[0].segment.like(values), parts[0].first)


def appended(parts: Sequence[Part], values: Matrix) -> list[Part]:
    """Add rows as a new part. As in a binary counter, each row is copied only log(rows) times."""
    last = parts[-1]
    kept, joining = list(parts), [Part(last.segment.like(values), last.first + len(last))]
    while kept and (
        len(kept[-1]) < _SIZE_RATIO * sum(map(len, joining))
        or kept[-1].segment.n_values < _SMALL_VALUES
    ):
        joining.insert(0, kept.pop())
    return [*kept, joined(joining)]


def shrunk(parts: Sequence[Part], numbers: IntArray) -> list[Part]:
    """Remove the rows with these sorted numbers. Later rows move up."""
    kept, first = [], 0
    for part in parts:
        start, stop = np.searchsorted(numbers, (part.first, part.first + len(part)))
        if stop - start < len(part):
            part = part.without(numbers[start:stop] - part.first) if start < stop else part
            kept.append(part if part.first == first else replace(part, first=first))
            first += len(part)
    return kept
