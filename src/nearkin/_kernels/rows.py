"""Dense and sparse rows, and the distance between one of each set."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import by_class, inlined, kernel
from nearkin._kernels.intrinsics import PARTIAL_SUMS, emits, per_line, prefetch
from nearkin._kernels.metrics import Cosine, Row, between, direction
from nearkin._kernels.vectors import I64, Value
from nearkin._types import Array, FloatArray

#: Rows measured side by side.
BUNCH = 4
#: After this many cache lines of a row, the CPU's own prefetcher has taken over.
_LINES_AHEAD = 64


@by_class
def measure(rows: Any, which: Array, queries: Any, query: int, metric: Any, out: Array) -> None:
    """Write a query's float64 distance to some rows, fetching each ``fetch_depth`` rows early.

    The first are for ``fetch_first``. ``out`` has room for whole bunches.
    """
    raise NotImplementedError


@by_class
def fetch(rows: Any, row: int) -> None:
    """Start bringing a row into the cache."""
    raise NotImplementedError


@by_class
def fetch_depth(rows: Any) -> int:
    """Return how many rows ahead to fetch."""
    raise NotImplementedError


@inlined
def fetch_first(rows: Any, which: Array) -> None:
    for row in which[: fetch_depth(rows)]:
        fetch(rows, row)


@by_class
def row_at(rows: Any, row: int) -> Row:
    raise NotImplementedError


class DenseRows(NamedTuple):
    values: Array
    directions: Any = None

    def row_at(self, row: int) -> Row:
        return Row(self.values[np.uint64(row)], 0.0, 1.0)

    def measure(self, which: Array, queries: Any, query: int, metric: Any, out: Array) -> None:
        q = row_at(queries, query)
        for first in range(0, len(which), BUNCH):
            _rough_bunch(self, which, first, fetch_depth(self), q, metric, out)
        for i in range(len(which)):
            out[i] = between(metric, out[i], row_at(self, which[i]), q)

    def fetch(self, row: int) -> None:
        _fetch_row(self.values, row)

    def fetch_depth(self) -> int:
        columns, line = self.values.shape[1], per_line(self.values)
        return 32 if columns <= 2 * line else 12 if columns <= 8 * line else BUNCH


class DirectedRows(DenseRows):
    """``directions`` holds each row's (shift, length)."""

    def row_at(self, row: int) -> Row:
        at = np.uint64(row)
        return Row(self.values[at], self.directions[at, 0], self.directions[at, 1])

    def fetch(self, row: int) -> None:
        _fetch_row(self.values, row)
        prefetch(self.directions, 2 * row)


@emits(types.void)
def _rough_bunch(
    rows: Any, which: Any, first: Value, ahead: Value, q: Any, metric: Any, out: Any
) -> None:
    def bunch(start: Value) -> list[Value]:
        places = [(start + i).at_most(which.shape[0] - 1) for i in range(BUNCH)]
        return [(which.data + at).load().to(I64) for at in places]

    def row(at: Value) -> Row:
        if rows.directions is None:
            return Row(rows.values.row(at), q.shift, q.length)
        return Row(rows.values.row(at), *(rows.directions.numbers(at * 2 + i) for i in (0, 1)))

    later = [rows.values.row(at) for at in bunch(first + ahead)]
    (out.data + first).store(metric.rough(list(map(row, bunch(first))), q, later))


@emits(types.float64)
def _rough(metric: Any, x: Any, q: Any) -> Value:
    return metric.rough([x], q, [])


@inlined
def _fetch_row(values: Array, row: int) -> None:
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

    def measure(self, which: Array, queries: Any, query: int, metric: Any, out: Array) -> None:
        for i in range(len(which)):
            fetch(self, which[min(i + fetch_depth(self), len(which) - 1)])
            used = pair_up(self, which[i], queries, query, int(metric.norm.columns))
            x = Row(queries.scratch[0][:used], 0.0, self.lengths[which[i]])
            q = Row(queries.scratch[1][:used], 0.0, queries.lengths[query])
            out[i] = between(metric, _rough(metric, x, q), x, q)

    def fetch(self, row: int) -> None:
        prefetch(self.values, self.starts[row])
        prefetch(self.columns, self.starts[row])

    def fetch_depth(self) -> int:
        return 2

    def pair_up(self, row: int, queries: Any, query: int, n_columns: int) -> int:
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


@by_class
def pair_up(rows: SparseRows, row: int, queries: SparseRows, query: int, n_columns: int) -> int:
    """Write two sparse rows as short dense ones, and return their length.

    Each column keeps its partial sum and its turn, and only zeros are left out, so the distance
    is bit for bit that of the dense rows.
    """
    raise NotImplementedError


@kernel
def find_sparse_lengths(metric: Cosine, rows: SparseRows) -> None:
    for row in range(len(rows.lengths)):
        used = pair_up(rows, row, rows, row, int(metric.norm.columns))
        rows.lengths[row] = direction(metric, rows.scratch[0][:used], False)[1]
