"""Score sparse rows through an inverted index: only shared columns cost anything."""

from typing import Any, NamedTuple

from numba import types

from nearkin._kernels.collectors import STOP, begin, collect, settle
from nearkin._kernels.compile import kernel
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.panels import panel_width, passing
from nearkin._kernels.vectors import F32, F64, I32, ArrayValue, Value
from nearkin._types import Array, FloatArray


class Lists(NamedTuple):
    """Sparse float32 points: by column for training rows, by row for queries."""

    values: Array
    members: Array
    starts: Array
    #: Each point's total against the origin, less the most that rounding can add to a score.
    alone: FloatArray


@emits(types.float64)
def _overlap(norm: Any, x: Value, q: Value) -> Value:
    """Return what sharing a column changes in the two points' totals against the origin."""
    return norm.overlap(x.to(F64), q.to(F64))


@emits(types.void)
def _take_scores(code: Any, totals: ArrayValue, rows: ArrayValue, query: Value, out: Any) -> None:
    """Score a panel from its summed overlaps, and clear them for the next query."""
    overlaps = totals.data.load(code.WIDTH)
    out.data.store((overlaps + rows.data.load(code.WIDTH) + query).at_least(0).to(F32).view(I32))
    totals.data.store(overlaps.like(0))


@kernel
def sweep(rows: Lists, queries: Lists, totals: FloatArray, scores: Array, collector: Any) -> None:
    code = collector.gauge.code
    for query in range(len(queries.alone)):
        if collector.tally[STOP]:
            return
        for entry in range(queries.starts[query], queries.starts[query + 1]):
            column, value = queries.members[entry], queries.values[entry]
            start, stop = rows.starts[column], rows.starts[column + 1]
            members, values = rows.members[start:stop], rows.values[start:stop]
            for i in range(len(members)):
                totals[members[i]] += _overlap(code.norm, values[i], value)
        begin(collector, query)
        for first in range(0, len(totals), panel_width(code)):
            _take_scores(code, totals[first:], rows.alone[first:], queries.alone[query], scores)
            mask = passing(code, scores, collector.gates[query])
            is_last = first + panel_width(code) == len(totals)
            if (mask and collect(collector, query, scores, mask, first)) or is_last:
                settle(collector, query, is_last)
