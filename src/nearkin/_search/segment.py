"""A run of training rows, with the index that its searches so far have paid for."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.order import refine_all
from nearkin._search.costs import cheapest_build
from nearkin._search.driver import new_sort_buffer, search_nearest, search_within
from nearkin._search.duplicates import Distinct, find_distinct, find_duplicates, has_many_duplicates
from nearkin._search.geometry import Geometry
from nearkin._search.indexes.base import Index, exact_queries
from nearkin._search.indexes.inverted import InvertedIndex, exact_sparse_queries
from nearkin._search.memory import allocate
from nearkin._search.planner import Plan, Planner
from nearkin._search.results import merge_nearest, no_neighbours
from nearkin._search.threads import ProcessLock, map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

#: A model that is searched twice is taken to be serving, and planned for this many queries.
_SERVING = 4096
#: The plan is made again each time the expected queries grow by this factor.
_REPLAN = 4
#: A radius search is planned as one for this many neighbours.
_RADIUS_K = 10
#: Python's share of one call through an index, in nanoseconds.
_CALL_COST = 1e5
#: Measuring rows in the order they are stored takes this share of the usual time.
_IN_ORDER = 0.6
#: The longest task of measuring rows without an index, in nanoseconds.
_TASK = 2e6


class Segment:
    def __init__(self, geometry: Geometry, values: Matrix, first: int, algorithm: str) -> None:
        self.geometry, self.values, self.first, self._algorithm = geometry, values, first, algorithm
        self.stop: int = first + values.shape[0]
        self.plan: Plan | None = None
        self._served = self._planned_for = 0
        self._rows: Any = None
        self._inverted: InvertedIndex | None = None
        self._distinct: Distinct | None = None
        self._lock = ProcessLock()

    def _exact_rows(self, n_jobs: int | None) -> Any:
        if self._rows is None:
            if sp.issparse(self.values):
                self._rows = self.geometry.sparse(self.values, 0, n_jobs)
            else:
                self._rows = self.geometry.dense(self.values, n_jobs)
        return self._rows

    def _index(self, queries: Matrix, k: int, n_jobs: int | None) -> Index:
        with self._lock():
            if sp.issparse(self.values):
                if self._inverted is None:
                    self._inverted = InvertedIndex(self.geometry, self._exact_rows(n_jobs), n_jobs)
                return self._inverted
            expected = self._expected(queries)
            if self.plan is None or expected > _REPLAN * self._planned_for:
                self._distinct = self._distinct or find_distinct(self.values, n_jobs)
                rows = self._exact_rows(n_jobs)
                planner = Planner(self.geometry, rows, self._distinct, queries, expected, k, n_jobs)
                self.plan, self._planned_for = planner.choose(self._algorithm, self.plan), expected
            self._served += queries.shape[0]
            return self.plan.built

    def _expected(self, queries: Matrix) -> int:
        return max(self._served + queries.shape[0], _SERVING if self._served else 0)

    def among(self, queries: Matrix, candidates: IntArray, k: int) -> Neighbours:
        """Measure the candidates: a row of them for each query, or one row for all."""
        rows, best = self._exact_rows(1), no_neighbours(queries.shape[0], k)
        if sp.issparse(self.values):
            exact: Any = exact_sparse_queries(self.geometry, queries, rows)
        else:
            exact = exact_queries(self.geometry, queries)
        refine_all(self.geometry.metric, rows, exact, candidates, new_sort_buffer(), best)
        return best

    def _refine_all(self, queries: Matrix, k: int, n_jobs: int | None) -> Neighbours:
        self._exact_rows(n_jobs)
        self._served += queries.shape[0]
        row_cost, count = queries.shape[0] * self.geometry.refine_cost, len(self.values)
        parts = map_threads(
            lambda s: self.among(queries, np.arange(s.start, s.stop)[None], k),
            spans(count, k + int(_TASK / row_cost)),
            threads_for(count * row_cost, n_jobs),
        )
        return parts[0] if len(parts) == 1 else merge_nearest(parts, k)

    def _is_better_unindexed(self, queries: Matrix, k: int) -> bool:
        if sp.issparse(self.values) or self._algorithm not in ("auto", "brute"):
            return False
        per_query = len(self.values) * self.geometry.refine_cost + k * k
        if queries.shape[0] * per_query < _CALL_COST:
            return True
        building = cheapest_build(self.geometry, len(self.values))
        return self.plan is None and self._expected(queries) * per_query * _IN_ORDER < building

    def nearest(
        self, queries: Matrix, k: int, limits: FloatArray | None, n_jobs: int | None
    ) -> Neighbours:
        """Return up to k neighbours. Rows farther than ``limits`` may be left out."""
        k = min(k, self.stop - self.first)
        if self._is_better_unindexed(queries, k):
            return self._refine_all(queries, k, n_jobs)
        index = self._index(queries, k, n_jobs)
        repeats = len(index.slots.duplicates) and limits is None and not sp.issparse(queries)
        if not (repeats and has_many_duplicates(queries)):
            return search_nearest(index, queries, k, limits, n_jobs)
        links, lasts = find_duplicates(queries, n_jobs)
        found = search_nearest(index, queries[links < 0], k, None, n_jobs)
        source = (np.cumsum(links < 0) - 1)[lasts]
        n_threads = threads_for(len(source) * (5 + k) * 2, n_jobs)

        def spread(part: Array) -> Array:
            return part.take(source, 0, allocate((len(source), k), part.dtype), "clip")

        return Neighbours(*map_threads(spread, found, n_threads))

    def within(self, queries: Matrix, radii: FloatArray, n_jobs: int | None) -> Neighbourhoods:
        index = self._index(queries, min(_RADIUS_K, self.stop - self.first), n_jobs)
        return search_within(index, queries, radii, n_jobs)
