"""Panels that passed a gate, set aside so that an index can score several without a branch."""

from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.collectors import collect
from nearkin._kernels.compile import inlined
from nearkin._kernels.panels import panel_width, passing
from nearkin._types import Array, IntArray

#: Panels that may wait. More save branches, but meet gates that are out of date.
MOST_HITS = 16


class Hits(NamedTuple):
    #: A line of scores for each waiting panel and query.
    scores: Array
    panels: IntArray
    #: For each line that passed: its mask, and its place, panel and query.
    entries: IntArray


@inlined
def note(hits: Hits, count: int, line: int, panel: int, query: int, collector: Any) -> int:
    """List a line of scores if any passes the query's gate. Return how many are listed."""
    scores, entry = hits.scores[np.uint64(line)], hits.entries[np.uint64(count)]
    mask = passing(collector.gauge.code, scores, collector.gates[np.uint64(query)])
    entry[0], entry[1], entry[2], entry[3] = mask, line, panel, query
    return count + (mask != 0)


@inlined
def offer(hits: Hits, at: int, collector: Any) -> bool:
    """Hand one listed line to the collector. Return whether its query is due to settle."""
    entry, width = hits.entries[np.uint64(at)], panel_width(collector.gauge.code)
    return collect(
        collector, entry[3], hits.scores[np.uint64(entry[1])], entry[0], entry[2] * width
    )
