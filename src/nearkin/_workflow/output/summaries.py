"""Summarise one column."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin._types import FloatArray, IntArray
from nearkin._workflow.output.records import ColumnSummary, Histogram

COMMON_VALUES = 8
HISTOGRAM_BINS = 20
#: The numbers that people write for "not measured": 0, -1, -9, 99, -999, -200 and the like.
STAND_INS = re.compile(r"0|-1|-9|-?99+|-[1-9]00+")
#: Zero is a true value in a column whose name has one of these words.
AMOUNTS = re.compile(
    r"(?<![a-z])(n|no|num|number|count|cnt|qty|quantity|amount|total|sum|area|sf|sqft|price|fare"
    r"|cost|fee|spen[dt]|sale|visit|click|order|call|item|minute|hour|day|gain|los)s?(?![a-z])"
)
#: It is also true if most rows have it, or if other values come this near to it, as a share of
#: their median. Lower would flag amounts that are often nil; higher would miss skewed measurements.
NEAR_ZERO = 0.08
#: A stand-in is set apart from the next value by this many usual steps. Fewer would flag counts.
STAND_IN_DISTANCE = 4
#: How many of the following values give the usual step. A column with fewer holds codes.
STAND_IN_STEPS = 10


def summarise(name: str, column: pa.Array | pa.ChunkedArray) -> ColumnSummary:
    """Return a column's kind, counts and spread. Missing values are nulls."""
    values, tallies = pc.value_counts(column.drop_null()).flatten()
    if not len(values):
        return ColumnSummary(name, "empty", len(column), 0, [])
    order = pc.sort_indices(values)
    values = values.take(order)
    counts = tallies.take(order).to_numpy()
    commonest = np.argsort(-counts, kind="stable")[:COMMON_VALUES]
    common = [(_spell(values[int(at)]), int(counts[at])) for at in commonest]
    summary = ColumnSummary(name, "text", column.null_count, len(values), common)
    if pa.types.is_timestamp(column.type):
        return replace(summary, kind="date", span=(_spell(values[0]), _spell(values[-1])))
    if pa.types.is_floating(column.type):
        return _with_spread(replace(summary, kind="number"), values.to_numpy(), counts)
    return summary


def _spell(value: pa.Scalar) -> str:
    plain = value.as_py()
    if isinstance(plain, float):
        return f"{plain:.10g}"
    return plain if isinstance(plain, str) else str(plain).removesuffix(" 00:00:00")


def _with_spread(summary: ColumnSummary, values: FloatArray, counts: IntArray) -> ColumnSummary:
    """Add what can be said of numbers, given their distinct values in order."""
    finite = np.isfinite(values)
    values = values[finite]
    counts = counts[finite]
    if not len(values):
        return summary
    total = counts.sum()
    middle = values[np.searchsorted(counts.cumsum(), [(total - 1) // 2, total // 2], "right")]
    edges = np.linspace(values[0], values[-1], min(len(values), HISTOGRAM_BINS) + 1)
    heights, _ = np.histogram(values, edges, weights=counts)
    summary = replace(
        summary,
        minimum=float(values[0]),
        median=float(middle.mean()),
        mean=float(np.sum(values * (counts / total))),
        maximum=float(values[-1]),
        histogram=Histogram(edges.tolist(), heights.tolist()),
    )
    for inward in (slice(None), slice(None, None, -1)):
        if _starts_with_stand_in(values[inward], counts[inward]):
            value = float(values[inward][0])
            rows = int(counts[inward][0])
            if value == 0 and _zero_is_true(summary.name, abs(values[inward]), counts[inward]):
                continue
            return replace(summary, stand_in=value, stand_in_rows=rows)
    return summary


def _zero_is_true(name: str, values: FloatArray, counts: IntArray) -> bool:
    """Say whether the zero that rising values start with is a count or an amount of nothing."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    if counts[0] * 2 > counts.sum() or AMOUNTS.search(words):
        return True
    median = values[1:][counts[1:].cumsum().searchsorted(counts[1:].sum() / 2)]
    return bool(values[1] < NEAR_ZERO * median)


def _starts_with_stand_in(values: FloatArray, counts: IntArray) -> bool:
    """Say whether the first value is a telltale number, repeated, and cut off from the rest."""
    if len(values) < STAND_IN_STEPS + 2 or not STAND_INS.fullmatch(f"{values[0] + 0.0:.15g}"):
        return False
    distance, *steps = np.abs(np.diff(values[: STAND_IN_STEPS + 2]))
    # No real measurement is both negative and a round number in a column otherwise positive.
    apart = distance >= STAND_IN_DISTANCE * np.median(steps) or values[0] < 0 <= values[1:].min()
    return bool(apart and counts[0] > max(2, counts[1]))
