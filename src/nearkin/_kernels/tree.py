"""A kd-tree whose leaves are panels, searched FAN bounding boxes at a time.

``splits`` decides which points share a leaf. The tree above is implicit: node i of a level
holds the boxes of nodes ``i * FAN`` onwards of the level below.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.collectors.base import SCORED, STOP
from nearkin._kernels.collectors.hits import Hits
from nearkin._kernels.compile import compiled, inlined, kernel
from nearkin._kernels.ir.intrinsics import emits_ir, lowest_bit
from nearkin._kernels.ir.values import ArrayValue, Value, repeat
from nearkin._kernels.quantizers.base import Float32, Panels, Tile
from nearkin._kernels.quantizers.points import STRIP, Axes, normalize_strip
from nearkin._kernels.quantizers.tiles import score_one, tile_height
from nearkin._kernels.rows import DenseRows
from nearkin._types import Array, IntArray

LEAF_SIZE = Float32.WIDTH
#: Children of a node. More means fewer levels, and more boxes tested in vain.
FAN_OUT = 16
_FAN_OUT_BITS = FAN_OUT.bit_length() - 1
_NO_CHILD = 2**31 - 1


class Tree(NamedTuple):
    leaves: Panels
    #: [node, column, (low, high), child]; the root's level comes first.
    boxes: Array
    #: For each level, its first node in ``boxes`` and how many children it has in all.
    levels: IntArray
    leaf_rows: Any = None

    @compiled
    def leaf_at(self, leaf: int, spare: Panels) -> tuple[Panels, int]:
        """Return the panels that hold a leaf's points, and its place among them."""
        return self.leaves, leaf


class LeafRows(NamedTuple):
    """What it takes to compute a leaf's points again."""

    rows: DenseRows
    order: Array
    axes: Axes


class PartialTree(Tree):
    """A tree too large to keep every leaf's points. The later ones are computed when visited."""

    @compiled
    def leaf_at(self, leaf: int, spare: Panels) -> tuple[Panels, int]:
        if leaf < len(self.leaves.words):
            return self.leaves, leaf
        rows, order, axes = self.leaf_rows.rows, self.leaf_rows.order, self.leaf_rows.axes
        for row in order[leaf * LEAF_SIZE : (leaf + 1) * LEAF_SIZE]:
            rows.prefetch_row(row)
        for lane in range(0, LEAF_SIZE, STRIP):
            normalize_strip(rows, order, leaf * LEAF_SIZE + lane, axes, spare.words[0], lane)
        return spare, 0


class Stack(NamedTuple):
    """For each level of the path being searched: its children's keys, and the last one taken."""

    keys: Array
    taken: IntArray
    #: Room for one leaf of a ``PartialTree``.
    spare: Panels


class Cursor(NamedTuple):
    """Where one query's search stands, so that it can go on after a flush."""

    #: Negative once the search is over.
    level: int
    node: int
    #: Whether the node's children have yet to be scored, and whether any leaf has had no hit.
    is_new: bool
    has_missed: bool


@emits_ir(types.void)
def _enclose(lows: ArrayValue, highs: ArrayValue, box: ArrayValue, child: Value) -> None:
    def widen(i: Value, ends: list[Value]) -> list[Value]:
        more = (lows.data + i * FAN_OUT).load(FAN_OUT), (highs.data + i * FAN_OUT).load(FAN_OUT)
        return [ends[0].at_most(more[0]), ends[1].at_least(more[1])]

    ends = repeat(
        lows.shape[0] // FAN_OUT, [lows.data.load(FAN_OUT), highs.data.load(FAN_OUT)], widen
    )
    (box.data + child).store(ends[0].reduce(Value.at_most))
    (box.data + (child + FAN_OUT)).store(ends[1].reduce(Value.at_least))


