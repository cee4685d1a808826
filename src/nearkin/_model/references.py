"""The rows that vote."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin._model.ballots import Ballots
from nearkin._model.targets import Targets
from nearkin._model.votes import Vote
from nearkin._search import Filter, Searcher
from nearkin._types import BoolArray, FloatArray, Matrix, Neighbours


@dataclass(frozen=True, eq=False)
class ReferenceSet:
    """Searchable points, each with its target and its weight in a vote."""

    searcher: Searcher
    #: None in a model that only searches.
    targets: Targets | None = None
    #: None if all rows count alike.
    weights: FloatArray | None = None

    @cached_property
    def voting(self) -> tuple[BoolArray | None, int]:
        """A mask of the rows whose weight is above zero, or None if all are; and their number."""
        if self.weights is None or self.weights.all():
            return None, len(self.searcher)
        return self.weights > 0, int(np.count_nonzero(self.weights))

    def ballots(
        self, queries: Matrix, vote: Vote, where: Filter | None, n_jobs: int | None, sort: bool
    ) -> Ballots:
        """Find and weigh the neighbours of some points; nearest first if `sort`."""
        mask, available = self.voting
        if mask is not None:
            where = where or Filter()
            where = replace(where, allowed=mask if where.allowed is None else mask & where.allowed)
        if vote.radius is not None:
            sort = sort or vote.depends_on_order
            within = self.searcher.within(
                queries, vote.radius, n_jobs, sort=sort, where=where, distances=sort
            )
            return vote.ballots(within, self.weights)
        found = self.searcher.nearest(queries, vote.n_needed(available), n_jobs, where=where)
        if where is None or found.rows[:, -1].min() >= 0:
            return self._weighed(found, queries, vote)
        # Each query that is short of neighbours votes as if the model had no other rows.
        counts, weights = (found.rows >= 0).sum(axis=1), np.zeros((len(found.rows), vote.k))
        for count in np.unique(counts[counts > 0]).tolist():
            some, k = np.flatnonzero(counts == count), min(count, vote.k)
            near = Neighbours(found.distances[some, :count], found.rows[some, :count])
            cast = self._weighed(
                near, None if queries is None else queries[some], vote._replace(k=k)
            )
            weights[some, :k] = 1.0 if cast.weights is None else cast.weights.reshape(-1, k)
        cast = Vote(vote.k).ballots(found)
        return cast._replace(weights=weights.ravel(), is_normalised=vote.ridge is not None)

    def _weighed(self, found: Neighbours, queries: Matrix, vote: Vote) -> Ballots:
        points = None if vote.ridge is None else (self.searcher, queries)
        return vote.on_target_scale(vote.ballots(found, self.weights, points), self.targets)
