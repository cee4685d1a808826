"""Run queries through an index, in batches and threads."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from nearkin._kernels import collectors
from nearkin._kernels.collectors import FOUND, STOP, Gauge, Pairs, Seats, Shortlist
from nearkin._search.indexes import Index
from nearkin._search.results import no_neighbours, one_after_another
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

Result = TypeVar("Result")

#: Keys that may wait for each query, beyond four for each neighbour.
_WAITING_ROOM = 1024
#: Numbers that one batch may hold as queries, and as neighbours.
_BATCH_VALUES = 2**18
#: Candidate pairs that one batch of a radius search may list before it is split.
_MOST_PAIRS = 2**21
#: Queries arranged at a time, which bounds the memory that arranging takes.
_ARRANGED_VALUES = 2**22
#: A search that could not last this many coordinate steps, even with a useless filter, may
#: keep the main thread from seeing Ctrl-C.
_BRIEF = 2e8


class Job:
    """One search. Its kernels count their work in tallies, through which it can stop them."""

    def __init__(self, index: Index) -> None:
        self.index, self.tallies, self._stopped = index, list[IntArray](), False

    def _stop(self) -> None:
        self._stopped = True
        for tally in self.tallies:
            tally[STOP] = 1

    def _shared_fields(self, gauge: Gauge) -> tuple[Any, ...]:
        tally = np.zeros(4, np.intp)
        self.tallies.append(tally)
        tally[STOP] = self._stopped
        gates = np.full(len(gauge.slack) + gauge.code.HEIGHT, -(2**31), np.int32)
        return gauge, self.index.slots, gates, tally

    def in_batches(
        self, task: Callable[[slice], Result], queries: Matrix, k: int, n_threads: int
    ) -> list[Result]:
        count, columns = queries.shape
        width = max(k, min(columns, 2**10))
        most = max(6, min(self.index.batch, _BATCH_VALUES // width))
        turns = -(-count // (most * n_threads))
        if n_threads > 1 and not self.index.interleaves:  # queries differ in cost
            turns = max(turns, 4)
        size = -(-count // (turns * n_threads))
        size += -size % 6 * (count > 6)
        at_worst = size * len(self.index.slots.rows) * (min(columns, 2**10) + 40)
        stop = self._stop if at_worst > _BRIEF else None
        return map_threads(task, spans(count, size), n_threads, stop)

    def nearest(
        self, queries: Matrix, k: int, bounds: FloatArray | None, doubt: float
    ) -> Neighbours:
        index, count = self.index, queries.shape[0]
        exact, coded, gauge = index.prepare(queries)
        places, mask = (count, -1) if index.interleaves else (1, 0)
        seats = Seats(
            mask,
            np.empty((places, k), np.int64),
            np.empty((places, 5 * k + _WAITING_ROOM), np.int64),
            np.empty((places, 3), np.int64),
        )
        best, proven = no_neighbours(count, k, bounds), np.ones(count, bool)
        fields = (index.rows, exact, seats, index.stretch, doubt, best, proven)
        index.walk(coded, Shortlist(*self._shared_fields(gauge), *fields))
        if doubt < math.inf and not proven.all():
            again = np.flatnonzero(~proven)
            if len(again) > 2 + count // 8:
                index.doubt = math.inf
            redone = self.nearest(queries[again], k, best.distances[again, -1], math.inf)
            best.distances[again], best.rows[again] = redone
        return best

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
        some, distances, rows = queries[run], found.distances[run], found.rows[run]
        order = index.arrange(some, n_threads)

        def search_batch(batch: slice) -> None:
            which: Array | slice = batch if order is None else order[batch]
            chosen = some[batch] if order is None else some.take(which, axis=0)
            limits = None if bounds is None else bounds[run][which]
            distances[which], rows[which] = job.nearest(chosen, k, limits, index.doubt)

        job.in_batches(search_batch, some, k, n_threads)

    for run in spans(count, max(2**15, _ARRANGED_VALUES // (queries.shape[1] + 4))):
        search_run(run)
    return found


def search_within(
    index: Index, queries: Matrix, radii: FloatArray, n_jobs: int | None
) -> Neighbourhoods:
    """Return the rows within each query's radius, in row order."""
    job, n_threads = Job(index), threads_for(len(radii) * index.query_cost, n_jobs)
    parts = job.in_batches(
        lambda s: job.within(queries[s], radii[s], _MOST_PAIRS), queries, 1, n_threads
    )
    return one_after_another(parts)
