"""The kd-tree over dense rows: its leaves, its boxes, and the order in which it takes queries."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import tree
from nearkin._kernels.codes import NO_STARTS, Panels
from nearkin._kernels.collectors import Slots
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.tree import FAN, LEAF
from nearkin._search.coding import Coding, floats, panels_in_a_block
from nearkin._search.frames import Frame
from nearkin._search.indexes import CodedIndex, index_allowance, new_hits
from nearkin._search.leaves import leaf_order
from nearkin._search.memory import allocate
from nearkin._search.spaces import Space, plain_rows
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._search.twins import Distinct
from nearkin._types import Array, Matrix

#: A tree this small stays in the cache whatever order its queries come in.
_CACHED_BYTES = 2**19
#: Leaves that are kept however little memory is allowed, and memory left for arranging queries.
_LEAST_KEPT_BYTES, _WORKING_BYTES = 2**25, 2**23


def kept_share(space: Space, rows: DenseRows, distinct: Distinct) -> float:
    """Return the share of the leaves whose points fit in memory. The rest are placed when met."""
    points = len(distinct.rows) * space.norm.columns * 4
    others = 4 * len(distinct.rows) + distinct.twins.nbytes + points * 2.2 / LEAF
    room = max(index_allowance(rows.values) - others - _WORKING_BYTES, _LEAST_KEPT_BYTES)
    return 1.0 if space.embed else float(min(room / points, 1.0))


def _in_leaf_order(
    frame: Frame, rows: DenseRows, which: Array | range, n_threads: int
) -> tuple[Array, Callable[[slice, Array], Array]]:
    """Return the rows in leaf order, and a function that places a run of them in panels."""
    chosen = which
    if frame.space.embed:
        (frame, rows), chosen = frame.embedded(rows, which, n_threads), range(len(which))
    order = leaf_order(rows, chosen, frame.axes, n_threads)
    slots = order if chosen is which or isinstance(which, range) else which[order]
    return slots, lambda run, out: frame.place(rows, order[run], out)


def _empty_boxes(n_leaves: int, n_columns: int) -> tuple[Array, Array]:
    """Return a ``Tree``'s boxes and levels."""
    counts = [n_leaves]
    while counts[0] > FAN:
        counts.insert(0, -(-counts[0] // FAN))
    firsts = np.cumsum([0, 1, *counts[:-1]])
    boxes = allocate((int(firsts[-1]), n_columns, 2, FAN), "f4")
    boxes[:, :, 0], boxes[:, :, 1] = np.inf, -np.inf
    return boxes, np.stack([firsts[:-1], counts], axis=1)


class KDTree(CodedIndex):
    seats, panels_at_once = 2, FAN

    def __init__(self, frame: Frame, rows: DenseRows, distinct: Distinct, n_threads: int) -> None:
        order, place = _in_leaf_order(frame, rows, distinct.rows, n_threads)
        super().__init__(
            Coding(frame, floats(frame.space.norm)), rows, Slots(order, distinct.twins)
        )
        n_leaves, n_columns = -(-len(order) // LEAF), len(frame.axes.columns)
        boxes, levels = _empty_boxes(n_leaves, n_columns)
        block = FAN * -(-panels_in_a_block(n_columns, LEAF) // FAN)
        wanted = int(n_leaves * kept_share(frame.space, rows, distinct))
        kept = allocate((min(wanted + -wanted % block, n_leaves), n_columns, LEAF), "f4")

        def fill(run: slice) -> None:
            leaves = kept[run]
            if not len(leaves):
                leaves = allocate((run.stop - run.start, n_columns, LEAF), "f4", brief=True)
            place(slice(run.start * LEAF, run.stop * LEAF), leaves)
            tree.enclose(leaves[:, :, None, :], boxes[levels[-1, 0] + run.start // FAN :])

        map_threads(fill, spans(n_leaves, block), n_threads)
        for (first, count), (below, _) in zip(levels[-2::-1], levels[:0:-1], strict=True):
            tree.enclose(boxes[below : below + count], boxes[first:])
        self._tree = tree.Tree(Panels(kept, NO_STARTS), boxes, levels)
        if len(kept) < n_leaves:
            self._tree = tree.PartlyKept(*self._tree[:3], tree.Source(rows, order, frame.axes))

    def arrange(self, queries: Matrix, run: slice, n_jobs: int | None) -> Array:
        """Search nearby queries one after another, while their leaves are in the cache."""
        count, is_cached = run.stop - run.start, self._tree.leaves.words.nbytes < _CACHED_BYTES
        if is_cached or count < 8 * LEAF or sp.issparse(queries):
            return super().arrange(queries, run, n_jobs)
        some = queries[run]
        rows = self.space.dense(some) if self.space.unit_length else plain_rows(some)
        n_threads = threads_for(count * 30.0, n_jobs)
        order = _in_leaf_order(self.coding.frame, rows, range(count), n_threads)[0]
        return np.add(order, run.start, dtype=np.intp) if run.start else order

    def walk(self, coded: Any, collector: Any) -> None:
        depth, leaf = len(self._tree.levels), (1, *self._tree.leaves.words.shape[1:])
        spare = Panels(allocate(leaf, "f4"), NO_STARTS)
        trail = tree.Trail(allocate((depth, FAN), "i4"), allocate((depth,), "i8"), spare)
        tree.descend(self._tree, coded, trail, new_hits(self.coding.code), collector)
