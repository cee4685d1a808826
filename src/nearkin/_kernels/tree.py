"""A kd-tree whose leaves are panels, searched FAN bounding boxes at a time.

``splits`` decides which points share a leaf. The tree above is implicit: node i of a level
holds the boxes of nodes ``i * FAN`` onwards of the level below.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.codes import Floats, Panels
from nearkin._kernels.collectors import SCORED, STOP, anticipate, begin, review, settle
from nearkin._kernels.compile import by_class, inlined, kernel
from nearkin._kernels.hits import Hits, note, offer
from nearkin._kernels.intrinsics import emits, lowest_bit
from nearkin._kernels.panels import score_one, tile_height
from nearkin._kernels.points import STRIP, Axes, place_strip
from nearkin._kernels.rows import DenseRows, fetch
from nearkin._kernels.vectors import F32, I32, ArrayValue, Value, repeat
from nearkin._types import Array, IntArray

LEAF = Floats.WIDTH
#: Children of a node. More means fewer levels, and more boxes tested in vain.
FAN = 16
_FAN_BITS = FAN.bit_length() - 1
_NO_CHILD = 2**31 - 1


class Tree(NamedTuple):
    leaves: Panels
    #: [node, column, (low, high), child]; the root's level comes first.
    boxes: Array
    #: For each level, its first node in ``boxes`` and how many children it has in all.
    levels: IntArray
    source: Any = None

    def leaf_at(self, leaf: int, spare: Panels) -> tuple[Panels, int]:
        return self.leaves, leaf


class Source(NamedTuple):
    rows: DenseRows
    order: Array
    axes: Axes


class PartlyKept(Tree):
    """A tree too large to keep every leaf's points. The later ones come from its ``Source``."""

    def leaf_at(self, leaf: int, spare: Panels) -> tuple[Panels, int]:
        if leaf < len(self.leaves.words):
            return self.leaves, leaf
        rows, order, axes = self.source
        for row in order[leaf * LEAF : (leaf + 1) * LEAF]:
            fetch(rows, row)
        for lane in range(0, LEAF, STRIP):
            place_strip(rows, order, leaf * LEAF + lane, axes, spare.words[0], lane)
        return spare, 0


@by_class
def leaf_at(tree: Tree, leaf: int, spare: Panels) -> tuple[Panels, int]:
    """Return the panels that hold a leaf's points, and its place among them."""
    raise NotImplementedError


class Trail(NamedTuple):
    """For each level of the path being searched: its children's keys, and the last one taken."""

    keys: Array
    taken: IntArray
    #: Room for one leaf.
    spare: Panels


class Path(NamedTuple):
    """Where a descent stands: at a node whose children may be unkeyed, or past the root."""

    level: int
    node: int
    is_new: bool
    has_missed: bool


