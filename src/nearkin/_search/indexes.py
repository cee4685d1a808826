"""The scan and the kd-tree over dense rows. Each proposes rows to a collector."""

import functools
import math
from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import codes, tree
from nearkin._kernels.collectors import Gauge, Slots
from nearkin._kernels.keys import SLOT
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.scan import scan
from nearkin._search.coding import Coding, Frame, aligned_zeros, floats
from nearkin._search.spaces import Space, plain_rows
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, Matrix

#: Codes that stay in the second-level cache while a batch of queries passes over them.
_BLOCK_BYTES = 96 * 2**10
#: A tree this small stays in the cache whatever order its queries come in.
_CACHED_TREE_BYTES = 2**19


class Index(Protocol):
    """What ``driver`` needs of an index."""

    space: Space
    rows: Any
    slots: Slots
    #: Queries in one batch, at most, and whether they are all in flight together.
    batch: int
    interleaves: bool
    #: See ``Shortlist``. The driver makes ``doubt`` infinite if guesses keep failing.
    stretch: float
    doubt: float
    #: About how long one query takes on one core, in nanoseconds.
    query_cost: float

    def arrange(self, queries: Matrix, n_threads: int) -> Array | None:
        """Return a better order in which to search the queries, if there is one."""

    def prepare(self, queries: Matrix) -> tuple[Any, Any, Gauge]:
        """Return a batch in exact form, in coded form, and its gauge."""

    def walk(self, coded: Any, collector: Any) -> None: ...


def exact_queries(space: Space, queries: Matrix) -> DenseRows:
    values = queries.toarray() if sp.issparse(queries) else queries
    return space.dense(np.ascontiguousarray(values, np.float64))


class _Coded:
    def __init__(self, coding: Coding, rows: DenseRows, slots: Slots, n_threads: int) -> None:
        self.coding, self.space, self.rows, self.slots = coding, coding.frame.space, rows, slots
        self.panels, self._residual = coding.pack_rows(rows, slots.rows, n_threads)
        excess = coding.code.excess ** (2 / min(self.space.norm.p, 1))
        self.stretch = self.space.looseness * excess * (1 + 4 * coding.relative_error)
        # Two slacks always suffice for unclipped rows. Over many columns, errors mostly cancel.
        self.doubt = 1.25 if isinstance(coding.code, codes.Bytes) else 2.0
        if coding.projection:
            self.doubt = math.inf
        self.query_cost = 0.0

    def arrange(self, queries: Matrix, n_threads: int) -> Array | None:
        return None

    def prepare(self, queries: Matrix) -> tuple[Any, Any, Gauge]:
        exact = exact_queries(self.space, queries)
        return exact, *self.coding.pack_queries(exact, self._residual)


class Scan(_Coded):
    batch, interleaves = 240, True

    def __init__(self, coding: Coding, rows: DenseRows, slots: Slots, n_threads: int) -> None:
        super().__init__(coding, rows, slots, n_threads)
        count = len(self.panels.words)
        size = max(1, min(_BLOCK_BYTES // self.panels.words[0].nbytes, count // 16))
        starts = np.arange(0, count, size)
        # In sorted data each row would be nearer than the last, so visit the blocks shuffled.
        starts = starts[np.argsort(np.arange(len(starts)) * 0.6180339887 % 1)]
        self._blocks = np.stack([starts, np.minimum(starts + size, count)], axis=1)

    def walk(self, coded: Any, collector: Any) -> None:
        scores = aligned_zeros((self.coding.code.HEIGHT, self.coding.code.WIDTH), "i4")
        scan(self.panels, self._blocks, coded, scores, collector)


def _leaf_order(frame: Frame, rows: DenseRows, which: Array, n_threads: int) -> Array:
    """Reorder rows by median splits, so that each run of LEAF lies close together."""
    points = np.empty((len(which), len(frame.centre)), np.float32)
    frame.in_blocks(len(which), lambda s: frame.points(rows, which[s], points[s]), n_threads)
    keys = np.arange(len(which), dtype=np.int64)

    def split(size: int, smallest: int, run: slice) -> None:
        tree.split(points, keys[run], size, smallest, aligned_zeros((3, points.shape[1]), "f4"))

    size = max(tree.LEAF, 1 << (len(keys) - 1).bit_length())
    while size > tree.LEAF:  # one level at a time until each thread has several short tasks
        shared_out = size <= 2**16 and (n_threads == 1 or len(keys) >= 2 * n_threads * size)
        smallest = tree.LEAF if shared_out else size // 2
        map_threads(functools.partial(split, size, smallest), spans(len(keys), size), n_threads)
        size = smallest
    keys &= SLOT
    return which.take(keys)


class KDTree(_Coded):
    batch, interleaves = 4096, False

    def __init__(self, frame: Frame, rows: DenseRows, slots: Slots, n_threads: int) -> None:
        slots = Slots(_leaf_order(frame, rows, slots.rows, n_threads), slots.twins)
        super().__init__(Coding(frame, floats(frame.space.norm)), rows, slots, n_threads)
        counts = [len(self.panels.words)]
        while counts[-1] > 1 or len(counts) == 1:
            counts.append(-(-counts[-1] // tree.FAN))
        boxes = aligned_zeros((sum(counts[1:]), len(frame.centre), 2, tree.FAN), "f4")
        boxes[:, :, 0], boxes[:, :, 1] = np.inf, -np.inf
        levels, below, stop = [], self.panels.words[:, :, None, :], len(boxes)
        for count in counts[1:]:
            tree.enclose(below, boxes[stop - count : stop])
            levels.append((stop - count, len(below)))
            below, stop = boxes[stop - count : stop], stop - count
        self._tree = tree.Tree(self.panels, boxes, np.array(levels[::-1]))

    def arrange(self, queries: Matrix, n_threads: int) -> Array | None:
        """Search nearby queries one after another, while their leaves are in the cache."""
        if self.panels.words.nbytes < _CACHED_TREE_BYTES or queries.shape[0] < 8 * tree.LEAF:
            return None
        if sp.issparse(queries):
            return None
        everyone = np.arange(len(queries), dtype=np.int32)
        n_threads = threads_for(len(queries) * 30.0, n_threads)
        rows = self.space.dense(queries) if self.space.unit_length else plain_rows(queries)
        return _leaf_order(self.coding.frame, rows, everyone, n_threads)

    def walk(self, coded: Any, collector: Any) -> None:
        depth = len(self._tree.levels)
        trail = tree.Trail(aligned_zeros((depth, tree.FAN), "i4"), aligned_zeros((depth,), "i8"))
        tree.descend(self._tree, coded, trail, aligned_zeros((tree.LEAF,), "i4"), collector)
