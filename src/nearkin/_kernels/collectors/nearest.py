"""The collector that finds the k nearest while measuring as few rows as it can."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.codes import OPEN, gate, length_of
from nearkin._kernels.collectors import (
    CREDIT,
    MEASURED,
    RANK,
    WIDEST_PANEL,
    Gauge,
    Slots,
    in_use,
    next_twin,
    sure_gate,
)
from nearkin._kernels.compile import inlined
from nearkin._kernels.intrinsics import prefetch
from nearkin._kernels.keys import SLOT, drop_above, select, sort_roughly
from nearkin._kernels.ladder import LADDER, admit, empty, rung
from nearkin._kernels.order import TRAY, Tray, keep, order_tray
from nearkin._kernels.rows import fetch, fetch_depth, fetch_first, measure
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours

#: Up to this many keys beyond k are measured along with the best, which saves selecting those.
_SPARE = 16
#: Foresight goes on while fewer than one guess in this many fails.
FAILURE_COST = 24
#: Places in a seat's ``counts``: the keys held, how many make it due, the neighbours kept, and
#: whether the first rows to measure are on their way.
_HELD, _DUE, _KEPT, _IS_FETCHED = COUNTS = range(4)


class Seats(NamedTuple):
    """The working state of the queries in flight: query i sits at ``i & mask``."""

    mask: int
    #: The most keys that an index may bring after a query is due to settle.
    inflow: int
    #: For each seat: the keys not yet measured, the best scores so far, and its counts.
    keys: Array
    ladders: Array
    counts: Array
    #: Shared by all seats.
    spare: IntArray
    tray: Tray


class Shortlist(NamedTuple):
    """Measuring is put off: the k best scores suggest where the k-th distance will end, and that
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
        empty(self.seats.ladders[seat])
        counts = self.seats.counts[seat]
        counts[_HELD] = counts[_KEPT] = counts[_IS_FETCHED] = 0
        counts[_DUE] = _patience(self, 0)
        self.gates[query] = sure_gate(self.gauge, query, self.bounds[query])
        first = self.places[query] * k
        for at in (first, first + min(k - 1, 8), first + k - 1):
            prefetch(self.best.distances, at)
            prefetch(self.best.rows, at)

    def foresee(self, share: float) -> None:
        """If rows come in no order, few of the k nearest are among the first: guess sooner.

        Their number is binomial, and reaches this rank for about one query in a thousand. Where
        it happens far more often the rows have an order, and the credit runs out.
        """
        k = self.best.rows.shape[1]
        likely = (k - 1) * (share if self.tally[CREDIT] >= 0 else 1.0)
        self.tally[RANK] = min(int(likely + 3 * math.sqrt(likely * (1 - share)) + 2.5), k)

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        seat = np.uint64(query & self.seats.mask)
        ladder, counts = self.seats.ladders[seat], self.seats.counts[seat]
        mask = in_use(self.slots, mask, first_slot)
        held = admit(ladder, self.seats.keys[seat], counts[_HELD], scores, mask, first_slot)
        counts[_HELD] = held
        for lane in (0, WIDEST_PANEL // 2):
            prefetch(self.slots.rows, first_slot + lane)
        return held >= counts[_DUE]

    def review(self, query: int) -> None:
        ladder, rank = self.seats.ladders[np.uint64(query & self.seats.mask)], self.tally[RANK]
        if rank <= LADDER:
            _guess(self, query, rung(ladder, rank))

    def anticipate(self, query: int) -> None:
        seat = np.uint64(query & self.seats.mask)
        keys, counts = self.seats.keys[seat], self.seats.counts[seat]
        held = counts[_HELD] = drop_above(keys[: counts[_HELD]], self.gates[query])
        for key in keys[: min(held, fetch_depth(self.rows))]:
            fetch(self.rows, self.slots.rows[np.uint64(key & SLOT)])
        counts[_IS_FETCHED] = True

    def settle(self, query: int, is_last: bool) -> None:
        """Drop the keys that the gate has passed by, and measure those that cannot wait."""
        seat, k = np.uint64(query & self.seats.mask), self.best.rows.shape[1]
        keys, counts = self.seats.keys[seat], self.seats.counts[seat]
        held, rank, is_first = counts[_HELD], self.tally[RANK], True
        while True:
            held = batch = drop_above(keys[:held], self.gates[query])
            if is_first and held > rank + _SPARE:  # the best first: they may shut out the others
                batch = rank
                select(keys[:held], rank, self.seats.spare)
                _guess(self, query, _highest(keys[:rank]))
                held = rank + drop_above(keys[rank:held], self.gates[query])
            is_full = 2 * held > len(keys) - self.seats.inflow
            must = is_last or is_full or (is_first and self.doubt == np.inf)
            if not (held and must):
                break
            if is_first:
                sort_roughly(keys[:batch], TRAY, self.seats.spare)
            _measure(self, query, keys[:batch], counts)
            for i in range(min(batch, held - batch)):
                keys[i] = keys[held - 1 - i]
            held, is_first = held - batch, False
        counts[_HELD], counts[_DUE] = held, _patience(self, held)
        if is_last:
            place = np.uint64(self.places[query])
            for i in range(counts[_KEPT], k):
                self.best.distances[place, i], self.best.rows[place, i] = self.bounds[query], -1
            sure = sure_gate(self.gauge, query, self.best.distances[place, k - 1])
            self.proven[query] = is_proven = sure <= self.gates[query]
            if self.tally[CREDIT] >= 0:
                self.tally[CREDIT] += 1 if is_proven else -FAILURE_COST


@inlined
def _highest(keys: Array) -> int:
    last = keys[0]
    for key in keys:
        last = max(last, key)
    return last >> 32


@inlined
def _patience(shortlist: Shortlist, held: int) -> int:
    """Return how many keys a seat may hold. Growing it geometrically keeps settling cheap."""
    return min(2 * held + 96, shortlist.seats.keys.shape[1] - shortlist.seats.inflow)


@inlined
def _guess(shortlist: Shortlist, query: int, kth_score: int) -> None:
    gauge, at = shortlist.gauge, np.uint64(query)
    if kth_score <= OPEN and shortlist.doubt < np.inf:
        length = length_of(gauge.code, kth_score, gauge.offsets[at]) * shortlist.stretch
        guess = gate(gauge.code, length, gauge.slack[at] * shortlist.doubt, gauge.offsets[at])
        shortlist.gates[at] = min(shortlist.gates[at], guess)


@inlined
def _measure(shortlist: Shortlist, query: int, keys: Array, counts: Array) -> None:
    """Measure the keys that pass the gate."""
    rows, slots, best, gauge = shortlist.rows, shortlist.slots, shortlist.best, shortlist.gauge
    tray, k, kept = shortlist.seats.tray, best.rows.shape[1], counts[_KEPT]
    place, limit = np.uint64(shortlist.places[query]), np.int64(shortlist.gates[query])
    rank, bound = shortlist.tally[RANK], shortlist.bounds[query]
    for start in range(0, len(keys), TRAY):
        count = 0
        for key in keys[start : start + TRAY]:
            tray.rows[np.uint64(count)] = slots.rows[np.uint64(key & SLOT)]
            count += key >> 32 <= limit
        if not counts[_IS_FETCHED]:
            fetch_first(rows, tray.rows[:count])
        counts[_IS_FETCHED] = False
        measure(rows, tray.rows[:count], shortlist.queries, query, gauge.metric, tray.gaps)
        shortlist.tally[MEASURED] += count
        order_tray(tray, count)
        for at in tray.order[: min(count, k)]:
            gap, row = tray.gaps[at], tray.rows[at]
            while row >= 0 and gap <= bound and keep(best, place, kept, gap, row):
                row, kept = next_twin(slots, row), min(kept + 1, k)
        if kept >= rank:
            limit = min(limit, sure_gate(gauge, query, best.distances[place, rank - 1]))
    shortlist.gates[query], counts[_KEPT] = limit, kept
