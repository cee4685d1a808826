"""What an index does with the rows that pass a query's gate.

An index asks a collector for three things: ``begin`` a query, which sets its gate; ``collect``
the passing rows of a panel; and ``settle`` them, when ``collect`` says so and at the end.
``Shortlist`` finds the k nearest, and ``Pairs`` those within a radius.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.codes import OPEN, gate, length_of
from nearkin._kernels.compile import by_class, inlined, kernel
from nearkin._kernels.intrinsics import lowest_bit
from nearkin._kernels.keys import NO_KEY, SLOT, climb, drop_above, select, sort_roughly
from nearkin._kernels.metrics import reach
from nearkin._kernels.order import keep
from nearkin._kernels.rows import distance, fetch, fetch_depth
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours

#: Places in a collector's ``tally``. A caller sets STOP to end the search early.
STOP, MEASURED, SCORED, FOUND = range(4)
#: Up to this k, the leaders are kept sorted at every step. Past it, they are selected in bulk.
_LADDER = 32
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
def collect(collector: Any, query: int, scores: Array, mask: int, first_slot: int) -> bool:
    """Take the rows of a panel that have a bit in ``mask``. Return whether to settle now."""
    raise NotImplementedError


@by_class
def settle(collector: Any, query: int, is_last: bool) -> None:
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
    #: For each seat, the *leaders*, the k best keys not yet measured; then those that wait.
    keys: Array
    #: For each seat: the keys held, the number at which to settle, and the neighbours kept.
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
    #: For each query, the distance past which nothing is wanted, and its row in ``best``.
    bounds: FloatArray
    places: IntArray
    best: Neighbours
    proven: BoolArray

    def begin(self, query: int) -> None:
        seat, k = np.uint64(query & self.seats.mask), self.best.rows.shape[1]
        _vacate(self.seats.keys[seat][:k])
        counts = self.seats.counts[seat]
        counts[0], counts[1], counts[2] = k, _patience(self, k), 0
        place, bound = np.uint64(self.places[query]), self.bounds[query]
        for i in range(k):
            self.best.distances[place, i], self.best.rows[place, i] = bound, -1
        self.gates[query] = _sure_gate(self.gauge, query, bound)

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        seat, k = np.uint64(query & self.seats.mask), self.best.rows.shape[1]
        keys, counts = self.seats.keys[seat], self.seats.counts[seat]
        ladder = keys[: k if k <= _LADDER else 0]
        count, mask = counts[0], _in_use(self.slots, mask, first_slot)
        while mask:
            lane = lowest_bit(mask)
            key = (np.int64(scores[np.uint64(lane)]) << 32) + first_slot + lane
            keys[np.uint64(count)] = climb(ladder, key)
            count, mask = count + 1, mask & (mask - 1)
        counts[0] = count
        if k <= _LADDER:
            _guess(self, query, keys[np.uint64(k - 1)])
        return count >= counts[1]

    def settle(self, query: int, is_last: bool) -> None:
        """Drop the keys that the gate has passed by, and measure those that cannot wait."""
        seat, k = np.uint64(query & self.seats.mask), self.best.rows.shape[1]
        keys, counts = self.seats.keys[seat], self.seats.counts[seat]
        leaders, count = keys[:k], counts[0]
        if k > _LADDER:
            select(keys[:count], k)
            last = leaders[0]
            for key in leaders:
                last = max(last, key)
            _guess(self, query, last)
        for turn in range(2):  # the leaders first: they may lower the gate past the others
            count = k + drop_above(keys[k:count], self.gates[query])
            if not (is_last or 2 * count > len(keys) or (turn == 0 and self.doubt == np.inf)):
                break
            if turn == 0 and k > _LADDER:
                sort_roughly(leaders)
            counts[2] = _measure(self, query, keys[k:count] if turn else leaders, counts[2])
            _vacate(leaders)
            count = k if turn else count
        counts[0], counts[1] = count, _patience(self, count)
        sure = _sure_gate(self.gauge, query, self.best.distances[self.places[query], -1])
        self.proven[query] = sure <= self.gates[query]


@inlined
def _vacate(leaders: Array) -> None:
    for i in range(len(leaders)):
        leaders[i] = NO_KEY - len(leaders) + i


@inlined
def _patience(shortlist: Shortlist, held: int) -> int:
    """Return how many keys a seat may hold. Growing it geometrically keeps settling cheap."""
    return min(2 * held + 96, shortlist.seats.keys.shape[1] - WIDEST_PANEL)


@inlined
def _guess(shortlist: Shortlist, query: int, last_leader: int) -> None:
    gauge, at = shortlist.gauge, np.uint64(query)
    if last_leader >> 32 <= OPEN and shortlist.doubt < np.inf:
        length = length_of(gauge.code, last_leader >> 32, gauge.offsets[at]) * shortlist.stretch
        guess = gate(gauge.code, length, gauge.slack[at] * shortlist.doubt, gauge.offsets[at])
        shortlist.gates[at] = min(shortlist.gates[at], guess)


@inlined
def _measure(shortlist: Shortlist, query: int, keys: Array, filled: int) -> int:
    """Measure the keys that pass the gate, spoiling them. Return how many neighbours are kept."""
    rows, slots, best, gauge = shortlist.rows, shortlist.slots, shortlist.best, shortlist.gauge
    limit, k = np.int64(shortlist.gates[query]), best.rows.shape[1]
    count, ahead = drop_above(keys, limit), fetch_depth(rows)
    place = np.uint64(shortlist.places[query])
    for i in range(count):  # in a loop of their own, these cache misses overlap
        keys[i] += slots.rows[keys[i] & SLOT] - (keys[i] & SLOT)
    for i in range(min(ahead, count)):
        fetch(rows, keys[i] & SLOT)
    for i in range(count):
        if i + ahead < count and keys[i + ahead] >> 32 <= limit:
            fetch(rows, keys[i + ahead] & SLOT)
        if keys[i] >> 32 <= limit:
            row = keys[i] & SLOT
            gap = distance(rows, row, shortlist.queries, query, gauge.metric)
            shortlist.tally[MEASURED] += 1
            while row >= 0 and keep(best, place, filled, gap, row):
                row, filled = _next_twin(slots, row), min(filled + 1, k)
                if filled == k:
                    limit = min(limit, _sure_gate(gauge, query, best.distances[place, -1]))
    shortlist.gates[query] = limit
    return filled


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

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        found, mask = self.tally[FOUND], _in_use(self.slots, mask, first_slot)
        while mask:
            row = self.slots.rows[first_slot + lowest_bit(mask)]
            mask &= mask - 1
            while row >= 0:
                self.keys[min(found, len(self.keys) - 1)] = (query << 32) + row
                row, found = _next_twin(self.slots, row), found + 1
        self.tally[FOUND] = found
        return False

    def settle(self, query: int, is_last: bool) -> None:
        pass


@kernel
def measure_pairs(metric: Any, rows: Any, queries: Any, radii: FloatArray, out: Any) -> None:
    """Turn the sorted keys in ``out.rows`` into the neighbourhoods within each radius."""
    keys, kept = out.rows, 0
    for i in range(len(keys)):
        fetch(rows, keys[min(i + fetch_depth(rows), len(keys) - 1)] & SLOT)
        query, row = keys[i] >> 32, keys[i] & SLOT
        gap = distance(rows, row, queries, query, metric)
        out.distances[kept], out.rows[kept] = gap, row
        kept += gap <= radii[query]
        out.starts[query + 1] = kept
    for query in range(len(radii)):
        out.starts[query + 1] = max(out.starts[query + 1], out.starts[query])
