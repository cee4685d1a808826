"""Score sparse rows through an inverted index, in time that follows the columns they share.

A query first follows the postings of its columns, and adds up its *overlap* with each row in them.
If that touched much of the index, every row is then scored, a panel at a time. If not, only the
touched rows are. The others share no column with the query, so their order is known in advance.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.collectors.base import STOP, flush_apart
from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.ir.intrinsics import emits_ir, float_bits
from nearkin._kernels.ir.values import F32, F64, I32, Value, loop
from nearkin._kernels.quantizers.tiles import panel_width, within_threshold
from nearkin._types import Array, FloatArray, IntArray

#: Scoring a touched row alone takes as long as scoring this many rows in panels.
ROWS_PER_TOUCH = 6
#: Added to every overlap, which only one of zero can show, so that zero always means untouched.
_TOUCHED = -1e-300
#: Panels ahead at which dense columns are prefetched: they are too many streams for the CPU.
_PANELS_AHEAD = 4


class Postings(NamedTuple):
    """Sparse float32 points: queries by row, and training rows by [part of the rows, column]."""

    values: Array
    members: Array
    starts: Array
    #: The total of each point's own terms, less the most that rounding can add to a score.
    own_totals: FloatArray


class DenseColumns(NamedTuple):
    """Columns that many rows have, also stored in full: vector loads beat their postings."""

    #: Each column's place in ``values``, or -1.
    places: Array
    values: Array


class Untouched(NamedTuple):
    """The rows in the order of their distance from a query that shares no column with them."""

    rows: Array
    #: The first so many all lie at exactly the same distance, and come in row order.
    n_tied: int
    #: The least of those rows' own totals.
    tied_total: float


class Accumulator(NamedTuple):
    """Working memory for one query at a time."""

    #: Its overlap with each row, which is zero between queries; and the rows where it is not.
    overlaps: FloatArray
    touched: Array
    #: Its dense columns, which are not in the overlaps: their places, and its values there.
    places: IntArray
    values: FloatArray
    scores: Array


@emits_ir(types.float64)
def _add_overlap(norm: Any, total: Value, x: Value, q: Value) -> Value:
    return norm.emit_overlap(total, x.to(F64), q.to(F64))


@emits_ir(types.void)
def _score_panel(
    quantizer: Any, rows: Any, dense: Any, sums: Any, n_dense: Value, first: Value, own: Value
) -> None:
    """Write a panel's scores, and clear its overlaps for the next query."""
    width = quantizer.WIDTH

    def add(i: Value, total: list[Value]) -> list[Value]:
        column = dense.values.row((sums.places.data + i).load())
        for line in range(0, width, 16):
            (column.data + (first + (_PANELS_AHEAD * width + line))).prefetch()
        x = column.numbers(first, width)
        return [quantizer.norm.emit_overlap(total[0], x, sums.values.numbers(i))]

    (total,) = loop(n_dense, [sums.overlaps.numbers(first, width)], add)
    total = total + rows.own_totals.numbers(first, width) + own
    sums.scores.data.store(total.at_least(0).to(F32).view(I32))
    (sums.overlaps.data + first).store(total.like(0))


@inlined
def _follow(rows: Postings, column: int, value: float, sums: Any, norm: Any, count: int) -> int:
    """Add one column to the overlaps. Unless ``count`` is negative, list the rows newly touched."""
    overlaps = sums.overlaps
    for part in range(len(rows.starts)):
        start, stop = rows.starts[part, column], rows.starts[part, column + 1]
        members, values = rows.members[start:stop], rows.values[start:stop]
        if count < 0:
            for i in range(len(members)):
                overlaps[members[i]] = _add_overlap(norm, overlaps[members[i]], values[i], value)
            continue
        for i in range(len(members)):
            row = sums.touched[np.uint64(count)] = members[i]
            count += overlaps[row] == 0
            overlaps[row] = _add_overlap(norm, overlaps[row], values[i], value) + _TOUCHED
    return count


