"""Count the votes for many values of k from one search."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nearkin._model import Numbers, ReferenceSet, Vote, Weights
from nearkin._model.local_fits import fitted_shares
from nearkin._model.weights import EDGE_WEIGHTS
from nearkin._types import FloatArray, Matrix, Neighbours


class Votes(NamedTuple):
    """One weighting with several k, which rise, and for a local fit several ridges."""

    ks: tuple[int, ...]
    weights: Weights
    ridges: tuple[float, ...] = ()
    #: As a `Vote`'s.
    log_target: bool = False
    nonnegative: bool = False

    def each(self) -> list[Vote]:
        scale: Any = {"log_target": self.log_target, "nonnegative": self.nonnegative}
        pairs = product(self.ks, self.ridges or [None])
        return [Vote(k, self.weights, ridge, **scale) for k, ridge in pairs]

    def means(self, found: Neighbours, queries: Matrix, voters: ReferenceSet) -> FloatArray:
        """Return the mean targets as (width, vote, query), in the order of `each`."""
        targets: Any = voters.targets
        # Adjusting each vote's shares, as a prediction does, gives these means more slowly.
        if self.log_target:
            return np.exp(self._means(found, queries, voters, Numbers(np.log(targets.values))))
        means = self._means(found, queries, voters, targets)
        return np.maximum(means, 0, out=means) if self.nonnegative and self.ridges else means

    def _means(
        self, found: Neighbours, queries: Matrix, voters: ReferenceSet, targets: Any
    ) -> FloatArray:
        if self.ridges:  # All ridges share the costly part of a fit.
            name, points = str(self.weights), (voters.searcher.rows, queries)
            ballots = (
                Vote(k).ballots(found).with_shares(shares)
                for k in self.ks
                for shares in fitted_shares(name, found, k, self.ridges, points, voters.weights)
            )
        elif callable(self.weights) or self.weights in EDGE_WEIGHTS:
            ballots = (vote.ballots(found, voters.weights) for vote in self.each())
        else:
            return self._running_means(found, targets, voters.weights)
        return np.stack(list(map(targets.means, ballots)), axis=1)

    def _running_means(
        self, found: Neighbours, targets: Any, row_weights: FloatArray | None
    ) -> FloatArray:
        """Add each neighbour once, at the smallest k that reaches it. Running sums give the rest.

        This holds only where a neighbour's weight does not depend on k.
        """
        ks, n_queries = np.array(self.ks), len(found.rows)
        ballots = self.each()[-1].ballots(found, row_weights)
        first_ks = ks.searchsorted(np.arange(ks[-1]), side="right")
        bins = (first_ks * n_queries + np.arange(n_queries)[:, None]).ravel()
        n_bins = len(ks) * n_queries
        sums = targets.sums(ballots.rows, ballots.weights, bins, n_bins)
        sums = sums.reshape(-1, len(ks), n_queries)
        for at in range(1, len(ks)):  # Several times quicker than cumsum along a slow axis.
            sums[:, at] += sums[:, at - 1]
        if ballots.weights is None:
            return np.divide(sums, ks[:, None], out=sums)
        totals = np.bincount(bins, ballots.weights, n_bins).reshape(len(ks), n_queries)
        return np.divide(sums, totals.cumsum(axis=0), out=sums)
