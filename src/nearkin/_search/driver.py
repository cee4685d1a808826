"""Run queries through an index, in batches and threads."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from nearkin._kernels import collectors
from nearkin._kernels.collectors import (
    FOUND,
    MEASURED,
    SCORED,
    STOP,
    Gauge,
    Pairs,
    Seats,
    Shortlist,
    Slots,
)
from nearkin._kernels.rows import DenseRows
from nearkin._search.coding import aligned_zeros
from nearkin._search.indexes import Index
from nearkin._search.results import no_neighbours, one_after_another
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

Result = TypeVar("Result")

#: Keys that may wait for each query, beyond five for each neighbour.
_WAITING_ROOM = 1024
#: Numbers that one batch may hold as queries, and as neighbours.
_BATCH_VALUES = 2**19
#: Candidate pairs that one batch of a radius search may list before it is split.
_MOST_PAIRS = 2**21
#: Queries arranged at a time, which bounds the memory that arranging takes.
_ARRANGED_VALUES = 2**22
#: Batches shorter than this, in nanoseconds, spend too much of their time in Python.
_SHORT_BATCH = 1e6
#: The longest that the main thread may stay in a kernel, blind to Ctrl-C, in nanoseconds.
_BRIEF = 4e8


class Job:
    """One search. Its kernels count their work in tallies, through which it can stop them."""

    def __init__(self, index: Index) -> None:
        self.index, self.tallies, self._stopped = index, list[IntArray](), False

    def _stop(self) -> None:
        self._stopped = True
        for tally in self.tallies:
            tally[STOP] = 1

    def interrupt(self, batch_size: int) -> Callable[[], None] | None:
        """Return a way to stop a batch, if one could last long should every bound fail."""
        at_worst = batch_size * len(self.index.slots.rows) * (self.index.space.measure_cost + 10)
        return self._stop if at_worst > _BRIEF else None

    def _shared_fields(self, gauge: Gauge) -> tuple[Gauge, Slots, Array, IntArray]:
        tally = aligned_zeros((4,), "i8")
        self.tallies.append(tally)
        tally[STOP] = self._stopped
        gates = np.full(len(gauge.slack) + gauge.code.HEIGHT, -(2**31), np.int32)
        return gauge, self.index.slots, gates, tally

    def in_batches(
        self, task: Callable[[slice], Result], queries: Matrix, k: int, n_threads: int
    ) -> list[Result]:
        count, columns = queries.shape
        width = max(k, columns if isinstance(self.index.rows, DenseRows) else 0)
        most = max(6, min(self.index.batch, _BATCH_VALUES // width))
        turns = -(-count // (most * n_threads))
        if n_threads > 1 and not self.index.interleaves:  # queries differ in cost
            turns = max(
                turns, min(4, int(count * self.index.query_cost / (n_threads * _SHORT_BATCH)))
            )
        size = -(-count // (turns * n_threads))
        size += -size % 6 * (count > 6)
        return map_threads(task, spans(count, size), n_threads, self.interrupt(size))

    def nearest(
        self,
        queries: Matrix,
        bounds: FloatArray,
        places: IntArray,
        best: Neighbours,
        may_guess: bool = True,
    ) -> None:
        """Search one batch, writing query i's neighbours to ``best`` at ``places[i]``."""
        index, count, k = self.index, len(places), best.rows.shape[1]
        exact, coded, gauge = index.prepare(queries)
        n_seats, mask = (count, -1) if index.interleaves else (1, 0)
        keys = np.empty((n_seats, 6 * k + _WAITING_ROOM), np.int64)
        seats = Seats(mask, keys, aligned_zeros((n_seats, 3), "i8"))
        doubt, proven = index.doubt if may_guess else math.inf, np.ones(count, bool)
        shortlist = Shortlist(
            *self._shared_fields(gauge),
            index.rows,
            exact,
            seats,
            index.stretch,
            doubt,
            bounds,
            places,
            best,
            proven,
        )
        index.walk(coded, shortlist)
        if doubt < math.inf and not proven.all() and not self._stopped:
            again = np.flatnonzero(~proven)
            if len(again) > 2 + count // 8:
                index.doubt = math.inf
            places = places[again]
            self.nearest(queries[again], best.distances[places, -1], places, best, False)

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
            np.empty(found), np.sort(pairs.keys[:found]), np.zeros(count + 1, np.intp)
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
    count, job = queries.shape[0], Job(index)
    n_threads = threads_for(count * index.query_cost, n_jobs)
    found = Neighbours(np.empty((count, k)), np.empty((count, k), np.intp))

    def search_run(run: slice) -> None:
        some = queries if run == slice(0, count) else queries[run]
        order = index.arrange(some, n_threads)

        def search_batch(batch: slice) -> None:
            which = np.arange(batch.start, batch.stop) if order is None else order[batch]
            places = np.add(which, run.start, dtype=np.intp)
            limits = np.full(len(places), np.inf) if bounds is None else bounds[places]
            chosen = some[batch] if order is None else some.take(which, axis=0)
            job.nearest(chosen, limits, places, found)

        job.in_batches(search_batch, some, k, n_threads)

    for run in spans(count, max(2**15, _ARRANGED_VALUES // (queries.shape[1] + 4))):
        search_run(run)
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
    job, n_threads = Job(index), threads_for(len(radii) * index.query_cost, n_jobs)
    parts = job.in_batches(
        lambda s: job.within(queries[s], radii[s], _MOST_PAIRS), queries, 1, n_threads
    )
    return one_after_another(parts)
