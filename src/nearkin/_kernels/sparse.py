"""Score sparse rows through an inverted index: only shared columns cost anything."""

from typing import Any, NamedTuple

from numba import types

from nearkin._kernels.collectors.base import STOP
from nearkin._kernels.compile import kernel
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import F32, F64, I32, Value, loop
from nearkin._kernels.quantizers.tiles import panel_width, within_threshold
from nearkin._types import Array, FloatArray, IntArray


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


class Accumulator(NamedTuple):
    """One query's summed overlaps with each row; then its dense columns, which are not in them."""

    totals: FloatArray
    places: IntArray
    values: FloatArray


@emits_ir(types.float64)
def _add_overlap(norm: Any, total: Value, x: Value, q: Value) -> Value:
    return norm.emit_overlap(total, x.to(F64), q.to(F64))


@emits_ir(types.void)
def _take_scores(
    quantizer: Any,
    rows: Any,
    dense: Any,
    sums: Any,
    count: Value,
    first: Value,
    own_totals: Value,
    out: Any,
) -> None:
    """Score a panel, adding ``count`` dense columns, and clear its totals for the next query."""

    def add(i: Value, total: list[Value]) -> list[Value]:
        column = dense.values.row((sums.places.data + i).load())
        for ahead in range(
            4 * quantizer.WIDTH, 5 * quantizer.WIDTH, 16
        ):  # too many streams for the CPU
            (column.data + (first + ahead)).prefetch()
        x = column.numbers(first, quantizer.WIDTH)
        return [quantizer.norm.emit_overlap(total[0], x, sums.values.numbers(i))]

    (total,) = loop(count, [sums.totals.numbers(first, quantizer.WIDTH)], add)
    total = total + rows.own_totals.numbers(first, quantizer.WIDTH) + own_totals
    out.data.store(total.at_least(0).to(F32).view(I32))
    (sums.totals.data + first).store(total.like(0))


@kernel
def search_postings(
    rows: Postings,
    dense: DenseColumns,
    queries: Postings,
    sums: Accumulator,
    scores: Array,
    collector: Any,
) -> None:
    quantizer, totals = collector.bound.quantizer, sums.totals
    for query in range(len(queries.own_totals)):
        if collector.counters[STOP]:
            return
        count = 0
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.members[entry], queries.values[entry]
            if dense.places[column] >= 0:
                sums.places[count], sums.values[count] = dense.places[column], value
                count += 1
                continue
            for part in range(len(rows.starts)):
                start, stop = rows.starts[part, column], rows.starts[part, column + 1]
                members, values = rows.members[start:stop], rows.values[start:stop]
                for i in range(len(members)):
                    row = members[i]
                    totals[row] = _add_overlap(quantizer.norm, totals[row], values[i], value)
        collector.begin(query)
        for first in range(0, len(totals), panel_width(quantizer)):
            _take_scores(
                quantizer, rows, dense, sums, count, first, queries.own_totals[query], scores
            )
            mask = within_threshold(quantizer, scores, collector.thresholds[query])
            is_last = first + panel_width(quantizer) == len(totals)
            needs_flush = mask != 0 and collector.collect(query, scores, mask, first)
            if mask:
                collector.tighten(query)
            if needs_flush or is_last:
                collector.flush(query, is_last)
