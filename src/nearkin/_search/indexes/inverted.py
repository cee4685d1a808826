"""An inverted index over sparse rows: for the Euclidean and Manhattan norms, and for sets."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import norms
from nearkin._kernels.collectors.base import COUNTERS, ErrorBound, Slots
from nearkin._kernels.ir.intrinsics import PARTIAL_SUMS
from nearkin._kernels.quantizers.base import Float32
from nearkin._kernels.quantizers.points import MAX_COORDINATE
from nearkin._kernels.sparse import (
    ROWS_PER_TOUCH,
    Accumulator,
    DenseColumns,
    Postings,
    Untouched,
    search_postings,
)
from nearkin._kernels.sparse_rows import SparseRows
from nearkin._search.encoding.normalizer import point_slack
from nearkin._search.indexes.scoring import SAFE_SLACKS, ScoringIndex
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry, query_units, to_one_length
from nearkin._search.store.arrays import to_sparse
from nearkin._search.store.duplicates import NO_DUPLICATES
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, Matrix

#: More parts build sooner, but give each query more and shorter postings to follow.
_MOST_PARTS = 8
#: A column that this share of the rows have is also stored in full, up to so many numbers.
_DENSE_SHARE, _DENSE_VALUES = 1 / 7, 2**23
#: Nanoseconds for one query, for each posting that it follows, and for each row of a panel.
_QUERY_COST, _POSTING_COST, _ROW_COST = 3000, 1.0, 0.5


def supports_sparse(geometry: Geometry) -> bool:
    is_mapped = geometry.metric.weights is not None or geometry.transform or geometry.centred
    return geometry.is_of_sets or (not is_mapped and type(geometry.norm) in (norms.L2, norms.L1))


def exact_sparse_queries(geometry: Geometry, queries: Matrix, rows: SparseRows) -> SparseRows:
    if not sp.issparse(queries):
        queries = to_sparse(queries)
    return geometry.sparse(
        queries.astype(np.float64, copy=False), rows.scratch.shape[1] // PARTIAL_SUMS
    )


def _row_sums(values: Array, starts: Array) -> FloatArray:
    sums = np.zeros(len(starts) - 1)
    filled = starts[1:] > starts[:-1]
    sums[filled] = np.add.reduceat(values, starts[:-1][filled])
    return sums


class InvertedIndex(ScoringIndex):
    """Scores a pair as each point's own total, corrected for the columns that they share.

    That can cancel: in float64 it is off by under ``2**-50`` of the two totals for each column.
    ``own_totals`` takes that off beforehand, so a score never exceeds the points' true total.
    """

    name = "inverted index"

    def __init__(self, geometry: Geometry, rows: SparseRows, n_jobs: int | None = 1) -> None:
        self.geometry, self.rows, self.work = geometry, rows, np.zeros(len(COUNTERS), np.int64)
        count, n_columns = len(rows.lengths), int(geometry.norm.columns)
        self.slots = Slots(np.arange(count, dtype=np.int32), NO_DUPLICATES)
        self._quantizer = Float32.of(geometry.norm, 1)  # a total is rounded to float32 just once
        self._error = geometry.rounding + 2 * norms.POINT_ERROR
        self.length_factor, self.slack_factor = 1 + 16 * self._error, SAFE_SLACKS
        sizes = np.sort(abs(rows.values[:: 1 + len(rows.values) // 256]))
        typical = 1.0 if geometry.unit_length or not len(sizes) else float(sizes[len(sizes) // 2])
        self._scale = 1 / max(typical or 1.0, 2.0**-500)
        # Hashed features can have far more columns than entries: index only those in use.
        self._used = np.unique(rows.columns) if n_columns > 2**16 + len(rows.values) else None
        self._longest, width = None, n_columns if self._used is None else len(self._used) + 1
        if geometry.is_inner_product:
            self._longest, extras = to_one_length(rows.lengths)
            rows = rows._replace(lengths=np.full(count, self._longest))
        self._postings = self._invert(rows, width, n_jobs)
        if geometry.is_inner_product:
            self._postings.own_totals[:count] += extras
        self._untouched = self._order_untouched()
        lengths = np.diff(self._postings.starts).sum(axis=0, dtype=np.float64)
        is_dense = lengths > count * _DENSE_SHARE
        is_dense &= np.cumsum(is_dense) <= _DENSE_VALUES // count
        self._dense = DenseColumns(
            np.where(is_dense, np.cumsum(is_dense, dtype=np.int32) - 1, np.int32(-1)),
            np.zeros((is_dense.sum(), len(self._postings.own_totals)), np.float32),
        )
        for full, column in zip(self._dense.values, np.flatnonzero(is_dense), strict=True):
            for start, stop in self._postings.starts[:, column : column + 2]:
                full[self._postings.members[start:stop]] = self._postings.values[start:stop]
        work = lengths * np.minimum(lengths, count * _DENSE_SHARE)
        postings = float(work.sum()) / count  # those of a query like the average row
        scored = min(count, postings * ROWS_PER_TOUCH)
        self.query_cost = _QUERY_COST + postings * _POSTING_COST + scored * _ROW_COST

    def _order_untouched(self) -> Untouched:
        """Rows tie if they are compared by direction, are both empty, or are sets of one size."""
        totals, sizes = self._postings.own_totals[: len(self.slots.rows)], np.diff(self.rows.starts)
        least = -np.inf if self.geometry.is_of_sets else totals.min(where=sizes > 0, initial=np.inf)
        if self.geometry.unit_length:
            rows = self.slots.rows.view(np.uint32)
            return Untouched(rows, np.array([0, len(rows)]), totals.min(keepdims=True), True, least)
        if self.geometry.is_of_sets:
            order = sizes.argsort(kind="stable")
            is_first = np.diff(sizes[order], prepend=-1) > 0
        else:
            # Rounded down to float32, rows that nearly tie come in the order they are stored.
            totals = (totals * (1 - 2.0**-22)).astype(np.float32)
            keys = np.where(sizes > 0, totals.view(np.int32), np.int64(-1)) << 32
            order = np.sort(keys + self.slots.rows) & 2**32 - 1
            is_first = np.append(True, sizes[order[1:]] > 0)
        starts, own = (
            np.flatnonzero(np.append(is_first, True)),
            totals[order[is_first]].astype(float),
        )
        return Untouched(order.astype(np.uint32), starts, own, not self.geometry.is_of_sets, least)

    def _invert(self, rows: SparseRows, width: int, n_jobs: int | None) -> Postings:
        """List each column's rows, in a part for each thread."""
        count, size = len(rows.lengths), int(rows.starts[-1])
        n_parts = min(threads_for(20 * size, n_jobs), _MOST_PARTS, 1 + size // (8 * width))
        runs = spans(count, -(-count // n_parts))
        postings = Postings(
            allocate((size,), np.float32),
            allocate((size,), np.uint32),
            np.empty((len(runs), width + 1), np.int64),
            np.full(count + -count % self._quantizer.WIDTH, np.inf),
        )

        def invert(part: int) -> None:
            run = runs[part]
            first, stop = rows.starts[run.start], rows.starts[run.stop]
            points, at = self._points(rows.run(run)), slice(first, stop)
            by_column = sp.csr_array(points[:3], (len(points.own_totals), width)).tocsc()
            postings.values[at] = by_column.data
            postings.members[at] = by_column.indices + run.start
            postings.starts[part] = by_column.indptr + first
            postings.own_totals[run] = points.own_totals

        map_threads(invert, range(len(runs)), len(runs))
        return postings

    def _points(self, rows: SparseRows) -> Postings:
        members = rows.columns
        if self._used is not None:
            at = np.searchsorted(self._used, members)
            members = np.where(np.append(self._used, -1)[at] == members, at, len(self._used))
        members = members.astype(np.int32)
        if self.geometry.is_of_sets:  # ones and counts, which are exact
            return Postings(rows.values.astype(np.float32), members, rows.starts, rows.lengths)
        factors = self._scale / np.where(rows.lengths > 0, rows.lengths, 1)
        values = np.repeat(factors, np.diff(rows.starts))
        values *= rows.values
        points = values.clip(-MAX_COORDINATE, MAX_COORDINATE, out=values).astype(np.float32)
        np.abs(points, out=values)
        values **= self.geometry.norm.p
        own_totals = _row_sums(values, rows.starts)
        own_totals[rows.lengths == 0] = 1.0  # no direction: as if at right angles to every row
        shrink = 1 - (np.diff(rows.starts) + 16) * 2.0**-48
        return Postings(points, members, rows.starts, own_totals * shrink)

    def prepare(self, queries: Matrix) -> tuple[Any, Any, ErrorBound]:
        exact = exact_sparse_queries(self.geometry, queries, self.rows)
        points = self._points(exact)
        sizes = _row_sums(abs(points.values).astype(np.float64), points.starts)
        slack = point_slack(sizes, self.geometry.absolute_error * self._scale)
        scale, offsets = self._scale * (1 + self._error), np.zeros(len(slack), np.int32)
        units = None if self._longest is None else query_units(exact.lengths, self._longest)
        bound = ErrorBound(self._quantizer, self.geometry.metric, scale, slack, offsets, units)
        return exact, points, bound

    def search(self, encoded: Any, collector: Any) -> None:
        n_rows, n_dense = len(self._postings.own_totals), len(self._dense.values)
        sums = Accumulator(
            np.zeros(n_rows),
            np.empty(n_rows // ROWS_PER_TOUCH + 1, np.uint32),
            np.empty(n_dense, np.intp),
            np.empty(n_dense),
            allocate((self._quantizer.WIDTH,), "i4"),
        )
        search_postings(self._postings, self._dense, self._untouched, encoded, sums, collector)
