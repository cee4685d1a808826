"""Score every panel against every query, a cache-sized block at a time."""

from typing import Any

from nearkin._kernels.collectors import STOP, begin, collect, finish
from nearkin._kernels.compile import kernel
from nearkin._kernels.intrinsics import lowest_bit
from nearkin._kernels.panels import (
    Panels,
    panel_width,
    passing,
    score_one,
    screen_tile,
    tile_height,
)
from nearkin._types import Array


@kernel
def scan(rows: Panels, blocks: Array, queries: Panels, scores: Array, collector: Any) -> None:
    """``blocks`` lists (first panel, stop) in visiting order. ``queries`` fill whole tiles."""
    code, gates = collector.gauge.code, collector.gates
    n_queries, width, height = len(collector.gauge.slack), panel_width(code), tile_height(code)
    for query in range(n_queries):
        begin(collector, query)
    for block in range(len(blocks)):
        if collector.tally[STOP]:
            return
        for first in range(0, n_queries, height):
            panel, stop = blocks[block, 0], blocks[block, 1]
            while panel < stop:
                passed = 0
                if first == n_queries - 1:  # alone in its tile
                    while panel < stop and not passed:
                        score_one(code, rows, panel, queries, first, scores)
                        passed = int(passing(code, scores, gates[first]) != 0)
                        panel += 1
                else:
                    while panel < stop and not passed:
                        passed = screen_tile(code, rows, panel, queries, first, gates, scores)
                        panel += 1
                while passed:
                    i = lowest_bit(passed)
                    passed &= passed - 1
                    mask = passing(code, scores[i], gates[first + i])
                    collect(collector, first + i, scores[i], mask, (panel - 1) * width)
    for query in range(n_queries):
        finish(collector, query)
