"""Metrics between sets: rows in which a column is only set or not.

Each is a formula of three counts: the columns set in both rows, only in the training row, and only
in the query. Dense rows are packed 32 columns to a word, and counted with a vector popcount. A
score is the formula itself in float32. Its counts and their differences are exact, so it is off by
only a few roundings.
"""

import math
from typing import Any

import numpy as np
from numba import types

from nearkin._kernels.compile import compiled
from nearkin._kernels.ir.cpu import HAS_WORD_POPCOUNT
from nearkin._kernels.ir.intrinsics import emits_ir, over_words
from nearkin._kernels.ir.values import F32, I8, I32, ArrayValue, Value, repeat
from nearkin._kernels.metrics import Cosine, Row
from nearkin._kernels.norms import Norm
from nearkin._kernels.quantizers.base import Float32, Tile
from nearkin._kernels.rows import DenseRows
from nearkin._types import Array

#: Counts up to this are exact in float32.
MOST_COLUMNS = 2**24
#: Words whose bits can be counted byte by byte before a byte overflows.
_WORDS_IN_BYTES = 255 // 8


class SetNorm(Norm):
    """A ratio of two linear functions of the columns that differ and those set in both rows.

    ``coefficients`` are (differ, both, constant) above the line, the same below it, and the least
    denominator. As numbers and not types, they let one compiled kernel serve every such metric.
    """

    def emit_formula(self, both: Value, only_x: Value, only_q: Value) -> Value:
        differ, (a, b, c, d, e, f, least) = only_x + only_q, self.coefficients
        above, below = (
            differ.times_plus(a, both.times_plus(b, c)),
            differ.times_plus(d, both.times_plus(e, f)),
        )
        return above / below.at_least(least)

    def emit_overlap(self, total: Value, x: Value, q: Value) -> Value:
        return total + x * q

    def emit_from_overlap(self, overlap: Value, own_x: Value, own_q: Value) -> Value:
        """Return the distance, given the columns shared and each row's count. 0 / 0 is infinite."""
        distance = self.emit_formula(overlap, own_x - overlap, overlap.like(own_q) - overlap)
        return distance.at_most(math.inf)


class Yule(SetNorm):
    def emit_formula(self, both: Value, only_x: Value, only_q: Value) -> Value:
        neither = both.like(self.columns) - (only_x + only_q + both)
        return only_x * only_q * 2 / (both * neither + only_x * only_q).at_least(1)


def set_norm(name: str, n: float) -> SetNorm | None:
    """Return the formula of one of SciPy's boolean metrics, over ``n`` columns."""
    if name == "yule":
        return Yule(1.0, n)
    coefficients = {
        "hamming": (1, 0, 0, 0, 0, n, 0),
        "jaccard": (1, 0, 0, 1, 1, 0, 1),
        "dice": (1, 0, 0, 1, 2, 0, 0),
        "rogerstanimoto": (2, 0, 0, 1, 0, n, 0),
        "sokalmichener": (2, 0, 0, 1, 0, n, 0),
        "russellrao": (0, -1, n, 0, 0, n, 0),
        "sokalsneath": (2, 0, 0, 2, 1, 0, 0),
    }.get(name)
    return None if coefficients is None else SetNorm(1.0, n, tuple(map(float, coefficients)))


@emits_ir(types.float64)
def _distance(norm: SetNorm, both: Value, own_x: Value, own_q: Value) -> Value:
    return norm.emit_from_overlap(both, own_x, own_q)


class SetMetric(Cosine):
    """Rows hold ones and zeros, so their dot product is the columns shared. A length is a count."""

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        return _distance(self.norm, total, x.length, q.length)

    @compiled
    def norm_distance(self, distance: float) -> float:
        return distance


@emits_ir(types.int64)
def _count_shared(x: ArrayValue, q: ArrayValue) -> Value:
    def count(at: Value, lanes: int) -> Value:
        return ((x.data + at).load(lanes) & (q.data + at).load(lanes)).bit_count()

    return over_words(x.shape[0], count, Value.__add__)


class BitRows(DenseRows):
    """``values`` holds words, and ``directions`` how many bits each row has set."""

    @compiled
    def row_at(self, row: int) -> Row:
        return Row(self.values[np.uint64(row)], 0.0, float(self.directions[np.uint64(row)]))

    @compiled
    def refine(self, which: Array, queries: Any, query: int, metric: Any, out: Array) -> None:
        q = queries.row_at(query)
        for i in range(len(which)):
            x = self.row_at(which[i])
            out[i] = metric.finalize(float(_count_shared(x.values, q.values)), x, q)


class Bits(Float32):
    """A row's start is its count, and a query's count follows its words."""

    WORD, PER_WORD = "i4", 32

    def _emit_shared(self, tile: Tile) -> list[Value]:
        if HAS_WORD_POPCOUNT:
            return tile.run(tile.zeros(I32), lambda total, x, q: total + (x & q).bit_count())

        def step(total: Value, x: Value, q: Value) -> Value:
            return total + (x & q).view(I8).bit_count().view(I32)

        def add_span(span: Value, totals: list[Value]) -> list[Value]:
            first = span * _WORDS_IN_BYTES
            count = (tile.depth - first).at_most(_WORDS_IN_BYTES)
            in_bytes = tile.run(tile.zeros(I32), step, first, count)
            pairs = [(part & 0xFF00FF) + (part >> 8 & 0xFF00FF) for part in in_bytes]
            return [
                sum_ + (two & 0xFFFF) + (two >> 16) for sum_, two in zip(totals, pairs, strict=True)
            ]

        n_spans = (tile.depth + (_WORDS_IN_BYTES - 1)) // _WORDS_IN_BYTES
        return repeat(n_spans, tile.zeros(I32), add_span)

    def emit_scores(self, tile: Tile) -> list[Value]:
        counts = zip(
            self._emit_shared(tile), tile.row_starts(), tile.query_words(tile.depth), strict=True
        )
        return [
            self.norm.emit_from_overlap(*(n.to(F32) for n in each)).view(I32) for each in counts
        ]
