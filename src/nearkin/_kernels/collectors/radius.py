"""The collector that finds the rows within a radius."""

from typing import Any, NamedTuple

from nearkin._kernels.collectors.base import FOUND, ErrorBound, Slots
from nearkin._kernels.collectors.keys import SLOT_MASK
from nearkin._kernels.compile import compiled, kernel
from nearkin._kernels.ir.intrinsics import lowest_bit
from nearkin._kernels.rows import prefetch_first
from nearkin._types import Array, FloatArray, IntArray


class RadiusCollector(NamedTuple):
    """Lists candidate pairs, which ``refine_pairs`` then checks. A threshold never changes."""

    bound: ErrorBound
    slots: Slots
    row_filter: Any
    thresholds: Array
    counters: IntArray
    radii: FloatArray
    #: A query in the high half of each, a row in the low. ``counters[FOUND]`` goes on counting
    #: when they are full, so that the caller knows how much room to bring next time.
    keys: Array

    @compiled
    def begin(self, query: int) -> None:
        self.thresholds[query] = self.bound.proven_threshold(query, self.radii[query])

    @compiled
    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        found, mask = self.counters[FOUND], self.slots.without_padding(mask, first_slot)
        while mask:
            row = self.slots.rows[first_slot + lowest_bit(mask)]
            mask &= mask - 1
            while row >= 0:
                row = self.row_filter.first_admitted(query, self.slots, row)
                if row >= 0:
                    self.keys[min(found, len(self.keys) - 1)] = (query << 32) + row
                    row, found = self.slots.next_duplicate(row), found + 1
        self.counters[FOUND] = found
        return False

    @compiled
    def n_wanted(self) -> int:
        return len(self.slots.rows)

    @compiled
    def flush(self, query: int, is_last: bool) -> None:
        """Nothing waits."""

    @compiled
    def tighten(self, query: int) -> None:
        """A radius is known from the start, so this and the other hints are of no use."""

    @compiled
    def set_progress(self, share: float) -> None: ...

    @compiled
    def prefetch_candidates(self, query: int) -> None: ...


@kernel
def refine_pairs(metric: Any, rows: Any, queries: Any, radii: FloatArray, out: Any) -> None:
    """Turn the sorted keys in ``out.rows`` into the neighbourhoods within each radius, in place.

    ``out.distances`` has room for REFINE_BATCH more.
    """
    keys, start, kept = out.rows, 0, 0
    for query in range(len(radii)):
        stop = start
        while stop < len(keys) and keys[stop] >> 32 == query:
            keys[stop] &= SLOT_MASK
            stop += 1
        prefetch_first(rows, keys[start:stop])
        rows.refine(keys[start:stop], queries, query, metric, out.distances[start:])
        for i in range(start, stop):
            distance = out.distances[i]
            out.distances[kept], out.rows[kept] = distance, keys[i]
            kept += distance <= radii[query]
        start, out.starts[query + 1] = stop, kept
