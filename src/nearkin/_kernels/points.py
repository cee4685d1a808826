"""Rows to float32 points, and the steps that round a point to an integer code."""

import math

from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.intrinsics import each_column, over_columns
from nearkin._kernels.norms import Norm, root
from nearkin._kernels.rows import DenseRows, fetch, fetch_depth
from nearkin._kernels.vectors import Value
from nearkin._types import Array, FloatArray

#: Coordinates are clipped here, which never moves two points apart and keeps squares finite.
FARTHEST = 2.0**40
#: Adding and subtracting this rounds a float64 to a whole number, on any CPU with no library call.
_WHOLE = 1.5 * 2.0**52
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(10)))


def _clipped(x: Value, edge: Value | float) -> Value:
    """Clip to [-edge, edge], this way round so that NaN stays NaN."""
    high = x.like(edge)
    return (high * -1).at_least(high.at_most(x))


def _rounded(x: Value) -> Value:
    return (x + _WHOLE) - _WHOLE


@each_column
def _place(x: Value, shift: Value, factor: Value, centre: Value, scale: Value) -> Value:
    return _clipped(((x - shift) * factor - centre) * scale, FARTHEST)


@kernel
def place(
    rows: DenseRows, which: Array, centre: FloatArray, scales: FloatArray, out: Array
) -> None:
    """Write the chosen rows as points: normalised if they have directions, centred, scaled."""
    for i in range(len(which)):
        fetch(rows, which[min(i + fetch_depth(rows), len(which) - 1)])
        at = min(which[i], len(rows.directions) - 1)
        shift, length = rows.directions[at, 0], rows.directions[at, 1]
        _place(out[i], rows.values[which[i]], shift, 1 / length if length else 0.0, centre, scales)


@inlined
def _sine_of_turns(turns: float) -> float:
    """Taylor's series to the 19th power, within half a turn: off by under 6e-10."""
    angle = (turns - ((turns + _WHOLE) - _WHOLE)) * (2 * math.pi)
    square, total = angle * angle, 0.0
    for coefficient in _SINE_SERIES:
        total = total * square + coefficient
    return angle * total


@kernel
def place_on_sphere(places: FloatArray, out: FloatArray) -> None:
    """Turn latitudes and longitudes into unit vectors, several times sooner than NumPy."""
    for i in range(len(places)):
        north, east = places[i, 0] * (0.5 / math.pi), places[i, 1] * (0.5 / math.pi)
        ring = _sine_of_turns(north + 0.25)
        out[i, 0], out[i, 1] = ring * _sine_of_turns(east + 0.25), ring * _sine_of_turns(east)
        out[i, 2] = _sine_of_turns(north)


@over_columns
def _size(_: Norm, x: Value) -> Value:
    return abs(x).at_least(0)


@kernel
def find_sizes(absolutes: Norm, points: Array, out: FloatArray) -> None:
    """Write each point's 1-norm, skipping NaN."""
    for i in range(len(points)):
        out[i] = _size(absolutes, points[i])


@each_column
def clip(x: Value, edge: Value) -> Value:
    return _clipped(x, edge)


@each_column
def write_rounded(x: Value, sign: Value, lift: Value) -> Value:
    return _rounded(x) * sign + lift


@each_column
def _shrink(x: Value, member: Value | None, factor: Value) -> Value:
    return x * factor if member is None else (x * factor).where(member > 0, x)


@over_columns
def _total(norm: Norm, x: Value, member: Value | None) -> Value:
    return norm.term(x) if member is None else norm.term(x) * member


@over_columns
def _residual_total(norm: Norm, x: Value) -> Value:
    return norm.term(x - _rounded(x))


@over_columns
def rounded_total(norm: Norm, x: Value) -> Value:
    return norm.term(_rounded(x))


@over_columns
def rounded_sum(_: Norm, x: Value, member: Value) -> Value:
    return _rounded(x) * member


@inlined
def residual(norm: Norm, point: Array) -> float:
    """Return how far rounding moves the point."""
    return root(norm, _residual_total(norm, point))


@inlined
def pull_into_ball(squares: Norm, point: Array, members: Array | None, radius: float) -> None:
    """Move the member columns (None: all) to the nearest point of a ball about the origin."""
    total = _total(squares, point, members)
    if total > radius * radius:
        _shrink(point, point, members, radius / math.sqrt(total))
