"""Canberra and Bray-Curtis: metrics that divide, and so are no norm of a difference.

Their distances add the columns one by one, as SciPy does. A score is the same formula on float32
points that are neither centred nor scaled. With e = POINT_ERROR, ``|x - q|``, ``|x + q|`` and
``|x| + |q|`` are each off by at most ``e * (|x| + |q|)``. So

- a Canberra term, which is at most 1, is overstated by under 4e;
- a Bray-Curtis distance below 1 is overstated by under 8e, since ``|x| + |q|`` is the larger of
  ``|x - q|`` and ``|x + q|``. From 1 up the denominator may cancel, and there is no bound.

Moving a row's coordinate towards the query's lowers a Canberra term, and a Bray-Curtis distance
below 1. So rows may be clipped, and a tree's boxes bound both.
"""

import math
from collections.abc import Callable
from typing import Any

from nearkin._kernels.compile import compiled
from nearkin._kernels.ir.values import F32, I32, Value, repeat
from nearkin._kernels.metrics import Minkowski, Row
from nearkin._kernels.norms import POINT_ERROR
from nearkin._kernels.quantizers.base import Float32, Tile
from nearkin._types import Array

CANBERRA_TERM_ERROR, BRAY_CURTIS_ERROR = 4 * POINT_ERROR, 8 * POINT_ERROR
#: Added to a score's denominators, so that neither 0 / 0 nor underflow can overstate it.
_TINY = 2.0**-100


def _sum_in_order(term: Callable[[Value, Value], Value], rows: list[Any], q: Any) -> Value:
    def add(column: Value, total: list[Value]) -> list[Value]:
        x = Value.of([row.values.numbers(column) for row in rows])
        return [total[0] + term(x, x.like(q.values.numbers(column)))]

    zeros = Value.of([q.values.numbers(0).like(0)] * len(rows))
    return repeat(q.values.shape[0], [zeros], add)[0]


class CanberraFloats(Float32):
    def emit_scores(self, tile: Tile) -> list[Value]:
        def step(total: Value, x: Value, q: Value) -> Value:
            return total + abs(x - q) / (abs(x) + _TINY + abs(q))

        return [total.view(I32) for total in tile.run(tile.zeros(F32), step)]


class Canberra(Minkowski):
    def emit_total(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        def term(x: Value, q: Value) -> Value:
            return abs(x - q) / (abs(x) + abs(q)).at_least(math.ulp(0))

        return _sum_in_order(term, rows, q)

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        return total


class BrayCurtisFloats(Float32):
    @classmethod
    def of(cls, norm: Any, columns: int) -> Any:
        return super().of(norm, 2 * columns)  # two sums round

    def emit_scores(self, tile: Tile) -> list[Value]:
        above = tile.run(tile.zeros(F32), lambda total, x, q: total + abs(x - q))
        below = tile.run(tile.zeros(F32), lambda total, x, q: total + abs(x + q))
        return [(a / (b + _TINY)).view(I32) for a, b in zip(above, below, strict=True)]


class BrayCurtis(Canberra):
    """Infinite between two zero rows, where it is undefined."""

    def emit_total(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        above = _sum_in_order(lambda x, q: abs(x - q), rows, q)
        return (above / _sum_in_order(lambda x, q: abs(x + q), rows, q)).at_most(math.inf)

    @compiled
    def norm_distance(self, distance: float) -> float:
        return distance if distance < 1 else math.inf
