"""Count the votes for many values of k from one search."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from nearkin._model import Ballots, Classes, Numbers, Targets, Vote, Weights
from nearkin._model.voting.local_fits import fitted_shares
from nearkin._model.voting.weights import EDGE_WEIGHTS
from nearkin._search import Searcher
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbours


class FoldVoters(NamedTuple):
    """The rows that vote on a fold's test rows."""

    searcher: Searcher
    targets: Targets
    #: None if all rows count alike.
    weights: FloatArray | None = None


class Shortlist(NamedTuple):
    """Each query's own numbering of the classes that matter to it: its own and its neighbours'.

    Counting votes for those alone takes no longer with thousands of classes than with k.
    """

    #: The class of each neighbour of each query in turn, and of each query, by those numbers.
    offered: Classes
    truth: Classes
    #: (query, number): the classes that the numbers stand for, in order.
    classes: IntArray

    @classmethod
    def of(cls, offered: Array, truth: Array) -> "Shortlist":
        """Take classes as (query, neighbour) and (query, 1)."""
        both = np.hstack([offered, truth])
        order = both.argsort(axis=1)
        ordered = np.take_along_axis(both, order, 1)
        ranks = (np.diff(ordered, prepend=ordered[:, :1]) > 0).cumsum(axis=1)
        numbers = np.empty_like(ranks)
        classes = np.zeros_like(both)
        np.put_along_axis(numbers, order, ranks, 1)
        np.put_along_axis(classes, ranks, ordered, 1)
        labels = [np.arange(ranks.max() + 1)]
        neighbours = numbers[:, :-1].reshape(-1, 1)
        own = numbers[:, -1:]
        return cls(Classes(neighbours, labels), Classes(own, labels), classes)

    def winners(self, means: FloatArray) -> IntArray:
        """Return (1, vote, query): the winning classes, by their usual numbers."""
        return self.classes[np.arange(len(self.classes)), means.argmax(axis=0)][None]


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

    def means(self, found: Neighbours, queries: Matrix, voters: FoldVoters) -> FloatArray:
        """Return the mean targets as (width, vote, query), in the order of `each`."""
        targets: Any = voters.targets
        # Adjusting each vote's shares, as a prediction does, gives these means more slowly.
        if self.log_target:
            return np.exp(self._means(found, queries, voters, Numbers(np.log(targets.values))))
        means = self._means(found, queries, voters, targets)
        return np.maximum(means, 0, out=means) if self.nonnegative and self.ridges else means

    def shortlist_means(
        self, found: Neighbours, queries: Matrix, voters: FoldVoters, shortlist: Shortlist
    ) -> FloatArray:
        """Return the `means` of just the classes on each query's shortlist."""
        return self._means(found, queries, voters, shortlist.offered, per_neighbour=True)

    def _means(
        self,
        found: Neighbours,
        queries: Matrix,
        voters: FoldVoters,
        targets: Any,
        per_neighbour: bool = False,
    ) -> FloatArray:
        """`targets` has a row for each voter or, if `per_neighbour`, for each entry of `found`."""

        def to_count(ballots: Ballots) -> Ballots:
            if not per_neighbour:
                return ballots
            entries = np.arange(found.rows.size).reshape(found.rows.shape)
            return ballots._replace(rows=entries[:, : ballots.starts[1]].ravel())

        if self.ridges:  # All ridges share the costly part of a fit.
            name = str(self.weights)
            points = (voters.searcher.rows, queries)
            ballots = (
                Vote(k).ballots(found).with_shares(shares)
                for k in self.ks
                for shares in fitted_shares(name, found, k, self.ridges, points, voters.weights)
            )
        elif callable(self.weights) or self.weights in EDGE_WEIGHTS:
            ballots = (vote.ballots(found, voters.weights) for vote in self.each())
        else:
            widest = self.each()[-1].ballots(found, voters.weights)
            return self._running_means(to_count(widest), targets)
        return np.stack([targets.means(to_count(each)) for each in ballots], axis=1)

    def _running_means(self, ballots: Ballots, targets: Any) -> FloatArray:
        """Add each neighbour once, at the smallest k that reaches it. Running sums give the rest.

        This holds only where a neighbour's weight does not depend on k.
        """
        ks = np.array(self.ks)
        n_queries = ballots.n_queries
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
