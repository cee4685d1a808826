"""Search only some of the rows: those in the lists whose centroids are near the query.

A query visits lists in three rounds: its nearest list, then a fixed number of the next nearest,
then any others within *reach*, which depends on how far away its k-th neighbour so far is. In each
round a list is read once, for all the queries that visit it. Queries are stored as [query, word].
"""

from typing import Any, NamedTuple, cast

import numpy as np
from numba import types

from nearkin._kernels.collectors.base import STOP, ErrorBound, flush_apart
from nearkin._kernels.collectors.hits import MASK, MOST_HITS, PANEL, QUERY, Hits
from nearkin._kernels.compile import compiled, inlined, kernel
from nearkin._kernels.ir.intrinsics import each_column, emits_ir, lowest_bit
from nearkin._kernels.ir.values import I32, I64, ArrayValue, Pointer, Value, repeat
from nearkin._kernels.quantizers.base import Panels, Tile
from nearkin._kernels.quantizers.tiles import (
    any_within,
    panel_width,
    tile_at,
    tile_height,
    within_threshold,
)
from nearkin._types import Array, FloatArray, IntArray

ROUNDS = 3
#: A query visits up to one list more for every so many that it should, which saves counting.
_COUNT_TOLERANCE = 16


class Lists(NamedTuple):
    """Each list is a run of whole panels."""

    panels: Panels
    #: Each list's first panel, and then the end. Lists that pad the centroids' panels are empty.
    starts: IntArray
    #: For each panel, a bit for each slot that is not padding.
    filled: IntArray


class Visits(NamedTuple):
    """Which lists the queries of one batch visit."""

    #: [query, list]: the scores of the centroids.
    scores: Array
    #: [round, query]: the highest score of a list that is visited by the end of the round.
    cutoffs: IntArray
    #: [round, panel of centroids, query]: a bit for each list to visit. They start as zeros.
    marks: Array
    #: Scratch room: the queries that visit each list of one such panel, and how many they are.
    visitors: Array
    n_visitors: IntArray


class Reach(NamedTuple):
    """How far away a centroid may be, for a query whose k-th neighbour so far is at distance r."""

    #: Either so many times r farther than the nearest centroid. At 2, no neighbour is missed.
    margin: float
    #: Or so many times r.
    ratio: float
    #: A query whose offset is below this is nearer the centre than nearly all rows, as an average
    #: of rows is. Its neighbours lie on the inner edges of many lists, so it reaches farther.
    central: int

    @compiled
    def cutoff(self, bound: ErrorBound, query: int, nearest_score: int, kth: float) -> int:
        """Return the highest score of a centroid within reach."""
        quantizer, offset = bound.quantizer, bound.offsets[query]
        nearest, r = quantizer.length_of(nearest_score, offset), bound.in_code_units(query, kth)
        more = self.margin / 2 if offset < self.central else 0.0
        length = max(nearest + (self.margin + more) * r, (self.ratio + more) * r)
        return quantizer.threshold(length, 0.0, offset)


class _GatheredTile(Tile):
    """A tile whose queries lie anywhere. Its ``queries`` has a pointer to each."""

    def query_words(self, at: Value) -> list[Value]:
        alone, each = Tile(*self)._replace(height=1), cast(list[Pointer], self.queries)
        return [alone._replace(queries=query).query_words(at)[0] for query in each]


def _tile(
    quantizer: Any, rows: Any, panel: Value, codes: Any, which: list[Value], out: Any
) -> Tile:
    first = tile_at(quantizer, rows, panel, codes.data, len(which), out)
    each = cast(Pointer, [codes.row(query).data for query in which])
    return _GatheredTile(*first._replace(queries=each, stride=1))


