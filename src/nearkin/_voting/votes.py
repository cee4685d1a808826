"""Count ballots: class shares, winning classes and means.

Each query's weights are added one by one in ballot order, so a result never depends on the
other queries in the batch.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._types import Array, FloatArray, IntArray

# A queries x classes table is the quickest tally, but it is worth its memory only up to this many
# cells per ballot, or when it is small anyway. Beyond that, the ballots are sorted instead.
MAX_CELLS_PER_BALLOT = 4
SMALL_TABLE = 1 << 16


class Ballots(NamedTuple):
    """One ballot per neighbour, in flat arrays: query i owns ``starts[i]:starts[i + 1]``."""

    distances: FloatArray
    rows: IntArray
    #: None when every ballot weighs 1.
    weights: FloatArray | None
    starts: IntArray
    #: The query that each ballot belongs to.
    owners: IntArray

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> IntArray:
        return self.starts[1:] - self.starts[:-1]


def total_weights(ballots: Ballots) -> Array:
    """Return the weight of each query's ballots together."""
    if ballots.weights is None:
        return ballots.counts
    return np.bincount(ballots.owners, ballots.weights, ballots.n_queries)


def ballot_shares(ballots: Ballots) -> FloatArray:
    """Return each ballot's share of its query's vote."""
    weights = 1.0 if ballots.weights is None else ballots.weights
    return weights / total_weights(ballots)[ballots.owners]


def class_shares(ballots: Ballots, labels: IntArray, n_classes: int) -> FloatArray:
    """Return each class's share of the vote, one row per query; zeros where nobody voted.

    `labels` holds the class number of every training row.
    """
    tally = _tally(ballots, labels, n_classes).astype(np.float64, copy=False)
    totals = tally.sum(axis=1, keepdims=True)
    return np.divide(tally, totals, out=tally, where=totals != 0)


def winners(
    ballots: Ballots, labels: IntArray, n_classes: int, tie_break: str = "smallest"
) -> IntArray:
    """Return the class with the most weight for each query; 0 where nobody voted.

    A tie goes to the smallest class, or with ``tie_break="nearest"`` to the tied class whose
    ballot comes first.
    """
    n_ballots = len(ballots.rows)
    table_fits = ballots.n_queries * n_classes <= max(SMALL_TABLE, MAX_CELLS_PER_BALLOT * n_ballots)
    if table_fits and tie_break == "smallest":
        return _tally(ballots, labels, n_classes).argmax(axis=1)

    choices = labels[ballots.rows]
    cells = ballots.owners * n_classes + choices
    if not table_fits:
        cells = np.unique(cells, return_inverse=True)[1]
    support = np.bincount(cells, ballots.weights)[cells]
    voted = ballots.counts > 0
    firsts = ballots.starts[:-1][voted]
    leading = support == np.maximum.reduceat(support, firsts).repeat(ballots.counts[voted])

    result = np.zeros(ballots.n_queries, np.intp)
    if tie_break == "smallest":
        result[voted] = np.minimum.reduceat(np.where(leading, choices, n_classes), firsts)
    else:
        places = np.where(leading, np.arange(n_ballots), n_ballots)
        result[voted] = choices[np.minimum.reduceat(places, firsts)]
    return result


def mean_targets(ballots: Ballots, targets: Array) -> FloatArray:
    """Return each query's weighted mean target; NaN where nobody voted.

    `targets` holds one number, or one row of numbers, for every training row.
    """
    totals = total_weights(ballots)
    if targets.ndim == 2:
        totals = totals[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        sums = _weighted_sums(ballots, ballots.weights, targets)
        means = sums / totals
        if not np.isfinite(sums).all():  # A sum can overflow although its mean fits.
            safe = _weighted_sums(ballots, ballot_shares(ballots), targets)
            means = np.where(np.isfinite(sums), means, safe)
    return means


def _tally(ballots: Ballots, labels: IntArray, n_classes: int) -> Array:
    cells = ballots.owners * n_classes + labels[ballots.rows]
    tally = np.bincount(cells, ballots.weights, ballots.n_queries * n_classes)
    return tally.reshape(ballots.n_queries, n_classes)


def _weighted_sums(ballots: Ballots, weights: FloatArray | None, targets: Array) -> Array:
    if targets.ndim == 1:
        values = targets[ballots.rows]
        terms = values if weights is None else values * weights
        return np.bincount(ballots.owners, terms, ballots.n_queries)
    if weights is None:
        weights = np.ones(len(ballots.rows))
    shape = (ballots.n_queries, len(targets))
    return sp.csr_array((weights, ballots.rows, ballots.starts), shape) @ targets
