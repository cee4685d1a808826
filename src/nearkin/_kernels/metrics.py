"""The one float64 definition of each metric.

A metric is a subclass of ``Minkowski``, whose methods say what it must provide.
``_search.metrics.table`` gives it a name, and the norm by which the indexes score it.
"""

import math
from typing import Any, NamedTuple

from nearkin._kernels.compile import compiled, inlined, kernel
from nearkin._kernels.ir.intrinsics import number, over_columns, sum_columns
from nearkin._kernels.ir.values import Value
from nearkin._kernels.norms import Norm
from nearkin._types import Array, FloatArray

#: Below this a sum of powers may have lost terms to underflow, even with weights of 1e100.
SAFE_TOTAL = 1e-180
#: Below this, 1 - cosine has lost more than four bits to cancellation.
NEARLY_PARALLEL = 1 / 16
#: Below this, the first term left out of either series is under 4e-18 of the result.
_SMALL_ANGLE = 0.01


class Row(NamedTuple):
    """One row. Cosine and correlation compare ``(values - shift) / length``."""

    values: Array
    shift: float
    length: float


def _term(norm: Norm, x: Value, q: Value, weight: Value | None) -> Value:
    return norm.emit_term(x - q) if weight is None else norm.emit_term(x - q) * weight


@over_columns
def _scaled_total(norm: Norm, x: Value, q: Value, weight: Value | None, unit: Value) -> Value:
    term = norm.emit_term((x - q) / unit)
    return term if weight is None else (term * weight).where(weight > 0, 0)


def _widest(largest: Norm, x: Value, q: Value, weight: Value | None) -> Value:
    size = largest.emit_term(x - q)
    return size if weight is None else size.where(weight > 0, 0)


@over_columns
def _shared_columns(_: Norm, x: Value, q: Value) -> Value:
    return x.like(1).where((x - q).is_number(), 0)


def _product(_: Norm, x: Value, x_shift: Value, q: Value, q_shift: Value) -> Value:
    return (x - x_shift) * (q - q_shift)


@over_columns
def _unit_distance(
    norm: Norm, x: Value, x_shift: Value, x_size: Value, q: Value, q_shift: Value, q_size: Value
) -> Value:
    return norm.emit_term((x - x_shift) / x_size - (q - q_shift) / q_size)


@over_columns
def _weighted_differences(_: Norm, x: Value, q: Value, weight: Value, scale: Value) -> Value:
    return (x - q) * scale * weight


_sum_of_terms, _dot = over_columns(_term), over_columns(_product)
_widest_difference = over_columns(_widest)


@inlined
def _total_and_unit(metric: Any, total: float, x: Array, q: Any) -> tuple[float, float]:
    """Sum the terms again, in units of the widest difference, if they overflowed or underflowed."""
    if SAFE_TOTAL < total < math.inf or (metric.norm.p == 1 and metric.weights is None):
        return total, 1.0
    unit = _widest_difference(metric.largest, x, q, metric.weights)
    if unit == 0:
        return 0.0, 1.0
    return _scaled_total(metric.norm, x, q, metric.weights, unit), unit


