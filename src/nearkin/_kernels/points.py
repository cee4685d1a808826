"""Rows to float32 points, and the steps that round a point to an integer code."""

import math

from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.intrinsics import each_column, over_columns
from nearkin._kernels.norms import Norm, root
from nearkin._kernels.rows import DenseRows, fetch
from nearkin._kernels.vectors import Value
from nearkin._types import Array, FloatArray

#: Coordinates are clipped here, which never moves two points apart and keeps squares finite.
FARTHEST = 2.0**40
#: Rows to look ahead when gathering them in a tree's order.
_AHEAD = 8


def _clipped(x: Value, edge: Value | float) -> Value:
    """Clip to [-edge, edge], this way round so that NaN stays NaN."""
    high = x.like(edge)
    return (high * -1).at_least(high.at_most(x))


def _rounded(x: Value) -> Value:
    """Round a float64 to a whole number, on any CPU without a library call."""
    return (x + 1.5 * 2.0**52) - 1.5 * 2.0**52


@each_column
def _place(x: Value, shift: Value, factor: Value, centre: Value, scale: Value) -> Value:
    return _clipped(((x - shift) * factor - centre) * scale, FARTHEST)


@kernel
def place(
    rows: DenseRows, which: Array, centre: FloatArray, scales: FloatArray, out: Array
) -> None:
    """Write the chosen rows as points: normalised if they have directions, centred, scaled."""
    for i in range(len(which)):
        fetch(rows, which[min(i + _AHEAD, len(which) - 1)])
        at = min(which[i], len(rows.directions) - 1)
        shift, length = rows.directions[at, 0], rows.directions[at, 1]
        _place(out[i], rows.values[which[i]], shift, 1 / length if length else 0.0, centre, scales)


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
