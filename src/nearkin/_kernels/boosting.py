"""Grow and evaluate oblivious trees, in which all nodes of a level make the same split.

A row's leaf is then the binary number that its `DEPTH` comparisons spell. Trees are grown on
*codes*, which number an input's quantiles. A level first compares `N_CANDIDATES` inputs on coarse
codes, and then places the winner's split among its fine codes, so that a sharp step is met exactly.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearkin._kernels.compile import inlined, kernel
from nearkin._kernels.ir.intrinsics import emits_ir
from nearkin._kernels.ir.values import F32, F64, I32, ArrayValue, Value, loop

#: Levels in a tree: interactions against noise and time. Saved models depend on it.
DEPTH = 6
#: Inputs tried at a level, and splits tried on each: better splits against time.
N_CANDIDATES, N_BINS = 12, 32
#: Rows evaluated together.
LANES = 16
# A split is judged as if each side had this many more rows of no error: steadiness against detail.
SPLIT_PRIOR = 3.0


class Codes(NamedTuple):
    """The training rows' codes. A coarse code is the fine one divided by its input's stride."""

    #: Both are (input, row). The coarse ones are below `N_BINS`.
    coarse: Any
    fine: Any
    strides: Any


class Scratch(NamedTuple):
    """What growing a tree works in."""

    #: (leaf, bin, candidate, 2): sums of errors and of weights. All zero between uses.
    histogram: Any
    #: (bin, candidate): how good a split above that bin is.
    gains: Any
    #: Each row's leaf.
    leaves: Any

    @classmethod
    def of(cls, n_rows: int) -> "Scratch":
        histogram = np.zeros((1 << DEPTH - 1, N_BINS, N_CANDIDATES, 2), np.float32)
        return cls(
            histogram, np.zeros((N_BINS, N_CANDIDATES), np.float32), np.empty(n_rows, np.uint8)
        )


@emits_ir(types.void)
def _add_row(histogram: ArrayValue, cell: Value, pairs: ArrayValue, row: Value) -> None:
    at = histogram.data + cell * 2
    at.store(at.load(2) + (pairs.data + row * 2).load(2))


@emits_ir(types.void)
def _add_gains(histogram: ArrayValue, leaf: Value, gains: ArrayValue) -> None:
    """Add the squared error that each split of one leaf explains, and clear the leaf's sums."""
    width = 2 * N_CANDIDATES
    first, zero = histogram.data + leaf * (N_BINS * width), Value(leaf.builder, F32(0)).splat(width)

    def explained(sums: Value) -> Value:
        errors, weights = sums.pick(range(0, width, 2)), sums.pick(range(1, width, 2))
        return errors * errors / (weights + SPLIT_PRIOR)

    def split_above(at: Value, state: list[Value]) -> list[Value]:
        below, gain = state[0] + (first + at * width).load(width), gains.data + at * N_CANDIDATES
        (first + at * width).store(zero)
        gain.store(gain.load(N_CANDIDATES) + explained(below) + explained(total - below))
        return [below]

    n_bins = leaf.like(N_BINS)
    (total,) = loop(n_bins, [zero], lambda at, sums: [sums[0] + (first + at * width).load(width)])
    loop(n_bins, [zero], split_above)


@inlined
def _best_split(scratch: Scratch, level: int, n_candidates: int) -> tuple[int, int, float]:
    """Return the candidate, the bin above which to split, and the error that the tree explains."""
    gains = scratch.gains
    for leaf in range(1 << level):
        _add_gains(scratch.histogram, leaf, gains)
    best = 0, 0, -1.0
    for at in range(N_BINS):
        for candidate in range(N_CANDIDATES):
            if gains[at, candidate] > best[2] and candidate < n_candidates:
                best = candidate, at, gains[at, candidate]
            gains[at, candidate] = 0
    return best