@emits_ir(types.int64)
def _screen(
    collector: Any, rows: Any, first: Value, count: Value, codes: Any, which: Any, hits: Any
) -> Value:
    """Score ``count`` panels against a tile of the queries ``which``, the last filling the tile.

    Keep the panels that have a row within some threshold, with their scores. Return how many.
    """
    quantizer = collector.bound.quantizer
    queries = which.clamped(first.like(0), quantizer.HEIGHT)
    thresholds = [(collector.thresholds.data + query).load() for query in queries]

    def step(i: Value, state: list[Value]) -> list[Value]:
        (kept,) = state
        room = hits.scores.row(kept * quantizer.HEIGHT)
        tile = _tile(quantizer, rows, first + i, codes, queries, room)
        tile.store(scores := quantizer.emit_scores(tile))
        (hits.panels.data + kept).store(first + i)
        return [kept + any_within(scores, thresholds).to(I64, signed=False)]

    return repeat(count, [first.like(0)], step)[0]


@emits_ir(types.void)
def _score_centroids(
    quantizer: Any, rows: Any, panel: Value, codes: Any, first: Value, spare: Any, out: Any
) -> None:
    which = [(first + i).at_most(out.shape[0] - 1) for i in range(quantizer.HEIGHT)]
    scores = quantizer.emit_scores(_tile(quantizer, rows, panel, codes, which, spare))
    for query, line in zip(which, scores, strict=True):
        (out.row(query).data + panel * quantizer.WIDTH).store(line)


