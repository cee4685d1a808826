"""All that searches have built and learned. It saves time, and changes no answer."""

import weakref
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nearkin._kernels.collectors.base import REFINED, SCORED
from nearkin._search.encoding.bits import bit_encoder
from nearkin._search.encoding.normalizer import spread_sample
from nearkin._search.indexes import costs
from nearkin._search.indexes.base import Index, index_allowance
from nearkin._search.indexes.inverted import InvertedIndex
from nearkin._search.indexes.scan import Scan
from nearkin._search.indexes.scoring import ScoringIndex
from nearkin._search.indexes.unindexed import EveryRow
from nearkin._search.job import Job
from nearkin._search.method import Method
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.plan import forms
from nearkin._search.plan.chooser import TRIAL_QUERIES, IndexChooser, smallest_code_bytes
from nearkin._search.store import arrays
from nearkin._search.store.duplicates import Distinct, find_distinct
from nearkin._search.store.parts import Part, Segment
from nearkin._search.threads import ProcessLock, threads_for
from nearkin._types import BoolArray, Matrix

#: A model that is searched twice is taken to be serving, and gets the index for this many queries.
_SERVING = 4096
#: The index is chosen again each time the expected queries grow by this factor.
_GROWTH = 4
#: It is also chosen again once searches have taken this many times as long as a build. That time
#: is a *lease*, and grows by the factor above while the choice stays the same.
_FIRST_LEASE = 8
#: Before a search priced at this many nanoseconds, a few of its queries test the price.
_WORTH_CHECKING = 16e6
#: Python's share of one call through an index, in nanoseconds.
_CALL_COST = 1e5
#: Refining rows in the order they are stored takes this share of the usual time.
_IN_ORDER = 0.6
#: Up to this many columns a tree is kept whatever its size, since scanning is far slower.
_TREE_COLUMNS = 16
#: Coordinates indexed at a time in a segment whose index would be too large to keep.
_STREAMED_VALUES = 2**23
#: Strays that are tried on the index at hand, to see what the others would cost.
_TRIED_STRAYS = 2
#: Strays get an index once they have cost this many times the least that building one could.
_PATIENCE = 2


def _is_too_large_to_index(geometry: Geometry, segment: Segment) -> bool:
    if segment.is_sparse:
        return False
    values = segment.values
    if segment.is_mapped:
        return arrays.is_large_map(values)
    if geometry.is_of_sets or (values.dtype == bool and geometry.for_bits()):
        return False
    too_large = values.size * smallest_code_bytes(geometry) > index_allowance(values)
    return bool(too_large and values.shape[1] > _TREE_COLUMNS)


@dataclass
class Subset:
    """A mask that keeps being used, what gathering it would have saved so far, and its rows."""

    mask: BoolArray
    saving: float = 0.0
    part: Part | None = None


class Cache:
    """Searchers made from one another share one. An entry lasts as long as the rows it is about."""

    def __init__(self, method: Method) -> None:
        self.method = method
        self.geometry = method.geometry
        self._segments = weakref.WeakKeyDictionary[Segment, SegmentCache]()
        #: The last selective mask that each part was searched under.
        self.subsets = weakref.WeakKeyDictionary[Part, Subset]()

    def of(self, part: Part) -> "SegmentCache":
        """Return what is kept for a part's segment."""
        segment = part.segment
        kept = self._segments.get(segment)
        if kept is None:
            new = SegmentCache(segment, self.geometry, self.method.algorithm)
            kept = self._segments.setdefault(segment, new)
        return kept


