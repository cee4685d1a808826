"""The vote for every k, from one search."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from nearkin._types import FloatArray, IntArray, Neighbours
from nearkin._voting.votes import Ballots, total_weights
from nearkin._voting.weights import EDGE_WEIGHTS, Weights, nearest_ballots

#: Takes flat ballots as (training rows, weights or None, bins, number of bins), and returns each
#: bin's weighted sum of targets, with shape (width, bins).
Adder: TypeAlias = Callable[[IntArray, FloatArray | None, IntArray, int], FloatArray]


def means_for_each_k(
    found: Neighbours,
    ks: IntArray,
    weights: Weights,
    add: Adder,
    row_weights: FloatArray | None = None,
) -> FloatArray:
    """Return the weighted mean target for each of the rising `ks`, as (width, k, query).

    Where a neighbour's weight does not depend on k, each is added once, into the bin of the
    smallest k that reaches it, and running sums give the rest.
    """
    n_queries = len(found.rows)
    if callable(weights) or weights in EDGE_WEIGHTS:
        polls = (nearest_ballots(found, k, weights, row_weights=row_weights) for k in ks)
        return np.stack([mean_of(ballots, add) for ballots in polls], axis=1)

    ballots = nearest_ballots(found, ks[-1], weights, row_weights=row_weights)
    rungs = ks.searchsorted(np.arange(ks[-1]), side="right")
    bins = (rungs * n_queries + np.arange(n_queries)[:, None]).ravel()
    n_bins = len(ks) * n_queries
    sums = add(ballots.rows, ballots.weights, bins, n_bins).reshape(-1, len(ks), n_queries)
    for rung in range(1, len(ks)):  # Several times quicker than cumsum along a slow axis.
        sums[:, rung] += sums[:, rung - 1]
    if ballots.weights is None:
        return np.divide(sums, ks[:, None], out=sums)
    totals = np.bincount(bins, ballots.weights, n_bins).reshape(len(ks), n_queries)
    return np.divide(sums, totals.cumsum(axis=0), out=sums)


def mean_of(ballots: Ballots, add: Adder) -> FloatArray:
    """Return the weighted mean target of one poll, as (width, query)."""
    sums = add(ballots.rows, ballots.weights, ballots.owners, ballots.n_queries)
    return sums / total_weights(ballots)
