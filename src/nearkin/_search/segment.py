"""Some training rows, with the index that their searches so far have paid for."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.base import REFINED, SCORED
from nearkin._kernels.collectors.order import refine_all
from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import costs, forms, storage
from nearkin._search.driver import count_work, new_sort_buffer, search_within
from nearkin._search.duplicates import Distinct, find_distinct, find_duplicates, has_many_duplicates
from nearkin._search.encoding.bits import bit_encoder
from nearkin._search.encoding.normalizer import spread_sample
from nearkin._search.geometry import Geometry
from nearkin._search.indexes.base import Index, exact_queries, index_allowance
from nearkin._search.indexes.inverted import InvertedIndex, exact_sparse_queries
from nearkin._search.indexes.scan import Scan
from nearkin._search.memory import allocate
from nearkin._search.planner import TRIAL_QUERIES, Plan, Planner, smallest_code_bytes
from nearkin._search.results import merge_nearest, no_neighbours
from nearkin._search.strays import StraySearch
from nearkin._search.threads import ProcessLock, map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

#: A model that is searched twice is taken to be serving, and planned for this many queries.
_SERVING = 4096
#: The plan is made again each time the expected queries grow by this factor.
_REPLAN = 4
#: And once searches have taken this many times as long as a build: a *lease*, which grows by the
#: factor above while the plan stays. A longer one plans less often, and keeps a bad plan longer.
_FIRST_LEASE = 8
#: Before a search priced at this many nanoseconds, a few of its queries test the price.
_WORTH_CHECKING = 16e6
#: A radius search is planned as one for this many neighbours.
RADIUS_K = 10
#: Python's share of one call through an index, in nanoseconds.
_CALL_COST = 1e5
#: Refining rows in the order they are stored takes this share of the usual time.
_IN_ORDER = 0.6
#: The longest task of refining rows without an index, in nanoseconds.
_TASK = 2e6
#: Rows, beyond twice k, among which a query with no direction first looks for allowed ones.
_FIRST_ROWS = 32
#: Up to this many columns a tree is kept whatever its size, since scanning is far slower.
_TREE_COLUMNS = 16
#: Coordinates indexed at a time in a segment whose index would be too large to keep.
_STREAMED_VALUES = 2**23


def _is_too_large_to_index(geometry: Geometry, values: Matrix) -> bool:
    if geometry is None or sp.issparse(values):
        return False
    if storage.is_mapped(values):
        return storage.is_large_map(values)
    if geometry.is_of_sets or (values.dtype == bool and geometry.for_bits()):
        return False
    too_large = values.size * smallest_code_bytes(geometry) > index_allowance(values)
    return bool(too_large and values.shape[1] > _TREE_COLUMNS)


class Segment:
    """Its rows never change, and it knows them by their place in ``values``.

    Under a metric with no geometry it only holds them.
    """

    #: Whether the rows that a selective filter allows are worth copying, to be searched alone.
    gathers_subsets = True

    def __init__(self, geometry: Any, values: Matrix, algorithm: str) -> None:
        self.geometry = geometry
        #: The rows as they were given, which may be on a GPU.
        self.held = values
        self.algorithm = algorithm
        self.is_sparse = sp.issparse(values)
        self.is_mapped = storage.is_mapped(values)
        self.is_searched = False
        self.plan: Plan | None = None
        self._served = self._planned_for = self._served_at_plan = 0
        self._lease = 0.0
        self._rows: Any = None
        self._distinct: Distinct | None = None
        #: The same rows in a quicker form, if there is one; None until that is known.
        self._other_forms: list[Segment] | None = None
        self._strays = StraySearch()
        self._lock = ProcessLock()

    def __len__(self) -> int:
        return int(self.held.shape[0])

    @cached_property
    def values(self) -> Matrix:
        """The rows, on the host."""
        return storage.on_host(self.held)

    @property
    def n_values(self) -> int:
        return self.held.nnz if self.is_sparse else math.prod(self.held.shape)

    def block_rows(self) -> int | None:
        """Return how many rows each search must index at a time; None if an index can be kept."""
        return self._streamed_rows

    @cached_property
    def _streamed_rows(self) -> int | None:
        if not _is_too_large_to_index(self.geometry, self.values):
            return None
        return _STREAMED_VALUES // (self.values.shape[1] + 4)

    def like(self, values: Matrix) -> "Segment":
        """Return an exact segment of other rows, under the same metric."""
        return Segment(self.geometry, values, self.algorithm)

    @property
    def refine_cost(self) -> float:
        """The time to refine one row that is not in the cache, in nanoseconds, like those below."""
        return costs.refining_row(self.geometry, self.values)

    def build_cost(self, n_rows: Any) -> Any:
        """Return the least time to index so many rows like these."""
        return costs.cheapest_build(self.values, n_rows)

    def unpaid_build(self) -> float:
        """Return what the index would cost a first search. A model that serves needs it anyway."""
        return 0.0 if self.is_searched else self.build_cost(len(self))

    def query_cost(self) -> float:
        return self.plan.built.query_cost if self.plan else costs.unplanned_query(self.values)

    def serving_index(self) -> Index | None:
        """Return the index, once it has been planned for a model that serves."""
        return self.plan.built if self.plan and self._planned_for >= _SERVING else None

    def _exact_rows(self, n_jobs: int | None) -> Any:
        if self._rows is None:
            if self.is_sparse:
                self._rows = self.geometry.sparse(self.values, 0, n_jobs)
            else:
                self._rows = self.geometry.dense(self.values, n_jobs)
        return self._rows

    def _expected(self, queries: Matrix) -> int:
        return max(self._served + queries.shape[0], _SERVING if self._served else 0)

    def _only_plan(self, rows: Any, n_jobs: int | None) -> Plan:
        if self.is_sparse:
            return Plan("inverted", InvertedIndex(self.geometry, rows, n_jobs))
        distinct, n_threads = (
            find_distinct(rows.values, n_jobs),
            threads_for(rows.values.size, n_jobs),
        )
        scan = Scan(bit_encoder(self.geometry), rows, distinct, n_threads)
        scan.query_cost = costs.bit_query(len(distinct.rows), rows.values.shape[1])
        return Plan("bits", scan)

    def _for_queries(self, queries: Matrix) -> tuple["Segment", Matrix]:
        """Return the form of the rows that suits these queries, and the queries for it."""
        if self._other_forms is None:
            if self._is_better_unindexed(queries, 1):
                return self, queries
            form = forms.quicker_form(self.geometry, self.values)
            others = [Segment(*form, self.algorithm)] if form else []
            for other in others:
                other._other_forms = []
            self._other_forms = others
        for other in self._other_forms:
            if (suited := forms.queries_for(self.geometry, self.values, queries)) is not None:
                self.is_searched = True
                return other, suited
        return self, queries

    def _is_due(self, index: Index, queries: Matrix, k: int) -> bool:
        """Say whether to plan again: many more queries, a lease spent, or queries that suit ill."""
        priced = (self._served - self._served_at_plan) * index.query_cost
        spent = max(priced, costs.work_done(self.geometry, *index.work[[REFINED, SCORED]]))
        if self._expected(queries) > _REPLAN * self._planned_for or spent > self._lease:
            return True
        if queries.shape[0] * index.query_cost < _WORTH_CHECKING:
            return False
        some = queries[spread_sample(range(queries.shape[0]), TRIAL_QUERIES)]
        work = count_work(index, some, k, strays=[])
        return costs.work_done(self.geometry, *work) > _REPLAN * index.query_cost

    def _new_plan(self, queries: Matrix, k: int, n_jobs: int | None) -> Plan:
        self._distinct = self._distinct or find_distinct(self.values, n_jobs)
        expected = self._expected(queries)
        planner = Planner(self.geometry, self._rows, self._distinct, queries, expected, k, n_jobs)
        plan = planner.choose(self.algorithm, self.plan)
        first_lease = _FIRST_LEASE * self.build_cost(len(self))
        self._lease = _REPLAN * self._lease if plan is self.plan else first_lease
        self._planned_for, self._served_at_plan, plan.built.work[:] = expected, self._served, 0
        return plan

    def _index(self, queries: Matrix, k: int, n_jobs: int | None) -> Index:
        with self._lock():
            rows = self._exact_rows(n_jobs)
            if self.is_sparse or self.geometry.is_of_sets:
                self.plan = self.plan or self._only_plan(rows, n_jobs)
            elif self.plan is None or self._is_due(self.plan.built, queries, k):
                self.plan = self._new_plan(queries, k, n_jobs)
            self._served += queries.shape[0]
            self.is_searched = True
            return self.plan.built

    def _refine(
        self,
        queries: Matrix,
        candidates: IntArray,
        runs: IntArray,
        where: RowFilter,
        best: Neighbours,
    ) -> Neighbours:
        rows = self._exact_rows(1)
        if self.is_sparse:
            exact: Any = exact_sparse_queries(self.geometry, queries, rows)
        else:
            exact = exact_queries(self.geometry, queries)
        metric = self.geometry.metric
        refine_all(metric, rows, exact, candidates, runs, where, new_sort_buffer(), best)
        return best

    def among(
        self,
        queries: Matrix,
        candidates: IntArray,
        runs: IntArray,
        k: int,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        """Refine for each query its (start, stop) run of distinct candidates. -1 is no row."""
        self._exact_rows(n_jobs)
        best = no_neighbours(len(runs), k)
        cost = 1 + float(np.diff(runs).sum()) * self.refine_cost

        def refine(some: slice) -> None:
            out = Neighbours(best.distances[some], best.rows[some])
            self._refine(queries[some], candidates, runs[some], where.take(some), out)

        size = min(1 + int(len(runs) * _TASK / cost), _SERVING)
        map_threads(refine, spans(len(runs), size), threads_for(cost, n_jobs))
        return best

    def _refine_run(self, queries: Matrix, run: slice, k: int, where: RowFilter) -> Neighbours:
        rows, best = np.arange(run.start, run.stop), no_neighbours(queries.shape[0], k)
        return self._refine(queries, rows, np.array([[0, len(rows)]]), where, best)

    def _refine_every_row(
        self, queries: Matrix, k: int, where: RowFilter, n_jobs: int | None
    ) -> Neighbours:
        self._exact_rows(n_jobs)
        self._served += queries.shape[0]
        self.is_searched = True
        row_cost = queries.shape[0] * self.geometry.refine_cost
        parts = map_threads(
            lambda run: self._refine_run(queries, run, k, where),
            spans(len(self), k + int(_TASK / row_cost)),
            threads_for(len(self) * row_cost, n_jobs),
        )
        return parts[0] if len(parts) == 1 else merge_nearest(parts, k)

    def _unindexed_cost(self, k: int) -> float:
        return float(len(self) * self.geometry.refine_cost + k * k)

    def is_quicker_than_a_call(self, n_queries: int, k: int) -> bool:
        """Say whether refining every row takes less time than Python's share of using an index."""
        return n_queries * self._unindexed_cost(k) < _CALL_COST

    def _is_better_unindexed(self, queries: Matrix, k: int) -> bool:
        if self.is_sparse or self.algorithm not in ("auto", "brute"):
            return False
        if self.is_quicker_than_a_call(queries.shape[0], k):
            return True
        refining = self._expected(queries) * self._unindexed_cost(k) * _IN_ORDER
        return self.plan is None and refining < self.build_cost(len(self))

    def nearest(
        self,
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        """Return up to k neighbours. Rows farther than ``limits`` may be left out."""
        other, queries = self._for_queries(queries)
        if other is not self:
            return other.nearest(queries, k, limits, where, n_jobs)
        k = min(k, len(self))
        if self._is_better_unindexed(queries, k):
            return self._refine_every_row(queries, k, where, n_jobs)
        if not self.is_sparse and len(blank := self.geometry.without_direction(queries)):
            # Every row is at the same distance from these, so they get the first rows allowed.
            run, found = (
                slice(0, min(len(self), 2 * k + _FIRST_ROWS)),
                no_neighbours(queries.shape[0], k),
            )
            found.distances[blank], found.rows[blank] = self._refine_run(
                queries[blank], run, k, where.take(blank)
            )
            if len(rest := np.flatnonzero(found.rows[:, -1] < 0)):
                some = None if limits is None else limits[rest]
                found.distances[rest], found.rows[rest] = self._search(
                    queries[rest], k, some, where.take(rest), n_jobs
                )
            return found
        return self._search(queries, k, limits, where, n_jobs)

    def _last_identical(self, queries: Matrix, index: Index, n_jobs: int | None) -> Array | None:
        """Return for each query the last one just like it, if searching only those saves time."""
        is_sparse = sp.issparse(queries)
        if len(index.slots.duplicates) and not is_sparse and has_many_duplicates(queries):
            return find_duplicates(queries, n_jobs)[1]
        if not (is_sparse or self.geometry.is_of_sets or self.geometry.is_ratio):
            return None
        # Nearly every row can tie for an empty query, and each must then be refined.
        is_empty = np.diff(queries.indptr) == 0 if is_sparse else ~queries.any(axis=1)
        if len(empty := np.flatnonzero(is_empty)) < 2:
            return None
        return np.where(is_empty, empty[-1], np.arange(len(is_empty)))

    def _search(
        self,
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        index = self._index(queries, k, n_jobs)

        def plan(strays: Matrix) -> Index:
            assert self._distinct is not None
            given = self.geometry, index.rows, self._distinct, strays, self._expected(strays), k
            return Planner(*given, n_jobs, for_strays=True).choose(self.algorithm, None).built

        are_alike = limits is None and not len(where.conditions)
        if not are_alike or (lasts := self._last_identical(queries, index, n_jobs)) is None:
            return self._strays.nearest(index, plan, queries, k, limits, where, n_jobs)
        is_last = lasts == np.arange(len(lasts), dtype=lasts.dtype)
        found = self._strays.nearest(index, plan, queries[is_last], k, None, where, n_jobs)
        source = (np.cumsum(is_last) - 1)[lasts]
        n_threads = threads_for(len(source) * (5 + k) * 2, n_jobs)

        def spread(part: Array) -> Array:
            return part.take(source, 0, allocate((len(source), k), part.dtype), "clip")

        return Neighbours(*map_threads(spread, found, n_threads))

    def within(
        self,
        queries: Matrix,
        radii: FloatArray,
        where: RowFilter,
        n_jobs: int | None,
        distances: bool,
    ) -> Neighbourhoods:
        segment, queries = self._for_queries(queries)
        index = segment._index(queries, min(RADIUS_K, len(self)), n_jobs)
        return search_within(index, queries, radii, where, n_jobs, distances)
