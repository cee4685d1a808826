"""Decide whether a query may have a row. Every index and every collector asks here."""

from typing import NamedTuple

import numpy as np

from nearkin._kernels.collectors.base import Slots
from nearkin._kernels.compile import compiled, kernel, outlined
from nearkin._kernels.ir.intrinsics import bit_count, lowest_bit
from nearkin._types import Array, BoolArray, IntArray

#: What a filter holds for each query: its group, and where its run of ``excluded`` lies.
GROUP, EXCLUDED_START, EXCLUDED_STOP = CONDITIONS = range(3)
#: The two lines of ``tombstones``, which have an entry for each block of 64 rows: a bit for each
#: row that was removed, and how many were removed in earlier blocks.
REMOVED_BITS, REMOVED_BEFORE = range(2)


class RowFilter(NamedTuple):
    """A filter as one segment sees it. An empty array means that its condition does not apply.

    An index knows a row by its place in the segment. The conditions know it by its *number* among
    all the searcher's rows, which is ``numbers[row]``, or counts the live rows from ``first``.

    Its conditions are values and not types, so that one compiled kernel serves them all.
    """

    is_active: bool
    first: int
    tombstones: IntArray
    numbers: IntArray
    allowed: Array
    groups: IntArray
    same_group: bool
    #: The numbers barred for each query, in order, one query after another.
    excluded: IntArray
    conditions: IntArray

    def take(self, queries: IntArray | slice) -> "RowFilter":
        """Return the filter for some of the queries."""
        return self._replace(conditions=self.conditions[queries]) if len(self.conditions) else self

    @compiled
    def admits(self, query: int, row: int) -> bool:
        return not self.is_active or _passes(self, query, row)

    @compiled
    def first_admitted(self, query: int, slots: Slots, row: int) -> int:
        """Return this row or the first of its later duplicates that the query may have, or -1."""
        while row >= 0 and not self.admits(query, row):
            row = slots.next_duplicate(row)
        return row

    @compiled
    def admitted_slots(self, query: int, slots: Slots, mask: int, first_slot: int) -> int:
        """Clear the bits of a panel's slots that hold no row which the query may have."""
        mask = slots.without_padding(mask, first_slot)
        return _passing_slots(self, query, slots, mask, first_slot) if self.is_active else mask


@outlined
def _passes(where: RowFilter, query: int, row: int) -> bool:
    number = where.numbers[np.uint64(row)] if len(where.numbers) else where.first + row
    if where.tombstones.shape[1]:
        block, bit = np.uint64(row >> 6), 1 << (row & 63)
        bits = where.tombstones[REMOVED_BITS, block]
        if bits & bit:
            return False
        number -= where.tombstones[REMOVED_BEFORE, block] + bit_count(bits & (bit - 1))
    if len(where.allowed) and not where.allowed[np.uint64(number)]:
        return False
    if not len(where.conditions):
        return True
    mine = where.conditions[np.uint64(query)]
    if len(where.groups) and (where.groups[np.uint64(number)] == mine[GROUP]) != where.same_group:
        return False
    low, high = mine[EXCLUDED_START], mine[EXCLUDED_STOP]
    while high - low > 1:
        middle = (low + high) >> 1
        is_past = where.excluded[np.uint64(middle)] > number
        low, high = (low, middle) if is_past else (middle, high)
    return low == high or where.excluded[np.uint64(low)] != number


@outlined
def _passing_slots(where: RowFilter, query: int, slots: Slots, mask: int, first_slot: int) -> int:
    left = mask
    while left:
        lane, left = lowest_bit(left), left & (left - 1)
        row = where.first_admitted(query, slots, slots.rows[np.uint64(first_slot + lane)])
        mask ^= np.int64(row < 0) << lane
    return mask


@kernel
def mark_admitted(row_filter: RowFilter, rows: IntArray, starts: IntArray, out: BoolArray) -> None:
    """Say of each row whether its query may have it. Query i owns ``starts[i]:starts[i + 1]``."""
    for query in range(len(starts) - 1):
        for at in range(starts[query], starts[query + 1]):
            out[at] = rows[at] >= 0 and row_filter.admits(query, rows[at])
