"""An inverted index over sparse rows, for the Euclidean, Manhattan and cosine metrics."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import norms
from nearkin._kernels.collectors import Gauge, Slots
from nearkin._kernels.intrinsics import PARTIAL_SUMS
from nearkin._kernels.points import FARTHEST
from nearkin._kernels.rows import SparseRows
from nearkin._kernels.sparse import Common, Lists, Overlaps, sweep
from nearkin._search.coding import floats
from nearkin._search.frames import point_slack
from nearkin._search.indexes import Index
from nearkin._search.memory import allocate
from nearkin._search.spaces import Space
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._search.twins import NO_TWINS
from nearkin._types import Array, FloatArray, Matrix

#: More parts build sooner, but give each query more and shorter lists to follow.
_MOST_PARTS = 8
#: A column that this share of the rows have is also stored in full, up to so many numbers.
_COMMON, _COMMON_VALUES = 1 / 7, 2**23


def supports_sparse(space: Space) -> bool:
    is_plain = space.metric.weights is None and space.embed is None and not space.centred
    return is_plain and type(space.norm) in (norms.Squares, norms.Absolutes)


def exact_sparse_queries(space: Space, queries: Matrix, rows: SparseRows) -> SparseRows:
    if not sp.issparse(queries):
        queries = sp.csr_array(queries.astype(np.float64))
    return space.sparse(
        queries.astype(np.float64, copy=False), rows.scratch.shape[1] // PARTIAL_SUMS
    )


def _row_sums(values: Array, starts: Array) -> FloatArray:
    sums = np.zeros(len(starts) - 1)
    filled = starts[1:] > starts[:-1]
    sums[filled] = np.add.reduceat(values, starts[:-1][filled])
    return sums


class InvertedIndex(Index):
    """Scores a pair as both points' totals against the origin plus their columns' overlaps.

    That can cancel: in float64 it is off by under ``2**-50`` of the two totals for each column.
    ``alone`` takes that off beforehand, so a score never exceeds the points' true total.
    """

    def __init__(self, space: Space, rows: SparseRows, n_jobs: int | None = 1) -> None:
        self.space, self.rows = space, rows
        count, n_columns = len(rows.lengths), int(space.norm.columns)
        self.slots = Slots(np.arange(count, dtype=np.int32), NO_TWINS)
        self._code = floats(space.norm._replace(columns=1.0))  # totals are rounded just once
        self._error = space.rounding + 2 * norms.POINT_ERROR
        self.stretch, self.doubt = 1 + 16 * self._error, 2.0
        sizes = np.sort(abs(rows.values[:: 1 + len(rows.values) // 256]))
        typical = 1.0 if space.unit_length or not len(sizes) else float(sizes[len(sizes) // 2])
        self._scale = 1 / max(typical or 1.0, 2.0**-500)
        # Hashed features can have far more columns than entries: index only those in use.
        self._used = np.unique(rows.columns) if n_columns > 2**16 + len(rows.values) else None
        self._lists = self._invert(n_columns if self._used is None else len(self._used) + 1, n_jobs)
        lengths = np.diff(self._lists.starts).sum(axis=0, dtype=np.float64)
        is_common = lengths > count * _COMMON
        is_common &= np.cumsum(is_common) <= _COMMON_VALUES // count
        self._common = Common(
            np.where(is_common, np.cumsum(is_common, dtype=np.int32) - 1, np.int32(-1)),
            np.zeros((is_common.sum(), len(self._lists.alone)), np.float32),
        )
        for full, column in zip(self._common.values, np.flatnonzero(is_common), strict=True):
            for start, stop in self._lists.starts[:, column : column + 2]:
                full[self._lists.members[start:stop]] = self._lists.values[start:stop]
        work = lengths * np.minimum(lengths, count * _COMMON)
        self.query_cost = 3000 + count / 2 + float(work.sum()) / count

    def _invert(self, width: int, n_jobs: int | None) -> Lists:
        """List each column's rows, in a part for each thread."""
        rows, count, size = self.rows, len(self.rows.lengths), int(self.rows.starts[-1])
        n_parts = min(threads_for(20 * size, n_jobs), _MOST_PARTS, 1 + size // (8 * width))
        runs = spans(count, -(-count // n_parts))
        lists = Lists(
            allocate((size,), np.float32),
            allocate((size,), np.uint32),
            np.empty((len(runs), width + 1), np.int64),
            np.full(count + -count % self._code.WIDTH, np.inf),
        )

        def invert(part: int) -> None:
            run = runs[part]
            starts = rows.starts[run.start : run.stop + 1]
            at = slice(starts[0], starts[-1])
            some = rows.values[at], rows.columns[at], starts - starts[0], rows.lengths[run]
            points = self._points(SparseRows(*some, rows.scratch))
            by_column = sp.csr_array(points[:3], (len(starts) - 1, width)).tocsc()
            lists.values[at], lists.members[at] = by_column.data, by_column.indices + run.start
            lists.starts[part], lists.alone[run] = by_column.indptr + starts[0], points.alone

        map_threads(invert, range(len(runs)), len(runs))
        return lists

    def _points(self, rows: SparseRows) -> Lists:
        factors = self._scale / np.where(rows.lengths > 0, rows.lengths, 1)
        values = np.repeat(factors, np.diff(rows.starts))
        values *= rows.values
        points = values.clip(-FARTHEST, FARTHEST, out=values).astype(np.float32)
        np.abs(points, out=values)
        values **= self.space.norm.p
        alone = _row_sums(values, rows.starts)
        alone[rows.lengths == 0] = 1.0  # no direction: as if at right angles to every row
        members = rows.columns
        if self._used is not None:
            at = np.searchsorted(self._used, members)
            members = np.where(np.append(self._used, -1)[at] == members, at, len(self._used))
        shrink = 1 - (np.diff(rows.starts) + 16) * 2.0**-48
        return Lists(points, members.astype(np.int32), rows.starts, alone * shrink)

    def prepare(self, queries: Matrix) -> tuple[Any, Any, Gauge]:
        exact = exact_sparse_queries(self.space, queries, self.rows)
        points = self._points(exact)
        sizes = _row_sums(abs(points.values).astype(np.float64), points.starts)
        slack = point_slack(sizes, self.space.blur * self._scale)
        scale, offsets = self._scale * (1 + self._error), np.zeros(len(slack), np.int32)
        return exact, points, Gauge(self._code, self.space.metric, scale, slack, offsets)

    def walk(self, coded: Any, collector: Any) -> None:
        count, scores = len(self._common.values), allocate((self._code.WIDTH,), "i4")
        own = Overlaps(np.zeros(len(self._lists.alone)), np.empty(count, np.intp), np.empty(count))
        sweep(self._lists, self._common, coded, own, scores, collector)
