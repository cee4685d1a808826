"""The one float64 definition of each metric.

A distance takes two steps. ``rough`` emits the pass over the columns, for several rows at once,
and ``between`` finishes it into the distance that users see. ``reach`` turns that into the
length, in the norm that the filters use (see ``_search.spaces``), that no such row exceeds.
"""

import math
from typing import Any, NamedTuple

from nearkin._kernels.compile import by_class, inlined, kernel
from nearkin._kernels.intrinsics import add_up, number, over_columns
from nearkin._kernels.norms import Norm, root
from nearkin._kernels.vectors import Value
from nearkin._types import Array, FloatArray

#: Below this a sum of powers may have lost terms to underflow, even with weights of 1e100.
_SAFE_TOTAL = 1e-180
#: Below this, 1 - cosine has lost more than four bits to cancellation.
_NEARLY_PARALLEL = 1 / 16
#: Below this, the first term left out of either series is under 4e-18 of the result.
_SMALL_ANGLE = 0.01


class Row(NamedTuple):
    """One row. Cosine and correlation compare ``(values - shift) / length``."""

    values: Array
    shift: float
    length: float


@by_class
def between(metric: Any, rough: float, x: Row, q: Row) -> float:
    """Return the distance from a training row to a query."""
    raise NotImplementedError


@by_class
def reach(metric: Any, distance: float) -> float:
    """Return how far apart the filters see two rows at this distance, before rounding."""
    raise NotImplementedError


def _term(norm: Norm, x: Value, q: Value, weight: Value | None) -> Value:
    return norm.term(x - q) if weight is None else norm.term(x - q) * weight


@over_columns
def _scaled_total(norm: Norm, x: Value, q: Value, weight: Value | None, unit: Value) -> Value:
    term = norm.term((x - q) / unit)
    return term if weight is None else (term * weight).where(weight > 0, 0)


def _widest(largest: Norm, x: Value, q: Value, weight: Value | None) -> Value:
    return largest.term(x - q) if weight is None else largest.term(x - q).where(weight > 0, 0)


@over_columns
def _shared_columns(_: Norm, x: Value, q: Value) -> Value:
    return x.like(1).where((x - q).is_number(), 0)


def _product(_: Norm, x: Value, x_shift: Value, q: Value, q_shift: Value) -> Value:
    return (x - x_shift) * (q - q_shift)


@over_columns
def _unit_gap(
    norm: Norm, x: Value, x_shift: Value, x_size: Value, q: Value, q_shift: Value, q_size: Value
) -> Value:
    return norm.term((x - x_shift) / x_size - (q - q_shift) / q_size)


@over_columns
def _weighted_gaps(_: Norm, x: Value, q: Value, weight: Value, unit: Value) -> Value:
    return (x - q) / unit * weight


_total, _dot, _widest_gap = over_columns(_term), over_columns(_product), over_columns(_widest)


@inlined
def _total_and_unit(metric: Any, total: float, x: Array, q: Any) -> tuple[float, float]:
    """Sum the terms again, in units of the widest gap, if they overflowed or underflowed."""
    if _SAFE_TOTAL < total < math.inf:
        return total, 1.0
    unit = _widest_gap(metric.largest, x, q, metric.weights)
    if unit == 0:
        return 0.0, 1.0
    return _scaled_total(metric.norm, x, q, metric.weights, unit), unit