class SegmentCache:
    """One segment's indexes, and the use that has paid for them. Times are in nanoseconds."""

    def __init__(self, segment: Segment, geometry: Any, algorithm: str) -> None:
        self._segment = weakref.proxy(segment)
        self.geometry = geometry
        self.is_sparse = segment.is_sparse
        self._algorithm = algorithm
        self._n_rows = len(segment)
        self._lock = ProcessLock()
        #: Whether any search has been planned over these rows.
        self.is_searched = False
        self._exact_rows: Any = None
        self._distinct: Distinct | None = None
        self._index: ScoringIndex | None = None
        #: Queries so far; as many when the index was chosen; and those that it was chosen for.
        self._n_served = self._n_served_at_choice = self._n_chosen_for = 0
        self._lease = 0.0
        self.stray_index: ScoringIndex | None = None
        self._wasted_on_strays = 0.0
        #: Working memory for one-point searches. A thread takes one out while it uses it.
        self.idle: list[Any] = []

    # Prices

    @property
    def refine_cost(self) -> float:
        """The time to refine one row that is not in the CPU's cache."""
        return costs.refining_row(self.geometry, self._segment.values)

    def build_cost(self, n_rows: Any) -> Any:
        """Return the least time to index so many rows like these."""
        return costs.cheapest_build(self._segment.values, n_rows)

    def unpaid_build(self) -> float:
        """Return what the index would cost a first search. A model that serves needs it anyway."""
        return 0.0 if self.is_searched else self.build_cost(self._n_rows)

    def query_cost(self) -> float:
        if self._index is None:
            return costs.unplanned_query(self._segment.values)
        return self._index.query_cost

    def _n_expected(self, n_queries: int) -> int:
        return max(self._n_served + n_queries, _SERVING if self._n_served else 0)

    # No index

    def exact_rows(self, n_jobs: int | None) -> Any:
        """Return the rows as the float64 distance reads them."""
        if self._exact_rows is None:
            if self.is_sparse:
                self._exact_rows = self.geometry.sparse(self._segment.values, 0, n_jobs)
            else:
                self._exact_rows = self.geometry.dense(self._segment.values, n_jobs)
        return self._exact_rows

    def _unindexed_cost(self, k: int) -> float:
        return self._n_rows * self.geometry.refine_cost + k * k

    def is_quicker_than_a_call(self, n_queries: int, k: int) -> bool:
        """Say whether refining every row takes less time than Python's share of using an index."""
        return n_queries * self._unindexed_cost(k) < _CALL_COST

    def is_better_unindexed(self, n_queries: int, k: int) -> bool:
        if self.is_sparse or self._algorithm not in ("auto", "brute"):
            return False
        if self.is_quicker_than_a_call(n_queries, k):
            return True
        if self._index is not None:
            return False
        refining = self._n_expected(n_queries) * self._unindexed_cost(k) * _IN_ORDER
        return refining < self.build_cost(self._n_rows)

    def every_row(self, job: Job) -> EveryRow:
        self._n_served += job.n_queries
        return EveryRow(self.geometry, self.exact_rows(job.n_jobs), self._n_rows)

    # The rows in blocks, or in another form

    @cached_property
    def block_rows(self) -> int | None:
        """How many rows each search must index at a time; None if an index can be kept."""
        if not _is_too_large_to_index(self.geometry, self._segment):
            return None
        return _STREAMED_VALUES // (self._segment.values.shape[1] + 4)

    @cached_property
    def _other_form(self) -> "tuple[Segment, SegmentCache] | None":
        form = forms.quicker_form(self.geometry, self._segment.values)
        if form is None:
            return None
        geometry, values = form
        segment = Segment(values)
        return segment, SegmentCache(segment, geometry, self._algorithm)

    def other_form(self, job: Job) -> "tuple[SegmentCache, Matrix] | None":
        """Return the cache of the rows' quicker form and the queries for it, if there are such."""
        is_unknown = "_other_form" not in vars(self)
        if (is_unknown and self.is_better_unindexed(job.n_queries, 1)) or not self._other_form:
            return None
        queries = forms.queries_for(self.geometry, self._segment.values, job.queries)
        return None if queries is None else (self._other_form[1], queries)

    # The usual index

    def serving_index(self) -> Index | None:
        """Return the index, once it has been chosen for a model that serves."""
        return self._index if self._n_chosen_for >= _SERVING else None

    def index_for(self, job: Job) -> ScoringIndex:
        """Return the index, first choosing or building one if that is due."""
        with self._lock():
            rows = self.exact_rows(job.n_jobs)
            if self.is_sparse:
                self._index = self._index or InvertedIndex(self.geometry, rows, job.n_jobs)
            elif self.geometry.is_of_sets:
                self._index = self._index or self._bit_scan(job.n_jobs)
            elif self._index is None or self._is_due(self._index, job):
                self._index = self._chosen(job)
            self._n_served += job.n_queries
            return self._index

    def _bit_scan(self, n_jobs: int | None) -> Scan:
        rows = self._exact_rows
        distinct = find_distinct(rows.values, n_jobs)
        n_threads = threads_for(rows.values.size, n_jobs)
        scan = Scan(bit_encoder(self.geometry), rows, distinct, n_threads)
        scan.name = "bit scan"
        scan.query_cost = costs.bit_query(len(distinct.rows), rows.values.shape[1])
        return scan

    def _is_due(self, index: ScoringIndex, job: Job) -> bool:
        """Say whether to choose again: many more queries, a lease spent, or unsuited queries."""
        priced = (self._n_served - self._n_served_at_choice) * index.query_cost
        spent = max(priced, costs.work_done(self.geometry, *index.work[[REFINED, SCORED]]))
        if self._n_expected(job.n_queries) > _GROWTH * self._n_chosen_for or spent > self._lease:
            return True
        if job.n_queries * index.query_cost < _WORTH_CHECKING:
            return False
        some = job.queries[spread_sample(range(job.n_queries), TRIAL_QUERIES)]
        work = index.count_work(some, job.k, may_leave=True)
        return (
            costs.work_done(self.geometry, work.n_refined, work.n_nodes)
            > _GROWTH * index.query_cost
        )

    def _chooser(self, job: Job, for_strays: bool) -> IndexChooser:
        self._distinct = self._distinct or find_distinct(self._segment.values, job.n_jobs)
        n_expected = self._n_expected(job.n_queries)
        rows = self._exact_rows
        return IndexChooser(self.geometry, rows, self._distinct, job, n_expected, for_strays)

    def _chosen(self, job: Job) -> ScoringIndex:
        index = self._chooser(job, for_strays=False).choose(self._algorithm, self._index)
        if index is self._index:
            self._lease *= _GROWTH
        else:
            self._lease = _FIRST_LEASE * self.build_cost(self._n_rows)
        self._n_chosen_for = self._n_expected(job.n_queries)
        self._n_served_at_choice = self._n_served
        index.work[:] = 0
        return index

    # Strays

    def index_for_strays(self, job: Job) -> ScoringIndex:
        """Return an index for queries that lie outside the range of every index so far.

        Clipped into that range, they look much nearer to every row than they are, so nearly every
        row is refined. Once that has cost enough, they get an index whose range holds them.
        """
        current = self.stray_index or self._index
        assert current is not None
        n_refined = current.count_work(job.queries[:_TRIED_STRAYS], job.k).n_refined
        self._wasted_on_strays += job.n_queries * costs.refining(self.geometry, n_refined)
        if self._wasted_on_strays < _PATIENCE * self.build_cost(len(current.slots.rows)):
            return current
        self._wasted_on_strays = 0.0
        self.stray_index = self._chooser(job, for_strays=True).choose(self._algorithm, None)
        return self.stray_index
