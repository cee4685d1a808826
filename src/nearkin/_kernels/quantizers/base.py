"""What a quantizer is, and those that keep the float32 point as it is.

Codes are stored in *panels* of WIDTH rows, column by column, so that one vector load reads the
same word of many rows. A *tile* is one panel against HEIGHT queries, whose scores all fit in
registers. Every score is an integer, and a lower one means a nearer row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from nearkin._kernels.compile import compiled
from nearkin._kernels.ir.cpu import LANES
from nearkin._kernels.ir.intrinsics import bits_float, float_bits
from nearkin._kernels.ir.values import F32, I32, Pointer, Value, bits_in, repeat
from nearkin._types import Array

#: A threshold that every score passes.
MAX_SCORE = 2**31 - 2
#: Queries scored at once: with two registers each, twelve of AVX2's sixteen hold totals.
QUERIES = 6
NO_STARTS = np.zeros(0, np.int32)


class Panels(NamedTuple):
    """Codes laid out as [panel, word, row in panel], and a first term for each row's score."""

    words: Array
    starts: Array


class Tile(NamedTuple):
    """One panel and the queries to score it against, while a kernel compiles."""

    panel: Pointer
    starts: Pointer
    #: The first query's first word, the queries to score, and the step from a word to the next.
    queries: Pointer
    height: int
    stride: int
    depth: Value
    width: int
    #: Room for the scores.
    out: Pointer

    def query_words(self, at: Value) -> list[Value]:
        """Return a word of each query, repeated to match the panel's."""
        words = [(self.queries + at * self.stride + i).load() for i in range(self.height)]
        kind = self.panel.raw.type.pointee
        lanes = self.width * bits_in(kind) // bits_in(words[0].element)
        return [word.splat(lanes).view(kind) for word in words]

    def row_words(self, at: Value, queries: list[Value]) -> Value:
        """Return a word of each of the panel's rows."""
        return (self.panel + at * self.width).load(self.width)

    def row_starts(self) -> list[Value]:
        return [self.starts.load(self.width)] * self.height

    def stored(self) -> list[Value]:
        """Load the stored scores. The empty assembly keeps LLVM from holding a second copy."""
        self.out.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], True)
        return [(self.out + i * self.width).load(self.width) for i in range(self.height)]

    def store(self, scores: list[Value]) -> None:
        for i, score in enumerate(scores):
            (self.out + i * self.width).store(score)

    def run(
        self,
        totals: list[Value],
        step: Callable[[Value, Value, Value], Value],
        first: Value | int = 0,
        count: Value | None = None,
    ) -> list[Value]:
        """Fold ``step(total, rows, query)`` over the panel's words, for each query."""

        def advance(i: Value, totals: list[Value]) -> list[Value]:
            words = self.query_words(i + first)
            rows = self.row_words(i + first, words)
            return [step(total, rows, word) for total, word in zip(totals, words, strict=True)]

        return repeat(count or self.depth, totals, advance)

    def zeros(self, element: Any) -> list[Value]:
        return [Value(self.depth.builder, element(0)).splat(self.width)] * self.height


class _Fields(NamedTuple):
    norm: Any
    #: For float32, one plus the most by which rounding can raise a total.
    sum_error: float = 1.0
    #: Low bits dropped from a score, where it would not fit its type.
    shift: int = 0


class Quantizer(_Fields):
    """A subclass adds ``emit_scores``, ``threshold`` and ``length_of``, as ``Float32`` does."""

    #: Rows in a panel, and queries in a tile.
    WIDTH, HEIGHT = 2 * LANES, QUERIES
    #: The NumPy types of a score and of a word, which fills one lane with PER_WORD coordinates.
    SCORE, WORD, PER_WORD = "i4", "f4", 1

    @classmethod
    def of(cls, norm: Any, columns: int) -> "Quantizer":
        return cls(norm, (1 + 2.0**-23) ** (columns + 16))

    def as_queries(self, words: Array) -> Array:
        """Return codes, one to a row, in the form that ``emit_scores`` wants of queries."""
        return words


class Float32(Quantizer):
    """The float32 point itself, under any norm. A score is the bits of the float32 total."""

    WIDTH = 32
    HEIGHT = max(1, QUERIES * 2 * LANES // 32)
    #: Whether no point of a box is nearer than the one closest to the query in every column.
    SERVES_TREE = True

    def emit_starts(self, tile: Tile) -> list[Value]:
        return tile.zeros(F32)

    def emit_scores(self, tile: Tile) -> list[Value]:
        """Return a vector of scores for each query of the tile."""
        step = self.norm.emit_score_step
        totals = tile.run(self.emit_starts(tile), lambda total, x, q: step(total, x - q))
        return [total.view(I32) for total in totals]

    @compiled
    def threshold(self, length: float, slack: float, offset: int) -> int:
        """Return the largest score of a point within ``length + slack`` of the query."""
        return float_bits(self.norm.max_total(length, slack) * self.sum_error)

    @compiled
    def length_of(self, score: int, offset: int) -> float:
        """Return about how far away a row with this score is. Only estimates rest on it."""
        return self.norm.root(bits_float(score))


class Float32WithStarts(Float32):
    """Each row's total starts from a number of its own: see ``InnerProduct``."""

    SERVES_TREE = False

    def emit_starts(self, tile: Tile) -> list[Value]:
        return tile.row_starts()


class Float32WithNaN(Float32):
    """For missing values. A score is the mean square over the columns that both rows have."""

    HEIGHT, SERVES_TREE = 1, False

    def emit_scores(self, tile: Tile) -> list[Value]:
        totals = [total.view(F32) for total in super().emit_scores(tile)]
        shared = tile.run(
            tile.zeros(I32), lambda n, x, q: n + (x - q).is_number().to(I32, signed=False)
        )
        return [
            (total / n.to(F32)).where(n > 0, math.inf).view(I32)
            for total, n in zip(totals, shared, strict=True)
        ]


class Products(Quantizer):
    """Plain float32 dot products, with which the projection multiplies matrices."""

    def emit_scores(self, tile: Tile) -> list[Value]:
        return tile.run(tile.zeros(F32), lambda total, x, q: x.times_plus(q, total))
