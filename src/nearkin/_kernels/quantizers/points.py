"""Rows to float32 points, stored in panels: [panel, column, row in panel]."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from nearkin._kernels.compile import kernel
from nearkin._kernels.ir.intrinsics import each_column, emits_ir
from nearkin._kernels.ir.values import F32, F64, I64, ArrayValue, Value, repeat
from nearkin._kernels.rows import DenseRows, DirectedRows
from nearkin._types import Array, FloatArray

#: Rows handled at once, one in each lane: a strip. Every panel is a whole number of strips wide.
STRIP = 8
#: Coordinates are clipped here, which never moves two points apart and keeps squares finite.
MAX_COORDINATE = 2.0**40
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(10)))


class Axes(NamedTuple):
    """The columns that become coordinates, with the origin and the scale of each."""

    columns: Array
    centre: FloatArray
    scales: FloatArray


def emit_coordinates(rows: Any, chosen: list[Value], axes: Any) -> Callable[[Value], Value]:
    """Return a function from an axis to the coordinates of some rows.

    Rows are brought to unit length if they have directions, then centred and scaled.
    """
    chosen = [row.to(I64) for row in chosen]
    starts = [row * rows.values.shape[1] for row in chosen]
    if is_directed := isinstance(rows, DirectedRows):
        shifts, lengths = (rows.directions.gather([r * 2 + i for r in chosen]) for i in (0, 1))
        factors = (lengths.like(1) / lengths).where(lengths > 0, 0)

    def coordinates(axis: Value) -> Value:
        column = (axes.columns.data + axis).load()
        x = rows.values.gather([start + column for start in starts])
        x = (x - shifts) * factors if is_directed else x
        x = (x - axes.centre.numbers(axis)) * axes.scales.numbers(axis)
        return x.to(F32).clipped(MAX_COORDINATE)

    return coordinates


@emits_ir(types.void)
def normalize_strip(
    rows: Any, which: Any, first: Value, axes: Any, panel: Any, lane: Value
) -> None:
    """Write the rows ``which[first:][:STRIP]``. The last row repeats to fill a strip."""
    coordinates = emit_coordinates(rows, which.clamped(first, STRIP), axes)

    def write(axis: Value, _: list[Value]) -> list[Value]:
        (panel.data + (axis * panel.shape[1] + lane)).store(coordinates(axis))
        return []

    repeat(axes.columns.shape[0], [], write)


@emits_ir(types.void)
def _sum_sizes(panel: ArrayValue, lane: Value, out: ArrayValue) -> None:
    def add(axis: Value, total: list[Value]) -> list[Value]:
        x = (panel.data + (axis * panel.shape[1] + lane)).load(STRIP)
        return [total[0] + abs(x).at_least(0)]

    out.data.store(repeat(panel.shape[0], [Value(lane.builder, F64(0)).splat(STRIP)], add)[0])


@kernel
def normalize(rows: DenseRows, which: Array, axes: Axes, out: Array, sizes: FloatArray) -> None:
    """Fill panels with the chosen rows; and ``sizes``, unless empty, with 1-norms that skip NaN."""
    width, ahead = out.shape[2], max(STRIP, rows.prefetch_depth())
    for panel in range(len(out)):
        for lane in range(0, width, STRIP):
            first = panel * width + lane
            for later in range(first + ahead, min(first + ahead + STRIP, len(which))):
                rows.prefetch_row(which[later])
            normalize_strip(rows, which, first, axes, out[panel], lane)
            if len(sizes):
                _sum_sizes(out[panel], lane, sizes[first:])


@each_column
def _sine(radians: Value, turns_ahead: Value) -> Value:
    """Taylor's series to the 19th power, within half a turn: off by under 6e-10."""
    turns = radians * (0.5 / math.pi) + turns_ahead
    angle = (turns - turns.rounded()) * (2 * math.pi)
    square, total = angle * angle, angle.like(0)
    for coefficient in _SINE_SERIES:
        total = total.times_plus(square, coefficient)
    return angle * total


@kernel
def to_unit_vectors(angles: Array, waves: FloatArray, out: FloatArray) -> None:
    """Turn (latitude, longitude) pairs, flattened, into 3-D points. ``waves`` is scratch room."""
    sines, cosines = waves[0], waves[1]
    for start in range(0, len(angles), len(sines)):
        some = angles[start : start + len(sines)]
        _sine(sines, some, 0.0)
        _sine(cosines, some, 0.25)
        for i in range(0, len(some), 2):
            vector = out[(start + i) >> 1]
            vector[0], vector[1] = cosines[i] * cosines[i + 1], cosines[i] * sines[i + 1]
            vector[2] = sines[i]