@kernel
def enclose(below: Array, boxes: Array) -> None:
    """Write the box of each node of ``below``: [node, column, points or (low, high), member]."""
    for node in range(len(below)):
        for column in range(below.shape[1]):
            ends = below[node, column]
            _enclose(ends[0], ends[len(ends) - 1], boxes[node // FAN_OUT, column], node % FAN_OUT)


class _BoxTile(Tile):
    """A node's boxes against one query. Each stands for its point closest to the query."""

    def row_words(self, at: Value, queries: list[Value]) -> Value:
        low, high = ((self.panel + (at * 2 + end) * FAN_OUT).load(FAN_OUT) for end in (0, 1))
        return queries[0].at_least(low).at_most(high)


@emits_ir(types.void)
def _key_children(quantizer: Any, boxes: Any, tile: Any, place: Value, out: Any) -> None:
    """Key each child by the least score of any point in its box, rounded down, and its place."""
    query, depth = tile.data + place, boxes.shape[0]
    closest = _BoxTile(boxes.data, out.data, query, 1, quantizer.HEIGHT, depth, FAN_OUT, out.data)
    (scores,) = quantizer.emit_scores(closest)
    out.data.store((scores & -FAN_OUT) | Value.counting(out.data.builder, FAN_OUT))


@emits_ir(types.int64)
def _next_key(keys: ArrayValue, taken: Value) -> Value:
    children = keys.data.load(FAN_OUT)
    return children.where(children > taken, _NO_CHILD).reduce(Value.at_most).to(taken.element)


@emits_ir(types.int64)
def _within(keys: ArrayValue, taken: Value, threshold: Value) -> Value:
    """Return a bit for each child not yet taken whose box is within the threshold."""
    children = keys.data.load(FAN_OUT)
    return ((children > taken) & (children & -FAN_OUT <= threshold)).bitmask()


@inlined
def _advance(
    tree: Tree, queries: Array, query: int, cursor: Cursor, stack: Stack, hits: Hits, collector: Any
) -> Cursor:
    """Visit leaves, nearest box first, until the query needs a flush or none is left in reach.

    Once a leaf has had no hit the threshold is nearly final, so its siblings are scored together.
    """
    quantizer, thresholds = collector.bound.quantizer, collector.thresholds
    bottom = len(tree.levels) - 1
    tile, place = queries[query // tile_height(quantizer)], query % tile_height(quantizer)
    level, node, is_new, has_missed = cursor
    scored, needs_flush = 0, False
    while level >= 0 and not needs_flush:
        at = np.uint64(level)
        keys, first, count = stack.keys[at], node * FAN_OUT, tree.levels[at, 1]
        if is_new:
            _key_children(
                quantizer, tree.boxes[np.uint64(tree.levels[at, 0] + node)], tile, place, keys
            )
            stack.taken[at], is_new, scored = -1, False, scored + 1
        if level == bottom and has_missed:
            leaves, is_done = _within(keys, stack.taken[at], thresholds[query]), True
            leaves &= (1 << min(count - first, FAN_OUT)) - 1
        else:
            key = stack.taken[at] = _next_key(keys, stack.taken[at])
            child = key & FAN_OUT - 1
            is_done = key - child > thresholds[query] or key == _NO_CHILD or first + child >= count
            if level < bottom and not is_done:
                level, node, is_new = level + 1, first + child, True
                continue
            leaves = 0 if is_done else 1 << child
        listed = 0
        while leaves:
            leaf, leaves = first + lowest_bit(leaves), leaves & (leaves - 1)
            panels, panel = tree.leaf_at(leaf, stack.spare)
            score_one(quantizer, panels, panel, tile, place, hits.scores[np.uint64(listed)])
            listed, scored = hits.record(listed, listed, leaf, query, collector), scored + 1
        has_missed |= not (listed or is_done)
        for entry in range(listed):
            needs_flush |= hits.deliver(entry, collector)
        if listed:
            collector.tighten(query)
        if is_done:
            level, node = level - 1, node >> _FAN_OUT_BITS
    collector.counters[SCORED] += scored
    return Cursor(level, node, is_new, has_missed)


@kernel
def search_tree(tree: Tree, queries: Array, stack: Stack, hits: Hits, collector: Any) -> None:
    """A query's last flush follows the next one's search, while its rows come from memory."""
    n_queries = len(collector.bound.slack)
    for query in range(n_queries + 1):
        if collector.counters[STOP]:
            return
        cursor, is_over = Cursor(0, 0, True, False), False
        if query < n_queries:
            collector.begin(query)
        while not is_over:
            is_over = query == n_queries
            if not is_over:
                cursor = _advance(tree, queries, query, cursor, stack, hits, collector)
                is_over = cursor.level < 0
                if is_over:
                    collector.prefetch_candidates(query)
            if query or not is_over:
                collector.flush(query - is_over, is_over)
