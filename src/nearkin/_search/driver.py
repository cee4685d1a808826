"""Run queries through an index: make a collector for each batch, and repeat unproven queries."""

import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors import base, top_scores
from nearkin._kernels.collectors.base import FAILURE_BUDGET, ErrorBound, Slots
from nearkin._kernels.collectors.nearest import COUNTS, FAILURE_COST, NearestCollector, QueryState
from nearkin._kernels.collectors.order import SORT_SIZE, SortBuffer
from nearkin._kernels.collectors.radius import RadiusCollector, refine_pairs
from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._kernels.rows import REFINE_BATCH, DenseRows
from nearkin._search.batches import cut_batches
from nearkin._search.filters import NO_FILTER
from nearkin._search.indexes.base import Index
from nearkin._search.memory import allocate, filled
from nearkin._search.results import merge_nearest, no_neighbours, one_after_another
from nearkin._search.threads import ProcessLock, map_threads, spans, threads_for_calls
from nearkin._types import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    Matrix,
    Neighbourhoods,
    Neighbours,
)

#: A query can hold this many candidates for each neighbour, and ``Index.extra_room`` more. With
#: more room it refines later and so refines fewer, but the queries' state leaves the cache.
_ROOM_PER_NEIGHBOUR = 6
#: Candidate pairs that one batch of a radius search may list before it is split.
_MOST_PAIRS = 2**21
#: A radius search is batched as if each query had this many neighbours.
_RADIUS_WIDTH = 512
#: Queries put in order at a time, which bounds the memory that ordering takes.
_ORDERED_QUERIES = 2**20
#: Speculation needs a batch this large, to show whether it keeps failing, and starts with a budget
#: for this many failures.
_SPECULATING_QUERIES, _FAILURES_ALLOWED = 64, 4
#: Estimates keep failing when more than this share of a batch, and this many more, are unproven.
_UNPROVEN_SHARE, _UNPROVEN_BY_CHANCE = 1 / 8, 6
#: After a batch in which either kept failing, it is paused for so many times as many queries. A
#: longer pause repeats fewer queries, but lets one odd batch slow a model for longer.
_PAUSE = 32
#: A query is a stray if clipping moves it by more than the first share of the codes' range, or if
#: it is left unproven after a move of more than the second.
_STRAY, _UNPROVEN_STRAY = 0.5, 0.05
#: Threads take turns to prepare batches of fewer numbers than this. Side by side they would hand
#: each other the GIL at every NumPy call, and both finish later.
_MOSTLY_PYTHON, _IN_PYTHON = 2**15, ProcessLock()
#: The longest that the main thread may stay in a kernel, blind to Ctrl-C, in nanoseconds.
_UNINTERRUPTED = 2e9


def new_sort_buffer() -> SortBuffer:
    distances, rows, ranks, order = allocate((4, SORT_SIZE), "i8")
    return SortBuffer(distances.view(np.float64), rows, ranks, order.view(np.uint64))


def _query_state(index: Index, n_queries: int, k: int) -> QueryState:
    count, inflow = min(index.active_queries, n_queries), index.panels_at_once * base.WIDEST_PANEL
    room = _ROOM_PER_NEIGHBOUR * k + index.extra_room + inflow
    keys = allocate((count + 1, room), np.int64, brief=True)
    tops, counts = allocate((count, top_scores.SIZE), "i4"), allocate((count, len(COUNTS)), "i8")
    mask, spare = index.active_queries - 1, keys[-1]
    return QueryState(mask, inflow, keys, tops, counts, spare, new_sort_buffer())