@kernel
def grow_tree(
    codes: Codes, pairs: Any, candidates: Any, scratch: Scratch, splits: Any, gains: Any
) -> None:
    """Split on the `candidates` (level, candidate), and leave each row's leaf in `scratch`.

    `pairs` holds each row's weighted error and its weight. `splits` receives each level's input,
    and the highest fine code on its lower side. Each input's `gains` rise by the error it explains.
    """
    leaves, n_rows, n_candidates = scratch.leaves, len(pairs), candidates.shape[1]
    for row in range(n_rows):
        leaves[row] = 0
    before = 0.0
    for level in range(DEPTH):
        for row in range(n_rows):
            if pairs[row, 1] > 0:
                first = leaves[row] * N_BINS
                for candidate in range(n_candidates):
                    at = first + codes.coarse[np.uint64(candidates[level, candidate]), row]
                    _add_row(scratch.histogram, at * N_CANDIDATES + candidate, pairs, row)
        candidate, code, explained = _best_split(scratch, level, n_candidates)
        chosen = candidates[level, candidate]
        if codes.strides[chosen] > 1:
            lowest = max(0, (code + 1) * codes.strides[chosen] - N_BINS // 2)
            for row in range(n_rows):
                at = leaves[row] * N_BINS + min(
                    max(codes.fine[chosen, row] - lowest, 0), N_BINS - 1
                )
                _add_row(scratch.histogram, at * N_CANDIDATES, pairs, row)
            _, code, explained = _best_split(scratch, level, 1)
            code += lowest
        gains[chosen] += max(explained - before, 0.0)
        before = explained
        splits[level, 0], splits[level, 1] = chosen, code
        for row in range(n_rows):
            leaves[row] = 2 * leaves[row] + (codes.fine[chosen, row] > code)


@kernel
def step_leaves(
    leaves: Any, errors: Any, curvatures: Any, rate: float, sums: Any, values: Any, scores: Any
) -> None:
    """Give each leaf `rate` times a Newton step, and add that to the scores of its rows.

    The arrays after `leaves` have a row for each output. `values` starts at zero, and `sums` at
    the curvature that damps a step.
    """
    for output in range(len(errors)):
        for row in range(len(leaves)):
            values[output, leaves[row]] += errors[output, row]
            sums[output, leaves[row]] += curvatures[output, row]
        for leaf in range(1 << DEPTH):
            values[output, leaf] *= rate / sums[output, leaf]
        for row in range(len(leaves)):
            scores[output, row] += values[output, leaves[row]]


@emits_ir(types.void)
def _sum_lanes(
    inputs: ArrayValue,
    first: Value,
    split_inputs: ArrayValue,
    thresholds: ArrayValue,
    values: ArrayValue,
    sums: ArrayValue,
) -> None:
    """Sum one output of the `LANES` rows from `first` on."""

    def add_tree(tree: Value, total: list[Value]) -> list[Value]:
        leaves = Value(first.builder, I32(0)).splat(LANES)
        for level in range(DEPTH):
            which, threshold = (
                (a.row(tree).data + level).load() for a in (split_inputs, thresholds)
            )
            above = (inputs.row(which.to(first.element)).data + first).load(LANES) > threshold
            leaves = (leaves | 1 << DEPTH - 1 - level).where(above, leaves)
        places = [leaves.pick([lane]).reduce(Value.__add__) for lane in range(LANES)]
        return [total[0] + values.row(tree).gather(places)]

    zero = Value(first.builder, F64(0)).splat(LANES)
    (sums.data + first).store(loop(values.shape[0], [zero], add_tree)[0])


@kernel
def sum_trees(inputs: Any, split_inputs: Any, thresholds: Any, values: Any, sums: Any) -> None:
    """Set `sums` (output, row) to the total value of each row's leaves, added tree by tree.

    `inputs` is (input, row), in a multiple of `LANES` rows. Splits are (tree, level), and `values`
    is (output, tree, leaf).
    """
    for output in range(len(sums)):
        for first in range(0, inputs.shape[1], LANES):
            _sum_lanes(inputs, first, split_inputs, thresholds, values[output], sums[output])
