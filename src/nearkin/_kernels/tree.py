"""A kd-tree whose leaves are panels, searched FAN bounding boxes at a time.

``splits`` decides which points share a leaf. The tree above is implicit: node i of a level
holds the boxes of nodes ``i * FAN`` onwards of the level below.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.codes import Floats, Panels
from nearkin._kernels.collectors import SCORED, STOP, begin, settle
from nearkin._kernels.compile import kernel
from nearkin._kernels.hits import Hits, note, offer
from nearkin._kernels.intrinsics import emits, lowest_bit
from nearkin._kernels.panels import score_one, tile_height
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


class Trail(NamedTuple):
    """For each level of the path being searched: its children's keys, and the last one taken."""

    keys: Array
    taken: IntArray


@emits(types.void)
def _enclose(lows: ArrayValue, highs: ArrayValue, box: ArrayValue, child: Value) -> None:
    def widen(i: Value, ends: list[Value]) -> list[Value]:
        more = (lows.data + i * FAN).load(FAN), (highs.data + i * FAN).load(FAN)
        return [ends[0].at_most(more[0]), ends[1].at_least(more[1])]

    ends = repeat(lows.shape[0] >> _FAN_BITS, [lows.data.load(FAN), highs.data.load(FAN)], widen)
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


@kernel
def descend(tree: Tree, queries: Array, trail: Trail, hits: Hits, collector: Any) -> None:
    """Visit every leaf whose box passes the query's gate, nearest box first.

    Once a leaf has brought nothing the gate is nearly final, so sibling leaves are scored together.
    """
    code, gates, bottom = collector.gauge.code, collector.gates, len(tree.levels) - 1
    for query in range(len(collector.gauge.slack)):
        if collector.tally[STOP]:
            return
        begin(collector, query)
        tile, place = queries[query // tile_height(code)], query % tile_height(code)
        level, node, scored, is_new, has_missed = 0, 0, 0, True, False
        while level >= 0:
            at = np.uint64(level)
            keys, is_due = trail.keys[at], False
            if is_new:
                boxes = tree.boxes[np.uint64(tree.levels[at, 0] + node)]
                _key_children(code, boxes, tile, place, keys)
                trail.taken[at], is_new, scored = -1, False, scored + 1
            if level == bottom and has_missed:
                leaves = _within(keys, trail.taken[at], gates[query])
                leaves &= (1 << min(tree.levels[at, 1] - node * FAN, FAN)) - 1
                is_done = True
            else:
                key = trail.taken[at] = _next_key(keys, trail.taken[at])
                child = node * FAN + (key & FAN - 1)
                is_done = (
                    key & -FAN > gates[query] or child >= tree.levels[at, 1] or key == _NO_CHILD
                )
                leaves = 0 if is_done else 1 << (key & FAN - 1)
                if level < bottom and not is_done:
                    level, node, is_new = level + 1, child, True
                    continue
            listed = 0
            while leaves:
                leaf, leaves = node * FAN + lowest_bit(leaves), leaves & (leaves - 1)
                score_one(code, tree.leaves, leaf, tile, place, hits.scores[np.uint64(listed)])
                listed, scored = note(hits, listed, listed, leaf, query, collector), scored + 1
            has_missed |= not (listed or is_done)
            for entry in range(listed):
                is_due |= offer(hits, entry, collector)
            if is_done:
                level, node = level - 1, node >> _FAN_BITS
            if is_due or level < 0:
                settle(collector, query, level < 0)
        collector.tally[SCORED] += scored