def _fold(quantizer: Any, scores: ArrayValue, start: Any, step: Any) -> Value:
    """Fold ``step(state, scores)`` over one query's scores, a panel at a time."""
    width = quantizer.WIDTH

    def advance(panel: Value, state: list[Value]) -> list[Value]:
        return [step(state[0], (scores.data + panel * width).load(width))]

    return repeat(scores.shape[0] // width, [start(scores.data.load(width))], advance)[0]


@emits_ir(types.int64)
def _lowest(quantizer: Any, scores: ArrayValue) -> Value:
    return (
        _fold(quantizer, scores, lambda first: first, Value.at_most).reduce(Value.at_most).to(I64)
    )


@emits_ir(types.int64)
def _highest(quantizer: Any, scores: ArrayValue) -> Value:
    highest = _fold(quantizer, scores, lambda first: first, Value.at_least)
    return highest.reduce(Value.at_least).to(I64)


@emits_ir(types.int64)
def _count_within(quantizer: Any, scores: ArrayValue, cutoff: Value) -> Value:
    def add(counts: Value, some: Value) -> Value:
        return counts - (some <= cutoff).to(I32)

    counts = _fold(quantizer, scores, lambda first: first.to(I32).like(0), add)
    return counts.reduce(Value.__add__).to(I64)


@inlined
def _mark(quantizer: Any, visits: Visits, turn: int, query: int) -> None:
    """Mark the lists within this round's cutoff that were not within the one before."""
    cutoff, earlier = visits.cutoffs[turn, query], visits.cutoffs[max(turn - 1, 0), query]
    marks, width = visits.marks[turn], panel_width(quantizer)
    for panel in range(len(marks) if cutoff > earlier or not turn else 0):
        scores = visits.scores[query, panel * width :]
        visited = within_threshold(quantizer, scores, earlier) if turn else 0
        marks[panel, query] = within_threshold(quantizer, scores, cutoff) & ~visited


@kernel
def score_lists(
    quantizer: Any, centroids: Panels, codes: Array, n_lists: int, visits: Visits, spare: Array
) -> None:
    """Score the centroids. Unless ``n_lists`` is 0, choose the lists of the first two rounds."""
    scores, height = visits.scores, tile_height(quantizer)
    for first in range(0, len(scores), height):
        for panel in range(len(centroids.words)):
            _score_centroids(quantizer, centroids, panel, codes, first, spare, scores)
        for query in range(first, min(first + height, len(scores)) if n_lists else 0):
            low = visits.cutoffs[0, query] = _lowest(quantizer, scores[query])
            high = _highest(quantizer, scores[query])
            while low < high:
                middle = (low + high) >> 1
                excess = _count_within(quantizer, scores[query], middle) - n_lists
                low, high = (middle + 1, high) if excess < 0 else (low, middle)
                if 0 <= excess * _COUNT_TOLERANCE <= n_lists:
                    break
            visits.cutoffs[1, query] = high
            for turn in range(2):
                _mark(quantizer, visits, turn, query)


@each_column
def _add_scaled(total: Value, x: Value, shift: Value, factor: Value) -> Value:
    return total + (x - shift) * factor


@kernel
def add_to_lists(rows: Any, which: Array, homes: Array, sums: FloatArray) -> None:
    """Add some rows, at unit length if they have directions, to the sums of their lists."""
    for i in range(len(which)):
        rows.prefetch_row(which[min(i + 2, len(which) - 1)])
        (values, shift, length), total = rows.row_at(which[i]), sums[homes[i]]
        _add_scaled(total, total, values, shift, 1 / length if length else 0.0)


@kernel
def find_reach(bound: ErrorBound, kth: FloatArray, reach: Reach, cutoffs: IntArray) -> None:
    """Set the last cutoffs, for queries with these k-th distances."""
    for query in range(len(kth)):
        cutoffs[2, query] = reach.cutoff(bound, query, cutoffs[0, query], kth[query])


@inlined
def _gather_visitors(visits: Visits, marks: Array) -> None:
    for lane in range(len(visits.n_visitors)):
        visits.n_visitors[lane] = 0
    for query in range(len(marks)):
        left = np.int64(marks[query])
        while left:
            at, left = np.uint64(lowest_bit(left)), left & (left - 1)
            visits.visitors[at, np.uint64(visits.n_visitors[at])] = query
            visits.n_visitors[at] += 1


@inlined
def _visit(
    lists: Lists, number: int, tile: Array, codes: Array, turn: int, hits: Hits, collector: Any
) -> None:
    """Score one list against one tile of its visitors."""
    panel, stop = lists.starts[number], lists.starts[number + 1]
    height, room = tile_height(collector.bound.quantizer), MOST_HITS if turn else 1
    while panel < stop:
        count, listed = min(room, stop - panel), 0
        for hit in range(_screen(collector, lists.panels, panel, count, codes, tile, hits)):
            for i in range(len(tile)):
                listed = hits.record(listed, hit * height + i, hits.panels[hit], tile[i], collector)
        for at in range(listed):
            entry = hits.entries[at]
            entry[MASK] &= lists.filled[np.uint64(entry[PANEL])]
            if hits.deliver(at, collector):
                flush_apart(collector, entry[QUERY], False)
        for i in range(len(tile) if listed else 0):
            collector.tighten(tile[i])
        panel, room = panel + count, min(room + 1, MOST_HITS)  # early thresholds fall fast


@kernel
def search_lists(
    lists: Lists, codes: Array, visits: Visits, reach: Reach, hits: Hits, collector: Any
) -> None:
    """Run the three rounds, after ``score_lists``. The collector is a ``NearestCollector``."""
    bound, cutoffs, n_queries = collector.bound, visits.cutoffs, len(visits.scores)
    width, height = panel_width(bound.quantizer), tile_height(bound.quantizer)
    for query in range(n_queries):
        collector.begin(query)
    for turn in range(ROUNDS):
        for panel in range(visits.marks.shape[1]):
            if collector.counters[STOP]:
                return
            _gather_visitors(visits, visits.marks[turn, panel])
            for lane in range(width):
                visitors = visits.visitors[lane, : visits.n_visitors[lane]]
                for first in range(0, len(visitors), height):
                    tile = visitors[first : first + height]
                    _visit(lists, panel * width + lane, tile, codes, turn, hits, collector)
        for query in range(n_queries if turn else 0):
            if query + 1 < n_queries:
                collector.prefetch_candidates(query + 1)
            flush_apart(collector, query, True)
            if turn == 1:
                kth = collector.best.distances[collector.query_ids[query], -1]
                cutoffs[2, query] = reach.cutoff(bound, query, cutoffs[0, query], kth)
                _mark(bound.quantizer, visits, 2, query)
