"""What an index is, what the dense ones share, and the scan. Each proposes rows to a collector."""

import abc
import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import integers
from nearkin._kernels.collectors import Gauge, Slots
from nearkin._kernels.hits import MOST_HITS, Hits
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.scan import SEATS, scan
from nearkin._search.coding import Coding
from nearkin._search.memory import allocate
from nearkin._search.spaces import Space
from nearkin._search.threads import threads_for_calls
from nearkin._search.twins import Distinct, as_slots
from nearkin._types import Array, Matrix

#: Codes that stay in the second-level cache while a batch of queries passes over them.
_BLOCK_BYTES = 96 * 2**10
#: A small scan is still cut into blocks to shuffle, but not of fewer panels than this.
_LEAST_BLOCK = 16
#: The time to read one byte of a scan, in nanoseconds.
_BYTE_COST = 0.05
#: With fewer queries than this for each thread, a scan waits on memory: threads share its rows.
_FEW_QUERIES = 12
#: On fewer rows, foresight saves less than repeating its failures costs.
_FORESIGHT_ROWS = 4096
#: An index that is kept may take half the data's size and this many bytes more.
_ALLOWANCE = 72 * 2**20


class Index(abc.ABC):
    """What ``driver`` needs of an index."""

    space: Space
    rows: Any
    slots: Slots
    #: Queries in flight together, at most (a power of two), and the fewest that are efficient.
    seats = least_batch = 1
    #: Panels that it may offer to a query before settling it.
    panels_at_once = 1
    #: See ``Shortlist``. If guesses keep failing, the driver ends foresight, then all guessing.
    stretch: float
    doubt: float
    has_foresight = False
    #: About how long one query takes on one core, in nanoseconds.
    query_cost: float

    def arrange(self, queries: Matrix, run: slice, n_jobs: int | None) -> Array:
        """Return a run of the queries' numbers in the best order to search them."""
        return np.arange(run.start, run.stop)

    def shares(self, n_queries: int, n_jobs: int | None) -> Sequence["Index"]:
        """Return parts of the rows for threads to search, if the queries are too few to share."""
        return ()

    @abc.abstractmethod
    def prepare(self, queries: Matrix) -> tuple[Any, Any, Gauge]:
        """Return a batch in exact form, in coded form, and its gauge."""

    @abc.abstractmethod
    def walk(self, coded: Any, collector: Any) -> None: ...


def exact_queries(space: Space, queries: Matrix) -> DenseRows:
    values = queries.toarray() if sp.issparse(queries) else queries
    return space.dense(np.ascontiguousarray(values, np.float64))


def index_allowance(values: Array) -> int:
    return values.nbytes // 2 + _ALLOWANCE


def new_hits(code: Any) -> Hits:
    lines = MOST_HITS * code.HEIGHT
    scores = allocate((lines, code.WIDTH), code.SCORE)
    return Hits(scores, np.empty(MOST_HITS, np.int64), np.empty((lines, 4), np.int64))


class CodedIndex(Index):
    def __init__(self, coding: Coding, rows: DenseRows, slots: Slots) -> None:
        self.coding, self.space, self.rows, self.slots = coding, coding.frame.space, rows, slots
        self._residual = 0.0
        excess = coding.code.excess ** (2 / min(self.space.norm.p, 1))
        self.stretch = self.space.looseness * excess * (1 + 4 * coding.relative_error)
        # Two slacks always suffice for unclipped rows. Over many columns, errors mostly cancel.
        self.doubt = 2.0
        if isinstance(coding.code, integers.DotBytes):
            self.doubt = min(2.0, 1.18 + 2 / math.sqrt(self.space.norm.columns))
        if coding.projection:
            self.doubt = math.inf
        self.query_cost = 0.0

    def prepare(self, queries: Matrix) -> tuple[Any, Any, Gauge]:
        exact = exact_queries(self.space, queries)
        return exact, *self.coding.pack_queries(exact, self._residual)


class Scan(CodedIndex):
    seats, least_batch = SEATS, 96

    def __init__(self, coding: Coding, rows: DenseRows, distinct: Distinct, n_threads: int) -> None:
        slots = Slots(as_slots(distinct.rows), distinct.twins)
        super().__init__(coding, rows, slots)
        self.panels, self._residual = coding.pack_rows(rows, slots.rows, n_threads)
        self.has_foresight = len(slots.rows) >= _FORESIGHT_ROWS and not len(slots.twins)
        count = len(self.panels.words)
        size = max(
            1, min(_BLOCK_BYTES // self.panels.words[0].nbytes, max(_LEAST_BLOCK, count // 16))
        )
        starts = np.arange(0, count, size)
        # In sorted data each row would be nearer than the last, so visit the blocks shuffled.
        starts = starts[np.argsort(np.arange(len(starts)) * 0.6180339887 % 1)]
        self._blocks = np.stack([starts, np.minimum(starts + size, count)], axis=1)

    def shares(self, n_queries: int, n_jobs: int | None) -> Sequence[Index]:
        cost = max(n_queries * self.query_cost, self.panels.words.nbytes * _BYTE_COST)
        count = min(threads_for_calls(cost, n_jobs), len(self._blocks))
        if count < 2 or n_queries >= count * _FEW_QUERIES:
            return ()
        shares = [copy.copy(self) for _ in range(count)]
        for i, share in enumerate(shares):
            share._blocks = self._blocks[i::count].copy()
        return shares

    def walk(self, coded: Any, collector: Any) -> None:
        scan(self.panels, self._blocks, coded, new_hits(self.coding.code), collector)
