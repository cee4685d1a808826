"""Score one panel of codes against a few queries. Queries are stored as [tile, word, query]."""

import functools
from typing import Any

from numba import types

from nearkin._kernels.compile import kernel
from nearkin._kernels.ir.cpu import least_in_one_register
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import ArrayValue, Pointer, Value
from nearkin._kernels.quantizers.base import Panels, Tile
from nearkin._types import Array


@emits_ir(types.int64)
def panel_width(quantizer: Any) -> int:
    return type(quantizer).WIDTH


@emits_ir(types.int64)
def tile_height(quantizer: Any) -> int:
    return type(quantizer).HEIGHT


def _tile(quantizer: Any, rows: Any, panel: Value, queries: Pointer, count: int, out: Any) -> Tile:
    depth, width = rows.words.shape[1], quantizer.WIDTH
    words, starts = rows.words.data + panel * depth * width, rows.starts.data + panel * width
    return Tile(words, starts, queries, count, quantizer.HEIGHT, depth, width, out.data)


@emits_ir(types.void)
def score_one(
    quantizer: Any, rows: Any, panel: Value, queries: Any, place: Value, out: Any
) -> None:
    """Store the scores of a panel against the query at one place in a tile."""
    tile = _tile(quantizer, rows, panel, queries.data + place, 1, out)
    tile.store(quantizer.emit_scores(tile))


@emits_ir(types.boolean)
def screen_tile(
    quantizer: Any, rows: Any, panel: Value, queries: Any, thresholds: Any, out: Any
) -> Value:
    """Say whether any row is within the threshold of any query of a tile; if so, store scores."""
    tile = _tile(quantizer, rows, panel, queries.data, quantizer.HEIGHT, out)
    scores = quantizer.emit_scores(tile)
    shut = [least_in_one_register(s) > (thresholds.data + i).load() for i, s in enumerate(scores)]
    passed = functools.reduce(Value.__and__, shut).all() ^ 1
    with panel.builder.if_then(passed.raw, likely=False):
        tile.store(scores)
    return passed


@emits_ir(types.int64)
def within_threshold(quantizer: Any, scores: ArrayValue, threshold: Value) -> Value:
    """Return a bit for each row of a panel whose score is at most the threshold."""
    return (scores.data.load(quantizer.WIDTH) <= threshold).bitmask()


@emits_ir(types.void)
def _score_tile(quantizer: Any, rows: Any, panel: Value, queries: Any, out: Any) -> None:
    tile = _tile(quantizer, rows, panel, queries.data, quantizer.HEIGHT, out)
    tile.store(quantizer.emit_scores(tile))


@kernel
def multiply(quantizer: Any, points: Panels, basis: Array, out: Array) -> None:
    """Write panels of each point's dot product with each vector of the basis, which is in tiles."""
    for panel in range(len(out)):
        for tile in range(len(basis)):
            _score_tile(
                quantizer, points, panel, basis[tile], out[panel, tile * tile_height(quantizer) :]
            )
