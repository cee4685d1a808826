"""The collector that finds the k nearest while refining as few rows as it can."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.collectors import top_scores
from nearkin._kernels.collectors.base import (
    FAILURE_BUDGET,
    RANK,
    REFINED,
    WIDEST_PANEL,
    ErrorBound,
    Slots,
)
from nearkin._kernels.collectors.keys import SLOT_MASK, drop_above, select, sort_roughly
from nearkin._kernels.collectors.order import (
    SORT_SIZE,
    SortBuffer,
    insert,
    keep_before,
    sort_buffer,
)
from nearkin._kernels.compile import compiled, inlined
from nearkin._kernels.ir.intrinsics import prefetch
from nearkin._kernels.quantizers.base import MAX_SCORE
from nearkin._kernels.rows import prefetch_first
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Neighbours

#: Up to this many candidates beyond k are refined along with the best, which saves selecting those.
_SPARE = 16
#: Candidates that arrive before a query's first flush. More mean fewer flushes, but longer ones.
_FIRST_FLUSH = 96
#: What a failed speculation takes from the budget, to which each success adds 1.
FAILURE_COST = 24
#: Places in a query's ``counts``: the candidates held, how many call for a flush, the neighbours
#: found so far, and whether the first rows to refine are already on their way from memory.
_HELD, _FLUSH_AT, _KEPT, _IS_PREFETCHED = COUNTS = range(4)


class QueryState(NamedTuple):
    """Working memory for the queries being searched together. Query i uses entry ``i & mask``."""

    mask: int
    #: The most candidates that an index may still bring after ``collect`` has asked for a flush.
    inflow: int
    #: For each entry: the keys of the candidates not yet refined, its top scores, and its counts.
    keys: Array
    top_scores: Array
    counts: Array
    #: Scratch room that all entries share.
    spare: IntArray
    buffer: SortBuffer


class NearestCollector(NamedTuple):
    """Puts off refining until a query's last flush, when few candidates are left.

    Meanwhile it *estimates* the final threshold from the k-th best score. At the end, if the proven
    threshold of the k-th distance is no higher than every estimate was, no neighbour was shut out
    and the query is ``proven``. If not, the caller repeats it with an infinite ``slack_factor``,
    which allows no estimate.

    Early in a scan it may also *speculate*: estimate from a better score than the k-th, that of
    ``counters[RANK]``. It does so while ``counters[FAILURE_BUDGET]`` is not negative.
    """

    bound: ErrorBound
    slots: Slots
    row_filter: Any
    thresholds: Array
    counters: IntArray
    rows: Any
    queries: Any
    state: QueryState
    #: An estimate multiplies the length that a score stands for, and the slack, by these.
    length_factor: float
    slack_factor: float
    #: For each query, the distance past which nothing is wanted, and its row in ``best``.
    limits: FloatArray
    query_ids: IntArray
    best: Neighbours
    proven: BoolArray

    @compiled
    def begin(self, query: int) -> None:
        entry, k = np.uint64(query & self.state.mask), self.best.rows.shape[1]
        top_scores.clear(self.state.top_scores[entry])
        counts = self.state.counts[entry]
        counts[_HELD] = counts[_KEPT] = counts[_IS_PREFETCHED] = 0
        counts[_FLUSH_AT] = _next_flush(self.state, 0)
        self.thresholds[query] = self.bound.proven_threshold(query, self.limits[query])
        first = self.query_ids[query] * k
        for at in (first, first + min(k - 1, 8), first + k - 1):
            prefetch(self.best.distances, at)
            prefetch(self.best.rows, at)

    @compiled
    def set_progress(self, share: float) -> None:
        """Choose the rank to speculate on. Of the k nearest, about ``k * share`` have been seen.

        Their number is binomial, and reaches this rank for about one query in a thousand. Where
        that happens far more often the rows have an order, and the failure budget runs out.
        """
        k = self.best.rows.shape[1]
        likely = (k - 1) * (share if self.counters[FAILURE_BUDGET] >= 0 else 1.0)
        self.counters[RANK] = min(int(likely + 3 * math.sqrt(likely * (1 - share)) + 2.5), k)

    @compiled
    def collect(self, query: int, scores: Array, mask: int, first_slot: int) -> bool:
        entry = np.uint64(query & self.state.mask)
        top, counts = self.state.top_scores[entry], self.state.counts[entry]
        mask = self.row_filter.admitted_slots(query, self.slots, mask, first_slot)
        held = top_scores.add(top, self.state.keys[entry], counts[_HELD], scores, mask, first_slot)
        counts[_HELD] = held
        for lane in (0, WIDEST_PANEL // 2):
            prefetch(self.slots.rows, first_slot + lane)
        return held >= counts[_FLUSH_AT]

    @compiled
    def tighten(self, query: int) -> None:
        top, rank = self.state.top_scores[np.uint64(query & self.state.mask)], self.counters[RANK]
        if rank <= top_scores.SIZE:
            _estimate_threshold(self, query, top_scores.at_rank(top, rank))

    @compiled
    def prefetch_candidates(self, query: int) -> None:
        entry = np.uint64(query & self.state.mask)
        keys, counts = self.state.keys[entry], self.state.counts[entry]
        held = counts[_HELD] = drop_above(keys[: counts[_HELD]], self.thresholds[query])
        for key in keys[: min(held, self.rows.prefetch_depth())]:
            self.rows.prefetch_row(self.slots.rows[np.uint64(key & SLOT_MASK)])
        counts[_IS_PREFETCHED] = True

    @compiled
    def n_wanted(self) -> int:
        return self.best.rows.shape[1]

    @compiled
    def flush(self, query: int, is_last: bool) -> None:
        """Drop the candidates now past the threshold, and refine those that cannot wait."""
        entry, k = np.uint64(query & self.state.mask), self.best.rows.shape[1]
        keys, counts = self.state.keys[entry], self.state.counts[entry]
        held, rank, is_first = counts[_HELD], self.counters[RANK], True
        while True:
            held = batch = drop_above(keys[:held], self.thresholds[query])
            if is_first and held > rank + _SPARE:  # the best first: they may shut out the others
                batch = rank
                select(keys[:held], rank, self.state.spare)
                _estimate_threshold(self, query, _highest_score(keys[:rank]))
                held = rank + drop_above(keys[rank:held], self.thresholds[query])
            is_full = 2 * held > len(keys) - self.state.inflow
            must_refine = is_last or is_full or (is_first and self.slack_factor == np.inf)
            if not (held and must_refine):
                break
            if is_first:
                sort_roughly(keys[:batch], SORT_SIZE, self.state.spare)
            _refine(self, query, keys[:batch], counts)
            for i in range(min(batch, held - batch)):
                keys[i] = keys[held - 1 - i]
            held, is_first = held - batch, False
        counts[_HELD], counts[_FLUSH_AT] = held, _next_flush(self.state, held)
        if is_last:
            out = np.uint64(self.query_ids[query])
            for i in range(counts[_KEPT], k):
                self.best.distances[out, i], self.best.rows[out, i] = self.limits[query], -1
            needed = self.bound.proven_threshold(query, self.best.distances[out, k - 1])
            self.proven[query] = is_proven = needed <= self.thresholds[query]
            if self.counters[FAILURE_BUDGET] >= 0:
                self.counters[FAILURE_BUDGET] += 1 if is_proven else -FAILURE_COST


@inlined
def _highest_score(keys: Array) -> int:
    last = keys[0]
    for key in keys:
        last = max(last, key)
    return last >> 32


@inlined
def _next_flush(state: QueryState, held: int) -> int:
    """Return how many candidates a query may hold. Doubling that keeps flushes cheap overall."""
    return min(2 * held + _FIRST_FLUSH, state.keys.shape[1] - state.inflow)


@inlined
def _estimate_threshold(collector: NearestCollector, query: int, kth_score: int) -> None:
    bound, at = collector.bound, np.uint64(query)
    if kth_score <= MAX_SCORE and collector.slack_factor < np.inf:
        length = bound.quantizer.length_of(kth_score, bound.offsets[at]) * collector.length_factor
        slack = bound.slack[at] * collector.slack_factor
        estimate = bound.quantizer.threshold(length, slack, bound.offsets[at])
        collector.thresholds[at] = min(collector.thresholds[at], estimate)


@inlined
def _refine(collector: NearestCollector, query: int, keys: Array, counts: Array) -> None:
    """Compute the distances of the candidates within the threshold, and keep the k best."""
    rows, slots, best, bound = collector.rows, collector.slots, collector.best, collector.bound
    buffer, k, kept = collector.state.buffer, best.rows.shape[1], counts[_KEPT]
    out, threshold = np.uint64(collector.query_ids[query]), np.int64(collector.thresholds[query])
    rank, limit, row_filter = (
        collector.counters[RANK],
        collector.limits[query],
        collector.row_filter,
    )
    for start in range(0, len(keys), SORT_SIZE):
        count = 0
        for key in keys[start : start + SORT_SIZE]:
            buffer.rows[np.uint64(count)] = slots.rows[np.uint64(key & SLOT_MASK)]
            count += key >> 32 <= threshold
        if len(slots.duplicates):  # a slot's first row may be barred
            for i in range(count):
                buffer.rows[i] = row_filter.first_admitted(query, slots, buffer.rows[i])
        if not counts[_IS_PREFETCHED]:
            prefetch_first(rows, buffer.rows[:count])
        counts[_IS_PREFETCHED] = False
        rows.refine(buffer.rows[:count], collector.queries, query, bound.metric, buffer.distances)
        collector.counters[REFINED] += count
        if kept == k:  # where many rows tie, few are worth sorting
            count = keep_before(buffer, count, best.distances[out, k - 1], best.rows[out, k - 1])
        sort_buffer(buffer, count, bound.metric)
        for at in buffer.order[: min(count, k)]:
            distance, row = buffer.distances[at], buffer.rows[at]
            while row >= 0 and distance <= limit and insert(best, out, kept, distance, row):
                row = row_filter.first_admitted(query, slots, slots.next_duplicate(row))
                kept = min(kept + 1, k)
        if kept >= rank:
            threshold = min(threshold, bound.proven_threshold(query, best.distances[out, rank - 1]))
    collector.thresholds[query], counts[_KEPT] = threshold, kept
