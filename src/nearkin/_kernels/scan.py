"""Score every panel against every query, a cache-sized block of panels at a time."""

from typing import Any

import numpy as np

from nearkin._kernels.collectors.base import STOP, flush_apart
from nearkin._kernels.collectors.hits import MOST_HITS, QUERY, Hits
from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.ir.intrinsics import lowest_bit, per_line, prefetch
from nearkin._kernels.quantizers.base import Panels
from nearkin._kernels.quantizers.tiles import score_one, screen_tile, tile_height
from nearkin._types import Array

#: Queries whose state a collector holds at once. More reuse each block of rows more often, but
#: their state leaves the cache. It must be a power of two.
ACTIVE_QUERIES = 256
#: Queries that scan the rows together: the most of those that fill whole tiles of 6 or 12.
_QUERY_BLOCK = ACTIVE_QUERIES // 12 * 12


@inlined
def _scan_block(
    rows: Panels, block: Array, seen: int, tile: Array, first: int, hits: Hits, collector: Any
) -> None:
    """Score a block against the queries of one tile, from ``first``, which have ``seen`` panels."""
    quantizer, thresholds = collector.bound.quantizer, collector.thresholds[first:]
    height, (panel, stop) = tile_height(quantizer), (block[0], block[1])
    while panel < stop:
        listed = waiting = 0
        room = min(1 + (seen + panel - block[0]) // 2, MOST_HITS)  # early thresholds fall fast
        if first == len(collector.bound.slack) - 1:  # a tile with one query, which is scored alone
            while panel < stop and listed < room:
                score_one(quantizer, rows, panel, tile, 0, hits.scores[np.uint64(listed)])
                listed = hits.record(listed, listed, panel, first, collector)
                panel += 1
        else:
            while panel < stop and waiting < room:
                scores = hits.scores[np.uint64(waiting * height)]
                if screen_tile(quantizer, rows, panel, tile, thresholds, scores):
                    hits.panels[np.uint64(waiting)] = panel
                    waiting += 1
                panel += 1
            for hit in range(waiting):
                for i in range(height):
                    line = hit * height + i
                    listed = hits.record(listed, line, hits.panels[hit], first + i, collector)
        collected = 0  # a bit for each of the tile's queries that got rows
        for at in range(listed):
            query = hits.entries[at, QUERY]
            collected |= 1 << query - first
            if hits.deliver(at, collector):
                flush_apart(collector, query, False)
        while collected:
            collector.tighten(first + lowest_bit(collected))
            collected &= collected - 1


@inlined
def _prefetch_part(words: Array, block: Array, part: int, n_parts: int) -> None:
    """Bring in the next block a little at a time, so that its first tile need not wait."""
    if n_parts > 2:
        size = words.shape[1] * words.shape[2]
        share = (block[1] - block[0]) * size // n_parts
        first = block[0] * size + part * share
        for at in range(first, first + share, per_line(words)):
            prefetch(words, at)


@kernel
def scan(rows: Panels, blocks: Array, tiles: Array, hits: Hits, collector: Any) -> None:
    """``blocks`` lists (first panel, stop) in visiting order; ``tiles`` has the queries' codes."""
    n_queries, height = len(collector.bound.slack), tile_height(collector.bound.quantizer)
    n_panels = 0
    for block in range(len(blocks)):
        n_panels += blocks[block, 1] - blocks[block, 0]
    n_passes = -(-n_queries // _QUERY_BLOCK)
    for turn in range(n_passes):
        start, stop = len(tiles) * turn // n_passes, len(tiles) * (turn + 1) // n_passes
        for query in range(start * height, min(stop * height, n_queries)):
            collector.begin(query)
        seen = 0
        for block in range(len(blocks)):
            if collector.counters[STOP]:
                return
            run = blocks[block]
            collector.set_progress((seen + run[1] - run[0]) / n_panels)
            following = blocks[min(block + 1, len(blocks) - 1)]
            for tile in range(start, stop):
                _prefetch_part(rows.words, following, tile - start, stop - start)
                _scan_block(rows, run, seen, tiles[tile], tile * height, hits, collector)
            seen += run[1] - run[0]
        for query in range(start * height, min(stop * height, n_queries)):
            flush_apart(collector, query, True)
