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
from nearkin._search.twins import NO_TWINS
from nearkin._types import Array, FloatArray, Matrix

#: A column that this share of the rows have is also stored in full, up to so many numbers.
_COMMON, _COMMON_VALUES = 1 / 4, 2**23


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

    def __init__(self, space: Space, rows: SparseRows) -> None:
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
        points = self._points(rows)
        width = n_columns if self._used is None else len(self._used) + 1
        by_column = sp.csr_array((points.values, points.members, points.starts), (count, width))
        by_column = by_column.tocsc()
        self._lists = Lists(
            by_column.data,
            by_column.indices.astype(np.uint32),
            by_column.indptr.astype(np.int64),
            np.pad(points.alone, (0, -count % self._code.WIDTH), constant_values=np.inf),
        )
        lengths = np.diff(self._lists.starts).astype(np.float64)
        is_common = lengths > count * _COMMON
        is_common &= np.cumsum(is_common) <= _COMMON_VALUES // count
        self._common = Common(
            np.where(is_common, np.cumsum(is_common, dtype=np.int32) - 1, np.int32(-1)),
            np.zeros((is_common.sum(), len(self._lists.alone)), np.float32),
        )
        for full, column in zip(self._common.values, np.flatnonzero(is_common), strict=True):
            entries = slice(*self._lists.starts[column : column + 2])
            full[self._lists.members[entries]] = self._lists.values[entries]
        work = lengths * np.minimum(lengths, count * _COMMON)
        self.query_cost = 3000 + count / 2 + float(work.sum()) / count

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
