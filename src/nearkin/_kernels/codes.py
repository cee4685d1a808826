"""Low-precision forms of a row, how each scores a pair, and the bound that makes it safe.

Rows arrive as float32 points (``points.py``). A code stores them in panels of ``WIDTH`` rows,
column by column, and scores a panel against a few queries in registers. Every score is an int32.

The integer codes first move a point to the nearest point of a box or a ball, so that no sum
overflows. That never moves two points apart. Rounding then moves each by its residual, which is
measured. So, by the triangle inequality,

    |code(x) - code(q)| <= |x - q| + residual(x) + residual(q),

and ``gate`` is the largest score of two codes that far apart.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin._kernels.compile import by_class
from nearkin._kernels.intrinsics import bits_float, float_bits
from nearkin._kernels.norms import most, root
from nearkin._kernels.points import (
    clip,
    pull_into_ball,
    residual,
    rounded_sum,
    rounded_total,
    write_rounded,
)
from nearkin._kernels.vectors import (
    F32,
    HAS_AVX2,
    I8,
    I16,
    I32,
    I64,
    LANES,
    Pointer,
    Value,
    repeat,
    x86,
)
from nearkin._types import Array

#: A gate that every score passes.
OPEN = 2**31 - 2
#: Queries scored at once: with two registers each, twelve of AVX2's sixteen hold totals.
_QUERIES = 6


@by_class
def gate(code: Any, length: float, slack: float, offset: int) -> int:
    """Return the largest score of a row within ``length`` of the query, give or take slack."""
    raise NotImplementedError


@by_class
def length_of(code: Any, score: int, offset: int) -> float:
    """Return about how far away a row with this score is. Only guesses rest on it."""
    raise NotImplementedError


@by_class
def quantise(code: Any, point: Array, out: Array, is_query: bool) -> tuple[float, int]:
    """Write a point's code, spoiling the point. Return its residual and its half square."""
    raise NotImplementedError


class Tile(NamedTuple):
    """One panel and the queries to score it against, while a kernel compiles."""

    panel: Pointer
    half_squares: Pointer
    #: Each query's first word, and the distance from one of its words to the next.
    queries: list[Pointer]
    stride: int
    depth: Value
    width: int

    def query_words(self, at: Value) -> list[Value]:
        return [(query + at * self.stride).load().splat(self.width) for query in self.queries]

    def run(
        self,
        totals: list[Value],
        step: Callable[[Value, Value, Value], Value],
        first: Value | int = 0,
        count: Value | None = None,
    ) -> list[Value]:
        """Fold ``step(total, rows, query)`` over the panel's words, for each query."""

        def advance(i: Value, totals: list[Value]) -> list[Value]:
            rows = (self.panel + (i + first) * self.width).load(self.width)
            words = self.query_words(i + first)
            return [step(total, rows, word) for total, word in zip(totals, words, strict=True)]

        return repeat(count or self.depth, totals, advance)

    def zeros(self, element: Any) -> list[Value]:
        return [Value(self.depth.builder, element(0)).splat(self.width)] * len(self.queries)


class Code(NamedTuple):
    """Subclasses set WIDTH (rows in a panel), HEIGHT (queries in a tile), and the NumPy types
    of one coordinate (NUMBER) and of the group of them that fills a lane (WORD)."""

    norm: Any
    #: For float32, one plus the most by which rounding can raise a total.
    excess: float = 1.0


