"""Score sparse rows through an inverted index: only shared columns cost anything."""

from typing import Any, NamedTuple

from numba import types

from nearkin._kernels.collectors import STOP, begin, collect, review, settle
from nearkin._kernels.compile import kernel
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.panels import panel_width, passing
from nearkin._kernels.vectors import F32, F64, I32, Value, loop
from nearkin._types import Array, FloatArray, IntArray


class Lists(NamedTuple):
    """Sparse float32 points: queries by row, and training rows by [part of the rows, column]."""

    values: Array
    members: Array
    starts: Array
    #: Each point's total against the origin, less the most that rounding can add to a score.
    alone: FloatArray


class Common(NamedTuple):
    """Columns that many rows have, also stored in full: vectors beat following their lists."""

    #: Each column's place in ``values``, or -1.
    places: Array
    values: Array


class Overlaps(NamedTuple):
    """One query's summed overlaps with each row; then its common columns, which are not in them."""

    totals: FloatArray
    places: IntArray
    values: FloatArray


@emits(types.float64)
def _add_overlap(norm: Any, total: Value, x: Value, q: Value) -> Value:
    return norm.add_overlap(total, x.to(F64), q.to(F64))


@emits(types.void)
def _take_scores(
    code: Any, rows: Any, common: Any, own: Any, count: Value, first: Value, alone: Value, out: Any
) -> None:
    """Score a panel, adding ``count`` common columns, and clear its totals for the next query."""

    def add(i: Value, total: list[Value]) -> list[Value]:
        column = common.values.row((own.places.data + i).load())
        for ahead in range(4 * code.WIDTH, 5 * code.WIDTH, 16):  # too many streams for the CPU
            (column.data + (first + ahead)).prefetch()
        x = column.numbers(first, code.WIDTH)
        return [code.norm.add_overlap(total[0], x, own.values.numbers(i))]

    (total,) = loop(count, [own.totals.numbers(first, code.WIDTH)], add)
    total = total + rows.alone.numbers(first, code.WIDTH) + alone
    out.data.store(total.at_least(0).to(F32).view(I32))
    (own.totals.data + first).store(total.like(0))


@kernel
def sweep(
    rows: Lists, common: Common, queries: Lists, own: Overlaps, scores: Array, collector: Any
) -> None:
    code, totals = collector.gauge.code, own.totals
    for query in range(len(queries.alone)):
        if collector.tally[STOP]:
            return
        count = 0
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.members[entry], queries.values[entry]
            if common.places[column] >= 0:
                own.places[count], own.values[count] = common.places[column], value
                count += 1
                continue
            for part in range(len(rows.starts)):
                start, stop = rows.starts[part, column], rows.starts[part, column + 1]
                members, values = rows.members[start:stop], rows.values[start:stop]
                for i in range(len(members)):
                    row = members[i]
                    totals[row] = _add_overlap(code.norm, totals[row], values[i], value)
        begin(collector, query)
        for first in range(0, len(totals), panel_width(code)):
            _take_scores(code, rows, common, own, count, first, queries.alone[query], scores)
            mask = passing(code, scores, collector.gates[query])
            is_last = first + panel_width(code) == len(totals)
            is_due = mask != 0 and collect(collector, query, scores, mask, first)
            if mask:
                review(collector, query)
            if is_due or is_last:
                settle(collector, query, is_last)
