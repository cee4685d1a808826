"""A reference set in which identical rows vote once between them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from nearkin._model.references import Found, ReferenceSet, Search
from nearkin._model.sets.copies import Copies, Tallies
from nearkin._model.sets.merged_search import MergedSearch
from nearkin._model.table import cells as cell_tables
from nearkin._model.table.rows import Rows
from nearkin._search import Searcher
from nearkin._tables import number_duplicates
from nearkin._types import FloatArray, IntArray, Matrix

#: Outdated tallies are dropped once there are this many voters on record for each slot.
_MOST_VOTERS_PER_SLOT = 4


@dataclass(frozen=True, eq=False)
class MergedSet(ReferenceSet):
    """The searcher has one point for each set of identical rows.

    A set has a voter for each of its different targets. Each takes one of the k places, and they
    split one vote. While no two rows are identical, this is an ordinary reference set.
    """

    #: None unless the rows have `duplicates`. It is worked out from them if it is not given.
    copies: Copies | None = None

    def __post_init__(self) -> None:
        sets = self.rows.duplicates
        if sets is not None and self.copies is None:
            tallies = self.tally(self.rows, len(self.searcher), sets, np.arange(len(sets)))
            object.__setattr__(self, "copies", Copies.of(tallies))
            object.__setattr__(self, "n_voters", len(tallies.slots))
        super().__post_init__()

    def tally(self, rows: Rows, n_sets: int, sets: IntArray, slots: IntArray) -> Tallies:
        """Return the voters of some sets, given the set of the row in each of `slots`."""
        assert rows.targets is not None
        weights = rows.weights_at(slots)
        has_vote = self.has_vote(rows.targets, slots, None)
        return Tallies.of(n_sets, sets, slots, rows.targets.values[slots], weights, has_vote)

    def extended(self, more: Rows, points: Matrix) -> Self:
        n_sets = self.rows.n_slots if self.copies is None else len(self.copies.founders)
        sets = self._sets_of(more.cells, n_sets)
        numbers, firsts = np.unique(sets, return_index=True)
        n_known = int(numbers.searchsorted(n_sets))
        if self.copies is None and len(numbers) == len(sets) and not n_known:
            return super().extended(more, points)
        if self.copies is None:
            rows = replace(self.rows.compacted(), duplicates=np.arange(len(self.rows)))
            return replace(self, rows=rows).extended(more, points)

        places = numbers.searchsorted(sets)
        slots = self.rows.n_slots + np.arange(len(sets))
        if n_known:
            old_places, old_slots = self.rows.members(numbers[:n_known])
            places = np.concatenate([old_places, places])
            slots = np.concatenate([old_slots, slots])
        # Only now, so that the new rows inherit the index that `members` has brought up to date.
        rows = self.rows.extended(replace(more, duplicates=sets))
        searcher = self.searcher
        if n_known < len(numbers):
            searcher = searcher.extended(points[firsts[n_known:]])
        tallies = self.tally(rows, len(numbers), places, slots)
        n_voters = self.n_voters + len(tallies.slots) - self.copies.n_voters_of(numbers[:n_known])
        return self._with(searcher, rows, n_voters, self.copies.tallied(numbers, tallies))

    def _with(self, searcher: Searcher, rows: Rows, n_voters: int, copies: Copies) -> Self:
        if len(copies.tallies.slots) > _MOST_VOTERS_PER_SLOT * rows.n_slots:
            copies = copies.without_old_tallies()
        return type(self)(searcher, rows, self.class_weight, n_voters, copies)

    def _sets_of(self, cells: Matrix, n_sets: int) -> IntArray:
        """Return the set of each new row. New sets are numbered on from `n_sets`."""
        rows: Any = self.rows
        slots = known = rows.with_cells_like(cells)
        if not len(slots):
            return n_sets + number_duplicates(cells)
        if rows.duplicates is not None:
            known, firsts = np.unique(rows.duplicates[slots], return_index=True)
            slots = slots[firsts]
        # The rows of known sets differ from one another, so they get the first numbers.
        numbers = number_duplicates(cell_tables.extended(rows.cells[slots], cells))[len(slots) :]
        return np.append(known, n_sets + np.arange(len(numbers)))[numbers]

    def without(self, positions: IntArray) -> Self:
        if self.copies is None or self.rows.duplicates is None:
            return super().without(positions)
        slots = self.rows.slots(positions)
        sets = np.unique(self.rows.duplicates[slots])
        places, members = self.rows.members(sets)
        rows = self.rows.without(slots)
        remain = rows.removed.are_live(members)
        changed, places = np.unique(places[remain], return_inverse=True)

        searcher = self.searcher
        copies = self.copies
        n_voters = self.n_voters - copies.n_voters_of(sets)
        if len(changed):
            tallies = self.tally(rows, len(changed), places, members[remain])
            n_voters += len(tallies.slots)
            copies = copies.tallied(sets[changed], tallies)
        if len(changed) < len(sets):
            emptied = np.delete(sets, changed)
            searcher = searcher.without(copies.emptied.ranks_of(emptied))
            copies = copies.without(emptied)
        return self._with(searcher, rows, n_voters, copies)

    def compacted(self) -> Self:
        """The sets, and their points, are put in the order of their first remaining rows."""
        if self.copies is None or not self.rows.removed.n_removed:
            return super().compacted()
        order = self.copies.tallies.leads[self.copies.remaining()].argsort(kind="stable")
        searcher = self.searcher.rearranged(order) if self.copies.is_displaced else self.searcher
        duplicates = order.argsort()[self.point_of_row] if len(order) < len(self.rows) else None
        rows = replace(self.rows.compacted(), duplicates=duplicates)
        return type(self)(searcher, rows, self.class_weight)

    def apart(self) -> ReferenceSet:
        if self.copies is None:
            return self
        rows = replace(self.rows, duplicates=None)
        return ReferenceSet(self.searcher.rearranged(self.point_of_row), rows, self.class_weight)

    def most_left_out(self) -> int:
        if self.copies is None:
            return 1
        return int(self.copies.tallies.counts[self.copies.remaining()].max())

    def voters(self) -> tuple[Any, FloatArray | None]:
        if self.copies is None:
            return super().voters()
        tallies = self.copies.tallies
        remaining = self.copies.remaining()
        if self.copies.is_displaced:
            remaining = remaining[tallies.leads[remaining].argsort(kind="stable")]
        voters = tallies.take(remaining)
        return voters.slots, voters.weights

    def nearest(self, search: Search, k: int) -> Found:
        if self.copies is None:
            return super().nearest(search, k)
        return MergedSearch(self, self.copies, search).nearest(k)

    @cached_property
    def point_of_row(self) -> IntArray:
        """The searcher's row for the training row at each position."""
        assert self.copies is not None and self.rows.duplicates is not None
        return self.copies.emptied.ranks_of(self.rows.duplicates[self.rows.slots()])

    @cached_property
    def sizes(self) -> IntArray:
        """How many training rows each of the searcher's rows stands for."""
        return np.bincount(self.point_of_row)
