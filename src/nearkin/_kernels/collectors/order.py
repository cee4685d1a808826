"""The one order of neighbours, (distance, row), and the list that keeps the best k."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import I64, Value, loop, repeat
from nearkin._kernels.metrics import InnerProduct
from nearkin._kernels.rows import prefetch_first
from nearkin._types import Array, FloatArray, IntArray, Neighbourhoods, Neighbours

#: Neighbours ordered at once. Each is compared with every other, which beats branching up to here.
SORT_SIZE = 32


class SortBuffer(NamedTuple):
    """Room for SORT_SIZE refined rows, and for working out their order."""

    distances: FloatArray
    rows: IntArray
    ranks: IntArray
    order: Array


@inlined
def before(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inlined
def keep_before(buffer: SortBuffer, count: int, distance: float, row: int) -> int:
    """Of the first ``count`` places, keep those before this neighbour. Return how many they are."""
    kept = 0
    for at in range(count):
        its_distance = buffer.distances[np.uint64(kept)] = buffer.distances[at]
        its_row = buffer.rows[np.uint64(kept)] = buffer.rows[at]
        kept += before(its_distance, its_row, distance, row)
    return kept


@emits_ir(types.void)
def sort_buffer(buffer: Any, count: Value, metric: Any) -> None:
    """Write to ``order`` the first ``count`` places, sorted by how many are ``before`` each.

    Distances compare as their bits do, and adding one to the bits turns < into <=.
    """

    def ordered_bits(distance: Value) -> Value:
        bits = distance.view(I64)  # those of a negative number must be turned round
        return bits ^ (bits >> 63 & 2**63 - 1) if isinstance(metric, InnerProduct) else bits

    def rank_eight(block: Value, _: list[Value]) -> list[Value]:
        distances = ordered_bits((buffer.distances.data + (block << 3)).load(8))
        rows = (buffer.rows.data + (block << 3)).load(8)

        def meet(other: Value, ranks: list[Value]) -> list[Value]:
            limits = distances - (rows > (buffer.rows.data + other).load()).to(I64)
            return [
                ranks[0] - (limits > ordered_bits((buffer.distances.data + other).load())).to(I64)
            ]

        (buffer.ranks.data + (block << 3)).store(repeat(count, [rows.like(0)], meet)[0])
        return []

    def place(i: Value, _: list[Value]) -> list[Value]:
        (buffer.order.data + (buffer.ranks.data + i).load()).store(i)
        return []

    loop((count + 7) >> 3, [], rank_eight)
    loop(count, [], place)


@inlined
def insert(best: Neighbours, query: int, filled: int, distance: float, row: int) -> bool:
    """Insert a neighbour into the query's sorted list, of which ``filled`` places are in use."""
    distances, rows = best.distances[query], best.rows[query]
    at, one = np.uint64(min(filled, len(distances) - 1)), np.uint64(1)
    if filled >= len(distances) and not before(distance, row, distances[at], rows[at]):
        return False
    while at and before(distance, row, distances[at - one], rows[at - one]):
        distances[at], rows[at] = distances[at - one], rows[at - one]
        at -= one
    distances[at], rows[at] = distance, row
    return True


@kernel
def refine_all(
    metric: Any,
    rows: Any,
    queries: Any,
    candidates: IntArray,
    runs: IntArray,
    row_filter: Any,
    buffer: SortBuffer,
    best: Neighbours,
) -> None:
    """Keep the best of each query's (start, stop) run of candidates. A single run serves all."""
    for query in range(len(best.rows)):
        run = runs[min(query, len(runs) - 1)]
        some, filled, worst = candidates[run[0] : run[1]], 0, np.inf
        for start in range(0, len(some), SORT_SIZE):
            count = 0
            for row in some[start : start + SORT_SIZE]:
                buffer.rows[np.uint64(count)] = row
                count += row >= 0 and row_filter.admits(query, row)
            if len(runs) > 1:
                prefetch_first(rows, buffer.rows[:count])
            rows.refine(buffer.rows[:count], queries, query, metric, buffer.distances)
            for i in range(count):
                if buffer.distances[i] <= worst:
                    filled += insert(best, query, filled, buffer.distances[i], buffer.rows[i])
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
            if row < 0 or not insert(best, query, filled + i, part.distances[query, i], row):
                break


@inlined
def _spread(distances: FloatArray, rows: IntArray, spare: Neighbourhoods) -> None:
    """Order rows roughly, by a counting sort into as many buckets of distance. Ties keep theirs."""
    low = high = distances[0]
    for distance in distances:
        low, high = min(low, distance), max(high, distance)
    scale, places = (len(rows) - 1) / (high - low), spare.starts
    if not 0 < scale < np.inf:
        return
    for i in range(len(rows) + 1):
        places[i] = 0
    for i in range(len(rows)):
        spare.distances[i], spare.rows[i] = distances[i], rows[i]
        places[np.uint64((distances[i] - low) * scale + 1)] += 1
    for i in range(len(rows)):
        places[i + 1] += places[i]
    for i in range(len(rows)):
        bucket = np.uint64((spare.distances[i] - low) * scale + 1) - np.uint64(1)
        distances[places[bucket]], rows[places[bucket]] = spare.distances[i], spare.rows[i]
        places[bucket] += 1


@kernel
def shell_sort(found: Neighbourhoods, spare: Neighbourhoods) -> None:
    """Sort each query's neighbours. Each array of ``spare`` has room for one more than any has."""
    for query in range(len(found.starts) - 1):
        run = slice(found.starts[query], found.starts[query + 1])
        distances, rows = found.distances[run], found.rows[run]
        step = len(rows)
        if step > 1:
            _spread(distances, rows, spare)  # after which few rows move, and branches are foreseen
        while step > 1:
            step = step * 5 // 11 | 1
            for i in range(step, len(rows)):
                distance, row, at = distances[i], rows[i], i
                while at >= step and before(distance, row, distances[at - step], rows[at - step]):
                    distances[at], rows[at] = distances[at - step], rows[at - step]
                    at -= step
                distances[at], rows[at] = distance, row