@emits(types.void)
def _enclose(lows: ArrayValue, highs: ArrayValue, box: ArrayValue, child: Value) -> None:
    def widen(i: Value, ends: list[Value]) -> list[Value]:
        more = (lows.data + i * FAN).load(FAN), (highs.data + i * FAN).load(FAN)
        return [ends[0].at_most(more[0]), ends[1].at_least(more[1])]

    ends = repeat(lows.shape[0] // FAN, [lows.data.load(FAN), highs.data.load(FAN)], widen)
    (box.data + child).store(ends[0].reduce(Value.at_most))
    (box.data + (child + FAN)).store(ends[1].reduce(Value.at_least))


@kernel
def enclose(below: Array, boxes: Array) -> None:
    """Write the box of each node of ``below``: [node, column, points or (low, high), member]."""
    for node in range(len(below)):
        for column in range(below.shape[1]):
            ends = below[node, column]
            _enclose(ends[0], ends[len(ends) - 1], boxes[node // FAN, column], node % FAN)


@emits(types.void)
def _key_children(code: Any, boxes: Any, tile: Any, place: Value, out: Any) -> None:
    """Key each child by the least score of any point in its box, rounded down, and its place."""

    def step(column: Value, totals: list[Value]) -> list[Value]:
        low, high = ((boxes.data + (column * 2 + end) * FAN).load(FAN) for end in (0, 1))
        at = (tile.data + (column * code.HEIGHT + place)).load().splat(FAN)
        return [code.norm.accumulate(totals[0], at - at.at_least(low).at_most(high))]

    builder = out.data.builder
    (totals,) = repeat(boxes.shape[0], [Value(builder, F32(0)).splat(FAN)], step)
    out.data.store((totals.view(I32) & -FAN) | Value.counting(builder, FAN))


@emits(types.int64)
def _next_key(keys: ArrayValue, taken: Value) -> Value:
    children = keys.data.load(FAN)
    return children.where(children > taken, _NO_CHILD).reduce(Value.at_most).to(taken.element)


@emits(types.int64)
def _within(keys: ArrayValue, taken: Value, gate: Value) -> Value:
    """Return a bit for each child not yet taken whose box passes the gate."""
    children = keys.data.load(FAN)
    return ((children > taken) & (children & -FAN <= gate)).bitmask()


@inlined
def _advance(
    tree: Tree, queries: Array, query: int, path: Path, trail: Trail, hits: Hits, collector: Any
) -> Path:
    """Visit leaves, nearest box first, until the query is due to settle or none passes its gate.

    Once a leaf has brought nothing the gate is nearly final, so sibling leaves are scored together.
    """
    code, gates, bottom = collector.gauge.code, collector.gates, len(tree.levels) - 1
    tile, place = queries[query // tile_height(code)], query % tile_height(code)
    level, node, is_new, has_missed = path
    scored, is_due = 0, False
    while level >= 0 and not is_due:
        at = np.uint64(level)
        keys, first, count = trail.keys[at], node * FAN, tree.levels[at, 1]
        if is_new:
            _key_children(code, tree.boxes[np.uint64(tree.levels[at, 0] + node)], tile, place, keys)
            trail.taken[at], is_new, scored = -1, False, scored + 1
        if level == bottom and has_missed:
            leaves, is_done = _within(keys, trail.taken[at], gates[query]), True
            leaves &= (1 << min(count - first, FAN)) - 1
        else:
            key = trail.taken[at] = _next_key(keys, trail.taken[at])
            child = key & FAN - 1
            is_done = key - child > gates[query] or key == _NO_CHILD or first + child >= count
            if level < bottom and not is_done:
                level, node, is_new = level + 1, first + child, True
                continue
            leaves = 0 if is_done else 1 << child
        listed = 0
        while leaves:
            leaf, leaves = first + lowest_bit(leaves), leaves & (leaves - 1)
            panels, panel = leaf_at(tree, leaf, trail.spare)
            score_one(code, panels, panel, tile, place, hits.scores[np.uint64(listed)])
            listed, scored = note(hits, listed, listed, leaf, query, collector), scored + 1
        has_missed |= not (listed or is_done)
        for entry in range(listed):
            is_due |= offer(hits, entry, collector)
        if listed:
            review(collector, query)
        if is_done:
            level, node = level - 1, node >> _FAN_BITS
    collector.tally[SCORED] += scored
    return Path(level, node, is_new, has_missed)


@kernel
def descend(tree: Tree, queries: Array, trail: Trail, hits: Hits, collector: Any) -> None:
    """Each query is settled after the next one's descent, while its rows arrive from memory."""
    n_queries = len(collector.gauge.slack)
    for query in range(n_queries + 1):
        if collector.tally[STOP]:
            return
        path, is_over = Path(0, 0, True, False), False
        if query < n_queries:
            begin(collector, query)
        while not is_over:
            is_over = query == n_queries
            if not is_over:
                path = _advance(tree, queries, query, path, trail, hits, collector)
                is_over = path.level < 0
                if is_over:
                    anticipate(collector, query)
            if query or not is_over:
                settle(collector, query - is_over, is_over)
