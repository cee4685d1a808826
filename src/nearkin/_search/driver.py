"""Run queries through an index, in batches and threads."""

import itertools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import collectors
from nearkin._kernels.codes import QUERIES
from nearkin._kernels.collectors import (
    CREDIT,
    FOUND,
    MEASURED,
    PLACES,
    RANK,
    SCORED,
    STOP,
    WIDEST_PANEL,
    Gauge,
    Pairs,
    Slots,
)
from nearkin._kernels.ladder import LADDER
from nearkin._kernels.order import TRAY, Tray
from nearkin._kernels.rows import BUNCH, DenseRows
from nearkin._kernels.shortlist import COUNTS, FAILURE_COST, Seats, Shortlist
from nearkin._search.indexes import Index
from nearkin._search.memory import allocate, filled
from nearkin._search.results import merge_nearest, no_neighbours, one_after_another
from nearkin._search.threads import ProcessLock, map_threads, spans, threads_for_calls
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

Result = TypeVar("Result")

#: Keys that may wait for each query, beyond five for each neighbour.
_WAITING_ROOM = 900
#: The most queries in one batch, and the most numbers that it holds as queries or neighbours.
_BATCH_QUERIES, _BATCH_VALUES = 8192, 2**19
#: Candidate pairs that one batch of a radius search may list before it is split.
_MOST_PAIRS = 2**21
#: A radius search is batched as if each query had this many neighbours.
_RADIUS_WIDTH = 512
#: Queries arranged at a time, which bounds the memory that arranging takes.
_ARRANGED_QUERIES = 2**20
#: A smaller batch would not show whether foresight keeps failing.
_FORESIGHT_QUERIES = 64
#: Batches shorter than this, in nanoseconds, spend too much of their time in Python.
_SHORT_BATCH = 1e6
#: How much later each thread reaches its first kernel than the one before, in nanoseconds.
_HEAD_START = 3e5
#: Threads take turns to prepare batches of fewer numbers than this. Side by side they would hand
#: each other the GIL at every NumPy call, and both finish later.
_MOSTLY_PYTHON, _IN_PYTHON = 2**15, ProcessLock()
#: The longest that the main thread may stay in a kernel, blind to Ctrl-C, in nanoseconds.
_BRIEF = 2e9


def new_tray() -> Tray:
    gaps, rows, ranks, order = allocate((4, TRAY), "i8")
    return Tray(gaps.view(np.float64), rows, ranks, order.view(np.uint64))


def _seats(index: Index, n_queries: int, k: int) -> Seats:
    count, inflow = min(index.seats, n_queries), index.panels_at_once * WIDEST_PANEL
    keys = allocate((count + 1, 6 * k + _WAITING_ROOM + inflow), np.int64, brief=True)
    ladders, counts = allocate((count, LADDER), "i4"), allocate((count, len(COUNTS)), "i8")
    return Seats(index.seats - 1, inflow, keys, ladders, counts, keys[-1], new_tray())


