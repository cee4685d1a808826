"""Integer codes, which fit more arithmetic into each instruction than float32 does.

A point is first moved to the nearest point of a box, and each span of its columns to the nearest
point of a ball, so that no sum overflows. That never moves two points apart. Rounding then moves
each by its residual, which is measured. So, by the triangle inequality,

    |code(x) - code(q)| <= |x - q| + residual(x) + residual(q),

and ``gate`` is the largest score of two codes that far apart.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearkin._kernels.codes import OPEN, QUERIES, Code, Tile
from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.cpu import HAS_AVX2, HAS_DOT, HAS_VNNI, LANES, add_byte_products, x86
from nearkin._kernels.intrinsics import emits
from nearkin._kernels.points import STRIP
from nearkin._kernels.vectors import F32, F64, I8, I16, I32, I64, ArrayValue, Value, loop, repeat
from nearkin._types import Array


class Integers(Code):
    """A word packs PER_WORD coordinates, each within BOX of zero and then raised by LIFT."""

    BOX, LIFT = math.inf, 0
    #: The ball's radius, and the words in a span.
    BALL, SPAN = math.inf, 2**20
    #: Past this many columns a sum could overflow.
    MOST_COLUMNS = 2**20

    def row_starts(self, half_squares: Array) -> Array:
        """Return where each row's score starts, from half its code's squared length."""
        return half_squares


@emits(types.void)
def _quantise(
    code: Any, points: ArrayValue, lane: Value, words: Any, totals: Any, halves: Any
) -> None:
    width, word_type = points.shape[1], words.data.raw.type.pointee
    bits = word_type.width // code.PER_WORD

    def boxed(column: Value) -> Value:
        x = (points.data + (column * width + lane)).load(STRIP)
        return x.clipped(code.BOX) if math.inf > code.BOX else x

    def pull(first: Value, count: Value) -> Value:
        def add(i: Value, total: list[Value]) -> list[Value]:
            xs = [boxed((first + i) * code.PER_WORD + j).to(F64) for j in range(code.PER_WORD)]
            return [total[0] + sum((x * x for x in xs[1:]), xs[0] * xs[0])]

        (square,) = repeat(count, [zeros.to(F64)], add)
        return (square.like(code.BALL) / square.root()).at_most(1).to(F32)

    def round_span(span: Value, sums: list[Value]) -> list[Value]:
        first = span * code.SPAN
        count = (words.shape[0] - first).at_most(code.SPAN)
        factor = pull(first, count) if math.inf > code.BALL else 1.0

        def round_word(i: Value, sums: list[Value]) -> list[Value]:
            word, residual, square = zeros.to(word_type), zeros.to(F32), zeros
            for j in range(code.PER_WORD):
                x = boxed((first + i) * code.PER_WORD + j) * factor
                whole = x.rounded().to(I32)
                residual = code.norm.accumulate(residual, x - x.rounded())
                square += whole * whole
                word |= ((whole + code.LIFT) & 2**bits - 1).to(word_type) << bits * j
            (words.data + ((first + i) * width + lane)).store(word)
            return [sums[0] + residual, sums[1] + square]

        return repeat(count, sums, round_word)

    zeros = Value(lane.builder, I32(0)).splat(STRIP)
    n_spans = (words.shape[0] + (code.SPAN - 1)) // code.SPAN
    residual, square = repeat(n_spans, [zeros.to(F32), zeros], round_span)
    (totals.data + lane).store(residual)
    (halves.data + lane).store(square >> 1)


@kernel
def quantise(code: Any, points: Array, words: Array, totals: Array, half_squares: Array) -> None:
    """Write panels of codes, the float32 total of each residual, and half each squared length."""
    for panel in range(len(points)):
        for lane in range(0, points.shape[2], STRIP):
            _quantise(code, points[panel], lane, words[panel], totals[panel], half_squares[panel])


@inlined
def _half_square(length: float, offset: int) -> int:
    return int(min(length * length / 2 - offset + 1, OPEN))


class Words(Integers):
    """int16 coordinates, for the Euclidean norm: two to a lane on x86.

    Queries are stored negated, and a score is ``|x|**2 // 2 - x.q``, which is at most
    ``(|x - q|**2 - |q|**2) / 2``; ``offset`` is ``|q|**2 // 2``. Codes lie within BALL plus half
    a unit for each column, under 2**15 in length, so every sum is within 1.5 * 2**30.
    """

    WORD, PER_WORD = ("i4", 2) if HAS_AVX2 else ("i2", 1)
    BALL = 32000.0

    def as_queries(self, words: Array) -> Array:
        return (-words.view(np.int16)).view(self.WORD)

    def score(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            if HAS_AVX2:
                return total + x86("multiply_words", I32, x.view(I16), q.view(I16))
            return total + x.to(I32) * q.to(I32)

        return tile.run(tile.row_starts(), step)

    def gate(self, length: float, slack: float, offset: int) -> int:
        return _half_square(length + slack, offset)

    def length_of(self, score: int, offset: int) -> float:
        return math.sqrt(2.0 * (score + offset + 1))


class DotBytes(Words):
    """int8 coordinates, four to a lane, where one instruction multiplies and adds them.

    On x86 it wants one side unsigned, so rows are lifted. A total may wrap, but it starts from
    minus what the lift will add (stored after the query's words), and so ends as that of Words.
    """

    WORD, PER_WORD = "i4", 4
    BOX, LIFT, BALL = 127, 128 * HAS_VNNI, math.inf
    MOST_COLUMNS = 2**16

    def as_queries(self, words: Array) -> Array:
        """Negate, and append for each span minus what the lift adds to its total."""
        negated = (np.uint8(self.LIFT) - words.view(np.uint8)).view(np.int8)
        starts = np.arange(0, negated.shape[1], self.SPAN * self.PER_WORD)
        lifts = np.add.reduceat(negated, starts, axis=1, dtype=np.int64) * -self.LIFT
        return np.concatenate([negated.view(self.WORD), lifts.astype(self.WORD)], axis=1)

    def score(self, tile: Tile) -> list[Value]:
        lifts = tile.query_words(tile.depth)
        starts = [start + lift for start, lift in zip(tile.row_starts(), lifts, strict=True)]
        return tile.run(starts, add_byte_products)


#: Taken off the scores of PairedBytes, to centre their range on zero.
_BIAS = 16285


class PairedBytes(DotBytes):
    """int8 coordinates, two to a lane, with int16 scores: twice the arithmetic of Words on AVX2.

    Two products of a lifted row byte (0..180) and a query byte stay inside int16. A span's 32
    columns have length at most 178 + sqrt(32) / 2 < 181, so by Cauchy-Schwarz their dot product
    does too. Each span's is divided by ``2**shift``, which is at least the number of spans, and
    rounded down. That never raises a score, and leaves it between -16,480 and 49,049.
    """

    WIDTH, HEIGHT = 32, QUERIES * LANES // 8
    WORD, PER_WORD, SCORE = "i2", 2, "i2"
    BOX = LIFT = 90
    BALL, SPAN = 178.0, 16
    MOST_COLUMNS = 2**12

    @classmethod
    def of(cls, norm: Any, columns: int) -> "Code":
        return cls(norm, shift=((columns - 1) // (cls.SPAN * cls.PER_WORD)).bit_length())

    def row_starts(self, half_squares: Array) -> Array:
        return (half_squares >> self.shift) - _BIAS

    def as_queries(self, words: Array) -> Array:
        """Store each word twice, since filling a register from 32 bits costs only a load."""
        return super().as_queries(words).repeat(2, axis=1).view(np.int32)

    def score(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + x86("multiply_bytes", I16, x.view(I8), q.view(I8))

        def add_span(span: Value, totals: Callable[[], list[Value]]) -> list[Value]:
            first, lifts = span * self.SPAN, tile.query_words(tile.depth + span)
            parts = tile.run(lifts, step, first, (tile.depth - first).at_most(self.SPAN))
            return [(part >> self.shift) + more for part, more in zip(parts, totals(), strict=True)]

        def add_later_span(i: Value, totals: list[Value]) -> list[Value]:
            tile.store(totals)  # the parts need every register
            return add_span(i + 1, tile.stored)

        totals = add_span(tile.depth.like(0), tile.row_starts)
        return loop((tile.depth - 1) // self.SPAN, totals, add_later_span)

    def gate(self, length: float, slack: float, offset: int) -> int:
        return min((_half_square(length + slack, offset) >> self.shift) - _BIAS, 2**15 - 1)

    def length_of(self, score: int, offset: int) -> float:
        unit = 1 << self.shift  # each span lost half of it, on average
        return math.sqrt(2.0 * max((score + _BIAS + unit / 2) * unit + offset + 1, 0.0))


#: The quickest code for the Euclidean norm on this CPU, if any beats Words.
Bytes: type[DotBytes] | None = DotBytes if HAS_DOT else PairedBytes if HAS_AVX2 else None


class ByteGaps(Integers):
    """uint8 coordinates, eight to a lane, for the Manhattan norm on x86."""

    WIDTH, HEIGHT = LANES, QUERIES
    WORD, PER_WORD = "i8", 8
    BOX = LIFT = 127

    def score(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + x86("sum_byte_gaps", I64, x.view(I8), q.view(I8))

        return [total.to(I32) for total in tile.run(tile.zeros(I64), step)]

    def gate(self, length: float, slack: float, offset: int) -> int:
        return int(min(length + slack, OPEN))

    def length_of(self, score: int, offset: int) -> float:
        return float(score)
