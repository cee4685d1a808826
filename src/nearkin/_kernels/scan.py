"""Score every panel against every query, a cache-sized block at a time."""

from typing import Any

import numpy as np

from nearkin._kernels.codes import Panels
from nearkin._kernels.collectors import STOP, begin, foresee, review, settle
from nearkin._kernels.compile import inlined, kernel, outlined
from nearkin._kernels.hits import MOST_HITS, Hits, note, offer
from nearkin._kernels.intrinsics import lowest_bit, per_line, prefetch
from nearkin._kernels.panels import (
    score_one,
    screen_tile,
    tile_height,
)
from nearkin._types import Array

#: Queries that pass over a block together, at most: a power of two, less what fills no tile.
FLIGHT, SEATS = 252, 256


@outlined
def _settle(collector: Any, query: int, is_last: bool) -> None:
    """One copy serves both call sites, and stays out of the way of the tile's registers."""
    settle(collector, query, is_last)


@inlined
def _pass_over(
    rows: Panels, block: Array, seen: int, tile: Array, first: int, hits: Hits, collector: Any
) -> None:
    """Offer a block's rows to the queries of one tile, which start at ``first``."""
    code, gates, panel = collector.gauge.code, collector.gates[first:], block[0]
    height = tile_height(code)
    while panel < block[1]:
        listed = waiting = 0
        room = min(1 + (seen + panel - block[0]) // 2, MOST_HITS)  # early gates fall fast
        if first == len(collector.gauge.slack) - 1:
            while panel < block[1] and listed < room:
                score_one(code, rows, panel, tile, 0, hits.scores[np.uint64(listed)])
                listed = note(hits, listed, listed, panel, first, collector)
                panel += 1
        else:
            while panel < block[1] and waiting < room:
                scores = hits.scores[np.uint64(waiting * height)]
                if screen_tile(code, rows, panel, tile, gates, scores):
                    hits.panels[np.uint64(waiting)] = panel
                    waiting += 1
                panel += 1
            for hit in range(waiting):
                for i in range(height):
                    line = hit * height + i
                    listed = note(hits, listed, line, hits.panels[hit], first + i, collector)
        offered = 0
        for at in range(listed):
            query = hits.entries[at, 3]
            offered |= 1 << query - first
            if offer(hits, at, collector):
                _settle(collector, query, False)
        while offered:
            review(collector, first + lowest_bit(offered))
            offered &= offered - 1


@inlined
def _fetch_part(words: Array, block: Array, part: int, n_parts: int) -> None:
    """Bring in the next block a little at a time, so that its first tile need not wait."""
    if n_parts > 2:
        size = words.shape[1] * words.shape[2]
        share = (block[1] - block[0]) * size // n_parts
        first = block[0] * size + part * share
        for at in range(first, first + share, per_line(words)):
            prefetch(words, at)


@kernel
def scan(rows: Panels, blocks: Array, queries: Array, hits: Hits, collector: Any) -> None:
    """``blocks`` lists (first panel, stop) in visiting order."""
    n_queries, height = len(collector.gauge.slack), tile_height(collector.gauge.code)
    n_panels = 0
    for block in range(len(blocks)):
        n_panels += blocks[block, 1] - blocks[block, 0]
    flights = -(-n_queries // FLIGHT)
    for flight in range(flights):
        start, stop = len(queries) * flight // flights, len(queries) * (flight + 1) // flights
        for query in range(start * height, min(stop * height, n_queries)):
            begin(collector, query)
        seen = 0
        for block in range(len(blocks)):
            if collector.tally[STOP]:
                return
            run = blocks[block]
            foresee(collector, (seen + run[1] - run[0]) / n_panels)
            following = blocks[min(block + 1, len(blocks) - 1)]
            for tile in range(start, stop):
                _fetch_part(rows.words, following, tile - start, stop - start)
                _pass_over(rows, run, seen, queries[tile], tile * height, hits, collector)
            seen += run[1] - run[0]
        for query in range(start * height, min(stop * height, n_queries)):
            _settle(collector, query, True)
