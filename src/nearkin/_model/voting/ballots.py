"""The neighbours of some queries, each with its weight in the vote."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._types import Array, FloatArray, IntArray, Matrix


class Ballots(NamedTuple):
    """One ballot per neighbour, in flat arrays: query i owns ``starts[i]:starts[i + 1]``.

    Where a filter leaves a query short of k neighbours, ballots of row -1 and weight 0 fill up.
    """

    distances: FloatArray
    rows: IntArray
    #: None when every ballot weighs 1.
    weights: FloatArray | None
    starts: IntArray
    #: The query that each ballot belongs to.
    owners: IntArray
    #: Whether each query's weights are known to add up to 1.
    is_normalised: bool = False
    #: The queries' own cells, where a model's confidence depends on them.
    cells: Matrix | None = None

    @property
    def n_queries(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> IntArray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def nearest(self) -> FloatArray:
        """The distance of each query's first ballot."""
        return self.distances[self.starts[:-1]]

    @property
    def real_rows(self) -> IntArray:
        """The rows, with each -1 replaced by the query's nearest, so that no barred row is read."""
        if self.rows.min(initial=0) >= 0:
            return self.rows
        return np.where(self.rows < 0, self.rows[self.starts[self.owners]], self.rows)

    def with_shares(self, shares: FloatArray) -> Self:
        """Return the ballots with weights (query, neighbour) that add up to 1 for each query."""
        return self._replace(weights=shares.ravel(), is_normalised=True)

    def totals(self) -> Array:
        """Return the weight of each query's ballots together."""
        if self.is_normalised:
            return np.ones(self.n_queries)
        if self.weights is None:
            return self.counts
        return np.bincount(self.owners, self.weights, self.n_queries)

    def shares(self) -> FloatArray:
        """Return each ballot's share of its query's vote."""
        return (1.0 if self.weights is None else self.weights) / self.totals()[self.owners]
