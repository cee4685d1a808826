"""Score one panel of codes against a few queries. Those are stored as [tile, word, query]."""

import functools
from typing import Any

from numba import types

from nearkin._kernels.codes import Panels, Tile
from nearkin._kernels.compile import kernel
from nearkin._kernels.cpu import least_in_one_register
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.vectors import ArrayValue, Pointer, Value
from nearkin._types import Array


@emits(types.int64)
def panel_width(code: Any) -> int:
    return type(code).WIDTH


@emits(types.int64)
def tile_height(code: Any) -> int:
    return type(code).HEIGHT


def _tile(code: Any, rows: Any, panel: Value, queries: Pointer, count: int, out: Any) -> Tile:
    depth, width = rows.words.shape[1], code.WIDTH
    words, starts = rows.words.data + panel * depth * width, rows.starts.data + panel * width
    return Tile(words, starts, queries, count, code.HEIGHT, depth, width, out.data)


@emits(types.void)
def score_one(code: Any, rows: Any, panel: Value, queries: Any, place: Value, out: Any) -> None:
    """Store the scores of a panel against the query at one place in a tile."""
    tile = _tile(code, rows, panel, queries.data + place, 1, out)
    tile.store(code.score(tile))


@emits(types.boolean)
def screen_tile(code: Any, rows: Any, panel: Value, queries: Any, gates: Any, out: Any) -> Value:
    """Say whether any row of a panel passes any gate of a tile; if so, store the scores."""
    tile = _tile(code, rows, panel, queries.data, code.HEIGHT, out)
    scores = code.score(tile)
    shut = [least_in_one_register(s) > (gates.data + i).load() for i, s in enumerate(scores)]
    passed = functools.reduce(Value.__and__, shut).all() ^ 1
    with panel.builder.if_then(passed.raw, likely=False):
        tile.store(scores)
    return passed


@emits(types.int64)
def passing(code: Any, scores: ArrayValue, gate: Value) -> Value:
    """Return a bit for each row of a panel whose score is at most the gate."""
    return (scores.data.load(code.WIDTH) <= gate).bitmask()


@emits(types.void)
def _score_tile(code: Any, rows: Any, panel: Value, queries: Any, out: Any) -> None:
    tile = _tile(code, rows, panel, queries.data, code.HEIGHT, out)
    tile.store(code.score(tile))


@kernel
def multiply(code: Any, points: Panels, basis: Array, out: Array) -> None:
    """Write panels of each point's dot product with each vector of the basis, which is in tiles."""
    for panel in range(len(out)):
        for tile in range(len(basis)):
            _score_tile(code, points, panel, basis[tile], out[panel, tile * tile_height(code) :])
