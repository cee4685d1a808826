"""The sparse row store, whose distances are bit for bit those of the same rows stored densely."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import compiled, inlined, kernel
from nearkin._kernels.ir.intrinsics import PARTIAL_SUMS, emits_ir, prefetch
from nearkin._kernels.ir.values import F64, ArrayValue, Value
from nearkin._kernels.metrics import Cosine, Row, direction
from nearkin._types import Array, FloatArray


@emits_ir(types.void)
def _clear(sums: ArrayValue) -> None:
    sums.data.store(sums.numbers(0, 2 * PARTIAL_SUMS).like(0))


@emits_ir(types.void)
def _add_term(metric: Any, sums: ArrayValue, column: Value, x: Value, q: Value) -> None:
    """Add a column's term to its partial sum. Each of the last few columns has a sum of its own."""
    column = column.to(sums.shape[0].element)
    past = column - (column.like(metric.norm.columns) & -PARTIAL_SUMS)
    at = sums.data + (past + PARTIAL_SUMS).where(past > -1, column & PARTIAL_SUMS - 1)
    at.store(at.load() + metric.emit_term(x.to(F64), q.to(F64)))


@emits_ir(types.float64)
def _add_up(sums: ArrayValue) -> Value:
    """Combine them in the order of ``sum_columns``."""
    parts = [sums.numbers(i) for i in range(2 * PARTIAL_SUMS - 1)]
    total = Value.of(parts[:PARTIAL_SUMS]).reduce(Value.__add__)
    return sum(parts[PARTIAL_SUMS:], total)


@emits_ir(types.float64)
def _if(value: Value, is_stored: Value) -> Value:
    """Return a value or zero, with no branch to mispredict."""
    return value.to(F64).where(is_stored, 0)


@emits_ir(types.int64)
def _needs_every_column(metric: Any) -> int:
    """A product's term is zero unless both rows have the column."""
    return int(not isinstance(metric, Cosine))


@inlined
def _total(rows: Any, row: int, queries: Any, query: int, metric: Any) -> float:
    """Merge the entries of a row and a query, and return the total of their terms."""
    sums, one = queries.scratch[0], np.uint64(1)
    i, i_stop = np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])
    j, j_stop = np.uint64(queries.starts[query]), np.uint64(queries.starts[query + 1])
    _clear(sums)
    while i < i_stop and j < j_stop:
        left, right = rows.columns[i], queries.columns[j]
        x, q = _if(rows.values[i], left <= right), _if(queries.values[j], right <= left)
        _add_term(metric, sums, min(left, right), x, q)
        i, j = i + np.uint64(left <= right), j + np.uint64(right <= left)
    while _needs_every_column(metric) and i < i_stop:
        _add_term(metric, sums, rows.columns[i], rows.values[i], 0.0)
        i += one
    while _needs_every_column(metric) and j < j_stop:
        _add_term(metric, sums, queries.columns[j], 0.0, queries.values[j])
        j += one
    return _add_up(sums)


class SparseRows(NamedTuple):
    """Canonical CSR rows. Queries bring ``scratch``: two lines of working memory."""

    values: Array
    columns: Array
    starts: Array
    lengths: FloatArray
    scratch: FloatArray

    def run(self, run: slice) -> "SparseRows":
        """Return consecutive rows, with scratch room of their own."""
        starts = self.starts[run.start : run.stop + 1]
        at = slice(starts[0], starts[-1])
        entries = self.values[at], self.columns[at], starts - starts[0]
        return SparseRows(*entries, self.lengths[run], np.empty_like(self.scratch))

    @compiled
    def refine(self, which: Array, queries: Any, query: int, metric: Any, out: Array) -> None:
        for row in which:
            prefetch(self.starts, row)
            prefetch(self.lengths, row)
        for i in range(len(which)):
            self.prefetch_row(which[min(i + self.prefetch_depth(), len(which) - 1)])
            row, used = which[i], 0
            total = _total(self, row, queries, query, metric)
            if not metric.is_final(total, self.lengths[row], queries.lengths[query]):
                used = self.pair_up(row, queries, query, int(metric.norm.columns))
            x = Row(queries.scratch[0][:used], 0.0, self.lengths[row])
            q = Row(queries.scratch[1][:used], 0.0, queries.lengths[query])
            out[i] = metric.finalize(total, x, q)

    @compiled
    def prefetch_row(self, row: int) -> None:
        prefetch(self.values, self.starts[row])
        prefetch(self.columns, self.starts[row])

    @compiled
    def prefetch_depth(self) -> int:
        return 4

    @compiled
    def pair_up(self, row: int, queries: Any, query: int, n_columns: int) -> int:
        """Write a row and a query into ``scratch`` as short dense rows, and return their length.

        Each column keeps its partial sum and its turn, and only zeros are left out, so the
        distance is bit for bit that of the full rows.
        """
        pair, grouped = queries.scratch, n_columns & -PARTIAL_SUMS
        i, i_stop = self.starts[row], self.starts[row + 1]
        j, j_stop = queries.starts[query], queries.starts[query + 1]
        used = 0  # the end of the last group of eight
        taken = 255  # a bit for each of that group's lanes
        tail = 0
        while i < i_stop or j < j_stop:
            left = self.columns[i] if i < i_stop else n_columns
            right = queries.columns[j] if j < j_stop else n_columns
            column = min(left, right)
            if column >= grouped:
                at = used + tail
                tail += 1
            else:
                lane = column % PARTIAL_SUMS
                if taken >> lane & 1:
                    for at in range(used, used + PARTIAL_SUMS):
                        pair[0, at] = pair[1, at] = 0.0
                    used, taken = used + PARTIAL_SUMS, 0
                taken |= 1 << lane
                at = used - PARTIAL_SUMS + lane
            pair[0, at] = self.values[i] if left == column else 0.0
            pair[1, at] = queries.values[j] if right == column else 0.0
            i, j = i + (left == column), j + (right == column)
        return used + tail


@kernel
def find_sparse_lengths(metric: Cosine, rows: SparseRows) -> None:
    for row in range(len(rows.lengths)):
        used = rows.pair_up(row, rows, row, int(metric.norm.columns))
        rows.lengths[row] = direction(metric, rows.scratch[0][:used], False)[1]