class Minkowski(NamedTuple):
    """Euclidean, Manhattan, Chebyshev or any p, by its norm; with column weights or None."""

    norm: Norm
    #: The norm that finds the largest difference.
    largest: Norm
    weights: Any

    def emit_total(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        """Emit the pass over the columns, with one lane of the result for each of the rows."""
        return sum_columns(
            _term, self.norm, [[x.values, q.values, self.weights] for x in rows], later
        )

    def emit_term(self, x: Value, q: Value) -> Value:
        """For sparse rows only: emit what one column adds to the total."""
        return self.norm.emit_term(x - q)

    @compiled
    def is_final(self, total: float, x_length: float, q_length: float) -> bool:
        """For sparse rows only: say whether ``finalize`` will do without the rows' values."""
        return SAFE_TOTAL < total < math.inf

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        """Turn the total of one training row and a query into the distance that users see."""
        total, unit = _total_and_unit(self, total, x.values, q.values)
        return unit * self.norm.root(total)

    @compiled
    def norm_distance(self, distance: float) -> float:
        """Return the most that two rows at this distance are apart in the norm that scores them."""
        return distance


class SquaredEuclidean(Minkowski):
    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        return total

    @compiled
    def norm_distance(self, distance: float) -> float:
        return math.sqrt(distance + SAFE_TOTAL)


class Hamming(Minkowski):
    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        return total / self.norm.columns

    @compiled
    def norm_distance(self, distance: float) -> float:
        return distance * self.norm.columns


class NanEuclidean(Minkowski):
    """Infinite between rows that share no column."""

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        shared = _shared_columns(self.norm, x.values, q.values)
        if shared == 0:
            return math.inf
        total, unit = _total_and_unit(self, total, x.values, q.values)
        return unit * math.sqrt(total * self.norm.columns / shared)

    @compiled
    def norm_distance(self, distance: float) -> float:
        return distance / math.sqrt(self.norm.columns)


class Cosine(Minkowski):
    """Cosine, or correlation if rows are shifted. A row with no direction is at 1 from all."""

    def emit_total(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        operands = [[x.values, x.shift, q.values, q.shift] for x in rows]
        return sum_columns(_product, self.norm, operands, later)

    def emit_term(self, x: Value, q: Value) -> Value:
        return x * q

    @compiled
    def is_final(self, total: float, x_length: float, q_length: float) -> bool:
        return 1 - total / (x_length * q_length) > NEARLY_PARALLEL

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        if x.length == 0 or q.length == 0:
            return 1.0
        distance = 1 - total / (x.length * q.length)
        if distance > NEARLY_PARALLEL:
            return min(distance, 2.0)
        square = _unit_distance(self.norm, x.values, x.shift, x.length, q.values, q.shift, q.length)
        return square / 2

    @compiled
    def norm_distance(self, distance: float) -> float:
        return math.sqrt(2 * distance)


class InnerProduct(Cosine):
    """Minus the dot product, which the Euclidean norm bounds once the rows are of one length.

    Divide the rows by the longest's length M, and give each row x one more coordinate, a, so that
    ``|x|**2 + a**2 = 1``. Divide a query q by its own length, and give it 0 there. Then

        |x - q|**2 + a**2 = 2 - 2 x.q = 2 + 2 * distance / unit,

    where ``unit`` is M times the query's length. No quantizer stores a: each row's score starts
    from ``a**2`` instead. An error in ``|x - q|`` changes the root of the left side by no more
    than itself, so every Euclidean bound holds as it is. Understating a is safe.
    """

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        return 0.0 - total  # never minus zero

    @compiled
    def norm_distance(self, distance: float) -> float:
        """It is given ``distance / unit``. The geometry's absolute error covers the rounding."""
        return math.sqrt(max(2 + 2 * distance, 0.0))


def _odd_series(x: Value, third: float, fifth: float, seventh: float) -> Value:
    square = x * x
    return x + x * square * (square * (square * seventh + fifth) + third)


class Haversine(Minkowski):
    """A row's ``length`` is the cosine of its latitude."""

    def emit_total(self, rows: list[Any], q: Any, later: list[Array]) -> Value:
        """Return the distance by series, as accurate as the library for small angles; else -1."""
        halves = [
            (Value.of([x.values.numbers(i) for x in rows]) - q.values.numbers(i)) * 0.5
            for i in (0, 1)
        ]
        north, east = (_odd_series(half, -1 / 6, 1 / 120, -1 / 5040) for half in halves)
        square = north * north + Value.of([x.length for x in rows]) * q.length * east * east
        widest = abs(halves[0]).at_least(abs(halves[1])).at_least(square.root())
        is_small = (widest <= _SMALL_ANGLE) & (square > SAFE_TOTAL)
        return (_odd_series(square.root(), 1 / 6, 3 / 40, 15 / 336) * 2).where(is_small, -1)

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        if total >= 0:
            return total
        north = math.sin((number(x.values, 0) - q.values[0]) / 2)
        east = math.sin((number(x.values, 1) - q.values[1]) / 2)
        shrink = x.length * q.length
        square = north * north + shrink * east * east
        if square < SAFE_TOTAL and shrink > 0:
            return 2 * math.hypot(north, math.sqrt(shrink) * east)
        return 2 * math.asin(math.sqrt(min(max(square, 0.0), 1.0)))

    @compiled
    def norm_distance(self, distance: float) -> float:
        """Bound the chord, 2 sin(d / 2), by its Taylor series up to a positive term."""
        square = min(distance * distance, 10.0)
        return distance * (1 - square * (1 / 24 - square * (1 / 1920)))


class Mahalanobis(Minkowski):
    """Its ``weights`` are the inverse covariance matrix, and its total the largest difference."""

    def emit_total(self, rows: list[Row], q: Row, later: list[Array]) -> Value:
        return sum_columns(_widest, self.largest, [[x.values, q.values, None] for x in rows], later)

    @compiled
    def finalize(self, total: float, x: Row, q: Row) -> float:
        is_extreme = total > 1e50 or 0 < total < 1e-50
        scale = 1 / max(total, 1e-300) if is_extreme else 1.0  # so that no product overflows
        square = 0.0
        for column in range(len(q.values)):
            difference = (number(x.values, column) - q.values[column]) * scale
            square += difference * _weighted_differences(
                self.norm, x.values, q.values, self.weights[column], scale
            )
        return math.sqrt(max(square, 0.0)) / scale


@inlined
def direction(metric: Cosine, values: Array, centred: bool) -> tuple[float, float]:
    """Return a row's shift and length. A constant row's mean is exactly that constant."""
    shift = 0.0
    if centred:
        first = number(values, 0)
        shift = first + _dot(metric.norm, values, first, 1.0, 0.0) / len(values)
    total = _sum_of_terms(metric.norm, values, shift, None)
    total, unit = _total_and_unit(metric, total, values, shift)
    return shift, unit * math.sqrt(total)


@kernel
def find_directions(metric: Cosine, values: Array, centred: bool, out: FloatArray) -> None:
    """Write each row's (shift, length)."""
    for row in range(len(values)):
        out[row, 0], out[row, 1] = direction(metric, values[row], centred)


@kernel
def find_latitude_cosines(places: Array, out: FloatArray) -> None:
    for row in range(len(places)):
        out[row, 0], out[row, 1] = 0.0, math.cos(number(places[row], 0))
