"""Codes in panels: packing them, and scoring one panel against a few queries."""

import functools
from typing import Any, NamedTuple

from numba import types

from nearkin._kernels.codes import Tile, quantise
from nearkin._kernels.compile import kernel
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.vectors import I64, LANES, ArrayValue, Pointer, Value
from nearkin._types import Array, FloatArray


class Panels(NamedTuple):
    """Codes laid out as [panel, word, row in panel]. Queries use panels of one tile."""

    words: Array
    #: Half the squared length of each code, rounded down; zero unless the code multiplies.
    half_squares: Array


class Draft(NamedTuple):
    """One code's memory, seen as its numbers and as the words that hold several."""

    numbers: Array
    words: Array


@kernel
def pack(
    code: Any, points: Array, is_query: bool, draft: Draft, out: Panels, residuals: FloatArray
) -> None:
    width = out.words.shape[2]
    panel = lane = 0
    for i in range(len(points)):
        residuals[i], out.half_squares[i] = quantise(code, points[i], draft.numbers, is_query)
        for word in range(out.words.shape[1]):
            out.words[panel, word, lane] = draft.words[word]
        lane += 1
        if lane == width:
            panel, lane = panel + 1, 0


@emits(types.int64)
def panel_width(code: Any) -> int:
    return type(code).WIDTH


@emits(types.int64)
def tile_height(code: Any) -> int:
    return type(code).HEIGHT


def _scores(code: Any, rows: Any, panel: Value, queries: list[Pointer], stride: int) -> list[Value]:
    depth = rows.words.shape[1]
    start, halves = rows.words.data + panel * depth * code.WIDTH, rows.half_squares.data
    return code.score(Tile(start, halves + panel * code.WIDTH, queries, stride, depth, code.WIDTH))


def _store(out: ArrayValue, scores: list[Value]) -> None:
    for i, score in enumerate(scores):
        (out.data + i * score.lanes).store(score)


@emits(types.void)
def score_one(code: Any, rows: Any, panel: Value, tile: Any, place: Value, out: Any) -> None:
    """Store the scores of a panel against the query at one place in a tile."""
    _store(out, _scores(code, rows, panel, [tile.data + place], code.HEIGHT))


@emits(types.boolean)
def screen_tile(code: Any, rows: Any, panel: Value, tile: Any, gates: Any, out: Any) -> Value:
    """Say whether any row of a panel passes any gate of a tile; only then store the scores."""
    scores = _scores(code, rows, panel, [tile.data + i for i in range(code.HEIGHT)], code.HEIGHT)
    least = [score.narrow(Value.at_most, LANES) for score in scores]
    shut = [low > (gates.data + i).load() for i, low in enumerate(least)]
    passed = functools.reduce(Value.__and__, shut).bitmask() <= 2**LANES - 2
    with panel.builder.if_then(passed.raw, likely=False):
        _store(out, scores)
    return passed


@emits(types.int64)
def queries_passed(code: Any, scores: ArrayValue, gates: ArrayValue) -> Value:
    """Return a bit for each query of a tile whose gate some row passes."""
    bits = []
    for i in range(code.HEIGHT):
        least = (scores.data + i * code.WIDTH).load(code.WIDTH).narrow(Value.at_most, LANES)
        bits.append(((least <= (gates.data + i).load()).bitmask() > 0).to(I64, signed=False) << i)
    return functools.reduce(Value.__or__, bits)


@emits(types.int64)
def passing(code: Any, scores: ArrayValue, gate: Value) -> Value:
    """Return a bit for each row of a panel whose score is at most the gate."""
    return (scores.data.load(code.WIDTH) <= gate).bitmask()


@emits(types.void)
def _multiply_tile(code: Any, basis: Any, panel: Value, points: Any, out: Any) -> None:
    rows = [points.data + points.shape[1] * i for i in range(code.HEIGHT)]
    for i, products in enumerate(_scores(code, basis, panel, rows, 1)):
        (out.data + (out.shape[1] * i + panel * code.WIDTH)).store(products)


@kernel
def multiply(code: Any, basis: Panels, points: Array, out: Array) -> None:
    """Write each point's dot product with each row of the basis. The points fill whole tiles."""
    for first in range(0, len(points), tile_height(code)):
        for panel in range(len(basis.words)):
            _multiply_tile(code, basis, panel, points[first:], out[first:])
