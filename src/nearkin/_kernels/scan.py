"""Score every panel against every query, a cache-sized block at a time."""

from typing import Any

import numpy as np

from nearkin._kernels.codes import Panels
from nearkin._kernels.collectors import STOP, begin, collect, foresee, settle
from nearkin._kernels.compile import inlined, kernel, outlined
from nearkin._kernels.intrinsics import lowest_bit
from nearkin._kernels.panels import (
    panel_width,
    passing,
    queries_passed,
    score_one,
    screen_tile,
    tile_height,
)
from nearkin._types import Array

#: Queries that pass over a block together, at most: a power of two, less what fills no tile.
FLIGHT, SEATS = 252, 256


@inlined
def _next_hit(
    rows: Panels, start: int, stop: int, tile: Array, first: int, scores: Array, collector: Any
) -> int:
    """Return the first panel in which a row passes a gate, with its scores stored; or ``stop``."""
    code, gates = collector.gauge.code, collector.gates[first:]
    if first == len(collector.gauge.slack) - 1:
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


@inlined
def _pass_over(
    rows: Panels, block: Array, tile: Array, first: int, scores: Array, collector: Any
) -> None:
    """Offer a block's rows to the queries of one tile, which start at ``first``."""
    code, gates, panel = collector.gauge.code, collector.gates[first:], block[0]
    while True:
        panel = _next_hit(rows, panel, block[1], tile, first, scores, collector)
        if panel == block[1]:
            break
        is_alone = first == len(collector.gauge.slack) - 1
        passed = 1 if is_alone else queries_passed(code, scores, gates)
        while passed:
            i = np.uint64(lowest_bit(passed))
            query, passed = first + np.int64(i), passed & (passed - 1)
            mask = passing(code, scores[i], gates[i])
            if collect(collector, query, scores[i], mask, panel * panel_width(code)):
                _settle(collector, query, False)
        panel += 1


@kernel
def scan(rows: Panels, blocks: Array, queries: Array, scores: Array, collector: Any) -> None:
    """``blocks`` lists (first panel, stop) in visiting order."""
    n_queries, height = len(collector.gauge.slack), tile_height(collector.gauge.code)
    flights = -(-n_queries // FLIGHT)
    for flight in range(flights):
        start, stop = len(queries) * flight // flights, len(queries) * (flight + 1) // flights
        for query in range(start * height, min(stop * height, n_queries)):
            begin(collector, query)
        seen = 0
        for block in range(len(blocks)):
            if collector.tally[STOP]:
                return
            seen += blocks[block, 1] - blocks[block, 0]
            foresee(collector, seen / len(rows.words))
            for tile in range(start, stop):
                _pass_over(rows, blocks[block], queries[tile], tile * height, scores, collector)
        for query in range(start * height, min(stop * height, n_queries)):
            _settle(collector, query, True)