class Minkowski(NamedTuple):
    """Euclidean, Manhattan, Chebyshev or any p, by its norm; with column weights or None."""

    norm: Norm
    largest: Norm
    weights: Any

    def rough(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        return add_up(_term, self.norm, [[x.values, q.values, self.weights] for x in rows], later)

    def between(self, rough: float, x: Row, q: Row) -> float:
        total, unit = _total_and_unit(self, rough, x.values, q.values)
        return unit * root(self.norm, total)

    def reach(self, distance: float) -> float:
        return distance


class SquaredEuclidean(Minkowski):
    def between(self, rough: float, x: Row, q: Row) -> float:
        return rough

    def reach(self, distance: float) -> float:
        return math.sqrt(distance + _SAFE_TOTAL)


class Hamming(Minkowski):
    def between(self, rough: float, x: Row, q: Row) -> float:
        return rough / self.norm.columns

    def reach(self, distance: float) -> float:
        return distance * self.norm.columns


class NanEuclidean(Minkowski):
    """Infinite between rows that share no column."""

    def between(self, rough: float, x: Row, q: Row) -> float:
        shared = _shared_columns(self.norm, x.values, q.values)
        if shared == 0:
            return math.inf
        total, unit = _total_and_unit(self, rough, x.values, q.values)
        return unit * math.sqrt(total * self.norm.columns / shared)

    def reach(self, distance: float) -> float:
        return distance / math.sqrt(self.norm.columns)


class Cosine(Minkowski):
    """Cosine, or correlation if rows are shifted. A row with no direction is at 1 from all."""

    def rough(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        operands = [[x.values, x.shift, q.values, q.shift] for x in rows]
        return add_up(_product, self.norm, operands, later)

    def between(self, rough: float, x: Row, q: Row) -> float:
        if x.length == 0 or q.length == 0:
            return 1.0
        gap = 1 - rough / (x.length * q.length)
        if gap > _NEARLY_PARALLEL:
            return min(gap, 2.0)
        return _unit_gap(self.norm, x.values, x.shift, x.length, q.values, q.shift, q.length) / 2

    def reach(self, distance: float) -> float:
        return math.sqrt(2 * distance)


def _odd_series(x: Value, third: float, fifth: float, seventh: float) -> Value:
    square = x * x
    return x + x * square * (square * (square * seventh + fifth) + third)


class Haversine(Minkowski):
    """A row's ``length`` is the cosine of its latitude."""

    def rough(self, rows: list[Any], q: Any, later: list[Array]) -> Value:
        """Return the distance by series, as accurate as the library for small angles; else -1."""
        halves = [
            (Value.of([x.values.numbers(i) for x in rows]) - q.values.numbers(i)) * 0.5
            for i in (0, 1)
        ]
        north, east = (_odd_series(half, -1 / 6, 1 / 120, -1 / 5040) for half in halves)
        square = north * north + Value.of([x.length for x in rows]) * q.length * east * east
        widest = abs(halves[0]).at_least(abs(halves[1])).at_least(square.root())
        is_small = (widest <= _SMALL_ANGLE) & (square > _SAFE_TOTAL)
        return (_odd_series(square.root(), 1 / 6, 3 / 40, 15 / 336) * 2).where(is_small, -1)

    def between(self, rough: float, x: Row, q: Row) -> float:
        if rough >= 0:
            return rough
        north = math.sin((number(x.values, 0) - q.values[0]) / 2)
        east = math.sin((number(x.values, 1) - q.values[1]) / 2)
        shrink = x.length * q.length
        square = north * north + shrink * east * east
        if square < _SAFE_TOTAL and shrink > 0:
            return 2 * math.hypot(north, math.sqrt(shrink) * east)
        return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))

    def reach(self, distance: float) -> float:
        """Bound the chord, 2 sin(d / 2), by its Taylor series up to a positive term."""
        square = min(distance * distance, 10.0)
        return distance * (1 - square * (1 / 24 - square * (1 / 1920)))


class Mahalanobis(Minkowski):
    """Its ``weights`` are the inverse covariance matrix."""

    def rough(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        return add_up(_widest, self.largest, [[x.values, q.values, None] for x in rows], later)

    def between(self, rough: float, x: Row, q: Row) -> float:
        unit = rough if rough > 1e50 or 0 < rough < 1e-50 else 1.0
        total = 0.0
        for column in range(len(q.values)):
            gap = (number(x.values, column) - q.values[column]) / unit
            total += gap * _weighted_gaps(self.norm, x.values, q.values, self.weights[column], unit)
        return unit * math.sqrt(max(total, 0.0))


@inlined
def direction(metric: Cosine, values: Array, centred: bool) -> tuple[float, float]:
    """Return a row's shift and length. A constant row's mean is exactly that constant."""
    shift = 0.0
    if centred:
        first = number(values, 0)
        shift = first + _dot(metric.norm, values, first, 1.0, 0.0) / len(values)
    total = _total(metric.norm, values, shift, None)
    total, unit = _total_and_unit(metric, total, values, shift)
    return shift, unit * math.sqrt(total)


@kernel
def find_directions(metric: Cosine, values: Array, centred: bool, out: FloatArray) -> None:
    for row in range(len(values)):
        out[row, 0], out[row, 1] = direction(metric, values[row], centred)


@kernel
def find_rings(places: Array, out: FloatArray) -> None:
    for row in range(len(places)):
        out[row, 0], out[row, 1] = 0.0, math.cos(number(places[row], 0))
