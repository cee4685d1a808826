"""A short queue between an index and its collector.

A hit is a line of scores, one panel against one query, of which some are within the threshold.
Queueing hits lets an index score several panels in a row without an unpredictable branch.
"""

from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.compile import compiled
from nearkin._kernels.quantizers.tiles import panel_width, within_threshold
from nearkin._types import Array, IntArray

#: Panels that may wait. More save branches, but meet thresholds that are out of date.
MOST_HITS = 16
#: What an entry holds: a bit for each row within the threshold, and where the scores belong.
MASK, LINE, PANEL, QUERY = ENTRY = range(4)


class Hits(NamedTuple):
    #: Room for a line of scores for each waiting panel and query.
    scores: Array
    panels: IntArray
    entries: IntArray

    @compiled
    def record(self, count: int, line: int, panel: int, query: int, collector: Any) -> int:
        """Add a line to the ``count`` entries if it is a hit. Return how many there are then."""
        scores, entry = self.scores[np.uint64(line)], self.entries[np.uint64(count)]
        threshold = collector.thresholds[np.uint64(query)]
        mask = within_threshold(collector.bound.quantizer, scores, threshold)
        entry[MASK], entry[LINE], entry[PANEL], entry[QUERY] = mask, line, panel, query
        return count + (mask != 0)

    @compiled
    def deliver(self, at: int, collector: Any) -> bool:
        """Hand one entry to the collector. Return whether its query needs a flush."""
        entry, width = self.entries[np.uint64(at)], panel_width(collector.bound.quantizer)
        scores = self.scores[np.uint64(entry[LINE])]
        return collector.collect(entry[QUERY], scores, entry[MASK], entry[PANEL] * width)
