"""What the indexes that filter and refine on the CPU share: batches, threads and second tries."""

import abc
import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.collectors.base import COUNTERS, REFINED, SCORED, ErrorBound, Slots
from nearkin._kernels.collectors.hits import ENTRY, MOST_HITS, Hits
from nearkin._kernels.quantizers import integers
from nearkin._kernels.rows import DenseRows
from nearkin._search.encoding.encoder import EncodedRows, Encoder
from nearkin._search.indexes.base import NO_QUERIES, Index, exact_queries
from nearkin._search.indexes.batches import cut_batches
from nearkin._search.indexes.passes import Pass
from nearkin._search.job import Job
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry
from nearkin._search.results import merge_nearest, no_neighbours, one_after_another
from nearkin._search.threads import map_threads, spans, threads_for_calls
from nearkin._types import Array, IntArray, Matrix, Neighbourhoods, Neighbours

#: An estimated threshold that allows two slacks always holds for unclipped rows. Over many columns
#: rounding errors mostly cancel, and the second figure holds nearly always, with fewer candidates.
SAFE_SLACKS, _WIDE_SLACKS = 2.0, 1.18
#: Candidate pairs that one batch of a radius search may list before it is split.
_MOST_PAIRS = 2**21
#: A radius search is batched as if each query had this many neighbours.
_RADIUS_WIDTH = 512
#: Queries put in order at a time, which bounds the memory that ordering takes.
_ORDERED_QUERIES = 2**20


class Work(NamedTuple):
    """The rows refined and the tree nodes scored for one query; and the strays among all tried."""

    n_refined: float
    n_nodes: float
    n_strays: int


