"""Integer quantizers, which fit more arithmetic into each instruction than float32 does.

A point is first moved to the nearest point of a box, and each span of its columns to the nearest
point of a ball, so that no sum overflows. That never moves two points apart. Rounding then moves
each by its residual, which is computed. So, by the triangle inequality,

    |code(x) - code(q)| <= |x - q| + residual(x) + residual(q),

and ``threshold`` is the largest score of two codes that far apart.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types

from nearkin._kernels.compile import compiled, inlined, kernel
from nearkin._kernels.ir.cpu import HAS_AVX2, HAS_DOT, HAS_VNNI, LANES, add_byte_products, x86
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import F32, F64, I8, I16, I32, I64, ArrayValue, Value, loop, repeat
from nearkin._kernels.quantizers.base import MAX_SCORE, QUERIES, Quantizer, Tile
from nearkin._kernels.quantizers.points import STRIP
from nearkin._types import Array


class IntegerQuantizer(Quantizer):
    """A word packs PER_WORD coordinates. Each is clipped to within BOX of zero, plus BIAS."""

    BOX, BIAS = math.inf, 0
    #: Each span of SPAN words is shortened, if need be, to a Euclidean length of BALL.
    BALL, SPAN = math.inf, 2**20
    #: Past this many columns a sum could overflow.
    MOST_COLUMNS = 2**20

    def most_half_square(self, columns: int) -> float:
        """Return half the squared length that a code may have, with no score overflowing."""
        n_spans = -(-columns // (self.SPAN * self.PER_WORD))
        return min(self.BALL**2 * n_spans, self.BOX**2 * columns) / 2

    def row_starts(self, half_squares: Array) -> Array:
        """Return where each row's score starts, from half its code's squared length."""
        return half_squares


@emits_ir(types.void)
def _quantize(
    quantizer: Any, points: ArrayValue, lane: Value, words: Any, totals: Any, halves: Any
) -> None:
    """Quantize the STRIP rows of a panel that start at ``lane``."""
    width, word_type = points.shape[1], words.data.raw.type.pointee
    bits = word_type.width // quantizer.PER_WORD

    def given(column: Value) -> Value:
        return (points.data + (column * width + lane)).load(STRIP)

    def boxed(column: Value) -> Value:
        x = given(column)
        return x.clipped(quantizer.BOX) if math.inf > quantizer.BOX else x

    def pull(first: Value, count: Value) -> Value:
        """Return the factor that pulls a span into the ball."""

        def add(i: Value, total: list[Value]) -> list[Value]:
            xs = [
                boxed((first + i) * quantizer.PER_WORD + j).to(F64)
                for j in range(quantizer.PER_WORD)
            ]
            return [total[0] + sum((x * x for x in xs[1:]), xs[0] * xs[0])]

        (square,) = repeat(count, [zeros.to(F64)], add)
        return (square.like(quantizer.BALL) / square.root()).at_most(1).to(F32)

    def round_span(span: Value, sums: list[Value]) -> list[Value]:
        first = span * quantizer.SPAN
        count = (words.shape[0] - first).at_most(quantizer.SPAN)
        factor = pull(first, count) if math.inf > quantizer.BALL else 1.0

        def round_word(i: Value, sums: list[Value]) -> list[Value]:
            word, (residual, clipped), square = zeros.to(word_type), [zeros.to(F32)] * 2, zeros
            for j in range(quantizer.PER_WORD):
                column = (first + i) * quantizer.PER_WORD + j
                x = boxed(column) * factor
                clipped = quantizer.norm.emit_score_step(clipped, given(column) - x)
                whole = x.rounded().to(I32)
                residual = quantizer.norm.emit_score_step(residual, x - x.rounded())
                square += whole * whole
                word |= ((whole + quantizer.BIAS) & 2**bits - 1).to(word_type) << bits * j
            (words.data + ((first + i) * width + lane)).store(word)
            return [sums[0] + residual, sums[1] + clipped, sums[2] + square]

        return repeat(count, sums, round_word)

    zeros = Value(lane.builder, I32(0)).splat(STRIP)
    n_spans = (words.shape[0] + (quantizer.SPAN - 1)) // quantizer.SPAN
    residual, clipped, square = repeat(n_spans, [zeros.to(F32), zeros.to(F32), zeros], round_span)
    (totals.data + lane).store(residual)
    (totals.data + (width + lane)).store(clipped)
    (halves.data + lane).store(square >> 1)


@kernel
def quantize(
    quantizer: Any, points: Array, words: Array, totals: Array, half_squares: Array
) -> None:
    """Write panels of codes, and half each code's squared length.

    ``totals`` is [panel, 2, row]: the float32 totals of what rounding and clipping moved each by.
    """
    for panel in range(len(points)):
        for lane in range(0, points.shape[2], STRIP):
            _quantize(
                quantizer, points[panel], lane, words[panel], totals[panel], half_squares[panel]
            )


@inlined
def _half_square(length: float, offset: int) -> int:
    return int(min(length * length / 2 - offset + 1, MAX_SCORE))


class Int16(IntegerQuantizer):
    """int16 coordinates, for the Euclidean norm: two to a lane on x86.

    Queries are stored negated, and a score is ``|x|**2 // 2 - x.q``, which is at most
    ``(|x - q|**2 - |q|**2) / 2``; ``offset`` is ``|q|**2 // 2``. Codes lie within BALL plus half
    a unit for each column, under 2**15 in length, so every sum is within 1.5 * 2**30.
    """

    WORD, PER_WORD = ("i4", 2) if HAS_AVX2 else ("i2", 1)
    BALL = 32000.0

    def as_queries(self, words: Array) -> Array:
        return (-words.view(np.int16)).view(self.WORD)

    def emit_scores(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            if HAS_AVX2:
                return total + x86("multiply_words", I32, x.view(I16), q.view(I16))
            return total + x.to(I32) * q.to(I32)

        return tile.run(tile.row_starts(), step)

    @compiled
    def threshold(self, length: float, slack: float, offset: int) -> int:
        return _half_square(length + slack, offset)

    @compiled
    def length_of(self, score: int, offset: int) -> float:
        return math.sqrt(2.0 * (score + offset + 1))


class Int8Dot(Int16):
    """int8 coordinates, four to a lane, where one instruction multiplies and adds them.

    On x86 it wants one side unsigned, so rows get a BIAS. A total may wrap, but it starts from
    minus what the bias will add (stored after the query's words), and so ends as that of Int16.
    """

    WORD, PER_WORD = "i4", 4
    BOX, BIAS, BALL = 127, 128 * HAS_VNNI, math.inf
    MOST_COLUMNS = 2**16

    def as_queries(self, words: Array) -> Array:
        """Negate, and append for each span minus what the rows' bias adds to its total."""
        negated = (np.uint8(self.BIAS) - words.view(np.uint8)).view(np.int8)
        starts = np.arange(0, negated.shape[1], self.SPAN * self.PER_WORD)
        corrections = np.add.reduceat(negated, starts, axis=1, dtype=np.int64) * -self.BIAS
        return np.concatenate([negated.view(self.WORD), corrections.astype(self.WORD)], axis=1)

    def emit_scores(self, tile: Tile) -> list[Value]:
        corrections = tile.query_words(tile.depth)
        starts = [
            start + correction
            for start, correction in zip(tile.row_starts(), corrections, strict=True)
        ]
        return tile.run(starts, add_byte_products)


#: Taken off the scores of Int8Pairs, to centre their range on zero.
_SCORE_OFFSET = 16285


class Int8Pairs(Int8Dot):
    """int8 coordinates, two to a lane, with int16 scores: twice the arithmetic of Int16 on AVX2.

    Two products of a biased row byte (0..180) and a query byte stay inside int16. A span's 32
    columns have length at most 178 + sqrt(32) / 2 < 181, so by Cauchy-Schwarz their dot product
    does too. Each span's is divided by ``2**shift``, which is at least the number of spans, and
    rounded down. That never raises a score, and leaves it between -16,480 and 49,049.
    """

    WIDTH, HEIGHT = 32, QUERIES * LANES // 8
    WORD, PER_WORD, SCORE = "i2", 2, "i2"
    BOX = BIAS = 90
    BALL, SPAN = 178.0, 16
    MOST_COLUMNS = 2**12

    @classmethod
    def of(cls, norm: Any, columns: int) -> "Quantizer":
        return cls(norm, shift=((columns - 1) // (cls.SPAN * cls.PER_WORD)).bit_length())

    def row_starts(self, half_squares: Array) -> Array:
        return (half_squares >> self.shift) - _SCORE_OFFSET

    def as_queries(self, words: Array) -> Array:
        """Store each word twice, since filling a register from 32 bits costs only a load."""
        return super().as_queries(words).repeat(2, axis=1).view(np.int32)

    def emit_scores(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + x86("multiply_bytes", I16, x.view(I8), q.view(I8))

        def add_span(span: Value, totals: Callable[[], list[Value]]) -> list[Value]:
            first, corrections = span * self.SPAN, tile.query_words(tile.depth + span)
            parts = tile.run(corrections, step, first, (tile.depth - first).at_most(self.SPAN))
            return [(part >> self.shift) + more for part, more in zip(parts, totals(), strict=True)]

        def add_later_span(i: Value, totals: list[Value]) -> list[Value]:
            tile.store(totals)  # the parts need every register
            return add_span(i + 1, tile.stored)

        totals = add_span(tile.depth.like(0), tile.row_starts)
        return loop((tile.depth - 1) // self.SPAN, totals, add_later_span)

    @compiled
    def threshold(self, length: float, slack: float, offset: int) -> int:
        return min((_half_square(length + slack, offset) >> self.shift) - _SCORE_OFFSET, 2**15 - 1)

    @compiled
    def length_of(self, score: int, offset: int) -> float:
        unit = 1 << self.shift  # each span lost half of it, on average
        return math.sqrt(2.0 * max((score + _SCORE_OFFSET + unit / 2) * unit + offset + 1, 0.0))


#: The quickest quantizer for the Euclidean norm on this CPU, if any beats Int16.
Int8: type[Int8Dot] | None = Int8Dot if HAS_DOT else Int8Pairs if HAS_AVX2 else None


class ManhattanBytes(IntegerQuantizer):
    """uint8 coordinates, eight to a lane, for the Manhattan norm on x86.

    A column in which the query lies outside the box adds the same excess for every row inside it.
    ``offset`` is that excess, less the most by which any row was clipped.
    """

    WIDTH, HEIGHT = LANES, QUERIES
    WORD, PER_WORD = "i8", 8
    BOX = BIAS = 127

    def emit_scores(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + x86("sum_byte_differences", I64, x.view(I8), q.view(I8))

        return [total.to(I32) for total in tile.run(tile.zeros(I64), step)]

    @compiled
    def threshold(self, length: float, slack: float, offset: int) -> int:
        return int(min(length + slack - offset, MAX_SCORE))

    @compiled
    def length_of(self, score: int, offset: int) -> float:
        return float(score + offset)
