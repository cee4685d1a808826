"""What an index is, and what the dense ones share."""

import abc
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.base import COUNTERS, ErrorBound, Slots
from nearkin._kernels.collectors.hits import ENTRY, MOST_HITS, Hits
from nearkin._kernels.quantizers import integers
from nearkin._kernels.rows import DenseRows
from nearkin._search.encoding.encoder import EncodedRows, Encoder
from nearkin._search.geometry import Geometry
from nearkin._search.memory import allocate
from nearkin._types import Array, IntArray, Matrix

#: An index that is kept may take half the data's size and this many bytes more.
_ALLOWANCE = 72 * 2**20
#: An estimated threshold that allows two slacks always holds for unclipped rows. Over many columns
#: rounding errors mostly cancel, and the second figure holds nearly always, with fewer candidates.
SAFE_SLACKS, _WIDE_SLACKS = 2.0, 1.18


class Index(abc.ABC):
    """What ``driver`` needs of an index."""

    geometry: Geometry
    rows: Any
    slots: Slots
    #: The most queries that it searches together (a power of two), and its smallest good batch.
    active_queries = least_batch = 1
    #: Panels that it may still deliver after a collector has asked for a flush.
    panels_at_once = 1
    #: Candidates that a query can hold, besides those for each neighbour.
    extra_room = 900
    #: See ``NearestCollector``. The driver pauses speculation, then estimates, if they fail.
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

    def split_rows(self, n_queries: int, n_jobs: int | None) -> Sequence["Index"]:
        """Return parts of the rows for threads to search, if the queries are too few to share."""
        return ()

    @abc.abstractmethod
    def prepare(self, queries: Matrix) -> tuple[Any, Any, ErrorBound]:
        """Return a batch as rows to refine with, as codes to score with, and its error bound."""

    @abc.abstractmethod
    def search(self, encoded: Any, collector: Any) -> None:
        """Run the kernel that hands a prepared batch's candidates to the collector."""


def exact_queries(geometry: Geometry, queries: Matrix) -> DenseRows:
    values = queries.toarray() if sp.issparse(queries) else queries
    return geometry.dense(values if geometry.is_of_sets else np.ascontiguousarray(values, float))


def index_allowance(values: Array) -> int:
    """Return the bytes that an index of these rows may take."""
    return values.nbytes // 2 + _ALLOWANCE


def new_hits(quantizer: Any) -> Hits:
    lines = MOST_HITS * quantizer.HEIGHT
    scores = allocate((lines, quantizer.WIDTH), quantizer.SCORE)
    return Hits(scores, np.empty(MOST_HITS, np.int64), np.empty((lines, len(ENTRY)), np.int64))


class EncodedIndex(Index):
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
