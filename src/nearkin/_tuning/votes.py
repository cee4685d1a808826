"""The ways of reading a prediction from neighbours."""

from typing import NamedTuple

import numpy as np

from nearkin._tuning.targets import Targets
from nearkin._types import FloatArray, Matrix, Neighbours
from nearkin._voting import Weights, ballot_shares, nearest_ballots, neighbours_needed
from nearkin._voting.all_k import mean_of, means_for_each_k
from nearkin._voting.local_fits import LOCAL_FITS, fitted_shares


class Electorate(NamedTuple):
    """The rows that vote. Only local fits read their `points`."""

    points: Matrix
    targets: Targets
    weights: FloatArray | None


class Vote(NamedTuple):
    """One way to predict. Only local fits have a `ridge`."""

    k: int
    weights: Weights
    ridge: float | None = None

    def tally(
        self, found: Neighbours, queries: Matrix, voters: Electorate
    ) -> tuple[FloatArray, FloatArray]:
        """Return the mean targets as (width, query), and the shares as (query, neighbour)."""
        if self.ridge is not None:
            points = voters.points, queries
            name = str(self.weights)
            shares = fitted_shares(name, found, self.k, [self.ridge], points, voters.weights)[0]
            return _weighted_sums(found, shares, voters.targets), shares
        ballots = nearest_ballots(found, self.k, self.weights, row_weights=voters.weights)
        return mean_of(ballots, voters.targets.add), ballot_shares(ballots).reshape(-1, self.k)


class Votes(NamedTuple):
    """One weighting with several k, which rise, and for a local fit several ridges."""

    ks: tuple[int, ...]
    weights: Weights
    ridges: tuple[float, ...] = ()

    def each(self) -> list[Vote]:
        return [Vote(k, self.weights, ridge) for k in self.ks for ridge in self.ridges or [None]]

    def means(self, found: Neighbours, queries: Matrix, voters: Electorate) -> FloatArray:
        """Return the mean targets as (width, vote, query), in the order of `each`."""
        if not self.ridges:
            add = voters.targets.add
            return means_for_each_k(found, np.array(self.ks), self.weights, add, voters.weights)
        name, points = str(self.weights), (voters.points, queries)
        sums = [
            _weighted_sums(found, shares, voters.targets)
            for k in self.ks
            for shares in fitted_shares(name, found, k, self.ridges, points, voters.weights)
        ]
        return np.stack(sums, axis=1)


def to_fetch(k: int, weights: Weights, available: int) -> int:
    """Return how many of the `available` rows a vote among `k` looks at."""
    return neighbours_needed(k, "triangular" if weights in LOCAL_FITS else weights, available)


def _weighted_sums(found: Neighbours, shares: FloatArray, targets: Targets) -> FloatArray:
    n_queries, k = shares.shape
    owners = np.arange(n_queries).repeat(k)
    return targets.add(found.rows[:, :k].ravel(), shares.ravel(), owners, n_queries)
