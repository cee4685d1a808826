"""The one order of neighbours, (distance, row), and the list that keeps the best k."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.rows import fetch_first, measure
from nearkin._kernels.vectors import I64, Value, loop, repeat
from nearkin._types import Array, FloatArray, IntArray, Neighbours

#: Neighbours ordered at once. Each is compared with every other, which beats branching up to here.
TRAY = 32


class Tray(NamedTuple):
    """Room for TRAY measured rows, and for working out their order."""

    gaps: FloatArray
    rows: IntArray
    ranks: IntArray
    order: Array


@inlined
def before(gap: float, row: int, other_gap: float, other_row: int) -> bool:
    return gap < other_gap or (gap == other_gap and row < other_row)


@emits(types.void)
def order_tray(tray: Any, count: Value) -> None:
    """Write the places of the first ``count`` in order, by counting how many are ``before`` each.

    Distances compare as their bits do, and adding one to the bits turns < into <=.
    """

    def rank_eight(block: Value, _: list[Value]) -> list[Value]:
        gaps = (tray.gaps.data + (block << 3)).load(8).view(I64)
        rows = (tray.rows.data + (block << 3)).load(8)

        def meet(other: Value, ranks: list[Value]) -> list[Value]:
            limits = gaps - (rows > (tray.rows.data + other).load()).to(I64)
            return [ranks[0] - (limits > (tray.gaps.data + other).load().view(I64)).to(I64)]

        (tray.ranks.data + (block << 3)).store(repeat(count, [rows.like(0)], meet)[0])
        return []

    def place(i: Value, _: list[Value]) -> list[Value]:
        (tray.order.data + (tray.ranks.data + i).load()).store(i)
        return []

    loop((count + 7) >> 3, [], rank_eight)
    loop(count, [], place)


@inlined
def keep(best: Neighbours, query: int, filled: int, gap: float, row: int) -> bool:
    """Insert a neighbour into the query's sorted list, of which ``filled`` places are in use."""
    gaps, rows = best.distances[query], best.rows[query]
    at, one = np.uint64(min(filled, len(gaps) - 1)), np.uint64(1)
    if filled >= len(gaps) and not before(gap, row, gaps[at], rows[at]):
        return False
    while at and before(gap, row, gaps[at - one], rows[at - one]):
        gaps[at], rows[at] = gaps[at - one], rows[at - one]
        at -= one
    gaps[at], rows[at] = gap, row
    return True


@kernel
def rank(
    metric: Any, rows: Any, queries: Any, candidates: IntArray, tray: Tray, best: Neighbours
) -> None:
    """Measure every candidate of each query. One row of candidates serves all queries."""
    for query in range(len(best.rows)):
        some, filled, worst = candidates[min(query, len(candidates) - 1)], 0, np.inf
        for start in range(0, len(some), TRAY):
            count = 0
            for row in some[start : start + TRAY]:
                tray.rows[np.uint64(count)] = row
                count += row >= 0
            if len(candidates) > 1:
                fetch_first(rows, tray.rows[:count])
            measure(rows, tray.rows[:count], queries, query, metric, tray.gaps)
            for i in range(count):
                if tray.gaps[i] <= worst:
                    filled += keep(best, query, filled, tray.gaps[i], tray.rows[i])
                    worst = best.distances[query, -1]


@kernel
def merge(part: Neighbours, best: Neighbours) -> None:
    """Add the sorted neighbours of ``part`` to ``best``."""
    k = best.rows.shape[1]
    for query in range(len(best.rows)):
        filled = 0
        while filled < k and best.rows[query, filled] >= 0:
            filled += 1
        for i in range(part.rows.shape[1]):
            row = part.rows[query, i]
            if row < 0 or not keep(best, query, filled + i, part.distances[query, i], row):
                break


@kernel
def sort_neighbourhoods(gaps: FloatArray, rows: IntArray, starts: Array) -> None:
    """Shell-sort each query's neighbours."""
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        step = stop - start
        while step > 1:
            step = step * 5 // 11 | 1
            for i in range(start + step, stop):
                gap, row, at = gaps[i], rows[i], i
                while at - step >= start and before(gap, row, gaps[at - step], rows[at - step]):
                    gaps[at], rows[at] = gaps[at - step], rows[at - step]
                    at -= step
                gaps[at], rows[at] = gap, row
