"""The kd-tree over dense rows: its leaves, its boxes, and the order in which it takes queries."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels import tree
from nearkin._kernels.collectors.base import Slots
from nearkin._kernels.quantizers.base import NO_STARTS, Panels
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.tree import FAN_OUT, LEAF_SIZE
from nearkin._search.encoding.encoder import EncodedRows, float32_encoder, panels_in_a_block
from nearkin._search.encoding.normalizer import Normalizer
from nearkin._search.indexes.base import index_allowance
from nearkin._search.indexes.leaves import leaf_order
from nearkin._search.indexes.scoring import EncodedIndex, new_hits
from nearkin._search.memory import allocate
from nearkin._search.metrics.geometry import Geometry, plain_rows
from nearkin._search.store.duplicates import Distinct
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, Matrix

#: A tree this small stays in the cache whatever order its queries come in.
_CACHED_BYTES = 2**19
#: Leaves that are kept however little memory is allowed, and memory left for ordering queries.
_LEAST_KEPT_BYTES, _WORKING_BYTES = 2**25, 2**23
#: Two corners for each leaf's box, and a tenth more for the nodes above, counted in points.
_BOXES_PER_LEAF = 2.2
#: Fewer queries than this are not put in order; and the time to order one, in nanoseconds.
_FEWEST_ORDERED, _ORDERING_COST = 8 * LEAF_SIZE, 30.0


def kept_share(geometry: Geometry, rows: DenseRows, distinct: Distinct) -> float:
    """Return the share of the leaves whose points fit in memory. The rest are computed when met."""
    points = len(distinct.rows) * geometry.norm.columns * 4
    boxes = points * _BOXES_PER_LEAF / LEAF_SIZE
    others = 4 * len(distinct.rows) + distinct.duplicates.nbytes + boxes
    room = max(index_allowance(rows.values) - others - _WORKING_BYTES, _LEAST_KEPT_BYTES)
    return 1.0 if geometry.transform else float(min(room / points, 1.0))


def _in_leaf_order(
    normalizer: Normalizer, rows: DenseRows, which: Array | range, n_threads: int
) -> tuple[Array, Callable[[slice, Array], Array]]:
    """Return the rows in leaf order, and a function that writes a run of their points to panels."""
    chosen = which
    if normalizer.geometry.transform:
        normalizer, rows = normalizer.transformed(rows, which, n_threads)
        chosen = range(len(which))
    order = leaf_order(rows, chosen, normalizer.axes, n_threads)
    slots = order if chosen is which or isinstance(which, range) else which[order]
    return slots, lambda run, out: normalizer.normalize(rows, order[run], out)


def _empty_boxes(n_leaves: int, n_columns: int) -> tuple[Array, Array]:
    """Return a ``Tree``'s boxes and levels."""
    counts = [n_leaves]
    while counts[0] > FAN_OUT:
        counts.insert(0, -(-counts[0] // FAN_OUT))
    firsts = np.cumsum([0, 1, *counts[:-1]])
    boxes = allocate((int(firsts[-1]), n_columns, 2, FAN_OUT), "f4")
    boxes[:, :, 0], boxes[:, :, 1] = np.inf, -np.inf
    return boxes, np.stack([firsts[:-1], counts], axis=1)


class KDTree(EncodedIndex):
    name = "kd-tree"
    active_queries, panels_at_once = 2, FAN_OUT

    def __init__(
        self, normalizer: Normalizer, rows: DenseRows, distinct: Distinct, n_threads: int
    ) -> None:
        order, normalize = _in_leaf_order(normalizer, rows, distinct.rows, n_threads)
        super().__init__(float32_encoder(normalizer), rows, Slots(order, distinct.duplicates))
        n_leaves, n_columns = -(-len(order) // LEAF_SIZE), len(normalizer.axes.columns)
        boxes, levels = _empty_boxes(n_leaves, n_columns)
        block = FAN_OUT * -(-panels_in_a_block(n_columns, LEAF_SIZE) // FAN_OUT)
        wanted = int(n_leaves * kept_share(normalizer.geometry, rows, distinct))
        kept = allocate((min(wanted + -wanted % block, n_leaves), n_columns, LEAF_SIZE), "f4")

        def fill(run: slice) -> None:
            leaves = kept[run]
            if not len(leaves):
                leaves = allocate((run.stop - run.start, n_columns, LEAF_SIZE), "f4", brief=True)
            normalize(slice(run.start * LEAF_SIZE, run.stop * LEAF_SIZE), leaves)
            tree.enclose(leaves[:, :, None, :], boxes[levels[-1, 0] + run.start // FAN_OUT :])

        map_threads(fill, spans(n_leaves, block), n_threads)
        for (first, count), (below, _) in zip(levels[-2::-1], levels[:0:-1], strict=True):
            tree.enclose(boxes[below : below + count], boxes[first:])
        self.encoded = EncodedRows(Panels(kept, NO_STARTS))
        self._tree = tree.Tree(self.encoded.panels, boxes, levels)
        if len(kept) < n_leaves:
            self._tree = tree.PartialTree(
                *self._tree[:3], tree.LeafRows(rows, order, normalizer.axes)
            )

    def order_queries(self, queries: Matrix, run: slice, n_jobs: int | None) -> Array:
        """Search nearby queries one after another, while their leaves are in the cache."""
        count, is_cached = run.stop - run.start, self._tree.leaves.words.nbytes < _CACHED_BYTES
        if is_cached or count < _FEWEST_ORDERED or sp.issparse(queries):
            return super().order_queries(queries, run, n_jobs)
        some = queries[run]
        rows = self.geometry.dense(some) if self.geometry.unit_length else plain_rows(some)
        n_threads = threads_for(count * _ORDERING_COST, n_jobs)
        order = _in_leaf_order(self.encoder.normalizer, rows, range(count), n_threads)[0]
        return np.add(order, run.start, dtype=np.intp) if run.start else order

    def search(self, encoded: Any, collector: Any) -> None:
        tree.search_tree(*self.arguments(encoded, collector))

    def arguments(self, encoded: Any, collector: Any) -> tuple[Any, ...]:
        """Return what ``search_tree`` takes, working memory included."""
        depth, spare = len(self._tree.levels), self._tree.leaves
        if self._tree.leaf_rows is not None:
            spare = Panels(allocate((1, *spare.words.shape[1:]), "f4"), NO_STARTS)
        stack = tree.Stack(allocate((depth, FAN_OUT), "i4"), allocate((depth,), "i8"), spare)
        return self._tree, encoded, stack, new_hits(self.encoder.quantizer), collector
