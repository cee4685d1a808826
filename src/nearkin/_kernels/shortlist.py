"""The collector that finds the k nearest while measuring as few rows as it can."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.codes import OPEN, gate, length_of
from nearkin._kernels.collectors import (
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
from nearkin._kernels.cpu import LANES
from nearkin._kernels.hits import MOST_HITS
from nearkin._kernels.intrinsics import emits, prefetch
from nearkin._kernels.keys import SLOT, drop_above, select, sort_roughly
from nearkin._kernels.order import TRAY, Tray, keep, order_tray
from nearkin._kernels.rows import distance, fetch, fetch_depth
from nearkin._kernels.vectors import I32, I64, ArrayValue, Value, loop
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours

#: The best scores that are kept sorted at every step. For a larger k they are selected in bulk.
LADDER = 32
#: Where each rung is stored. Neighbouring rungs share a lane, so most move without a shuffle.
_RUNGS = np.arange(LADDER).reshape(-1, LANES).T.ravel()
_BELOW = np.append(LADDER, _RUNGS[:-1])[np.argsort(_RUNGS)].tolist()
#: Up to this many keys beyond k are measured along with the best, which saves selecting those.
_SPARE = 16
#: Places in a seat's ``counts``: the keys held, how many make it due, and the neighbours kept.
_HELD, _DUE, _KEPT = range(3)


class Seats(NamedTuple):
    """The working state of the queries in flight: query i sits at ``i & mask``."""

    mask: int
    #: For each seat: the keys not yet measured, the best scores so far, and its counts.
    keys: Array
    ladders: Array
    counts: Array
    #: Shared by all seats.
    spare: IntArray
    tray: Tray


@emits(types.void)
def _empty(ladder: ArrayValue) -> None:
    ladder.data.store(Value(ladder.data.builder, I32(OPEN + 1)).splat(LADDER))


@emits(types.int64)
def _admit(ladder: Any, keys: Any, held: Value, scores: Any, mask: Value, first: Value) -> Value:
    """Add a key and a rung for each bit of the mask, without a branch. Return the keys held."""

    def admit(i: Value, state: list[Value]) -> list[Value]:
        bits, rungs = state
        lane = bits.lowest_bit()
        score = (scores.data + lane).load()
        (keys.data + (held + i)).store((score.to(I64) << 32) + first + lane)
        below = rungs.pick(_BELOW, rungs.like(-(2**31)))
        return [bits & (bits - 1), rungs.at_most(below.at_least(score))]

    count = mask.bit_count()
    ladder.data.store(loop(count, [mask, ladder.data.load(LADDER)], admit)[1])
    return held + count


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
    has_foresight: bool
    #: For each query, the distance past which nothing is wanted, and its row in ``best``.
    bounds: FloatArray
    places: IntArray
    best: Neighbours
    proven: BoolArray

    def begin(self, query: int) -> None:
        seat, k = np.uint64(query & self.seats.mask), self.best.rows.shape[1]
        _empty(self.seats.ladders[seat])
        counts = self.seats.counts[seat]
        counts[_HELD], counts[_DUE], counts[_KEPT] = 0, _patience(self, 0), 0
        self.gates[query] = sure_gate(self.gauge, query, self.bounds[query])
        first = self.places[query] * k
        for at in (first, first + min(k - 1, 8), first + k - 1):
            prefetch(self.best.distances, at)
            prefetch(self.best.rows, at)

    def foresee(self, share: float) -> None:
        """If rows come in no order, few of the k nearest are among the first: guess sooner.

        Their number is binomial, and reaches this rank for about one query in a thousand.
        """
        if self.has_foresight:
            k = self.best.rows.shape[1]
            likely = (k - 1) * share
            self.tally[RANK] = min(int(likely + 3 * math.sqrt(likely * (1 - share)) + 2.5), k)

    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        seat, rank = np.uint64(query & self.seats.mask), self.tally[RANK]
        ladder, counts = self.seats.ladders[seat], self.seats.counts[seat]
        mask = in_use(self.slots, mask, first_slot)
        held = _admit(ladder, self.seats.keys[seat], counts[_HELD], scores, mask, first_slot)
        counts[_HELD] = held
        if rank <= LADDER:
            _guess(self, query, ladder[np.uint64(_RUNGS[np.uint64(rank - 1)])])
        return held >= counts[_DUE]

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
            must = is_last or 2 * held > len(keys) or (is_first and self.doubt == np.inf)
            if not (held and must):
                break
            if is_first:
                sort_roughly(keys[:batch], TRAY, self.seats.spare)
            counts[_KEPT] = _measure(self, query, keys[:batch], counts[_KEPT])
            for i in range(min(batch, held - batch)):
                keys[i] = keys[held - 1 - i]
            held, is_first = held - batch, False
        counts[_HELD], counts[_DUE] = held, _patience(self, held)
        if is_last:
            place = np.uint64(self.places[query])
            for i in range(counts[_KEPT], k):
                self.best.distances[place, i], self.best.rows[place, i] = self.bounds[query], -1
            sure = sure_gate(self.gauge, query, self.best.distances[place, k - 1])
            self.proven[query] = sure <= self.gates[query]


@inlined
def _highest(keys: Array) -> int:
    last = keys[0]
    for key in keys:
        last = max(last, key)
    return last >> 32


@inlined
def _patience(shortlist: Shortlist, held: int) -> int:
    """Return how many keys a seat may hold. Growing it geometrically keeps settling cheap."""
    return min(2 * held + 96, shortlist.seats.keys.shape[1] - MOST_HITS * WIDEST_PANEL)


@inlined
def _guess(shortlist: Shortlist, query: int, kth_score: int) -> None:
    gauge, at = shortlist.gauge, np.uint64(query)
    if kth_score <= OPEN and shortlist.doubt < np.inf:
        length = length_of(gauge.code, kth_score, gauge.offsets[at]) * shortlist.stretch
        guess = gate(gauge.code, length, gauge.slack[at] * shortlist.doubt, gauge.offsets[at])
        shortlist.gates[at] = min(shortlist.gates[at], guess)


@inlined
def _measure(shortlist: Shortlist, query: int, keys: Array, kept: int) -> int:
    """Measure the keys that pass the gate, spoiling them. Return how many neighbours are kept."""
    rows, slots, best, gauge = shortlist.rows, shortlist.slots, shortlist.best, shortlist.gauge
    tray, k, ahead = shortlist.seats.tray, best.rows.shape[1], fetch_depth(rows)
    place, limit = np.uint64(shortlist.places[query]), np.int64(shortlist.gates[query])
    rank = shortlist.tally[RANK]
    for i in range(len(keys)):  # in a loop of their own, these cache misses overlap
        keys[i] += slots.rows[keys[i] & SLOT] - (keys[i] & SLOT)
    for i in range(min(ahead, len(keys))):
        fetch(rows, keys[i] & SLOT)
    for start in range(0, len(keys), TRAY):
        worst = best.distances[place, k - 1] if kept == k else shortlist.bounds[query]
        count = measured = 0
        for i in range(np.uint64(start), np.uint64(min(start + TRAY, len(keys)))):
            later = i + np.uint64(ahead)
            if later < np.uint64(len(keys)) and keys[later] >> 32 <= limit:
                fetch(rows, keys[later] & SLOT)
            if keys[i] >> 32 <= limit:
                gap = distance(rows, keys[i] & SLOT, shortlist.queries, query, gauge.metric)
                tray.gaps[np.uint64(count)], tray.rows[np.uint64(count)] = gap, keys[i] & SLOT
                count, measured = count + (gap <= worst), measured + 1
        shortlist.tally[MEASURED] += measured
        order_tray(tray, count)
        for at in tray.order[: min(count, k)]:
            gap, row = tray.gaps[at], tray.rows[at]
            while row >= 0 and keep(best, place, kept, gap, row):
                row, kept = next_twin(slots, row), min(kept + 1, k)
        if kept >= rank:
            limit = min(limit, sure_gate(gauge, query, best.distances[place, rank - 1]))
    shortlist.gates[query] = limit
    return kept
