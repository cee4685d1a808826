"""Train the compressed index of some rows, and search it."""

from typing import Any

import numpy as np

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search.approximate.calibration import Effort, HeldOutQueries, least_effort
from nearkin._search.approximate.lists import InvertedLists, fit_centroids
from nearkin._search.approximate.native import map_blocks
from nearkin._search.approximate.reduction import ANGULAR_METRICS, Reduction, fit_reduction
from nearkin._search.approximate.state import TrainedIndex
from nearkin._search.filters import NO_FILTER, admitted
from nearkin._search.parts import Part, nearest_in_parts
from nearkin._search.results import no_neighbours, skip_own
from nearkin._search.segment import Segment
from nearkin._search.threads import thread_count
from nearkin._types import Array, BoolArray, IntArray, Matrix, Neighbours

# Euclidean candidates are worth ranking by these; calibration finds out how many it takes.
_POWERS = ("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "minkowski", "p")
METRICS = (*_POWERS, *ANGULAR_METRICS)
# With fewer rows or columns exact search is as fast; with more columns the axes take minutes.
MIN_ROWS, MIN_COLUMNS, MAX_COLUMNS = 10_000, 12, 4_096
# Beyond one neighbour for so many rows, ranking the candidates alone costs as much as a scan.
ROWS_PER_NEIGHBOUR = 100
# More lists scan fewer rows, but take longer to train and to choose among.
MAX_LISTS = 16_384
# Larger samples give better lists, axes and measurements, and a longer build.
SAMPLE_PER_LIST, MIN_SAMPLE, AXES_SAMPLE, HELD_OUT = 48, 60_000, 8_000, 2_000
# Recall varies less between queries as k grows, so calibration may stop at this many neighbours.
CALIBRATION_NEIGHBOURS, MIN_CALIBRATION_QUERIES = 40_000, 200
# Residual codes are tried too when plain ones need more candidates per neighbour than this.
MANY_CANDIDATES = 4
# A query this many typical lengths from the centre is unlike those that recall was measured on.
FAR = 8.0
# Under a filter, the index is searched for this many times the neighbours. The farthest of those
# are the likeliest to be missed, so an answer stands only if it lies within the second multiple.
WIDER, TRUSTED = 4, 3
# Queries that show whether that is worth trying for the rest: more than half must get an answer.
FIRST_QUERIES = 64


class ApproximateSegment(Segment):
    """A segment that can also be searched through `trained`, unless that would gain nothing."""

    def __init__(
        self, geometry: Any, values: Matrix, recall: float, trained: TrainedIndex | None
    ) -> None:
        super().__init__(geometry, values, "auto")
        self.recall, self.trained = recall, trained
        self.is_searched = True  # so that it is never joined with later rows

    def _may_gain(self, metric: Any, k: int) -> bool:
        return (
            self.recall < 1
            and metric in METRICS
            and self.geometry is not None
            and not self.is_sparse
            and len(self) >= max(MIN_ROWS, k * ROWS_PER_NEIGHBOUR)
            and MIN_COLUMNS <= self.values.shape[1] <= MAX_COLUMNS
        )

    def train(self, metric: Any, k: int, n_jobs: int | None) -> None:
        if not self._may_gain(metric, k):
            return
        rows, random, n_threads = self.values, np.random.default_rng(0), thread_count(n_jobs)
        n_lists = min(int(len(rows) ** 0.75 / 10), MAX_LISTS)
        n_drawn = HELD_OUT + max(MIN_SAMPLE, n_lists * SAMPLE_PER_LIST)
        drawn = random.choice(len(rows), min(n_drawn, len(rows)), replace=False)
        held_out, training = drawn[:HELD_OUT], drawn[HELD_OUT:]
        reduction = fit_reduction(rows[training[:AXES_SAMPLE]], metric, random)
        if reduction is None:
            return
        parts = map_blocks(lambda at: reduction.apply(rows[training[at]]), training, n_threads)
        sample = _clipped(np.concatenate(parts))
        centroids = fit_centroids(sample, n_lists, n_threads)
        asked, choices = self._held_out_queries(reduction, held_out, k, n_jobs), []
        for residual in (False, True):
            empty = InvertedLists.empty(centroids, sample[-HELD_OUT:], residual=residual)
            lists = _filled(empty, reduction, rows, n_threads)
            if effort := least_effort(lists, asked, self.recall, n_threads):
                choices.append((effort.cost, TrainedIndex(reduction, lists, held_out, {k: effort})))
                if effort.n_candidates <= MANY_CANDIDATES * (k + 1):
                    break
        self.trained = min(choices, key=lambda choice: choice[0])[1] if choices else None

    def _held_out_queries(
        self, reduction: Reduction, rows: IntArray, k: int, n_jobs: int | None
    ) -> HeldOutQueries:
        rows = rows[: max(MIN_CALIBRATION_QUERIES, CALIBRATION_NEIGHBOURS // k)]
        queries = self.values[rows]
        near = nearest_in_parts(
            Part(self).blocks(),
            lambda part, limits: part.nearest(queries, k + 1, limits, NO_FILTER, n_jobs),
            k + 1,
        ).rows
        truth = skip_own(near, near, rows)
        return HeldOutQueries(rows, _clipped(reduction.apply(queries)), truth, queries.shape[1])

    def effort(self, k: int, n_jobs: int | None) -> Effort | None:
        """Return how hard to search for k neighbours, or None if exact search is as fast."""
        index = self.trained
        if index is None or k * ROWS_PER_NEIGHBOUR > len(self):
            return None
        if k not in index.efforts:
            asked = self._held_out_queries(index.reduction, index.held_out, k, n_jobs)
            index.efforts[k] = least_effort(index.lists, asked, self.recall, thread_count(n_jobs))
        return index.efforts[k]

    def nearly_nearest(
        self, queries: Array, k: int, n_spare: int, where: RowFilter, n_jobs: int | None
    ) -> Neighbours | None:
        """Return k near rows for each query, ending in -1 where exact search must do it instead.

        `n_spare` of the k are for the query's own row. None means that the index is of no use.
        """
        is_filtered = bool(len(where.allowed) or len(where.conditions))
        wanted = (k - n_spare) * (WIDER if is_filtered else 1)
        if where.same_group or (effort := self.effort(wanted, n_jobs)) is None:
            return None
        found, live = (
            no_neighbours(len(queries), k),
            NO_FILTER._replace(tombstones=where.tombstones),
        )

        def search(at: slice) -> None:
            rows = self._candidates(
                queries[at], effort.n_lists, effort.n_candidates + n_spare, live
            )
            if is_filtered:
                rows = self._ranked(queries[at], rows, k * TRUSTED).rows
                rows = _first(rows, admitted(where.take(at), rows), k)
            found.distances[at], found.rows[at] = self._ranked(queries[at], rows, k)

        if is_filtered:
            search(first := slice(0, FIRST_QUERIES))
            if (found.rows[first, -1] < 0).mean() >= 1 / 2:
                return None
        map_blocks(search, queries, thread_count(n_jobs))
        return found

    def _ranked(self, queries: Array, candidates: IntArray, k: int) -> Neighbours:
        runs = (np.arange(len(queries))[:, None] + [0, 1]) * candidates.shape[1]
        return self.among(queries, candidates.ravel(), runs, k, NO_FILTER, 1)

    def _candidates(self, queries: Array, n_lists: int, count: int, live: RowFilter) -> IntArray:
        """Return each query's candidates; none for a far query, which is left to exact search."""
        assert self.trained is not None
        points, has_removed = self.trained.reduction.apply(queries), live.tombstones.size > 0
        far = ~(np.einsum("ij,ij->i", points, points) < FAR**2)
        points[far] = 0
        proposed = self.trained.lists.propose(points, n_lists, count * (2 if has_removed else 1))
        proposed[far] = -1
        return _first(proposed, admitted(live, proposed), count) if has_removed else proposed


def _first(rows: IntArray, is_wanted: BoolArray, count: int) -> IntArray:
    """Keep the first `count` wanted rows of each line, and put -1 for the others."""
    return np.where(is_wanted & (is_wanted.cumsum(axis=1) <= count), rows, -1)


def _filled(
    lists: InvertedLists, reduction: Reduction, rows: Array, n_threads: int
) -> InvertedLists:
    def encode(at: slice) -> tuple[Array, Array]:
        return lists.encode(_clipped(reduction.apply(rows[at])))

    return lists.extended(map_blocks(encode, rows, n_threads))


def _clipped(points: Array) -> Array:
    """Pull outliers in, so that none can overflow or take the lists' precision for itself."""
    return np.nan_to_num(points, copy=False).clip(-FAR, FAR, out=points)
