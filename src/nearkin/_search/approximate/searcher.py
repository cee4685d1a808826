"""The searcher behind ``algorithm="approximate"``."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._search.approximate.calibration import Effort, HeldOutQueries, least_effort
from nearkin._search.approximate.lists import InvertedLists, fit_centroids
from nearkin._search.approximate.native import import_faiss, map_blocks
from nearkin._search.approximate.reduction import ANGULAR_METRICS, Reduction, fit_reduction
from nearkin._search.approximate.state import TrainedIndex, index_from_arrays, index_to_arrays
from nearkin._search.filters import Filter
from nearkin._search.results import nearest_others, skip_own
from nearkin._search.searcher import Searcher
from nearkin._search.threads import thread_count
from nearkin._types import Array, IntArray, Matrix, Neighbours

# Euclidean candidates are worth ranking by these; calibration finds out how many it takes.
_POWERS = ("euclidean", "l2", "sqeuclidean", "manhattan", "cityblock", "l1", "minkowski", "p")
METRICS = (*_POWERS, *ANGULAR_METRICS)
# With fewer rows or columns exact search is as fast; with more columns the axes take minutes.
MIN_ROWS, MIN_COLUMNS, MAX_COLUMNS = 10_000, 12, 4_096
# More lists scan fewer rows, but take longer to train and to choose among.
MAX_LISTS = 16_384
# Larger samples give better lists, axes and measurements, and a longer build.
SAMPLE_PER_LIST, MIN_SAMPLE, AXES_SAMPLE, HELD_OUT = 48, 60_000, 8_000, 2_000
# Recall varies less between queries as k grows, so a trial may stop at this many neighbours.
TRIAL_NEIGHBOURS, MIN_TRIAL_QUERIES = 40_000, 200
# Residual codes are tried too when plain ones need more candidates per neighbour than this.
MANY_CANDIDATES = 4
# Rows added later join the old lists until there are this many times as many; then all is redone.
REBUILD_GROWTH = 1.25
# A query this many typical lengths from the centre is unlike those that recall was measured on.
FAR = 8.0


class ApproximateSearcher(Searcher):
    """Finds about `recall` of the true neighbours, with their exact distances and order.

    It is calibrated for `n_neighbors` at once, and for any other k when first asked. It searches
    exactly wherever that is about as fast, or the recall cannot be reached. Given the `state` of
    a searcher over the same rows, it trains nothing.
    """

    def __init__(
        self,
        rows: Matrix,
        metric: Any = "euclidean",
        params: Mapping[str, Any] | None = None,
        recall: float = 0.95,
        *,
        copy: bool = True,
        n_neighbors: int = 10,
        n_jobs: int | None = None,
        state: dict[str, Array] | None = None,
    ) -> None:
        if not 0 < recall <= 1:
            raise ValueError(f"recall must be above 0 and at most 1. Got {recall!r} instead.")
        import_faiss()
        super().__init__(rows, metric, params, copy=copy)
        self.algorithm = "approximate"
        self.recall, self.n_neighbors, self.n_jobs = recall, n_neighbors, n_jobs
        self._trained_rows = len(self)
        if state is None:
            self._approximate = self._build()
        else:
            self._approximate = index_from_arrays(state, self.rows.shape, self.metric)

    @property
    def measured_recall(self) -> float:
        """The share of held-out rows' `n_neighbors` nearest that was found; 1 when exact."""
        effort = self._effort(self.n_neighbors, self.n_jobs)
        return 1.0 if effort is None else effort.recall

    def state(self) -> dict[str, Array]:
        """Return all that was trained and measured, as numeric arrays."""
        return index_to_arrays(self._approximate)

    def __reduce__(self) -> tuple[Any, ...]:
        options: dict[str, Any] = {"n_neighbors": self.n_neighbors, "n_jobs": self.n_jobs}
        restore = functools.partial(type(self), copy=False, state=self.state(), **options)
        return restore, (self.rows, self.metric, self.params, self.recall)

    def extended(self, rows: Matrix) -> Self:
        """The index is trained and measured again once the rows have grown enough."""
        other, index = super().extended(rows), self._approximate
        if len(other) >= REBUILD_GROWTH * self._trained_rows or sp.issparse(self.rows):
            other._trained_rows, other._approximate = len(other), other._build()
        elif index is not None:
            lists = self._extend(index.lists, index.reduction, other.rows[len(self) :])
            other._approximate = index._replace(lists=lists, efforts=dict(index.efforts))
        return other

    def without(self, rows: IntArray) -> Self:
        other, index = super().without(rows), self._approximate
        if len(other) * REBUILD_GROWTH <= self._trained_rows:
            other._trained_rows, other._approximate = len(other), other._build()
        elif index is not None:
            homes, codes = (np.delete(a, rows, 0) for a in (index.lists.homes, index.lists.codes))
            held_out = index.held_out[~np.isin(index.held_out, rows)]
            other._approximate = TrainedIndex(
                index.reduction,
                replace(index.lists, homes=homes, codes=codes),
                held_out - np.searchsorted(rows, held_out),
                dict(index.efforts),
            )
        return other

    def nearest(
        self,
        queries: Matrix | None,
        k: int,
        n_jobs: int | None = None,
        *,
        where: Filter | None = None,
    ) -> Neighbours:
        """Return k near rows per query. With None, each row asks for the others."""
        asking = self.rows if queries is None else queries
        index, effort = self._approximate, self._effort(k, n_jobs)
        if index is None or effort is None or sp.issparse(asking) or where is not None:
            return super().nearest(queries, k, n_jobs, where=where)
        found = Neighbours(np.empty((len(asking), k)), np.empty((len(asking), k), np.intp))

        def search(at: slice) -> None:
            own = np.arange(at.start, at.stop) if queries is None else None
            candidates = _candidates(index, effort, asking[at], own)
            found.distances[at], found.rows[at] = self.nearest_among(asking[at], candidates, k, 1)

        map_blocks(search, asking, thread_count(n_jobs))
        short = np.flatnonzero(found.rows[:, -1] < 0)
        if len(short) and queries is None:
            found.distances[short], found.rows[short] = self._exact_others(short, k, n_jobs)
        elif len(short):
            found.distances[short], found.rows[short] = super().nearest(asking[short], k, n_jobs)
        return found

    def _exact_others(self, own: IntArray, k: int, n_jobs: int | None) -> Neighbours:
        """Return the exact neighbours of some training rows, each without itself."""
        others = nearest_others(super().nearest(self.rows[own], k + 1, n_jobs), own).rows
        return self.nearest_among(self.rows[own], others, k, n_jobs)

    def _effort(self, k: int, n_jobs: int | None) -> Effort | None:
        index = self._approximate
        if index is None or k > _max_neighbours(len(self)):
            return None
        if k not in index.efforts:
            asked = self._held_out_queries(index.reduction, index.held_out, k, n_jobs)
            index.efforts[k] = least_effort(index.lists, asked, self.recall, thread_count(n_jobs))
        return index.efforts[k]

    def _held_out_queries(
        self, reduction: Reduction, rows: IntArray, k: int, n_jobs: int | None
    ) -> HeldOutQueries:
        rows = rows[: max(MIN_TRIAL_QUERIES, TRIAL_NEIGHBOURS // k)]
        truth = self._exact_others(rows, k, n_jobs).rows
        return HeldOutQueries(
            rows, _clipped(reduction.apply(self.rows[rows])), truth, self.rows.shape[1]
        )

    def _may_gain(self) -> bool:
        return (
            self.recall < 1
            and self.metric in METRICS
            and self._geometry is not None
            and not sp.issparse(self.rows)
            and len(self) >= MIN_ROWS
            and MIN_COLUMNS <= self.rows.shape[1] <= MAX_COLUMNS
            and self.n_neighbors <= _max_neighbours(len(self))
        )

    def _build(self) -> TrainedIndex | None:
        if not self._may_gain():
            return None
        random, n_threads = np.random.default_rng(0), thread_count(self.n_jobs)
        n_lists = min(int(len(self) ** 0.75 / 10), MAX_LISTS)
        n_drawn = HELD_OUT + max(MIN_SAMPLE, n_lists * SAMPLE_PER_LIST)
        drawn = random.choice(len(self), min(n_drawn, len(self)), replace=False)
        held_out, training = drawn[:HELD_OUT], drawn[HELD_OUT:]
        reduction = fit_reduction(self.rows[training[:AXES_SAMPLE]], self.metric, random)
        if reduction is None:
            return None
        parts = map_blocks(lambda at: reduction.apply(self.rows[training[at]]), training, n_threads)
        sample = _clipped(np.concatenate(parts))
        centroids, k = fit_centroids(sample, n_lists, n_threads), self.n_neighbors
        asked, choices = self._held_out_queries(reduction, held_out, k, self.n_jobs), []
        for residual in (False, True):
            lists = InvertedLists.empty(centroids, sample[-HELD_OUT:], residual=residual)
            lists = self._extend(lists, reduction, self.rows)
            if effort := least_effort(lists, asked, self.recall, n_threads):
                choices.append((effort.cost, TrainedIndex(reduction, lists, held_out, {k: effort})))
                if effort.n_candidates <= MANY_CANDIDATES * (k + 1):
                    break
        return min(choices, key=lambda choice: choice[0])[1] if choices else None

    def _extend(self, lists: InvertedLists, reduction: Reduction, rows: Array) -> InvertedLists:
        def encode(at: slice) -> tuple[Array, Array]:
            return lists.encode(_clipped(reduction.apply(rows[at])))

        return lists.extended(map_blocks(encode, rows, thread_count(self.n_jobs)))


def _candidates(
    index: TrainedIndex, effort: Effort, queries: Array, own: IntArray | None
) -> IntArray:
    """Return each query's candidates; none for a far query, which is left to exact search."""
    points = index.reduction.apply(queries)
    far = ~(np.einsum("ij,ij->i", points, points) < FAR**2)
    points[far] = 0
    proposed = index.lists.propose(points, effort.n_lists, effort.n_candidates + (own is not None))
    proposed[far] = -1
    return proposed if own is None else skip_own(proposed, proposed, own)


def _clipped(points: Array) -> Array:
    """Pull outliers in, so that none can overflow or take the lists' precision for itself."""
    return np.nan_to_num(points, copy=False).clip(-FAR, FAR, out=points)


def _max_neighbours(n_rows: int) -> int:
    """Beyond this k, ranking the candidates alone costs as much as an exact scan."""
    return n_rows // 100