class Floats(Code):
    """The float32 point itself, under any norm. A score is the bits of the float32 total."""

    WIDTH = 32
    HEIGHT = max(1, _QUERIES * 2 * LANES // 32)
    NUMBER, WORD = "f4", "f4"

    def quantise(self, point: Array, out: Array, is_query: bool) -> tuple[float, int]:
        for column in range(len(point)):
            out[column] = point[column]
        return 0.0, 0

    def score(self, tile: Tile) -> list[Value]:
        totals = tile.run(tile.zeros(F32), lambda total, x, q: self.norm.accumulate(total, x - q))
        return [total.view(I32) for total in totals]

    def gate(self, length: float, slack: float, offset: int) -> int:
        return float_bits(most(self.norm, length, slack) * self.excess)

    def length_of(self, score: int, offset: int) -> float:
        return root(self.norm, bits_float(score))


class FloatsWithGaps(Floats):
    """Floats with NaNs. A score is the mean square over the columns that both rows have."""

    HEIGHT = 1

    def score(self, tile: Tile) -> list[Value]:
        totals = [total.view(F32) for total in super().score(tile)]
        shared = tile.run(
            tile.zeros(I32), lambda n, x, q: n + (x - q).is_number().to(I32, signed=False)
        )
        return [
            (total / n.to(F32)).where(n > 0, math.inf).view(I32)
            for total, n in zip(totals, shared, strict=True)
        ]


class Products(Floats):
    """Plain float32 dot products, with which the projection multiplies matrices."""

    WIDTH = 2 * LANES
    HEIGHT = _QUERIES

    def score(self, tile: Tile) -> list[Value]:
        return tile.run(tile.zeros(F32), lambda total, x, q: x.times_plus(q, total))


def _multiply_words(x: Value, q: Value) -> Value:
    """Multiply int16 lanes and add each neighbouring pair into an int32."""
    if HAS_AVX2:
        return x86("multiply_words", I32, x, q)
    products = x.to(I32) * q.to(I32)
    return products.pick(range(0, x.lanes, 2)) + products.pick(range(1, x.lanes, 2))


class Words(Code):
    """int16 coordinates, two to a lane, for the Euclidean norm.

    Queries are stored negated, and a score is ``|x|**2 // 2 - x.q``, which is at most
    ``(|x - q|**2 - |q|**2) / 2``; ``offset`` is ``|q|**2 // 2``. Codes lie within BALL plus half
    a unit for each column, under 2**15 in length, so every sum is within 1.5 * 2**30.
    """

    WIDTH = 2 * LANES
    HEIGHT = _QUERIES
    NUMBER, WORD = "i2", "i4"

    def quantise(self, point: Array, out: Array, is_query: bool) -> tuple[float, int]:
        pull_into_ball(self.norm, point, None, WORD_BALL)
        write_rounded(out, point, -1.0 if is_query else 1.0, 0.0)
        return residual(self.norm, point), int(rounded_total(self.norm, point)) // 2

    def score(self, tile: Tile) -> list[Value]:
        totals = [tile.half_squares.load(tile.width)] * len(tile.queries)
        return tile.run(
            totals, lambda total, x, q: total + _multiply_words(x.view(I16), q.view(I16))
        )

    def gate(self, length: float, slack: float, offset: int) -> int:
        return int(min((length + slack) * (length + slack) / 2 - offset + 1, OPEN))

    def length_of(self, score: int, offset: int) -> float:
        return math.sqrt(2.0 * (score + offset + 1))


WORD_BALL = 32000.0
#: Rounding adds up to half the root of the column count to a length: 512 at this many.
MOST_CODED_COLUMNS = 2**20

#: Two products of a lifted row byte (0..180) and a query byte stay inside int16: 32,400.
BYTE_BOX = 90
#: A span's 64 columns go to two int16 totals, 32 columns each, before they are widened.
SPAN_WORDS = 16
#: With rounding, 32 columns have length at most 178 + sqrt(32) / 2 < 181, and 181**2 < 2**15.
BYTE_BALL = 178.0
#: Which of a span's columns each total receives.
_HALVES = np.tile([[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 1.0]], SPAN_WORDS)


class Bytes(Words):
    """int8 coordinates, four to a lane: twice the arithmetic of Words, on x86.

    The instruction wants one side unsigned, so rows are lifted by BYTE_BOX. The int16 totals may
    wrap, but each starts from minus what the lift will add (stored after the query's words), so
    it ends as the plain dot product of 32 columns, which fits by Cauchy-Schwarz.
    """

    NUMBER = "i1"

    def quantise(self, point: Array, out: Array, is_query: bool) -> tuple[float, int]:
        clip(point, point, float(BYTE_BOX))
        lifts = (len(point) + 3) & -4
        for span in range((len(point) + 63) // 64):
            columns = point[64 * span : 64 * span + 64]
            for half in range(2):
                pull_into_ball(self.norm, columns, _HALVES[half], BYTE_BALL)
                if is_query:
                    start = BYTE_BOX * int(rounded_sum(self.norm, columns, _HALVES[half]))
                    at = lifts + 4 * span + 2 * half
                    out[at], out[at + 1] = start, start >> 8
        write_rounded(out, point, -1.0 if is_query else 1.0, 0.0 if is_query else float(BYTE_BOX))
        return residual(self.norm, point), int(rounded_total(self.norm, point)) // 2

    def score(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + x86("multiply_bytes", I16, x.view(I8), q.view(I8))

        def add_span(span: Value, totals: list[Value]) -> list[Value]:
            first = span * SPAN_WORDS
            lifts = tile.query_words(tile.depth + span)
            count = (tile.depth - first).at_most(SPAN_WORDS)
            parts = tile.run([lift.view(I16) for lift in lifts], step, first, count)
            widened = [_multiply_words(part, part.like(1)) for part in parts]
            return [total + part for total, part in zip(totals, widened, strict=True)]

        totals = [tile.half_squares.load(tile.width)] * len(tile.queries)
        return repeat((tile.depth + (SPAN_WORDS - 1)) >> 4, totals, add_span)


GAP_BOX = 127


class ByteGaps(Code):
    """uint8 coordinates, eight to a lane, for the Manhattan norm on x86."""

    WIDTH = LANES
    HEIGHT = _QUERIES
    NUMBER, WORD = "i1", "i8"

    def quantise(self, point: Array, out: Array, is_query: bool) -> tuple[float, int]:
        clip(point, point, float(GAP_BOX))
        write_rounded(out, point, 1.0, float(GAP_BOX))
        return residual(self.norm, point), 0

    def score(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + x86("sum_byte_gaps", I64, x.view(I8), q.view(I8))

        return [total.to(I32) for total in tile.run(tile.zeros(I64), step)]

    def gate(self, length: float, slack: float, offset: int) -> int:
        return int(min(length + slack, OPEN))

    def length_of(self, score: int, offset: int) -> float:
        return float(score)
