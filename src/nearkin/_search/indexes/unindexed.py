"""Search with no index, by refining rows."""

from typing import Any

import numpy as np

from nearkin._kernels.collectors.order import refine_all
from nearkin._kernels.sparse_rows import SparseRows
from nearkin._search.indexes.base import NO_QUERIES, Index, exact_queries
from nearkin._search.indexes.inverted import exact_sparse_queries
from nearkin._search.indexes.passes import new_sort_buffer
from nearkin._search.job import Job
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.results import merge_nearest, no_neighbours
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import IntArray, Neighbours

#: The longest task, in nanoseconds, and the most queries that one converts to float64.
_TASK, _MOST_QUERIES = 2e6, 4096


def _refine(
    geometry: Geometry, rows: Any, job: Job, candidates: IntArray, runs: IntArray, best: Neighbours
) -> Neighbours:
    if isinstance(rows, SparseRows):
        queries: Any = exact_sparse_queries(geometry, job.queries, rows)
    else:
        queries = exact_queries(geometry, job.queries)
    refine_all(geometry.metric, rows, queries, candidates, runs, job.where, new_sort_buffer(), best)
    return best


class EveryRow(Index):
    """Refines the first so many rows. It leaves unanswered a query that they give fewer than k."""

    name = "no index"

    def __init__(self, geometry: Geometry, rows: Any, n_rows: int) -> None:
        self._geometry = geometry
        self._rows = rows
        self._n_rows = n_rows

    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        def refine(run: slice) -> Neighbours:
            candidates = np.arange(run.start, run.stop)
            best = no_neighbours(job.n_queries, job.k)
            runs = np.array([[0, len(candidates)]])
            return _refine(self._geometry, self._rows, job, candidates, runs, best)

        row_cost = job.n_queries * self._geometry.refine_cost
        tasks = spans(self._n_rows, job.k + int(_TASK / row_cost))
        each = map_threads(refine, tasks, threads_for(self._n_rows * row_cost, job.n_jobs))
        found = each[0] if len(each) == 1 else merge_nearest(each, job.k)
        return found, np.flatnonzero(found.rows[:, -1] < 0) if may_leave else NO_QUERIES


class Candidates(Index):
    """Refines for each query its own (start, stop) run of distinct candidates. -1 is no row."""

    name = "no index, only the rows of its group"

    def __init__(
        self, geometry: Geometry, rows: Any, candidates: IntArray, runs: IntArray, row_cost: float
    ) -> None:
        self._geometry = geometry
        self._rows = rows
        self._candidates = candidates
        self._runs = runs
        self._cost = 1 + float(np.diff(runs).sum()) * row_cost

    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        best = no_neighbours(job.n_queries, job.k)

        def refine(some: slice) -> None:
            theirs = Job(job.queries[some], job.k, job.where.take(some))
            out = Neighbours(best.distances[some], best.rows[some])
            _refine(self._geometry, self._rows, theirs, self._candidates, self._runs[some], out)

        size = min(1 + int(job.n_queries * _TASK / self._cost), _MOST_QUERIES)
        map_threads(refine, spans(job.n_queries, size), threads_for(self._cost, job.n_jobs))
        return best, NO_QUERIES
