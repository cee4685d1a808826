"""Coordinates from boosted trees, which bring together rows that the trees score alike.

They see thresholds and interactions that no weighting of columns can. The trees only place a row:
its prediction is still a vote of its neighbours.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.boosting import DEPTH, LANES, sum_trees
from nearkin._tables import Features
from nearkin._tables.encoding import uses
from nearkin._tables.encoding.features import in_blocks
from nearkin._types import Array, FloatArray, Matrix

# Inputs are clipped to this, to fit float32. Every threshold is far smaller.
MAX_INPUT = 1e30
# An odd number with well-mixed bits, whose powers weigh a row's inputs in its hash.
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class TreeInputs:
    """The linear map from features to the numbers that the trees split on."""

    #: (input, feature)
    mixing: sp.csr_array
    centre: FloatArray

    def apply(self, features: Array) -> Array:
        """Turn (feature, row) into float32 (input, row)."""
        inputs = self.mixing @ features - self.centre[:, None]
        return inputs.clip(-MAX_INPUT, MAX_INPUT).astype(np.float32)


@dataclass(frozen=True)
class BoostedTrees:
    """Oblivious trees, whose leaves add up to a row's scores.

    A training row gets the scores of trees that never saw it. Any others would betray its target,
    and set it apart from new rows that are just like it.
    """

    inputs: TreeInputs
    #: (tree, level): the input that is compared, and the number that it is compared with.
    split_inputs: Array
    thresholds: Array
    #: (output, tree, leaf)
    values: Array
    #: The sorted hashes of the training rows' inputs, and their scores as (output, row).
    known: Array
    held_out: Array
    #: The variance of the scores, shared out among the features that made it.
    variances: FloatArray
    #: How many of the model's rows have each known hash. None until counted.
    known_uses: Array | None = None

    def __post_init__(self) -> None:
        """The kernel checks nothing, and these arrays may come from a damaged file."""
        splits = self.split_inputs
        values = self.values
        if not (
            (splits.dtype, self.thresholds.dtype, values.dtype) == (np.int32, *[np.float32] * 2)
            and values.shape[2:] == (1 << DEPTH,)
            and splits.shape == self.thresholds.shape == (values.shape[1], DEPTH)
            and ((splits >= 0) & (splits < self.inputs.mixing.shape[0])).all()
            and self.held_out.shape == (len(values), *self.known.shape)
            and (self.known_uses is None or self.known_uses.shape == self.known.shape)
            and self.inputs.centre.shape == self.inputs.mixing.shape[:1]
        ):
            raise ValueError("the parts of its trees do not fit together")

    def scaled(self, factor: float) -> Self:
        """Return trees whose scores are `factor` times these."""
        values, held_out = (each * np.float32(factor) for each in (self.values, self.held_out))
        return replace(self, values=values, held_out=held_out, variances=self.variances * factor**2)

    def scores(self, features: Array) -> FloatArray:
        """Turn (feature, row) into (output, row)."""
        inputs = self.inputs.apply(features)
        n_inputs, n_rows = inputs.shape
        padded = np.zeros((n_inputs, n_rows + -n_rows % LANES), np.float32)
        padded[:, :n_rows] = inputs
        sums = np.empty((len(self.values), padded.shape[1]))
        sum_trees(padded, *map(_read_only, (self.split_inputs, self.thresholds, self.values)), sums)
        places = uses.places_of(row_hashes(inputs), self.known, self.known_uses)
        if not len(self.known):
            return sums[:, :n_rows]
        return np.where(places >= 0, self.held_out[:, places], sums[:, :n_rows])

    def recounted(self, hashes: Array, step: int) -> Self:
        """Count the rows with these `row_hashes`, which come (+1) or go (-1)."""
        places = uses.places_of(hashes, self.known, self.known_uses)
        known_uses = uses.recounted(self.known_uses, len(self.known), places, step)
        return self if known_uses is self.known_uses else replace(self, known_uses=known_uses)

    def compacted(self) -> Self:
        """Return the trees without the hashes and scores that no row has."""
        if self.known_uses is None or self.known_uses.all():
            return self
        kept = self.known_uses > 0
        known = self.known[kept]
        held_out = self.held_out[:, kept]
        return replace(self, known=known, held_out=held_out, known_uses=self.known_uses[kept])


def hash_cells(cells: Matrix, features: Features, inputs: TreeInputs) -> Array:
    """Return the `row_hashes` of some cells."""

    def hashed(block: Matrix) -> Array:
        return row_hashes(inputs.apply(features.apply(block).T))[:, None]

    return in_blocks(hashed, cells, features.width)[:, 0]


def row_hashes(inputs: Array) -> Array:
    """Return a number for each row of float32 (input, row). Saved models depend on it."""
    return np.full(len(inputs), HASH_BASE).cumprod() @ inputs.view(np.uint32)


def _read_only(array: Array) -> Array:
    """Arrays from a model file are read-only, which would need a kernel of its own."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