class ScoringIndex(Index):
    """An index whose kernel scores rows, and hands the candidates to a collector.

    It leaves strays unanswered if it may: queries that lie far outside the range of its codes.
    """

    geometry: Geometry
    rows: Any
    slots: Slots
    #: The most queries that it searches together (a power of two), and its smallest good batch.
    active_queries = least_batch = 1
    #: Panels that it may still deliver after a collector has asked for a flush.
    panels_at_once = 1
    #: Candidates that a query can hold, besides those for each neighbour.
    extra_room = 900
    #: See ``NearestCollector``. A ``Pass`` pauses speculation, then estimates, if they fail.
    length_factor: float
    slack_factor: float
    speculates = False
    #: For how many more queries each is paused.
    speculation_pause = estimate_pause = 0
    #: About how long one query takes on one core, in nanoseconds.
    query_cost: float
    #: The counters of its searches for k neighbours, added up.
    work: IntArray

    def order_queries(self, queries: Matrix, run: slice, n_jobs: int | None) -> Array:
        """Return a run of the queries' numbers in the best order to search them."""
        return np.arange(run.start, run.stop)

    def split_rows(self, n_queries: int, n_jobs: int | None) -> Sequence["ScoringIndex"]:
        """Return shares of the rows for threads to search, if the queries are too few to share."""
        return ()

    @abc.abstractmethod
    def prepare(self, queries: Matrix) -> tuple[Any, Any, ErrorBound]:
        """Return a batch as rows to refine with, as codes to score with, and its error bound."""

    @abc.abstractmethod
    def search(self, encoded: Any, collector: Any) -> None:
        """Run the kernel that hands a prepared batch's candidates to the collector."""

    def batches(self, job: Job, count: int, k: int) -> tuple[list[slice], int]:
        """Cut so many of a job's queries into batches. Return them, and the threads to use."""
        n_threads = threads_for_calls(count * self.query_cost, job.n_jobs)
        width = max(k, job.queries.shape[1] if isinstance(self.rows, DenseRows) else 0)
        return cut_batches(count, width, self.query_cost, self.least_batch, n_threads), n_threads

    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        count = job.n_queries
        first = Pass(self, job, sets_strays_aside=may_leave)
        shares = self.split_rows(count, job.n_jobs)
        if shares:
            each = [no_neighbours(count, job.k) for _ in shares]
            everyone = np.arange(count)
            tasks = [
                partial(first.nearest, *pair, everyone) for pair in zip(shares, each, strict=True)
            ]
            unproven = map_threads(operator.call, tasks, len(tasks), first.interrupt(count))
            found = merge_nearest(each, job.k)
            self._prove(job, np.unique(np.concatenate(unproven)), found)
        else:
            found = Neighbours(allocate((count, job.k), float), allocate((count, job.k), np.intp))
            search = partial(first.nearest, self, found)
            for run in spans(count, _ORDERED_QUERIES):
                order = self.order_queries(job.queries, run, job.n_jobs)
                runs, n_threads = self.batches(job, len(order), job.k)
                batches = [order[batch] for batch in runs]
                unproven = map_threads(search, batches, n_threads, first.interrupt(runs[0].stop))
                self._prove(job, np.concatenate(unproven), found)
        return found, np.unique(np.concatenate(first.strays)) if first.strays else NO_QUERIES

    def _prove(self, job: Job, unproven: IntArray, found: Neighbours) -> None:
        """Search again, with no estimates, for the queries whose estimated thresholds failed."""
        if not len(unproven):
            return
        second = Pass(self, job._replace(limits=found.distances[:, -1]), may_estimate=False)
        runs, n_threads = self.batches(job, len(unproven), job.k)
        batches = [unproven[batch] for batch in runs]
        search = partial(second.nearest, self, found)
        map_threads(search, batches, n_threads, second.interrupt(runs[0].stop))

    def within(self, job: Job, with_distances: bool) -> Neighbourhoods:
        only = Pass(self, job)
        runs, n_threads = self.batches(job, job.n_queries, _RADIUS_WIDTH)
        search = partial(only.within, with_distances=with_distances, room=_MOST_PAIRS)
        batches = map_threads(search, runs, n_threads, only.interrupt(runs[0].stop))
        pieces = [piece for batch in batches for piece in batch]
        del batches
        return one_after_another(pieces)

    def count_work(self, queries: Matrix, k: int, may_leave: bool = False) -> Work:
        """Return what the average of a few queries takes."""
        count = queries.shape[0]
        best = no_neighbours(count, k)
        job = Job(queries, k, limits=best.distances[:, -1])
        first = Pass(self, job, sets_strays_aside=may_leave)
        second = Pass(self, job, may_estimate=False)
        unproven = np.arange(count)
        for each in first, second:
            if len(unproven):
                search = partial(each.nearest, self, best)
                (unproven,) = map_threads(search, [unproven], 1, each.interrupt(count))
        means = sum(first.counters + second.counters) / count
        return Work(max(means[REFINED], 1.0), means[SCORED], sum(map(len, first.strays or ())))


def new_hits(quantizer: Any) -> Hits:
    lines = MOST_HITS * quantizer.HEIGHT
    scores = allocate((lines, quantizer.WIDTH), quantizer.SCORE)
    return Hits(scores, np.empty(MOST_HITS, np.int64), np.empty((lines, len(ENTRY)), np.int64))


class EncodedIndex(ScoringIndex):
    """An index of dense rows, which an ``Encoder`` turns into panels."""

    encoded: EncodedRows

    def __init__(self, encoder: Encoder, rows: DenseRows, slots: Slots) -> None:
        self.encoder, self.geometry = encoder, encoder.geometry
        self.rows, self.slots, self.work = rows, slots, np.zeros(len(COUNTERS), np.int64)
        sum_error = encoder.quantizer.sum_error ** (2 / min(self.geometry.norm.p, 1))
        self.length_factor = self.geometry.looseness * sum_error * (1 + 4 * encoder.relative_error)
        self.slack_factor, self.query_cost = SAFE_SLACKS, 0.0
        if isinstance(encoder.quantizer, integers.Int8Dot):
            likely = _WIDE_SLACKS + SAFE_SLACKS / math.sqrt(self.geometry.norm.columns)
            self.slack_factor = min(SAFE_SLACKS, likely)
        if encoder.projection:  # a projected distance says too little about the real one
            self.slack_factor = math.inf

    def prepare(self, queries: Matrix) -> tuple[Any, Any, ErrorBound]:
        exact = exact_queries(self.geometry, queries)
        return exact, *self.encoder.encode_queries(exact, self.encoded)
