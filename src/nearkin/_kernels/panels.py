"""Codes in panels: packing them, and scoring one panel against a few queries."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from nearkin._kernels.codes import Tile, quantise
from nearkin._kernels.compile import kernel
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.vectors import I64, LANES, ArrayValue, Value
from nearkin._types import Array, FloatArray


class Panels(NamedTuple):
    """Codes laid out as [panel, word, row in panel]. Queries use panels of one row."""

    words: Array
    #: Half the squared length of each code, rounded down; zero unless the code multiplies.
    half_squares: Array


class Draft(NamedTuple):
    """One code's memory, seen as its numbers and as the words that hold several."""

    numbers: Array
    words: Array


@kernel
def pack(code: Any, points: Array, draft: Draft, out: Panels, residuals: FloatArray) -> None:
    width = out.words.shape[2]
    panel = lane = 0
    for i in range(len(points)):
        residuals[i], out.half_squares[i] = quantise(code, points[i], draft.numbers, width == 1)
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


def _scores(
    code: Any, rows: Any, panel: Value, queries: Any, first: Value, height: int
) -> list[Value]:
    depth, stride = rows.words.shape[1], queries.words.shape[1]
    tile = Tile(
        panel=rows.words.data + panel * depth * code.WIDTH,
        half_squares=rows.half_squares.data + panel * code.WIDTH,
        queries=[queries.words.data + (first + i) * stride for i in range(height)],
        depth=depth,
        width=code.WIDTH,
    )
    return code.score(tile)


def _store(out: ArrayValue, scores: list[Value]) -> None:
    for i, score in enumerate(scores):
        (out.data + i * score.lanes).store(score)


@emits(types.void)
def score_one(code: Any, rows: Any, panel: Value, queries: Any, query: Value, out: Any) -> None:
    """Store the scores of a panel against one query."""
    _store(out, _scores(code, rows, panel, queries, query, 1))


@emits(types.void)
def score_tile(code: Any, rows: Any, panel: Value, queries: Any, first: Value, out: Any) -> None:
    """Store the scores of a panel against HEIGHT queries."""
    _store(out, _scores(code, rows, panel, queries, first, code.HEIGHT))


@emits(types.int64)
def screen_tile(
    code: Any, rows: Any, panel: Value, queries: Any, first: Value, gates: Any, out: Any
) -> Value:
    """Return a bit for each of HEIGHT queries that a row passes; only then store the scores."""
    builder = panel.builder
    scores = _scores(code, rows, panel, queries, first, code.HEIGHT)
    least = [score.narrow(Value.at_most, LANES) for score in scores]
    shut = [low > (gates.data + (first + i)).load() for i, low in enumerate(least)]
    all_shut = shut[0]
    for more in shut[1:]:
        all_shut &= more
    passed = cgutils.alloca_once_value(builder, I64(0))
    builder.store(I64(0), passed)
    with builder.if_then((all_shut.bitmask() <= 2**LANES - 2).raw, likely=False):
        _store(out, scores)
        bits = [
            (s.bitmask() <= 2**LANES - 2).to(I64, signed=False) << i for i, s in enumerate(shut)
        ]
        builder.store(sum(bits[1:], bits[0]).raw, passed)
    return Value(builder, builder.load(passed))


@emits(types.int64)
def passing(code: Any, scores: ArrayValue, gate: Value) -> Value:
    """Return a bit for each row of a panel whose score is at most the gate."""
    return (scores.data.load(code.WIDTH) <= gate).bitmask()


@kernel
def multiply(code: Any, basis: Panels, points: Panels, tile: Array, out: Array) -> None:
    """Write each point's dot product with each row of the basis."""
    width, height = panel_width(code), tile_height(code)
    for panel in range(len(basis.words)):
        for first in range(0, len(points.words), height):
            score_tile(code, basis, panel, points, first, tile)
            for i in range(height):
                for lane in range(width):
                    out[first + i, panel * width + lane] = tile[i, lane]
