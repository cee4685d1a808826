"""Exact neighbours among a set of training rows, for any metric."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.order import merge, sort_neighbourhoods
from nearkin._search import results, storage
from nearkin._search.filters import Filter
from nearkin._search.geometry import geometry_of
from nearkin._search.indexes.base import index_allowance
from nearkin._search.indexes.inverted import supports_sparse
from nearkin._search.pairwise import Pairwise, check_precomputed
from nearkin._search.planner import smallest_code_bytes
from nearkin._search.segment import Segment
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

#: Coordinates indexed at a time when no index is kept, and the mapped bytes from which none is.
_STREAMED_VALUES, _STREAMED_MAP = 2**23, 2**27
#: Up to this many columns a tree is kept whatever its size, since scanning is far slower.
_TREE_COLUMNS = 16


class Searcher:
    """Holds checked training rows, and builds indexes when searches call for them.

    Parameters
    ----------
    rows : array or sparse matrix
        Copied, unless read-only, memory-mapped or ``copy=False``.
    metric : str, callable or DistanceMetric
        Any that scikit-learn's neighbours accept, with ``params`` as its ``metric_params``.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}
        Never changes an answer. Both trees mean the kd-tree.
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
        copy: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.metric, self.algorithm = metric, algorithm
        self.params = {
            name: value.copy() if isinstance(value, np.ndarray | list) else value
            for name, value in (params or {}).items()
        }
        if metric == "precomputed":
            check_precomputed(rows)
            if rows.shape[0] != rows.shape[1]:
                raise ValueError(f"Precomputed matrix must be square. Its shape is {rows.shape}.")
        self._derive(rows)
        self.rows = storage.own(rows, self._value_range, copy, n_jobs)

    def _derive(self, rows: Matrix) -> None:
        """Set everything that a pickle leaves out."""
        self._given = {name: value for name, value in self.params.items() if value is not None}
        self._geometry = geometry = geometry_of(self.metric, self._given, rows)
        is_named = isinstance(self.metric, str) and self.metric != "precomputed"
        if sp.issparse(rows) and is_named and not (geometry and supports_sparse(geometry)):
            raise ValueError(
                f"Metric '{self.metric}' not valid for sparse input. Use euclidean, "
                "manhattan, cosine or a callable, or pass a dense array."
            )
        self._value_range = geometry.value_range if geometry else storage.ValueRange(np.inf)
        self._segments: list[Segment] = []
        #: Room after the rows, for whichever extension of this searcher pops it first.
        self._spare: list[Array] = []

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_given", "_space", "_allowed", "_segments", "_spare")
        return {name: value for name, value in vars(self).items() if name not in derived}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._derive(self.rows)

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @property
    def n_columns(self) -> int:
        return int(self.rows.shape[1])

    @property
    def measured_recall(self) -> float:
        """The share of the true neighbours that searches find."""
        return 1.0

    def state(self) -> dict[str, Array]:
        """Return all that was trained and measured, as numeric arrays."""
        return {}

    def _with_rows(self, rows: Matrix, segments: list[Segment], spare: list[Array]) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), rows=rows, _segments=segments, _spare=spare)
        return other

    def without(self, rows: IntArray) -> Self:
        """Return a searcher that lacks these rows (sorted and distinct); later ones move up."""
        if self.metric == "precomputed":
            raise ValueError("Rows cannot be removed from a precomputed matrix; fit it again.")
        if len(rows) >= len(self):
            raise ValueError("Cannot remove every training row.")
        return self._with_rows(self.rows[np.delete(np.arange(len(self)), rows)], [], [])

    def extended(self, rows: Matrix) -> Self:
        """Return a searcher with these rows appended. Indexes are rebuilt only as they double."""
        if self.metric == "precomputed":
            raise ValueError("Rows cannot be added to a precomputed matrix; fit it again.")
        rows, count, segments = self._checked(rows), len(self), list(self._segments)
        stop, left = count + rows.shape[0], []
        if (
            self._geometry is not None and self._geometry.unit_length
        ):  # refuses rows that are too short
            (self._geometry.sparse if sp.issparse(rows) else self._geometry.dense)(rows)
        if sp.issparse(self.rows):
            more = rows if sp.issparse(rows) else rows.astype(np.promote_types(rows.dtype, "f4"))
            grown = sp.vstack([self.rows, type(self.rows)(more)], format="csr")
        else:
            dtype = storage.stored_type(np.promote_types(self.rows.dtype, rows.dtype))
            try:
                spare = self._spare.pop()
            except IndexError:
                spare = None
            if spare is None or len(spare) < stop or spare.dtype != dtype:
                spare, segments = np.empty((stop + stop // 4, rows.shape[1]), dtype), []
                spare[:count] = self.rows
            spare[count:stop] = rows.toarray() if sp.issparse(rows) else rows
            left, grown = [spare], spare[:stop]
        while segments and segments[-1].stop - segments[-1].first < 2 * (stop - segments[-1].stop):
            segments.pop()
        return self._with_rows(grown, segments, left)

    def _checked(self, queries: Matrix | None, n_jobs: int | None = None) -> Matrix:
        if queries is None:
            queries = self.rows
        else:
            if self.metric == "precomputed":
                check_precomputed(queries)
            queries = storage.own(queries, self._value_range, False, n_jobs)
        if queries.shape[1] != self.rows.shape[1]:
            raise ValueError(
                f"X has {queries.shape[1]} features, but the training rows have "
                f"{self.rows.shape[1]}."
            )
        if self.metric == "haversine" and queries.shape[1] != 2:
            raise ValueError(
                "Haversine distance only valid in 2 dimensions: latitude and longitude, in radians."
            )
        return queries

    def _is_streamed(self) -> bool:
        """Say whether an index is too large to keep, and must be built a block at a time."""
        if sp.issparse(self.rows) or self.rows.size <= _STREAMED_VALUES or self._geometry is None:
            return False
        if storage.is_mapped(self.rows):
            return bool(self.rows.nbytes > _STREAMED_MAP)
        index_bytes = self.rows.size * smallest_code_bytes(self._geometry)
        too_large = index_bytes > index_allowance(self.rows)
        return bool(too_large and self.rows.shape[1] > _TREE_COLUMNS)

    def _segment(self, run: slice) -> Segment:
        assert self._geometry is not None
        values = self.rows if run == slice(0, len(self)) else self.rows[run]
        algorithm = "auto" if self.algorithm == "approximate" else self.algorithm
        return Segment(self._geometry, values, run.start, algorithm)

    def _each_segment(self) -> Iterator[Segment]:
        if self._is_streamed():
            size = max(1, _STREAMED_VALUES // (self.rows.shape[1] + 4))
            return map(self._segment, spans(len(self), size))
        segments = self._segments
        covered = segments[-1].stop if segments else 0
        if covered < len(self):
            segments = self._segments = [*segments, self._segment(slice(covered, len(self)))]
        return iter(segments)

    def _nearest(self, queries: Matrix, k: int, n_jobs: int | None) -> Neighbours:
        if self._geometry is None:
            return Pairwise(self.metric, self._given, self.rows).nearest(queries, k, n_jobs)
        best = None
        for segment in self._each_segment():
            limits = None if best is None else best.distances[:, -1].copy()
            found = segment.nearest(queries, k, limits, n_jobs)
            if segment.first == 0 and found.rows.shape[1] == k:
                best = found
            else:
                best = best or results.no_neighbours(queries.shape[0], k)
                found.rows[found.rows >= 0] += segment.first
                merge(found, best)
        assert best is not None
        if self._value_range.nan:
            return results.mark_undefined(best)
        if self._geometry.metric.norm.p < 1 and np.isinf(best.distances).any():
            raise ValueError("A distance overflows float64 with so small a p. Use a larger p.")
        return best

    def _nearest_where(
        self, queries: Matrix, k: int, n_jobs: int | None, where: Filter
    ) -> Neighbours:
        """Fetch ever more neighbours for the queries that are still short of allowed ones."""
        if self._geometry is None:
            return Pairwise(self.metric, self._given, self.rows).nearest(queries, k, n_jobs, where)
        best, short = results.no_neighbours(queries.shape[0], k), np.arange(queries.shape[0])
        count = k
        while len(short) and count <= len(self):
            count = 2 * count + 1
            for run in spans(len(short), 1 + 2**22 // count):
                some = short[run]
                found = self._nearest(queries[some], min(count, len(self)), n_jobs)
                kept = where.admits(some[:, None], found.rows)
                places = kept.cumsum(axis=1) - 1
                query, at = np.nonzero(kept & (places < k))
                for whole, part in zip(best, found, strict=True):
                    whole[some[query], places[query, at]] = part[query, at]
            short = short[best.rows[short, -1] < 0]
        return best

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
        if not 1 <= k <= len(self) - (queries is None):
            raise ValueError(f"Cannot find {k} neighbours among {len(self)} training rows.")
        checked = self._checked(queries, n_jobs)
        if where is not None:
            if queries is None:
                where = where.without_own(np.arange(len(self)), len(self))
            return self._nearest_where(checked, int(k), n_jobs, where)
        found = self._nearest(checked, int(k) + (queries is None), n_jobs)
        return results.nearest_others(found, np.arange(len(self))) if queries is None else found

    def within(
        self,
        queries: Matrix | None,
        radius: float | FloatArray,
        n_jobs: int | None = None,
        *,
        sort: bool = False,
        where: Filter | None = None,
    ) -> Neighbourhoods:
        """Return the rows at most ``radius`` away (one for all queries, or one for each)."""
        checked = self._checked(queries, n_jobs)
        radii = np.asarray(radius, np.float64)
        if not (radii >= 0).all() or radii.shape not in ((), checked.shape[:1]):
            raise ValueError(f"radius must be 0 or more, once or for each query; got {radius!r}.")
        radii = np.full(checked.shape[0], np.minimum(radii, np.finfo(float).max))
        if self._geometry is None:
            found = Pairwise(self.metric, self._given, self.rows).within(checked, radii, n_jobs)
        else:
            parts = []
            for segment in self._each_segment():
                parts.append(segment.within(checked, radii, n_jobs))
                if segment.first:
                    parts[-1].rows[:] += segment.first
            found = results.side_by_side(parts)
        if queries is None:
            found = results.others_within(found, np.arange(len(self)))
        if where is not None:
            found = results.only(found, where.admits(results.owners(found), found.rows))
        if sort:
            runs = spans(len(radii), 1 + len(radii) * 2**16 // (1 + len(found.rows)))
            map_threads(
                lambda s: sort_neighbourhoods(*found[:2], found.starts[s.start : s.stop + 1]),
                runs,
                threads_for(50 * len(found.rows), n_jobs),
            )
        return found

    def nearest_among(
        self, queries: Matrix, candidates: IntArray, k: int, n_jobs: int | None = None
    ) -> Neighbours:
        """Return the k best of each query's distinct candidate rows, where -1 is no row."""
        assert self._geometry is not None
        queries = self._checked(queries, n_jobs)
        candidates = np.ascontiguousarray(candidates, np.intp)
        if len(candidates) != queries.shape[0] or candidates.max(initial=0) >= len(self):
            raise ValueError("The candidates do not match the queries and the training rows.")
        if len(self._segments) != 1 or self._segments[0].stop < len(self):
            self._segments = [self._segment(slice(0, len(self)))]
        whole, cost = self._segments[0], candidates.size * (self._geometry.refine_cost + 40)
        parts = map_threads(
            lambda s: whole.among(queries[s], candidates[s], k),
            spans(len(candidates), 256),
            threads_for(cost, n_jobs),
        )
        return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))
