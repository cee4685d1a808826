"""Order rows so that each run of LEAF_SIZE lies close together, and so does each run of such runs.

A run is cut along its widest column into two or more equal slices, and each slice in turn. One
counting sort makes all of a run's cuts nearly right, and selection finishes each.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.collectors.keys import SLOT_MASK, select
from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import F32, I32, I64, ArrayValue, Value, loop, repeat
from nearkin._kernels.quantizers.points import STRIP, Axes, emit_coordinates, normalize_strip
from nearkin._kernels.rows import DenseRows
from nearkin._kernels.tree import LEAF_SIZE
from nearkin._types import Array, IntArray

#: The most rows that choose a run's column, and the most buckets of its counting sort.
MOST_SAMPLED, MOST_BUCKETS = 256, 1024
#: A run is cut into at most 2**this slices: more build sooner, but make thinner boxes above them.
_MOST_HALVINGS = 3
#: Halvings looked ahead, to see how many fall to the widest column.
_LOOKAHEAD = 8
#: The buckets reach this many mean deviations from the mean.
_BUCKET_RANGE = 2.5
#: How much a second column counts when it orders rows that tie in the widest.
_TIE_WEIGHT = 2.0**-12


class Workspace(NamedTuple):
    """One thread's working memory."""

    #: The sampled rows, and their points in strips.
    sampled: Array
    sample: Array
    #: Of each column in the sample: the mean, the mean deviation and the variance.
    moments: Array
    ends: IntArray
    #: Room for a key for each row, in whole strips, twice.
    keys: IntArray
    spare: IntArray


@emits_ir(types.void)
def _find_moments(sample: ArrayValue, column: Value, out: ArrayValue) -> None:
    def mean_of(*terms: Any) -> list[Value]:
        def add(strip: Value, totals: list[Value]) -> list[Value]:
            x = (sample.data + (strip * sample.shape[1] + column) * STRIP).load(STRIP)
            return [total + term(x) for total, term in zip(totals, terms, strict=True)]

        totals = repeat(sample.shape[0], [zeros] * len(terms), add)
        return [total.reduce(Value.__add__) / (sample.shape[0] * STRIP) for total in totals]

    zeros = Value(column.builder, F32(0)).splat(STRIP)
    (mean,) = mean_of(lambda x: x)
    spreads = mean_of(lambda x: abs(x - mean), lambda x: (x - mean) * (x - mean))
    for i, moment in enumerate([mean, *spreads]):
        (out.data + (out.shape[1] * i + column)).store(moment)