class Job:
    """One pass of some queries over an index. It can stop its kernels through their counters.

    Given a list of ``strays``, it adds their ids to that and leaves their answers to the caller.
    """

    def __init__(
        self,
        index: Index,
        where: RowFilter = NO_FILTER,
        may_estimate: bool = True,
        strays: list[IntArray] | None = None,
    ) -> None:
        self.index, self.where, self.may_estimate, self.strays = index, where, may_estimate, strays
        self.counters, self._stopped = list[IntArray](), False

    def _stop(self) -> None:
        self._stopped = True
        for counters in self.counters:
            counters[base.STOP] = 1

    def interrupt(self, batch_size: int) -> Callable[[], None] | None:
        """Return a way to stop a batch, if it could last long should every row need refining."""
        at_worst = batch_size * len(self.index.slots.rows) * self.index.geometry.refine_cost
        return self._stop if 2 * at_worst > _UNINTERRUPTED else None

    def _first_fields(
        self, bound: ErrorBound, where: RowFilter
    ) -> tuple[ErrorBound, Slots, RowFilter, Array, IntArray]:
        """Return what every collector has. No row passes for the queries that only fill a tile."""
        counters = filled((len(base.COUNTERS),), 0, "i8")
        self.counters.append(counters)
        counters[base.STOP] = self._stopped
        kind = np.dtype(bound.quantizer.SCORE)
        lowest, padded = -(2 ** (8 * kind.itemsize - 1)), len(bound.slack) + bound.quantizer.HEIGHT
        return bound, self.index.slots, where, np.full(padded, lowest, kind), counters

    def in_batches[Result](
        self, task: Callable[[slice], Result], shape: tuple[int, int], k: int, n_jobs: int | None
    ) -> list[Result]:
        """Run a task over the batches of queries of this shape, in threads."""
        index, (count, columns) = self.index, shape
        n_threads = threads_for_calls(count * index.query_cost, n_jobs)
        width = max(k, columns if isinstance(index.rows, DenseRows) else 0)
        batches = cut_batches(count, width, index.query_cost, index.least_batch, n_threads)
        return map_threads(task, batches, n_threads, self.interrupt(batches[0].stop))

    def _set_aside(self, ids: IntArray, clipped: Array | None, most: float) -> BoolArray | None:
        """Add to the strays the queries clipped by more than this. Say which they are, if any."""
        if self.strays is None or clipped is None or not (is_stray := clipped > most).any():
            return None
        self.strays.append(ids[is_stray])
        return is_stray

    def collector(
        self, queries: Matrix, limits: FloatArray, query_ids: IntArray, best: Neighbours
    ) -> tuple[Any, NearestCollector]:
        """Return a batch's codes, and a collector for it."""
        index, count, k = self.index, len(query_ids), best.rows.shape[1]
        exact, encoded, bound = index.prepare(queries)
        estimates = self.may_estimate and index.estimate_pause <= 0
        if (is_stray := self._set_aside(query_ids, bound.clipped, _STRAY)) is not None:
            limits = np.where(is_stray, -np.inf if bound.units is not None else 0.0, limits)
        collector = NearestCollector(
            *self._first_fields(bound, self.where.take(query_ids)),
            index.rows,
            exact,
            _query_state(index, count, k),
            index.length_factor,
            index.slack_factor if estimates else math.inf,
            limits,
            query_ids,
            best,
            np.ones(count, bool),
        )
        collector.counters[base.RANK] = k
        is_large = count >= _SPECULATING_QUERIES
        speculates = (
            self.may_estimate and index.speculates and index.speculation_pause <= 0 and is_large
        )
        collector.counters[FAILURE_BUDGET] = _FAILURES_ALLOWED * FAILURE_COST if speculates else -1
        return encoded, collector

    def nearest(
        self, queries: Matrix, limits: FloatArray, query_ids: IntArray, best: Neighbours
    ) -> IntArray:
        """Search one batch, writing query i's neighbours to row ``query_ids[i]`` of ``best``.

        Return the ids of the unproven queries, which must be searched again without estimates.
        """
        index, count = self.index, len(query_ids)
        with _IN_PYTHON() if count * queries.shape[1] < _MOSTLY_PYTHON else nullcontext():
            encoded, collector = self.collector(queries, limits, query_ids, best)
        clipped = None if self.strays is None else collector.bound.clipped
        if clipped is not None and 2 * len(rest := np.flatnonzero(~(clipped > _STRAY))) < count:
            given = queries[rest], limits[rest], query_ids[rest], best
            return self.nearest(*given) if len(rest) else query_ids[:0]
        speculated = collector.counters[FAILURE_BUDGET] >= 0
        index.search(encoded, collector)
        unproven = query_ids[~collector.proven]
        if len(unproven) and clipped is not None:
            is_stray = self._set_aside(unproven, clipped[~collector.proven], _UNPROVEN_STRAY)
            unproven = unproven if is_stray is None else unproven[~is_stray]
        index.work += collector.counters
        index.speculation_pause -= count
        index.estimate_pause -= count
        if speculated and collector.counters[FAILURE_BUDGET] < 0:
            index.speculation_pause = _PAUSE * count
        elif len(unproven) > _UNPROVEN_BY_CHANCE + count * _UNPROVEN_SHARE:
            index.estimate_pause = _PAUSE * count
        return unproven

    def within(
        self, queries: Matrix, radii: FloatArray, batch: slice, distances: bool, room: int
    ) -> list[Neighbourhoods]:
        """Search one batch, in smaller parts if it has more than ``room`` candidates."""
        index, count = self.index, batch.stop - batch.start
        exact, encoded, bound = index.prepare(queries[batch])
        fields = self._first_fields(bound, self.where.take(batch))
        collector = RadiusCollector(*fields, radii[batch], np.empty(room + 1, np.int64))
        index.search(encoded, collector)
        found = int(collector.counters[base.FOUND])
        if found > room:
            del collector
            size = max(1, count * room // (2 * found))
            room = max(room, found) if count == 1 else room
            parts = (slice(batch.start + s.start, batch.start + s.stop) for s in spans(count, size))
            return [each for s in parts for each in self.within(queries, radii, s, distances, room)]
        keys = np.sort(collector.keys[:found])
        out = Neighbourhoods(np.empty(found + REFINE_BATCH), keys, np.zeros(count + 1, np.intp))
        refine_pairs(bound.metric, index.rows, exact, radii[batch], out)
        out.rows.resize(out.starts[-1], refcheck=False)
        out.distances.resize(out.starts[-1] if distances else 0, refcheck=False)
        return [out]


def search_nearest(
    index: Index,
    queries: Matrix,
    k: int,
    limits: FloatArray | None,
    where: RowFilter,
    n_jobs: int | None,
    strays: list[IntArray] | None = None,
) -> Neighbours:
    """Return each query's k nearest; with ``limits``, among the rows at most that far."""
    count = queries.shape[0]
    if parts := index.split_rows(count, n_jobs):
        each = map_threads(
            lambda p: search_nearest(p, queries, k, limits, where, 1, strays), parts, len(parts)
        )
        return merge_nearest(each, k)
    found = Neighbours(allocate((count, k), float), allocate((count, k), np.intp))

    def search(job: Job, order: Array, limits: FloatArray | None) -> IntArray:
        def search_batch(batch: slice) -> IntArray:
            ids = order[batch].astype(np.intp, copy=False)
            chosen = queries[ids] if sp.issparse(queries) else queries.take(ids, axis=0)
            some = np.full(len(ids), np.inf) if limits is None else limits[ids]
            return job.nearest(chosen, some, ids, found)

        shape = len(order), queries.shape[1]
        return np.concatenate(job.in_batches(search_batch, shape, k, n_jobs))

    for run in spans(count, _ORDERED_QUERIES):
        order = index.order_queries(queries, run, n_jobs)
        if len(unproven := search(Job(index, where, strays=strays), order, limits)):
            search(Job(index, where, may_estimate=False), unproven, found.distances[:, -1])
    return found


def count_work(
    index: Index, queries: Matrix, k: int, strays: list[IntArray] | None = None
) -> tuple[float, float]:
    """Return the rows refined and the tree nodes scored for the average of a few queries."""
    count, best = queries.shape[0], no_neighbours(queries.shape[0], k)

    def run(job: Job, ids: IntArray) -> IntArray:
        batch = queries[ids], best.distances[ids, -1], ids, best
        return map_threads(lambda fields: job.nearest(*fields), [batch], 1, job.interrupt(count))[0]

    first, second = Job(index, strays=strays), Job(index, may_estimate=False)
    if len(unproven := run(first, np.arange(count))):
        run(second, unproven)
    means = sum(first.counters + second.counters) / count
    return max(means[base.REFINED], 1.0), means[base.SCORED]


def search_within(
    index: Index,
    queries: Matrix,
    radii: FloatArray,
    where: RowFilter,
    n_jobs: int | None,
    distances: bool = True,
) -> Neighbourhoods:
    """Return the rows within each query's radius, in row order."""
    job = Job(index, where)
    search = functools.partial(job.within, queries, radii, distances=distances, room=_MOST_PAIRS)
    batches = job.in_batches(search, queries.shape, _RADIUS_WIDTH, n_jobs)
    parts = [part for batch in batches for part in batch]
    del batches
    return one_after_another(parts)
