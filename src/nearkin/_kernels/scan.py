"""Score every panel against every query, a cache-sized block at a time."""

from typing import Any

from nearkin._kernels.collectors import STOP, begin, collect, settle
from nearkin._kernels.compile import inlined, kernel, outlined
from nearkin._kernels.intrinsics import lowest_bit
from nearkin._kernels.panels import (
    Panels,
    panel_width,
    passing,
    queries_passed,
    score_one,
    screen_tile,
    tile_height,
)
from nearkin._types import Array


@inlined
def _next_hit(
    code: Any,
    rows: Panels,
    start: int,
    stop: int,
    tile: Array,
    is_alone: bool,
    gates: Array,
    scores: Array,
) -> int:
    """Return the first panel in which a row passes a gate, with its scores stored; or ``stop``."""
    if is_alone:
        for panel in range(start, stop):
            score_one(code, rows, panel, tile, 0, scores)
            if passing(code, scores, gates[0]):
                return panel
    else:
        for panel in range(start, stop):
            if screen_tile(code, rows, panel, tile, gates, scores):
                return panel
    return stop


@outlined
def _settle(collector: Any, query: int, is_last: bool) -> None:
    """One copy serves both call sites, and stays out of the way of the tile's registers."""
    settle(collector, query, is_last)


@kernel
def scan(rows: Panels, blocks: Array, queries: Panels, scores: Array, collector: Any) -> None:
    """``blocks`` lists (first panel, stop) in visiting order."""
    code, gates = collector.gauge.code, collector.gates
    n_queries, width, height = len(collector.gauge.slack), panel_width(code), tile_height(code)
    for query in range(n_queries):
        begin(collector, query)
    for block in range(len(blocks)):
        if collector.tally[STOP]:
            return
        for at in range(len(queries.words)):
            tile, first, panel = queries.words[at], at * height, blocks[block, 0]
            is_alone = first == n_queries - 1
            while True:
                panel = _next_hit(
                    code, rows, panel, blocks[block, 1], tile, is_alone, gates[first:], scores
                )
                if panel == blocks[block, 1]:
                    break
                passed = 1 if is_alone else queries_passed(code, scores, gates[first:])
                while passed:
                    i = lowest_bit(passed)
                    passed &= passed - 1
                    mask = passing(code, scores[i], gates[first + i])
                    if collect(collector, first + i, scores[i], mask, panel * width):
                        _settle(collector, first + i, False)
                panel += 1
    for query in range(n_queries):
        _settle(collector, query, True)
