"""What every collector has, and the calls that an index makes on it.

A collector is a named tuple that starts with the fields ``bound``, ``slots``, ``row_filter``,
``thresholds`` (one for each query) and ``counters``. For each query, an index must call:

``begin(query)``
    which sets the query's threshold.
``collect(query, scores, mask, first_slot)``
    with the rows of a panel whose score is at most the threshold, one bit of ``mask`` for each.
``flush(query, is_last)``
    when ``collect`` returns True, and once more after the query's last row.

Four more calls only save time:

``tighten(query)``
    lowers the threshold, if the scores collected so far suggest it.
``set_progress(share)``
    says what share of the index will have been seen, in no particular order, by the next call.
``prefetch_candidates(query)``
    says that the query will get no more rows, some time before its last flush.
``n_wanted()``
    returns how many rows at one and the same distance a query could need.
"""

from typing import Any, NamedTuple

from nearkin._kernels.compile import compiled, inlined, outlined
from nearkin._types import Array, FloatArray

#: Places in a collector's ``counters``: set by the caller to end the search early; rows refined;
#: tree nodes scored; pairs found within a radius; and two that ``NearestCollector`` explains.
STOP, REFINED, SCORED, FOUND, RANK, FAILURE_BUDGET = COUNTERS = range(6)
#: The most rows that one call of ``collect`` brings.
WIDEST_PANEL = 32


@outlined
def flush_apart(collector: Any, query: int, is_last: bool) -> None:
    """Flush through one copy of the code, which stays out of the way of the caller's registers."""
    collector.flush(query, is_last)


@inlined
def _in_units(distance: float, units: Any, query: int) -> float:
    return distance if units is None else distance / units[query]


class ErrorBound(NamedTuple):
    """Everything by which a score can overstate a distance, for one batch of queries."""

    quantizer: Any
    metric: Any
    #: The quantizer's units to one of ``metric.norm_distance``, with every relative error added.
    scale: float
    #: For each query: every absolute error, in the quantizer's units, and its part of each score.
    slack: FloatArray
    offsets: Array
    #: For the inner product, what each query's distances are divided by: see ``InnerProduct``.
    units: Any = None
    #: How far each query was clipped, as a share of the codes' range. Only Python reads it.
    clipped: Any = None

    @compiled
    def in_code_units(self, query: int, distance: float) -> float:
        """Return how far from the query's point that of a row at this distance can be."""
        return self.metric.norm_distance(_in_units(distance, self.units, query)) * self.scale

    @compiled
    def proven_threshold(self, query: int, distance: float) -> int:
        """Return a score that no row at this distance or nearer exceeds."""
        length = self.in_code_units(query, distance)
        return self.quantizer.threshold(length, self.slack[query], self.offsets[query])


class Slots(NamedTuple):
    """Maps an index's own positions to training rows. Identical rows share one slot."""

    #: The first training row in each slot.
    rows: Array
    #: For each training row, the next identical one, or -1. Empty if none is shared.
    duplicates: Array

    @compiled
    def without_padding(self, mask: int, first_slot: int) -> int:
        """Clear the bits of the slots that only fill up the last panel."""
        return mask & ((1 << min(len(self.rows) - first_slot, WIDEST_PANEL)) - 1)

    @compiled
    def next_duplicate(self, row: int) -> int:
        return self.duplicates[row] if len(self.duplicates) else -1
