"""What an index does with the rows that pass a query's gate.

An index asks a collector for three things: ``begin`` a query, which sets its gate; ``collect``
the passing rows of a panel; and ``finish`` it. ``Shortlist`` finds the k nearest, and ``Pairs``
those within a radius.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.codes import OPEN, gate, length_of
from nearkin._kernels.compile import by_class, inlined, kernel, outlined
from nearkin._kernels.intrinsics import lowest_bit
from nearkin._kernels.keys import NO_KEY, SLOT, drain, drop_above, replace_largest
from nearkin._kernels.metrics import reach
from nearkin._kernels.order import keep
from nearkin._kernels.rows import distance, fetch
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours

#: Places in a collector's ``tally``. A caller sets STOP to end the search early.
STOP, MEASURED, SCORED, FOUND = range(4)
#: Rows being fetched while one is measured.
_AHEAD = 3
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
def collect(collector: Any, query: int, scores: Array, mask: int, first_slot: int) -> None:
    """Take the rows of a panel that have a bit in ``mask``."""
    raise NotImplementedError


@by_class
def finish(collector: Any, query: int) -> None:
    raise NotImplementedError


@inlined
def _sure_gate(gauge: Gauge, query: int, gap: float) -> int:
    """Return a score that no row at this distance or nearer exceeds."""
    length = reach(gauge.metric, gap) * gauge.scale
    return gate(gauge.code, length, gauge.slack[query], gauge.offsets[query])


@inlined
def _in_use(slots: Slots, mask: int, first_slot: int) -> int:
    """Clear the bits of the slots that only pad the last panel."""
    return mask & ((1 << min(len(slots.rows) - first_slot, WIDEST_PANEL)) - 1)


@inlined
def _next_twin(slots: Slots, row: int) -> int:
    return slots.twins[row] if len(slots.twins) else -1


class Seats(NamedTuple):
    """The working state of the queries in flight: query i sits at ``i & mask``."""

    mask: int
    #: A max-heap of the k best keys not yet measured.
    leaders: Array
    #: Other keys that passed the gate, with room behind them for the leaders.
    waiting: Array
    #: For each seat: keys waiting, the count at which to settle, and neighbours kept.
    counts: Array


class Shortlist(NamedTuple):
    """Finds the k nearest while measuring as few rows as it can.

    Measuring is put off: the k best scores suggest where the k-th distance will end, and that
    *guess* lowers the gate. At the end the survivors are measured. If the sure gate of the k-th
    distance is no higher than every guess was, no neighbour was shut out and the query is
    ``proven``. If not, the caller repeats it with ``doubt`` infinite, which allows no guess.
    """

    gauge: Gauge
    slots: Slots
    gates: Array
    tally: IntArray
    rows: Any
    queries: Any
    seats: Seats
    #: A guess stretches the k-th score's length by ``stretch`` and allows ``doubt`` slacks.
    stretch: float
    doubt: float
    #: Starts as rows of -1, at a distance past which nothing is wanted.
    best: Neighbours
    proven: BoolArray

    def begin(self, query: int) -> None:
        seat = query & self.seats.mask
        leaders, counts = self.seats.leaders[seat], self.seats.counts[seat]
        for i in range(len(leaders)):
            leaders[i] = NO_KEY
        counts[0], counts[1], counts[2] = 0, _patience(self.seats, 0), 0
        self.gates[query] = _sure_gate(self.gauge, query, self.best.distances[query, -1])

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> None:
        seat, gauge = query & self.seats.mask, self.gauge
        leaders, waiting = self.seats.leaders[seat], self.seats.waiting[seat]
        count, mask = self.seats.counts[seat, 0], _in_use(self.slots, mask, first_slot)
        while mask:
            lane = lowest_bit(mask)
            mask &= mask - 1
            key = (np.int64(scores[lane]) << 32) + first_slot + lane
            key = waiting[count] = replace_largest(leaders, key)
            count += key != NO_KEY
        self.seats.counts[seat, 0] = count
        if leaders[0] != NO_KEY and self.doubt < OPEN:
            offset, slack = gauge.offsets[query], gauge.slack[query] * self.doubt
            length = length_of(gauge.code, leaders[0] >> 32, offset) * self.stretch
            self.gates[query] = min(self.gates[query], gate(gauge.code, length, slack, offset))
        if count >= self.seats.counts[seat, 1]:
            _settle(self, query, False)

    def finish(self, query: int) -> None:
        _settle(self, query, True)


@inlined
def _patience(seats: Seats, waiting: int) -> int:
    """Return how many keys may wait. Growing it geometrically keeps settling cheap."""
    k = seats.leaders.shape[1]
    return min(2 * waiting + 4 * k + 64, seats.waiting.shape[1] - k - WIDEST_PANEL)


@outlined
def _settle(shortlist: Shortlist, query: int, is_last: bool) -> None:
    """Drop the keys that the gate has passed by, and measure those that cannot wait."""
    seats, slots, best = shortlist.seats, shortlist.slots, shortlist.best
    seat, k = query & seats.mask, seats.leaders.shape[1]
    waiting, counts = seats.waiting[seat], seats.counts[seat]
    limit, filled = np.int64(shortlist.gates[query]), counts[2]
    count = drop_above(waiting, counts[0], limit)
    crowded = 2 * count >= _patience(seats, len(waiting))
    sure = OPEN
    for turn in range(2 if is_last or crowded or shortlist.doubt >= OPEN else 0):
        if turn == 0:  # the leaders, nearest first
            drain(seats.leaders[seat], waiting[count:])
            stop = count + k
        elif is_last or 2 * count >= _patience(seats, len(waiting)):
            count, stop = 0, count
        else:
            break
        for i in range(stop - 1 + _AHEAD, count - 1, -1):
            if i - _AHEAD >= count and waiting[i - _AHEAD] >> 32 <= limit:
                fetch(shortlist.rows, slots.rows[waiting[i - _AHEAD] & SLOT])
            if i >= stop or waiting[i] >> 32 > limit:
                continue
            row = np.int64(slots.rows[waiting[i] & SLOT])
            gap = distance(shortlist.rows, row, shortlist.queries, query, shortlist.gauge.metric)
            shortlist.tally[MEASURED] += 1
            while row >= 0 and keep(best, query, filled, gap, row):
                row, filled = _next_twin(slots, row), min(filled + 1, k)
                if filled == k:
                    limit = min(
                        limit, _sure_gate(shortlist.gauge, query, best.distances[query, -1])
                    )
        count = drop_above(waiting, count, limit)
    if is_last:
        sure = _sure_gate(shortlist.gauge, query, best.distances[query, -1])
        shortlist.proven[query] = sure <= limit
    shortlist.gates[query] = limit
    counts[0], counts[1], counts[2] = count, _patience(seats, count), filled


class Pairs(NamedTuple):
    """Lists (query, row) keys for a radius search. ``tally[FOUND]`` counts on past a full list."""

    gauge: Gauge
    slots: Slots
    gates: Array
    tally: IntArray
    radii: FloatArray
    keys: Array

    def begin(self, query: int) -> None:
        self.gates[query] = _sure_gate(self.gauge, query, self.radii[query])

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> None:
        found, mask = self.tally[FOUND], _in_use(self.slots, mask, first_slot)
        while mask:
            row = self.slots.rows[first_slot + lowest_bit(mask)]
            mask &= mask - 1
            while row >= 0:
                self.keys[min(found, len(self.keys) - 1)] = (query << 32) + row
                row, found = _next_twin(self.slots, row), found + 1
        self.tally[FOUND] = found

    def finish(self, query: int) -> None:
        pass


@kernel
def measure_pairs(metric: Any, rows: Any, queries: Any, radii: FloatArray, out: Any) -> None:
    """Turn the sorted keys in ``out.rows`` into the neighbourhoods within each radius."""
    keys, kept = out.rows, 0
    for i in range(len(keys)):
        fetch(rows, keys[min(i + 2 * _AHEAD, len(keys) - 1)] & SLOT)
        query, row = keys[i] >> 32, keys[i] & SLOT
        gap = distance(rows, row, queries, query, metric)
        out.distances[kept], out.rows[kept] = gap, row
        kept += gap <= radii[query]
        out.starts[query + 1] = kept
    for query in range(len(radii)):
        out.starts[query + 1] = max(out.starts[query + 1], out.starts[query])
