"""Dense row stores, and how they refine: compute the float64 distances to a query."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import compiled, inlined
from nearkin._kernels.ir.intrinsics import emits_ir, per_line, prefetch
from nearkin._kernels.ir.values import Value
from nearkin._kernels.metrics import Row
from nearkin._types import Array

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


@inlined
def _prefetch_values(values: Array, row: int) -> None:
    columns, line = values.shape[1], per_line(values)
    at, last = row * columns, row * columns + min(columns, _LINES_AHEAD * line) - 1
    while at < last:
        prefetch(values, at)
        at += line
    prefetch(values, last)
