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


def tile_at(
    quantizer: Any, rows: Any, panel: Value, queries: Pointer, count: int, out: Any
) -> Tile:
    depth, width = rows.words.shape[1], quantizer.WIDTH
    words, starts = rows.words.data + panel * depth * width, rows.starts.data + panel * width
    return Tile(words, starts, queries, count, quantizer.HEIGHT, depth, width, out.data)


@emits_ir(types.void)
def score_one(
    quantizer: Any, rows: Any, panel: Value, queries: Any, place: Value, out: Any
) -> None:
    """Store the scores of a panel against the query at one place in a tile."""
    tile = tile_at(quantizer, rows, panel, queries.data + place, 1, out)
    tile.store(quantizer.emit_scores(tile))


def any_within(scores: list[Value], thresholds: list[Value]) -> Value:
    """Emit the test whether any of a tile's scores is within its query's threshold."""
    shut = [least_in_one_register(s) > limit for s, limit in zip(scores, thresholds, strict=True)]
    return functools.reduce(Value.__and__, shut).all() ^ 1


@emits_ir(types.boolean)
def screen_tile(
    quantizer: Any, rows: Any, panel: Value, queries: Any, thresholds: Any, out: Any
) -> Value:
    """Say whether any row is within the threshold of any query of a tile; if so, store scores."""
    tile = tile_at(quantizer, rows, panel, queries.data, quantizer.HEIGHT, out)
    scores = quantizer.emit_scores(tile)
    passed = any_within(scores, [(thresholds.data + i).load() for i in range(len(scores))])
    with panel.builder.if_then(passed.raw, likely=False):
        tile.store(scores)
    return passed


@emits_ir(types.int64)
def within_threshold(quantizer: Any, scores: ArrayValue, threshold: Value) -> Value:
    """Return a bit for each row of a panel whose score is at most the threshold."""
    return (scores.data.load(quantizer.WIDTH) <= threshold).bitmask()


@emits_ir(types.void)
def _score_tile(quantizer: Any, rows: Any, panel: Value, queries: Any, out: Any) -> None:
    tile = tile_at(quantizer, rows, panel, queries.data, quantizer.HEIGHT, out)
    tile.store(quantizer.emit_scores(tile))


@kernel
def multiply(quantizer: Any, points: Panels, basis: Array, out: Array) -> None:
    """Write panels of each point's dot product with each vector of the basis, which is in tiles."""
    for panel in range(len(out)):
        for tile in range(len(basis)):
            _score_tile(
                quantizer, points, panel, basis[tile], out[panel, tile * tile_height(quantizer) :]
            )
