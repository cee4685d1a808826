"""What an index does with the rows that pass a query's gate.

An index has a collector ``begin`` a query, which sets its gate; ``collect`` the passing rows of a
panel; and ``settle`` them, when ``collect`` says so and at the end. The other calls only save time.
``Pairs`` finds the rows within a radius, and ``shortlist.Shortlist`` the k nearest.
"""

from typing import Any, NamedTuple

from nearkin._kernels.codes import gate
from nearkin._kernels.compile import by_class, inlined, kernel
from nearkin._kernels.intrinsics import lowest_bit
from nearkin._kernels.keys import SLOT
from nearkin._kernels.metrics import reach
from nearkin._kernels.rows import fetch_first, measure
from nearkin._types import Array, FloatArray, IntArray

#: Places in a collector's ``tally``. A caller sets STOP to end the search early.
STOP, MEASURED, SCORED, FOUND, RANK, CREDIT = PLACES = range(6)
#: The most rows that one call of ``collect`` brings.
WIDEST_PANEL = 32


class Gauge(NamedTuple):
    """Turns a distance into each query's gate."""

    code: Any
    metric: Any
    #: Code units to one unit of ``reach``, with every relative error added.
    scale: float
    #: Every absolute error, in code units, for each query.
    slack: FloatArray
    offsets: Array


class Slots(NamedTuple):
    """The training row in each slot of an index, and each row's next identical row (or -1)."""

    rows: Array
    twins: Array


@by_class
def begin(collector: Any, query: int) -> None:
    raise NotImplementedError


@by_class
def foresee(collector: Any, share: float) -> None:
    """Learn that the rows offered until the next call are, in all, this share of the index."""
    raise NotImplementedError


@by_class
def collect(collector: Any, query: int, scores: Array, mask: int, first_slot: int) -> bool:
    """Take the rows of a panel that have a bit in ``mask``. Return whether to settle now."""
    raise NotImplementedError


@by_class
def review(collector: Any, query: int) -> None:
    """Lower the gate, if what was collected suggests it."""
    raise NotImplementedError


@by_class
def anticipate(collector: Any, query: int) -> None:
    """Learn that the query will get no more rows, some time before it is settled."""
    raise NotImplementedError


@by_class
def settle(collector: Any, query: int, is_last: bool) -> None:
    raise NotImplementedError


@inlined
def sure_gate(gauge: Gauge, query: int, gap: float) -> int:
    """Return a score that no row at this distance or nearer exceeds."""
    length = reach(gauge.metric, gap) * gauge.scale
    return gate(gauge.code, length, gauge.slack[query], gauge.offsets[query])


@inlined
def in_use(slots: Slots, mask: int, first_slot: int) -> int:
    """Clear the bits of the slots that only pad the last panel."""
    return mask & ((1 << min(len(slots.rows) - first_slot, WIDEST_PANEL)) - 1)


@inlined
def next_twin(slots: Slots, row: int) -> int:
    return slots.twins[row] if len(slots.twins) else -1


class Pairs(NamedTuple):
    """Lists (query, row) keys for a radius search. ``tally[FOUND]`` counts on past a full list."""

    gauge: Gauge
    slots: Slots
    gates: Array
    tally: IntArray
    radii: FloatArray
    keys: Array

    def begin(self, query: int) -> None:
        self.gates[query] = sure_gate(self.gauge, query, self.radii[query])

    def foresee(self, share: float) -> None:
        pass

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        found, mask = self.tally[FOUND], in_use(self.slots, mask, first_slot)
        while mask:
            row = self.slots.rows[first_slot + lowest_bit(mask)]
            mask &= mask - 1
            while row >= 0:
                self.keys[min(found, len(self.keys) - 1)] = (query << 32) + row
                row, found = next_twin(self.slots, row), found + 1
        self.tally[FOUND] = found
        return False

    def review(self, query: int) -> None:
        pass

    def anticipate(self, query: int) -> None:
        pass

    def settle(self, query: int, is_last: bool) -> None:
        pass


@kernel
def measure_pairs(metric: Any, rows: Any, queries: Any, radii: FloatArray, out: Any) -> None:
    """Turn the sorted keys in ``out.rows`` into the neighbourhoods within each radius.

    ``out.distances`` has room for a bunch more.
    """
    keys, start, kept = out.rows, 0, 0
    for query in range(len(radii)):
        stop = start
        while stop < len(keys) and keys[stop] >> 32 == query:
            keys[stop] &= SLOT
            stop += 1
        fetch_first(rows, keys[start:stop])
        measure(rows, keys[start:stop], queries, query, metric, out.distances[start:])
        for i in range(start, stop):
            gap = out.distances[i]
            out.distances[kept], out.rows[kept] = gap, keys[i]
            kept += gap <= radii[query]
        start, out.starts[query + 1] = stop, kept
