"""The rows that vote."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nearkin._model.ballots import Ballots
from nearkin._model.targets import Targets
from nearkin._model.votes import Vote
from nearkin._search import Filter, Searcher
from nearkin._types import BoolArray, FloatArray, Matrix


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
            where = replace(where or Filter(), allowed=mask)
        if vote.radius is not None:
            sort = sort or vote.depends_on_order
            within = self.searcher.within(queries, vote.radius, n_jobs, sort=sort, where=where)
            return vote.ballots(within, self.weights)
        found = self.searcher.nearest(queries, vote.n_needed(available), n_jobs, where=where)
        if where is not None and found.rows.shape[1] > vote.k:
            # A query with just k rows to choose from has no next distance, so its last one serves.
            lacking = found.rows[:, -1] < 0
            found.distances[lacking, -1] = found.distances[lacking, -2]
        points = None if vote.ridge is None else (self.searcher.rows, queries)
        return vote.ballots(found, self.weights, points)
