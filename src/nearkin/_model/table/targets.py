"""The targets of the training rows, and how ballots for them are counted.

Each query's weights are added one by one in ballot order, so a result never depends on the other
queries in the batch. Sums and means have the shape (width, query), where the width spans every
class of every output, or every output of a regression.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from nearkin._model.table.exact import common_type
from nearkin._model.voting.ballots import Ballots
from nearkin._types import Array, FloatArray, IntArray

# A classes x queries table is the quickest tally, but it is worth its memory only up to this many
# cells per ballot, or when it is small anyway. Beyond that, the ballots are sorted instead.
MAX_CELLS_PER_BALLOT = 4
SMALL_TABLE = 1 << 16


@dataclass(frozen=True, eq=False)
class Classes:
    """The labels of a classifier."""

    #: (row, output): the place of each row's label among that output's `classes`.
    values: IntArray
    #: The sorted labels of each output.
    classes: list[Array]

    @property
    def width(self) -> int:
        return sum(map(len, self.classes))

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def numbered_with(self, other: Self) -> tuple[Self, Self]:
        """Return these labels and some others, both numbered among the classes of either."""
        classes = list(map(_union, self.classes, other.classes))
        return self.renumbered(classes), other.renumbered(classes)

    def with_classes_of(self, other: Self) -> Self:
        """Return the same labels, numbered among their own classes and those of `other`."""
        return self.numbered_with(other)[0]

    def without(self, lost: list[IntArray]) -> Self:
        """Drop some sorted class numbers of each output. Rows that have one get any other."""
        columns = []
        classes = []
        for codes, gone, labels in zip(self.values.T, lost, self.classes, strict=True):
            kept = np.delete(np.arange(len(labels)), gone)
            columns.append(kept[:-1].searchsorted(np.arange(len(labels)))[codes])
            # A string type is as wide as its longest label, which may be the one that goes.
            is_text = labels.dtype.kind == "U"
            classes.append(np.array(labels[kept].tolist()) if is_text else labels[kept])
        return replace(self, values=np.column_stack(columns), classes=classes)

    def renumbered(self, classes: list[Array]) -> Self:
        """Return the same labels, numbered among `classes`, which include the present ones."""
        if sum(map(len, classes)) == self.width:
            return replace(self, classes=classes)
        outputs = zip(classes, self.classes, self.values.T, strict=True)
        codes = [new.searchsorted(old.astype(new.dtype))[codes] for new, old, codes in outputs]
        return replace(self, values=np.column_stack(codes), classes=classes)

    def as_y(self, values: Array) -> Array:
        """Turn class numbers (..., output) into labels, shaped like the user's y."""
        if len(self.classes) == 1:
            return self.classes[0][values[..., 0]]
        return np.stack([each[values[..., at]] for at, each in enumerate(self.classes)], axis=-1)

    def split(self, means: FloatArray) -> list[FloatArray]:
        """Return the part of (width, ...) that belongs to each output."""
        if len(self.classes) == 1:
            return [means]
        return np.split(means, np.cumsum([len(each) for each in self.classes[:-1]]))

    def sums(
        self, rows: IntArray, weights: FloatArray | None, bins: IntArray, n_bins: int
    ) -> FloatArray:
        """Add each row's weight to its class in its bin. Return (width, bin)."""
        tallies = [
            _tally(codes[rows], len(classes), weights, bins, n_bins)
            for codes, classes in zip(self.values.T, self.classes, strict=True)
        ]
        return np.concatenate(tallies, dtype=np.float64)

    def means(self, ballots: Ballots) -> FloatArray:
        """Return each class's weight over that of all the query's ballots."""
        sums = self.sums(ballots.rows, ballots.weights, ballots.owners, ballots.n_queries)
        return sums / ballots.totals()

    def unweighted(self, means: FloatArray, factors: list[FloatArray]) -> FloatArray:
        """Return the `means` that a vote would have had without each output's class weights."""
        parts = []
        for shares, weights in zip(self.split(means), factors, strict=True):
            odds = shares / np.where(weights > 0, weights, 1.0)[:, None]
            parts.append(odds / sum(odds))
        return np.concatenate(parts)

    def shares(self, ballots: Ballots) -> list[FloatArray]:
        """Return (query, class) for each output, as scikit-learn does; zeros where nobody voted."""
        weights = np.ones(len(ballots.rows)) if ballots.weights is None else ballots.weights
        tallies = [
            _tally(
                ballots.owners, ballots.n_queries, weights, codes[ballots.rows], len(classes)
            ).astype(np.float64, copy=False)
            for codes, classes in zip(self.values.T, self.classes, strict=True)
        ]
        for tally in tallies:
            totals = tally.sum(axis=1, keepdims=True)
            tally /= np.where(totals == 0, 1, totals)
        return tallies

    def predict(self, ballots: Ballots, tie_break: str = "smallest") -> Array:
        """Return the label with the most weight for each query; the first where nobody voted.

        A tie goes to the smallest label, or with ``tie_break="nearest"`` to the tied label whose
        ballot comes first.
        """
        winners = [
            _winners(ballots, codes[ballots.rows], len(classes), tie_break)
            for codes, classes in zip(self.values.T, self.classes, strict=True)
        ]
        return self.as_y(np.array(winners).T)


