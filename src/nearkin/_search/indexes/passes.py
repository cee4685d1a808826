"""Run one batch of queries through an index's kernel, with a collector that is made for it."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors import base, top_scores
from nearkin._kernels.collectors.base import FAILURE_BUDGET, ErrorBound, Slots
from nearkin._kernels.collectors.nearest import COUNTS, FAILURE_COST, NearestCollector, QueryState
from nearkin._kernels.collectors.order import SORT_SIZE, SortBuffer
from nearkin._kernels.collectors.radius import RadiusCollector, refine_pairs
from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._kernels.rows import REFINE_BATCH
from nearkin._search.job import Job
from nearkin._search.memory import allocate, filled, short_lived_copy
from nearkin._search.threads import ProcessLock, spans
from nearkin._types import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    Matrix,
    Neighbourhoods,
    Neighbours,
)

if TYPE_CHECKING:
    from nearkin._search.indexes.scoring import ScoringIndex

#: A query can hold this many candidates for each neighbour, and ``extra_room`` more. With more
#: room it refines later and so refines fewer, but the queries' state leaves the cache.
_ROOM_PER_NEIGHBOUR = 6
#: Speculation needs a batch this large, to show whether it keeps failing, and starts with a budget
#: for this many failures.
_SPECULATING_QUERIES, _FAILURES_ALLOWED = 64, 4
#: Estimates keep failing when more than this share of a batch, and this many more, are unproven.
_UNPROVEN_SHARE, _UNPROVEN_BY_CHANCE = 1 / 8, 6
#: After a batch in which either kept failing, it is paused for so many times as many queries. A
#: longer pause repeats fewer queries, but lets one odd batch slow a model for longer.
_PAUSE = 32
#: A query is a stray if clipping moves it by more than the first share of the codes' range, or if
#: it is left unproven after a move of more than the second.
_STRAY, _UNPROVEN_STRAY = 0.5, 0.05
#: Threads take turns to prepare batches of fewer numbers than this. Side by side they would hand
#: each other the GIL at every NumPy call, and both finish later.
_MOSTLY_PYTHON, _IN_PYTHON = 2**15, ProcessLock()
#: The longest that the main thread may stay in a kernel, blind to Ctrl-C, in nanoseconds.
_UNINTERRUPTED = 2e9


def new_sort_buffer() -> SortBuffer:
    distances, rows, ranks, order = allocate((4, SORT_SIZE), "i8")
    return SortBuffer(distances.view(np.float64), rows, ranks, order.view(np.uint64))


def _query_state(index: "ScoringIndex", n_queries: int, k: int) -> QueryState:
    count = min(index.active_queries, n_queries)
    inflow = index.panels_at_once * base.WIDEST_PANEL
    room = _ROOM_PER_NEIGHBOUR * k + index.extra_room + inflow
    keys = allocate((count + 1, room), np.int64, brief=True)
    tops = allocate((count, top_scores.SIZE), "i4")
    counts = allocate((count, len(COUNTS)), "i8")
    mask = index.active_queries - 1
    spare = keys[-1]
    return QueryState(mask, inflow, keys, tops, counts, spare, new_sort_buffer())


class Pass:
    """One pass of a job's queries over an index. It can stop its kernels through their counters.

    If it sets strays aside, it lists their places in ``strays`` and leaves them unanswered.
    """

    def __init__(
        self,
        index: "ScoringIndex",
        job: Job,
        *,
        may_estimate: bool = True,
        sets_strays_aside: bool = False,
    ) -> None:
        self.index = index
        self.job = job
        self.may_estimate = may_estimate
        self.strays: list[IntArray] | None = [] if sets_strays_aside else None
        self.counters: list[IntArray] = []
        self._stopped = False

    def _stop(self) -> None:
        self._stopped = True
        for counters in self.counters:
            counters[base.STOP] = 1

    def interrupt(self, batch_size: int) -> Callable[[], None] | None:
        """Return a way to stop a batch, if it could last long should every row need refining."""
        at_worst = batch_size * len(self.index.slots.rows) * self.index.geometry.refine_cost
        return self._stop if 2 * at_worst > _UNINTERRUPTED else None

    def _first_fields(
        self, bound: ErrorBound, where: RowFilter
    ) -> tuple[ErrorBound, Slots, RowFilter, Array, IntArray]:
        """Return what every collector has. No row passes for the queries that only fill a tile."""
        counters = filled((len(base.COUNTERS),), 0, "i8")
        self.counters.append(counters)
        counters[base.STOP] = self._stopped
        kind = np.dtype(bound.quantizer.SCORE)
        lowest = -(2 ** (8 * kind.itemsize - 1))
        padded = len(bound.slack) + bound.quantizer.HEIGHT
        return bound, self.index.slots, where, np.full(padded, lowest, kind), counters

    def _set_aside(self, ids: IntArray, clipped: Array | None, most: float) -> BoolArray | None:
        """Add to the strays the queries clipped by more than this. Say which they are, if any."""
        if self.strays is None or clipped is None or not (is_stray := clipped > most).any():
            return None
        self.strays.append(ids[is_stray])
        return is_stray

    def collector(
        self, queries: Matrix, limits: FloatArray, query_ids: IntArray, best: Neighbours
    ) -> tuple[Any, NearestCollector]:
        """Return a batch's codes, and a collector for it."""
        index = self.index
        count = len(query_ids)
        k = best.rows.shape[1]
        exact, encoded, bound = index.prepare(queries)
        estimates = self.may_estimate and index.estimate_pause <= 0
        is_stray = self._set_aside(query_ids, bound.clipped, _STRAY)
        if is_stray is not None:
            limits = np.where(is_stray, -np.inf if bound.units is not None else 0.0, limits)
        collector = NearestCollector(
            *self._first_fields(bound, self.job.where.take(query_ids)),
            index.rows,
            exact,
            _query_state(index, count, k),
            index.length_factor,
            index.slack_factor if estimates else math.inf,
            limits,
            query_ids,
            best,
            np.ones(count, bool),
        )
        collector.counters[base.RANK] = k
        is_large = count >= _SPECULATING_QUERIES
        speculates = (
            self.may_estimate and index.speculates and index.speculation_pause <= 0 and is_large
        )
        collector.counters[FAILURE_BUDGET] = _FAILURES_ALLOWED * FAILURE_COST if speculates else -1
        return encoded, collector

    def nearest(self, share: "ScoringIndex", best: Neighbours, query_ids: Array) -> IntArray:
        """Search the index, or a share of its rows, and fill some queries' lines of ``best``.

        Return the ids of the unproven queries, which must be searched again without estimates.
        """
        index = self.index
        job = self.job
        count = len(query_ids)
        query_ids = query_ids.astype(np.intp, copy=False)
        is_sparse = sp.issparse(job.queries)
        queries = job.queries[query_ids] if is_sparse else job.queries.take(query_ids, axis=0)
        limits = np.full(count, np.inf) if job.limits is None else job.limits[query_ids]
        with _IN_PYTHON() if count * queries.shape[1] < _MOSTLY_PYTHON else nullcontext():
            encoded, collector = self.collector(queries, limits, query_ids, best)
        clipped = None if self.strays is None else collector.bound.clipped
        if clipped is not None:
            others = query_ids[~(clipped > _STRAY)]
            if 2 * len(others) < count:
                return self.nearest(share, best, others) if len(others) else others
        speculated = collector.counters[FAILURE_BUDGET] >= 0
        share.search(encoded, collector)
        unproven = query_ids[~collector.proven]
        if len(unproven) and clipped is not None:
            is_stray = self._set_aside(unproven, clipped[~collector.proven], _UNPROVEN_STRAY)
            unproven = unproven if is_stray is None else unproven[~is_stray]
        index.work += collector.counters
        index.speculation_pause -= count
        index.estimate_pause -= count
        if speculated and collector.counters[FAILURE_BUDGET] < 0:
            index.speculation_pause = _PAUSE * count
        elif len(unproven) > _UNPROVEN_BY_CHANCE + count * _UNPROVEN_SHARE:
            index.estimate_pause = _PAUSE * count
        return unproven

    def within(self, batch: slice, with_distances: bool, room: int) -> list[Neighbourhoods]:
        """Search one batch, in smaller parts if it has more than ``room`` candidates."""
        index = self.index
        count = batch.stop - batch.start
        assert self.job.limits is not None
        radii = self.job.limits[batch]
        exact, encoded, bound = index.prepare(self.job.queries[batch])
        fields = self._first_fields(bound, self.job.where.take(batch))
        collector = RadiusCollector(*fields, radii, np.empty(room + 1, np.int64))
        index.search(encoded, collector)
        found = int(collector.counters[base.FOUND])
        if found > room:
            del collector
            size = max(1, count * room // (2 * found))
            room = max(room, found) if count == 1 else room
            parts = (slice(batch.start + s.start, batch.start + s.stop) for s in spans(count, size))
            return [each for s in parts for each in self.within(s, with_distances, room)]
        keys = np.sort(collector.keys[:found])
        out = Neighbourhoods(np.empty(found + REFINE_BATCH), keys, np.zeros(count + 1, np.intp))
        refine_pairs(bound.metric, index.rows, exact, radii, out)
        distances = short_lived_copy(out.distances[: out.starts[-1] * with_distances])
        return [Neighbourhoods(distances, short_lived_copy(out.rows[: out.starts[-1]]), out.starts)]
