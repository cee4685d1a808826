"""Dense and sparse row stores, and how each refines: computes float64 distances to a query."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import compiled, inlined, kernel
from nearkin._kernels.ir.intrinsics import PARTIAL_SUMS, emits_ir, per_line, prefetch
from nearkin._kernels.ir.values import Value
from nearkin._kernels.metrics import Cosine, Row, direction
from nearkin._types import Array, FloatArray

#: Rows refined side by side, which hides the latency of each one's additions.
REFINE_BATCH = 4
#: After this many cache lines of a row, the CPU's own prefetcher has taken over.
_LINES_AHEAD = 64


@inlined
def prefetch_first(rows: Any, which: Array) -> None:
    """Start fetching the first rows to refine. ``refine`` fetches the later ones itself."""
    for row in which[: rows.prefetch_depth()]:
        rows.prefetch_row(row)


class DenseRows(NamedTuple):
    values: Array
    directions: Any = None

    @compiled
    def row_at(self, row: int) -> Row:
        return Row(self.values[np.uint64(row)], 0.0, 1.0)

    @compiled
    def refine(self, which: Array, queries: Any, query: int, metric: Any, out: Array) -> None:
        """Write a query's distance to the rows ``which``. ``out`` has room for whole batches."""
        q = queries.row_at(query)
        for first in range(0, len(which), REFINE_BATCH):
            _total_batch(self, which, first, self.prefetch_depth(), q, metric, out)
        for i in range(len(which)):
            out[i] = metric.finalize(out[i], self.row_at(which[i]), q)

    @compiled
    def prefetch_row(self, row: int) -> None:
        _prefetch_values(self.values, row)

    @compiled
    def prefetch_depth(self) -> int:
        """Return how many rows ahead to fetch: more of narrow rows, which are refined sooner."""
        columns, line = self.values.shape[1], per_line(self.values)
        return 32 if columns <= 2 * line else 12 if columns <= 8 * line else REFINE_BATCH


class DirectedRows(DenseRows):
    """``directions`` holds each row's (shift, length)."""

    @compiled
    def row_at(self, row: int) -> Row:
        at = np.uint64(row)
        return Row(self.values[at], self.directions[at, 0], self.directions[at, 1])

    @compiled
    def prefetch_row(self, row: int) -> None:
        _prefetch_values(self.values, row)
        prefetch(self.directions, 2 * row)


@emits_ir(types.void)
def _total_batch(
    rows: Any, which: Any, first: Value, ahead: Value, q: Any, metric: Any, out: Any
) -> None:
    def row(at: Value) -> Row:
        if rows.directions is None:
            return Row(rows.values.row(at), q.shift, q.length)
        return Row(rows.values.row(at), *(rows.directions.numbers(at * 2 + i) for i in (0, 1)))

    later = [rows.values.row(at) for at in which.clamped(first + ahead, REFINE_BATCH)]
    batch = [row(at) for at in which.clamped(first, REFINE_BATCH)]
    (out.data + first).store(metric.emit_total(batch, q, later))


@emits_ir(types.float64)
def _total(metric: Any, x: Any, q: Any) -> Value:
    return metric.emit_total([x], q, [])


@inlined
def _prefetch_values(values: Array, row: int) -> None:
    columns, line = values.shape[1], per_line(values)
    at, last = row * columns, row * columns + min(columns, _LINES_AHEAD * line) - 1
    while at < last:
        prefetch(values, at)
        at += line
    prefetch(values, last)


class SparseRows(NamedTuple):
    """Canonical CSR rows. Queries bring ``scratch``, two rows for ``pair_up`` to fill."""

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
        for i in range(len(which)):
            self.prefetch_row(which[min(i + self.prefetch_depth(), len(which) - 1)])
            used = self.pair_up(which[i], queries, query, int(metric.norm.columns))
            x = Row(queries.scratch[0][:used], 0.0, self.lengths[which[i]])
            q = Row(queries.scratch[1][:used], 0.0, queries.lengths[query])
            out[i] = metric.finalize(_total(metric, x, q), x, q)

    @compiled
    def prefetch_row(self, row: int) -> None:
        prefetch(self.values, self.starts[row])
        prefetch(self.columns, self.starts[row])

    @compiled
    def prefetch_depth(self) -> int:
        return 2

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
