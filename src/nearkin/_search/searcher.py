"""Exact neighbours among a set of training rows, for any metric."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import parts, results, storage, subsets
from nearkin._search.cuda import CudaSegment, why_not_served
from nearkin._search.filters import NO_FILTER, Filter
from nearkin._search.indexes.inverted import supports_sparse
from nearkin._search.metric_names import geometry_of
from nearkin._search.one_point import OnePoint, one_point_search
from nearkin._search.pairwise import Pairwise, check_precomputed
from nearkin._search.parts import Part
from nearkin._search.segment import RADIUS_K, Segment
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

#: Neighbours that one task sorts, and the time for each, in nanoseconds.
_SORTED_AT_ONCE, _SORT_COST = 2**16, 50


class Searcher:
    """Holds checked training rows, and builds indexes when searches call for them.

    Its rows never change: ``extended`` and ``without`` return new searchers, which share its
    memory and its indexes. Any number of threads may use one.

    Parameters
    ----------
    rows : array or sparse matrix
        Copied, unless read-only, a large memory map, or ``copy=False``.
    metric : str, callable or DistanceMetric
        "inner_product", or any that scikit-learn's neighbours accept, with ``params`` as its
        ``metric_params``.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        Never changes an answer. Both trees mean the kd-tree.
    device : {"cpu", "cuda"}
        Never changes an answer. With "cuda", the GPU takes the searches that it can serve.
    """

    #: What an approximate searcher is calibrated for. An exact one finds every neighbour.
    recall, n_neighbors = 1.0, 10

    def __init__(
        self,
        rows: Matrix,
        metric: Any = "euclidean",
        params: Mapping[str, Any] | None = None,
        *,
        algorithm: str = "auto",
        device: str = "cpu",
        copy: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.algorithm = algorithm
        self.device = device
        self.params = {
            name: value.copy() if isinstance(value, np.ndarray | list) else value
            for name, value in (params or {}).items()
        }
        if metric in ("precomputed", "mahalanobis"):  # these read the rows before they are stored
            rows = storage.on_host(rows)
        if metric == "precomputed":
            check_precomputed(rows)
            if rows.shape[0] != rows.shape[1]:
                raise ValueError(f"Precomputed matrix must be square. Its shape is {rows.shape}.")
        self._given = {name: value for name, value in self.params.items() if value is not None}
        self._geometry = geometry = geometry_of(metric, self._given, rows)
        self.is_sparse = sp.issparse(rows)
        is_named = isinstance(metric, str) and metric != "precomputed"
        if self.is_sparse and is_named and not (geometry and supports_sparse(geometry)):
            raise ValueError(
                f"Metric '{metric}' not valid for sparse input. Use euclidean, "
                "manhattan, cosine, inner_product, jaccard or a callable, or pass a dense array."
            )
        self._value_range = geometry.value_range if geometry else storage.ValueRange(np.inf)
        #: Why a searcher that was asked to use the GPU does not.
        self.gpu_obstacle = why_not_served(geometry, rows, algorithm) if device == "cuda" else None
        self._is_on_gpu = device == "cuda" and not self.gpu_obstacle
        if self._is_on_gpu:
            segment: Segment = CudaSegment.owning(geometry, rows, algorithm, copy, n_jobs)
        else:
            segment = Segment(
                geometry, storage.own(rows, self._value_range, copy, n_jobs), algorithm
            )
        self.n_columns: int = rows.shape[1]
        self._parts = [Part(segment)]
        self._rows: Matrix | None = None if self._is_on_gpu else segment.values
        #: Idle working memory for one-point searches. A thread takes one out while it uses it.
        self._idle: list[OnePoint] = []

    def __getstate__(self) -> dict[str, Any]:
        names = ("rows", "metric", "params", "algorithm", "device")
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Searcher.__init__(self, **state, copy=False)

    def __len__(self) -> int:
        last = self._parts[-1]
        return last.first + len(last)

    @property
    def rows(self) -> Matrix:
        """All rows as one matrix. After a change this copies them, once: prefer ``take``."""
        if self._rows is None:
            self._parts, self._rows = self._compacted()
        return self._rows

    def _compacted(self) -> tuple[list[Part], Matrix]:
        """Return parts that have no removed row and lie in one matrix, and that matrix."""
        whole = parts.joined(self._parts)
        return [whole], whole.segment.values

    def take(self, rows: IntArray) -> Matrix:
        """Return some rows, by number, without copying the others."""
        if self._rows is not None:
            return self._rows[rows]
        current = self._parts
        homes = np.searchsorted([part.first for part in current], rows, "right") - 1
        pieces = [part.take(rows[homes == at] - part.first) for at, part in enumerate(current)]
        return storage.concatenate(pieces)[homes.argsort(kind="stable").argsort()]

    __getitem__ = take

    @property
    def measured_recall(self) -> float:
        """The share of the true neighbours that searches find."""
        return 1.0

    def state(self) -> dict[str, Array]:
        """Return all that was trained and measured, as numeric arrays."""
        return {}

    def _with_parts(self, changed: list[Part]) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _parts=changed, _rows=None, _idle=[])
        return other

    def extended(self, rows: Matrix) -> Self:
        """Return a searcher with these rows appended, in time that follows their number."""
        if self.metric == "precomputed":
            raise ValueError("Rows cannot be added to a precomputed matrix; fit it again.")
        current = self._parts
        rows = self._checked(storage.on_host(rows))
        rows = storage.stored_like(current[-1].segment.held, rows)
        if self._geometry and self._geometry.unit_length:  # these refuse rows that are too short
            (self._geometry.sparse if self.is_sparse else self._geometry.dense)(rows)
        if len(self) + rows.shape[0] > storage.MOST_ROWS:
            raise ValueError(f"A model holds at most {storage.MOST_ROWS} rows.")
        if self._geometry and self._geometry.is_local:
            other, rows = self._with_parts(current), storage.concatenate([self.rows, rows])
            other._geometry = geometry_of(self.metric, self._given, rows)
            return other._with_parts([Part(Segment(other._geometry, rows, self.algorithm))])
        return self._with_parts(parts.appended(current, rows))

    def without(self, rows: IntArray) -> Self:
        """Return a searcher that lacks these rows (sorted and distinct); later ones move up."""
        if self.metric == "precomputed":
            raise ValueError("Rows cannot be removed from a precomputed matrix; fit it again.")
        rows = np.asarray(rows, np.intp)
        if (np.diff(rows, prepend=-1, append=len(self)) <= 0).any():
            raise ValueError(f"The rows to remove must be sorted, distinct and below {len(self)}.")
        if len(rows) == len(self):
            raise ValueError("Cannot remove every training row.")
        return self._with_parts(parts.shrunk(self._parts, rows))

    def rearranged(self, rows: IntArray) -> "Searcher":
        """Return a searcher of the same kind over a copy of these rows, which may repeat."""
        options: dict[str, Any] = {"algorithm": self.algorithm, "device": self.device}
        return Searcher(self.take(rows), self.metric, self.params, copy=False, **options)

    def _whole_segment(self) -> Segment | None:
        """Return the segment that has just the searcher's rows, if there is one."""
        part, *others = self._parts
        return None if others or part.removed.n_removed else part.segment

    def _checked(self, queries: Matrix | None, n_jobs: int | None = None) -> Matrix:
        """Return valid queries. They stay on the GPU if they are there, and so is the search."""
        if queries is None:
            whole = self._whole_segment()
            queries = self.rows if whole is None else whole.held
        elif self._is_on_gpu and storage.is_tensor(queries):
            storage.check_shape(queries)
            storage.check_tensor(queries, self._value_range)
        else:
            if self.metric == "precomputed":
                queries = storage.on_host(queries)
                check_precomputed(queries)
            queries = storage.own(queries, self._value_range, False, n_jobs)
        if queries.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {queries.shape[1]} features, but the training rows have {self.n_columns}."
            )
        if self.metric == "haversine" and queries.shape[1] != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions: latitude and longitude, in radians."
            )
        return queries

    def _checked_filter(self, where: Filter | None, queries: Matrix | None) -> Filter | None:
        """Without queries, each training row asks, and may not have itself."""
        if where is not None:
            where.check(len(self) if queries is None else queries.shape[0], len(self))
        if queries is None:
            return (where or Filter()).without_own(np.arange(len(self)), len(self))
        return where

    def _joined_parts(self) -> list[Part]:
        """Return the parts to search. Those added since the last search are first made one."""
        current = self._parts
        at = len(current)
        while at and not (current[at - 1].segment.is_searched or current[at - 1].segment.is_mapped):
            at -= 1
        if len(current) - at > 1:
            current = self._parts = [*current[:at], parts.joined(current[at:])]
        return current

    def _blocks(self) -> Iterator[Part]:
        for part in self._joined_parts():
            yield from part.blocks()

    def _nearest_in(
        self,
        part: Part,
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        if not where.is_active:
            return part.nearest(queries, k, limits, where, n_jobs)
        subset, where = subsets.narrowed(part, where, queries.shape[0], k)
        if subset is None:
            return results.no_neighbours(queries.shape[0], k)
        return subsets.nearest_by_group(subset, queries, k, limits, where, n_jobs)

    def _nearest(
        self, queries: Matrix, k: int, where: RowFilter, n_jobs: int | None, n_spare: int
    ) -> Neighbours:
        """Return up to k rows for each query, of which the caller will drop ``n_spare``."""
        if self._geometry is None:
            return Pairwise(self.metric, self._given, self.rows).nearest(queries, k, where, n_jobs)
        best = parts.nearest_in_parts(
            self._blocks(),
            lambda part, limits: self._nearest_in(part, queries, k, limits, where, n_jobs),
            k,
        )
        if self.metric == "braycurtis":  # between a row and its negative, it is truly infinite
            if len(far := np.flatnonzero(np.isinf(best.distances[:, -1]))):
                zero = far[np.ravel(abs(queries[far]).sum(axis=1)) == 0]
                best.distances[zero] = results.mark_undefined(Neighbours(*(a[zero] for a in best)))[
                    0
                ]
        elif self._geometry.has_undefined:
            return results.mark_undefined(best)
        if self._geometry.metric.norm.p < 1 and np.isinf(best.distances[best.rows >= 0]).any():
            raise ValueError("A distance overflows float64 with so small a p. Use a larger p.")
        return best

    def _nearest_to_point(self, query: Any, k: int) -> Neighbours | None:
        """Take a short cut for one query, if the model has been serving from a single segment."""
        try:
            search: OnePoint | None = self._idle.pop()
        except IndexError:
            search = None
        if search is None or search.k != k:
            whole = self._whole_segment() if 1 <= k <= len(self) else None
            search = None if whole is None else one_point_search(whole, int(k))
        if search is None:
            return None
        found = search.nearest(query) if query.dtype.char in "dfl" else None
        self._idle.append(search)
        return found

    def nearest(
        self,
        queries: Matrix | None,
        k: int,
        n_jobs: int | None = None,
        *,
        where: Filter | None = None,
    ) -> Neighbours:
        """Return the k nearest rows. With no queries, each training row asks for the others.

        A query that ``where`` allows fewer than k rows is padded with (infinity, -1).
        """
        is_point = (
            where is None and type(queries) is np.ndarray and queries.shape == (1, self.n_columns)
        )
        if is_point and (found := self._nearest_to_point(queries, k)):
            return found
        if not 1 <= k <= len(self) - (queries is None):
            raise ValueError(f"Cannot find {k} neighbours among {len(self)} training rows.")
        checked, where = self._checked(queries, n_jobs), self._checked_filter(where, queries)
        if where is None:
            return self._nearest(checked, int(k), NO_FILTER, n_jobs, 0)
        if (own := where.own_rows()) is None or k == len(self):
            return self._nearest(checked, int(k), where.for_kernels(checked.shape[0]), n_jobs, 0)
        # To find one more row and drop the query's own is quicker than to test each candidate.
        others = replace(where, exclude=None).for_kernels(checked.shape[0])
        found = self._nearest(checked, int(k) + 1, others, n_jobs, 1)
        return Neighbours(*(results.skip_own(part, found.rows, own) for part in found))

    def within(
        self,
        queries: Matrix | None,
        radius: float | FloatArray,
        n_jobs: int | None = None,
        *,
        sort: bool = False,
        where: Filter | None = None,
        distances: bool = True,
    ) -> Neighbourhoods:
        """Return the rows at most ``radius`` away (one for all queries, or one for each).

        With ``distances=False``, and no ``sort``, the result's distances may be left empty.
        """
        checked, where = self._checked(queries, n_jobs), self._checked_filter(where, queries)
        checked = storage.on_host(checked)
        count, radii = checked.shape[0], np.asarray(radius, np.float64)
        least = -np.inf if self.metric == "inner_product" else 0
        if not (radii >= least).all() or radii.shape not in ((), (count,)):
            raise ValueError(
                f"radius must be {least} or more, once or for each query; got {radius!r}."
            )
        radii = np.full(count, np.minimum(radii, np.finfo(float).max))
        row_filter = NO_FILTER if where is None else where.for_kernels(count)
        if self._geometry is None:
            pairwise = Pairwise(self.metric, self._given, self.rows)
            found = pairwise.within(checked, radii, row_filter, n_jobs)
        else:
            narrowed = (subsets.narrowed(p, row_filter, count, RADIUS_K) for p in self._blocks())
            each = [
                part.within(checked, radii, left, n_jobs, distances or sort)
                for part, left in narrowed
                if part is not None
            ]
            found = results.side_by_side(each, count)
        if sort:
            map_threads(
                lambda s: results.sort_neighbourhoods(
                    found._replace(starts=found.starts[s.start : s.stop + 1])
                ),
                spans(count, 1 + count * _SORTED_AT_ONCE // (1 + len(found.rows))),
                threads_for(_SORT_COST * len(found.rows), n_jobs),
            )
        return found