@inlined
def _next_panel(
    rows: Postings,
    dense: Any,
    sums: Any,
    n_dense: int,
    own: float,
    at: int,
    collector: Any,
    query: int,
) -> tuple[int, int]:
    """Score panels from row ``at`` until one has a hit. Return its first row and its mask."""
    quantizer, threshold = collector.bound.quantizer, collector.thresholds[query]
    for first in range(at, len(sums.overlaps), panel_width(quantizer)):
        _score_panel(quantizer, rows, dense, sums, n_dense, first, own)
        mask = within_threshold(quantizer, sums.scores, threshold)
        if mask:
            return first, mask
    return 0, 0


@inlined
def _next_touched(
    rows: Postings, sums: Any, count: int, own: float, at: int, threshold: int
) -> tuple[int, int]:
    """Score touched rows from ``at`` until one is a hit. Return it (or -1), and where to go on."""
    for i in range(at, count):
        row = sums.touched[np.uint64(i)]
        score = float_bits(max(sums.overlaps[row] + rows.own_totals[row] + own, 0.0))
        if score <= threshold:
            sums.scores[0] = score
            return int(np.int64(row)), i + 1
    return -1, count


@inlined
def _next_untouched(
    rows: Postings, order: Untouched, sums: Any, own: float, at: int, threshold: int
) -> tuple[int, int]:
    """The same for the untouched rows, among which the first that is no hit ends the search."""
    for i in range(at, len(order.rows)):
        row = order.rows[np.uint64(i)]
        score = float_bits(own + (order.tied_total if i < order.n_tied else rows.own_totals[row]))
        if score > threshold:
            break
        if sums.overlaps[row] == 0:
            sums.scores[0] = score
            return int(np.int64(row)), i + 1
    return -1, len(order.rows)


@kernel
def search_postings(
    rows: Postings,
    dense: DenseColumns,
    order: Untouched,
    queries: Postings,
    sums: Accumulator,
    collector: Any,
) -> None:
    quantizer = collector.bound.quantizer
    for query in range(len(queries.own_totals)):
        if collector.counters[STOP]:
            return
        entries = range(queries.starts[query], queries.starts[query + 1])
        n_postings = n_dense = 0
        for entry in entries:
            column = queries.members[entry]
            for part in range(len(rows.starts)):
                n_postings += rows.starts[part, column + 1] - rows.starts[part, column]
        in_panels = n_postings * ROWS_PER_TOUCH > len(sums.overlaps)
        n_touched = -1 if in_panels else 0
        for entry in entries:
            column, value = queries.members[entry], queries.values[entry]
            if in_panels and dense.places[column] >= 0:
                sums.places[n_dense], sums.values[n_dense] = dense.places[column], value
                n_dense += 1
            else:
                n_touched = _follow(rows, column, value, sums, quantizer.norm, n_touched)
        collector.begin(query)
        own, at, untouched_at, n_ties = queries.own_totals[query], 0, 0, 0
        while True:
            if in_panels:
                row, mask = _next_panel(rows, dense, sums, n_dense, own, at, collector, query)
                at = row + panel_width(quantizer)
            else:
                threshold = collector.thresholds[query]
                row, at = _next_touched(rows, sums, n_touched, own, at, threshold)
                if row < 0:
                    if n_ties >= collector.n_wanted():  # later ties cannot be among the nearest
                        untouched_at = max(untouched_at, order.n_tied)
                    row, untouched_at = _next_untouched(
                        rows, order, sums, own, untouched_at, threshold
                    )
                    n_ties += collector.row_filter.first_admitted(query, collector.slots, row) >= 0
                mask = np.int64(row >= 0)
            if not mask:
                break
            needs_flush = collector.collect(query, sums.scores, mask, row)
            collector.tighten(query)
            if needs_flush:
                flush_apart(collector, query, False)
        flush_apart(collector, query, True)
        for i in range(n_touched):
            sums.overlaps[sums.touched[np.uint64(i)]] = 0.0
