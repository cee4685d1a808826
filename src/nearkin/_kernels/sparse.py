"""Score sparse rows through an inverted index, in time that follows the columns they share.

A query first follows the postings of its columns, and adds up its *overlap* with each row in them.
If that touched much of the index, every row is then scored, a panel at a time. If not, only the
touched rows are. The others share no column with the query, so their order is known in advance.
The query's commonest column has most of its postings. Their rows are scored as they are met, which
spares storing and clearing their overlaps.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.collectors.base import STOP, flush_apart
from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.ir.intrinsics import bits_float, emits_ir, float_bits
from nearkin._kernels.ir.values import F32, F64, I32, I64, Value, loop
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
    """The rows in runs, each of which lies at one distance from a query that touches none of it."""

    #: Run i is ``rows[starts[i]:starts[i + 1]]``, in row order.
    rows: Array
    starts: IntArray
    #: The least own total in each run.
    own_totals: FloatArray
    #: Whether each run is at least as far as the one before.
    is_ascending: bool
    #: The least own total of a row that can be touched; minus infinity unless totals just add up.
    least_own: float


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


@emits_ir(types.int64)
def _score(norm: Any, overlap: Value, own_x: Value, own_q: Value) -> Value:
    return norm.emit_from_overlap(overlap, own_x, own_q).to(F32).view(I32).to(I64)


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
    total = quantizer.norm.emit_from_overlap(total, rows.own_totals.numbers(first, width), own)
    sums.scores.data.store(total.to(F32).view(I32))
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
def _deliver(collector: Any, query: int, scores: Array, mask: int, first_slot: int) -> None:
    needs_flush = collector.collect(query, scores, mask, first_slot)
    collector.tighten(query)
    if needs_flush:
        flush_apart(collector, query, False)


@inlined
def _search_panels(
    rows: Postings, dense: Any, sums: Any, n_dense: int, own: float, collector: Any, query: int
) -> None:
    quantizer = collector.bound.quantizer
    for first in range(0, len(sums.overlaps), panel_width(quantizer)):
        _score_panel(quantizer, rows, dense, sums, n_dense, first, own)
        mask = within_threshold(quantizer, sums.scores, collector.thresholds[query])
        if mask:
            _deliver(collector, query, sums.scores, mask, first)


@inlined
def _cutoff(collector: Any, query: int, own: float, order: Untouched) -> float:
    """Return an overlap past which no row is within the threshold, whatever its own total."""
    above = min(collector.thresholds[query] + 1, float_bits(np.inf))
    return bits_float(above) - own - order.least_own


@inlined
def _offer(row: int, score: int, sums: Any, collector: Any, query: int) -> None:
    if score <= collector.thresholds[query]:
        sums.scores[0] = score
        _deliver(collector, query, sums.scores, 1, np.int64(row))


@inlined
def _search_column(
    rows: Postings,
    order: Any,
    column: int,
    value: float,
    sums: Any,
    own: float,
    collector: Any,
    query: int,
) -> None:
    """Score the rows of the one column that is not in the overlaps."""
    norm, overlaps = collector.bound.quantizer.norm, sums.overlaps
    cutoff = _cutoff(collector, query, own, order)
    for part in range(len(rows.starts)):
        start, stop = rows.starts[part, column], rows.starts[part, column + 1]
        members, values = rows.members[start:stop], rows.values[start:stop]
        for i in range(len(members)):
            row = members[i]
            overlap = _add_overlap(norm, overlaps[row], values[i], value)
            if overlap <= cutoff:
                overlaps[row] = np.nan if overlaps[row] else 0.0  # so that it is not offered twice
                _offer(
                    row, _score(norm, overlap, rows.own_totals[row], own), sums, collector, query
                )
                cutoff = _cutoff(collector, query, own, order)


@inlined
def _search_touched(
    rows: Postings, order: Any, sums: Any, count: int, own: float, collector: Any, query: int
) -> None:
    """Score the other touched rows and clear their overlaps.

    A row that ``_search_column`` passed over comes without that column. It is too far whatever it
    scores here, so at worst it is refined in vain.
    """
    norm, cutoff = collector.bound.quantizer.norm, _cutoff(collector, query, own, order)
    for row in sums.touched[:count]:
        overlap, sums.overlaps[row] = sums.overlaps[row], 0.0
        if overlap <= cutoff:
            _offer(row, _score(norm, overlap, rows.own_totals[row], own), sums, collector, query)
            cutoff = _cutoff(collector, query, own, order)


@inlined
def _mark_touched(rows: Postings, columns: Array, sums: Any, mark: float) -> None:
    for part in range(len(rows.starts)):
        for column in columns:
            for row in rows.members[rows.starts[part, column] : rows.starts[part, column + 1]]:
                sums.overlaps[row] = mark


@inlined
def _search_untouched(
    rows: Postings, order: Any, columns: Array, sums: Any, own: float, collector: Any, query: int
) -> None:
    """Ties go to the earlier row, so only the first few of each run can be among the nearest."""
    is_marked = False
    for run in range(len(order.own_totals)):
        score = _score(collector.bound.quantizer.norm, 0.0, order.own_totals[run], own)
        if score > collector.thresholds[query]:
            if order.is_ascending:
                break
            continue
        if not is_marked:
            _mark_touched(rows, columns, sums, _TOUCHED)
        is_marked = True
        wanted, sums.scores[0] = collector.n_wanted(), score
        for row in order.rows[order.starts[run] : order.starts[run + 1]]:
            if sums.overlaps[row] == 0 and collector.row_filter.admits(query, np.int64(row)):
                _deliver(collector, query, sums.scores, 1, np.int64(row))
                wanted -= 1
                if not wanted:
                    break
    if is_marked:
        _mark_touched(rows, columns, sums, 0.0)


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
        entries = slice(queries.starts[query], queries.starts[query + 1])
        columns, values = queries.members[entries], queries.values[entries]
        n_postings = n_dense = most = commonest = 0
        for at in range(len(columns)):
            count = 0
            for part in range(len(rows.starts)):
                count += rows.starts[part, columns[at] + 1] - rows.starts[part, columns[at]]
            n_postings += count
            most, commonest = (count, at) if count > most else (most, commonest)
        in_panels = n_postings * ROWS_PER_TOUCH > len(sums.overlaps)
        n_touched = -1 if in_panels else 0
        for at in range(len(columns)):
            column, value = columns[at], values[at]
            if in_panels and dense.places[column] >= 0:
                sums.places[n_dense], sums.values[n_dense] = dense.places[column], value
                n_dense += 1
            elif in_panels or at != commonest:
                n_touched = _follow(rows, column, value, sums, quantizer.norm, n_touched)
        collector.begin(query)
        own = queries.own_totals[query]
        if in_panels:
            _search_panels(rows, dense, sums, n_dense, own, collector, query)
        else:
            if most:
                column, value = columns[commonest], values[commonest]
                _search_column(rows, order, column, value, sums, own, collector, query)
            _search_touched(rows, order, sums, n_touched, own, collector, query)
            _search_untouched(rows, order, columns, sums, own, collector, query)
        flush_apart(collector, query, True)