class Job:
    """One search. Its kernels count their work in tallies, through which it can stop them."""

    def __init__(self, index: Index, may_guess: bool = True) -> None:
        self.index, self.may_guess = index, may_guess
        self.tallies, self._stopped = list[IntArray](), False

    def _stop(self) -> None:
        self._stopped = True
        for tally in self.tallies:
            tally[STOP] = 1

    def interrupt(self, batch_size: int) -> Callable[[], None] | None:
        """Return a way to stop a batch, if one could last long should every bound fail."""
        at_worst = batch_size * len(self.index.slots.rows) * (self.index.space.measure_cost + 10)
        return self._stop if at_worst > _BRIEF else None

    def _shared_fields(self, gauge: Gauge) -> tuple[Gauge, Slots, Array, IntArray]:
        tally = filled((len(PLACES),), 0, "i8")
        self.tallies.append(tally)
        tally[STOP] = self._stopped
        kind = np.dtype(gauge.code.SCORE)
        gates = np.full(len(gauge.slack) + gauge.code.HEIGHT, -(2 ** (8 * kind.itemsize - 1)), kind)
        return gauge, self.index.slots, gates, tally

    def in_batches(
        self, task: Callable[[slice], Result], shape: tuple[int, int], k: int, n_jobs: int | None
    ) -> list[Result]:
        """Run a task over queries of this shape. Later batches shrink, so threads end together."""
        count, columns = shape
        n_threads = threads_for_calls(count * self.index.query_cost, n_jobs)
        width = max(k, columns if isinstance(self.index.rows, DenseRows) else 0)
        most, cost = min(_BATCH_QUERIES, _BATCH_VALUES // width), 1 + self.index.query_cost
        least, edges = max(self.index.least_batch, int(_SHORT_BATCH / cost)), [0]
        while (left := count - edges[-1]) > 0:
            if count < 2 * least * n_threads:  # one batch each, and each starts after the last
                later = max(n_threads - len(edges), 0)
                size = left // (later + 1) + int(later * _HEAD_START / cost / 2)
            elif n_threads == 1 or 2 * left < 3 * least:
                size = left
            else:
                size = max(left // (2 * n_threads), least)
            size = max(1, min(size, most))
            edges.append(min(edges[-1] + size + -size % QUERIES * (size > QUERIES), count))
        batches = [slice(*ends) for ends in itertools.pairwise(edges)]
        return map_threads(task, batches, n_threads, self.interrupt(edges[1]))

    def _shortlist(
        self, queries: Matrix, bounds: FloatArray, places: IntArray, best: Neighbours
    ) -> tuple[Any, Shortlist]:
        index, count, k = self.index, len(places), best.rows.shape[1]
        exact, coded, gauge = index.prepare(queries)
        shortlist = Shortlist(
            *self._shared_fields(gauge),
            index.rows,
            exact,
            _seats(index, count, k),
            index.stretch,
            index.doubt if self.may_guess else math.inf,
            bounds,
            places,
            best,
            np.ones(count, bool),
        )
        shortlist.tally[RANK] = k
        has_foresight = self.may_guess and index.has_foresight and count >= _FORESIGHT_QUERIES
        shortlist.tally[CREDIT] = 4 * FAILURE_COST if has_foresight else -1
        return coded, shortlist

    def nearest(
        self, queries: Matrix, bounds: FloatArray, places: IntArray, best: Neighbours
    ) -> IntArray:
        """Search one batch, writing query i's neighbours to ``best`` at ``places[i]``.

        Return the places whose guess was too bold.
        """
        index, count = self.index, len(places)
        with _IN_PYTHON() if count * queries.shape[1] < _MOSTLY_PYTHON else nullcontext():
            coded, shortlist = self._shortlist(queries, bounds, places, best)
        had_foresight = shortlist.tally[CREDIT] >= 0
        index.walk(coded, shortlist)
        again = places[~shortlist.proven]
        if had_foresight and shortlist.tally[CREDIT] < 0:
            index.has_foresight = False
        elif len(again) > 6 + count // 8:
            index.doubt = math.inf
        return again

    def within(self, queries: Matrix, radii: FloatArray, room: int) -> Neighbourhoods:
        index, count = self.index, len(radii)
        exact, coded, gauge = index.prepare(queries)
        pairs = Pairs(*self._shared_fields(gauge), radii, np.empty(room + 1, np.int64))
        index.walk(coded, pairs)
        found = int(pairs.tally[FOUND])
        if found > room:
            size = max(1, count * room // (2 * found))
            room = max(room, found * (count == 1))
            parts = [self.within(queries[s], radii[s], room) for s in spans(count, size)]
            return one_after_another(parts)
        out = Neighbourhoods(
            np.empty(found + BUNCH), np.sort(pairs.keys[:found]), np.zeros(count + 1, np.intp)
        )
        collectors.measure_pairs(gauge.metric, index.rows, exact, radii, out)
        kept = out.starts[-1]
        if 2 * kept < found:
            return Neighbourhoods(out.distances[:kept].copy(), out.rows[:kept].copy(), out.starts)
        return Neighbourhoods(out.distances[:kept], out.rows[:kept], out.starts)


def search_nearest(
    index: Index, queries: Matrix, k: int, bounds: FloatArray | None, n_jobs: int | None
) -> Neighbours:
    """Return each query's k nearest; with ``bounds``, among the rows at most that far."""
    count = queries.shape[0]
    if shares := index.shares(count, n_jobs):
        parts = map_threads(lambda s: search_nearest(s, queries, k, bounds, 1), shares, len(shares))
        return merge_nearest(parts, k)
    found = Neighbours(allocate((count, k), float), allocate((count, k), np.intp))

    def search(job: Job, order: Array, limits: FloatArray | None) -> IntArray:
        def search_batch(batch: slice) -> IntArray:
            places = order[batch].astype(np.intp, copy=False)
            chosen = queries[places] if sp.issparse(queries) else queries.take(places, axis=0)
            some = np.full(len(places), np.inf) if limits is None else limits[places]
            return job.nearest(chosen, some, places, found)

        shape = len(order), queries.shape[1]
        return np.concatenate(job.in_batches(search_batch, shape, k, n_jobs))

    for run in spans(count, _ARRANGED_QUERIES):
        order = index.arrange(queries, run, n_jobs)
        if len(again := search(Job(index), order, bounds)):
            search(Job(index, may_guess=False), again, found.distances[:, -1])
    return found


def count_work(index: Index, queries: Matrix, k: int) -> tuple[float, float]:
    """Return the rows measured and the tree nodes scored for the average of a few queries."""
    count, job = queries.shape[0], Job(index)
    batch = queries, np.full(count, np.inf), np.arange(count), no_neighbours(count, k)
    map_threads(lambda fields: job.nearest(*fields), [batch], 1, job.interrupt(count))
    tally = sum(job.tallies) / count
    return max(tally[MEASURED], 1.0), tally[SCORED]


def search_within(
    index: Index, queries: Matrix, radii: FloatArray, n_jobs: int | None
) -> Neighbourhoods:
    """Return the rows within each query's radius, in row order."""
    job = Job(index)
    parts = job.in_batches(
        lambda s: job.within(queries[s], radii[s], _MOST_PAIRS),
        queries.shape,
        _RADIUS_WIDTH,
        n_jobs,
    )
    return one_after_another(parts)