@dataclass(frozen=True, eq=False)
class Numbers:
    """The targets of a regression."""

    #: (row, output)
    values: FloatArray
    #: Whether the user's y had one dimension, as predictions then do.
    is_flat: bool = True

    @classmethod
    def of(cls, y: FloatArray) -> Self:
        return cls(y.reshape(len(y), -1), y.ndim == 1)

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def take(self, rows: IntArray | slice) -> Self:
        return replace(self, values=self.values[rows])

    def as_y(self, values: Array) -> Array:
        """Shape numbers (..., output) like the user's y."""
        return values[..., 0] if self.is_flat else values

    def sums(
        self, rows: IntArray, weights: FloatArray | None, bins: IntArray, n_bins: int
    ) -> FloatArray:
        """Add each row's weighted targets to its bin. Return (width, bin)."""
        if self.width == 1:
            values = self.values[:, 0][rows]
            sums: Array = np.bincount(bins, values if weights is None else values * weights, n_bins)
            return sums[None]
        weights = np.ones(len(rows)) if weights is None else weights
        rows = np.maximum(rows, 0)  # A ballot of row -1 has no weight.
        sums = sp.coo_matrix((weights, (bins, rows)), (n_bins, len(self.values))) @ self.values
        return np.ascontiguousarray(sums.T)

    def means(self, ballots: Ballots) -> FloatArray:
        """Return each query's weighted mean target; NaN where nobody voted."""
        bins = ballots.owners, ballots.n_queries
        with np.errstate(invalid="ignore", over="ignore"):
            sums = self.sums(ballots.rows, ballots.weights, *bins)
            means = sums / ballots.totals()
            if not np.isfinite(sums).all():  # A sum can overflow although its mean fits.
                safe = self.sums(ballots.rows, ballots.shares(), *bins)
                means = np.where(np.isfinite(sums), means, safe)
        return means

    def predict(self, ballots: Ballots, tie_break: str = "smallest") -> Array:
        """Return the `means`, shaped like y. Numbers have no ties to break."""
        return self.as_y(np.ascontiguousarray(self.means(ballots).T))


type Targets = Classes | Numbers


def _tally(
    choices: IntArray, n_classes: int, weights: FloatArray | None, bins: IntArray, n_bins: int
) -> Array:
    cells = choices * n_bins + bins
    return np.bincount(cells, weights, n_classes * n_bins).reshape(n_classes, n_bins)


def _winners(ballots: Ballots, choices: IntArray, n_classes: int, tie_break: str) -> IntArray:
    """Return each query's winning class, given the class that each ballot is for."""
    n_ballots = len(choices)
    n_queries = ballots.n_queries
    table_fits = n_queries * n_classes <= max(SMALL_TABLE, MAX_CELLS_PER_BALLOT * n_ballots)
    if table_fits and tie_break == "smallest":
        return _tally(choices, n_classes, ballots.weights, ballots.owners, n_queries).argmax(axis=0)

    cells = ballots.owners * n_classes + choices
    if not table_fits:
        cells = np.unique(cells, return_inverse=True)[1]
    support = np.bincount(cells, ballots.weights)[cells]
    voted = ballots.counts > 0
    firsts = ballots.starts[:-1][voted]
    leading = support == np.maximum.reduceat(support, firsts).repeat(ballots.counts[voted])

    result = np.zeros(n_queries, np.intp)
    if tie_break == "smallest":
        result[voted] = np.minimum.reduceat(np.where(leading, choices, n_classes), firsts)
    else:
        places = np.where(leading, np.arange(n_ballots), n_ballots)
        result[voted] = choices[np.minimum.reduceat(places, firsts)]
    return result


def _union(classes: Array, new_classes: Array) -> Array:
    if isinstance(classes[0], str) != isinstance(new_classes[0], str):
        raise ValueError(
            f"Labels must be all text or all numbers, but {new_classes.tolist()[0]!r} follows "
            f"{classes.tolist()[0]!r}."
        )
    dtype = common_type(classes, new_classes)
    return np.union1d(classes.astype(dtype), new_classes.astype(dtype))