@inlined
def _sample(rows: DenseRows, which: Array, axes: Axes, workspace: Workspace) -> None:
    strips = min(2 + len(which) // 512, MOST_SAMPLED // STRIP)
    step = (len(which) << 16) // (strips * STRIP)
    for i in range(strips * STRIP):
        workspace.sampled[i] = which[i * step >> 16]
    for strip in range(strips):
        normalize_strip(rows, workspace.sampled, strip * STRIP, axes, workspace.sample[strip], 0)
    for column in range(len(axes.columns)):
        _find_moments(workspace.sample[:strips], column, workspace.moments)


@inlined
def _largest(values: Array) -> int:
    best, top = 0, values[0]
    for i in range(len(values)):
        best, top = (i, values[i]) if values[i] > top else (best, top)
    return best


@inlined
def _tie_column(moments: Array, widest: int) -> int:
    """Return a column by which to order the ties of the widest.

    The median of a one-hot column lies among its zeros. Ordering those by an evenly spread column
    makes the cut useful all the same: on such tables a search visits a quarter of the leaves.
    """
    deviations, scores = moments[1], moments[2]
    for column in range(len(scores)):
        deviation = deviations[column]
        scores[column] = deviation / (scores[column] + np.float32(1e-37)) * deviation * deviation
    scores[widest] = -1
    return _largest(scores)


@inlined
def _slice_size(deviations: Array, widest: int, size: int) -> int:
    """Halve ``size`` as often as the widest column would be, were columns independent."""
    smallest, left = size >> _MOST_HALVINGS, size
    for _ in range(_LOOKAHEAD):
        column = _largest(deviations)
        deviations[column] /= 2
        size, left = size >> (column == widest), left >> 1
        if left == LEAF_SIZE or size == smallest:
            break
    return size


def _write_keys(rows: Any, which: ArrayValue, axes: Any, out: ArrayValue, score: Any) -> None:
    """Key each row by ``score``, a function of its coordinates.

    The last strip reads on past ``which``, where any valid rows will do: their keys are ignored.
    """

    def write(strip: Value, _: list[Value]) -> list[Value]:
        first = which.data + strip * STRIP
        scores = score(emit_coordinates(rows, [(first + i).load() for i in range(STRIP)], axes))
        (out.data + strip * STRIP).store((scores.to(I64) << 32) + first.load(STRIP))
        return []

    loop((which.shape[0] + (STRIP - 1)) // STRIP, [], write)


@emits_ir(types.void)
def _key_by_bucket(
    rows: Any, which: Any, axes: Any, workspace: Any, column: Value, n: Value
) -> None:
    moments = workspace.moments
    mean, deviation = ((moments.data + (moments.shape[1] * i + column)).load() for i in (0, 1))
    scale = deviation.like(n) / (deviation * (2 * _BUCKET_RANGE))

    def bucket(coordinates: Any) -> Value:
        place = (coordinates(column) - mean).times_plus(scale, n >> 1)
        return place.at_least(0).at_most(n - 1).to(I32)

    _write_keys(rows, which, axes, workspace.keys, bucket)


@emits_ir(types.void)
def _key_by_value(rows: Any, which: Any, axes: Any, out: Any, first: Value, second: Value) -> None:
    def ordered_bits(coordinates: Any) -> Value:
        bits = coordinates(second).times_plus(_TIE_WEIGHT, coordinates(first)).view(I32)
        return bits ^ (bits >> 31 & 2**31 - 1)

    _write_keys(rows, which, axes, out, ordered_bits)


@inlined
def _sort_by_bucket(keys: Array, ends: Array, out: Array) -> None:
    for bucket in range(len(ends)):
        ends[bucket] = 0
    for key in keys:
        ends[np.uint64(key >> 32)] += 1
    total = 0
    for bucket in range(len(ends)):
        total, ends[bucket] = total + ends[bucket], total
    for i in range(len(keys)):
        at = np.uint64(keys[i] >> 32)
        keys[i] = (ends[at] << 32) + (keys[i] & SLOT_MASK)
        ends[at] += 1
    for key in keys:  # in the loop above, each of these stores would hold up the next load
        out[np.uint64(key >> 32)] = key & SLOT_MASK


@inlined
def _cut(rows: DenseRows, which: Array, axes: Axes, size: int, workspace: Workspace) -> int:
    """Cut a run with room for ``size`` rows into slices, and return their size."""
    _sample(rows, which, axes, workspace)
    keys, ends = workspace.keys, workspace.ends[: min(size >> 2, MOST_BUCKETS)]
    widest = _largest(workspace.moments[1])
    second = _tie_column(workspace.moments, widest)
    _key_by_bucket(rows, which, axes, workspace, widest, len(ends))
    _sort_by_bucket(keys[: len(which)], ends, which)
    size = _slice_size(workspace.moments[1], widest, size)
    bucket = start = 0
    for boundary in range(size, len(which), size):
        while ends[bucket] <= boundary:
            start, bucket = ends[bucket], bucket + 1
        if start < boundary:
            tied = which[start : ends[bucket]]
            _key_by_value(rows, tied, axes, keys, widest, second)
            select(keys[: len(tied)], boundary - start, workspace.spare)
            for i in range(len(tied)):
                tied[i] = keys[i] & SLOT_MASK
            start = boundary
    return size


@kernel
def split(
    rows: DenseRows, which: Array, axes: Axes, sizes: IntArray, smallest: int, workspace: Workspace
) -> None:
    """Cut runs until none has room for more than ``smallest`` rows.

    ``sizes`` has an entry for each leaf: the room in the run that starts there, a power of two.
    """
    start = 0
    while start < len(which):
        size = sizes[start // LEAF_SIZE]
        run = which[start : start + size]
        if size <= smallest:
            start += size
        elif 2 * len(run) <= size:
            sizes[start // LEAF_SIZE] = size // 2
        else:
            size = _cut(rows, run, axes, size, workspace)
            for first in range(start, start + len(run), size):
                sizes[first // LEAF_SIZE] = size
