"""One request to search, as it passes from the searcher through a plan to an index."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search.filters import NO_FILTER
from nearkin._types import FloatArray, IntArray, Matrix

#: A radius search is planned as one for this many neighbours.
RADIUS_K = 10


class Job(NamedTuple):
    """Some checked queries, and what they want."""

    queries: Matrix
    k: int
    where: RowFilter = NO_FILTER
    n_jobs: int | None = None
    #: How far each query need look. In a radius search these are the radii.
    limits: FloatArray | None = None
    #: How many of the k are for the query's own row, which the caller will drop.
    n_own: int = 0
    #: The queries' places among all those of the call. None if they are all of them.
    places: IntArray | None = None

    @property
    def n_queries(self) -> int:
        return self.queries.shape[0]

    def take(self, some: IntArray) -> Self:
        """Return the job of some of the queries."""
        return self._replace(
            queries=self.queries[some],
            where=self.where.take(some),
            limits=None if self.limits is None else self.limits[some],
            places=some if self.places is None else self.places[some],
        )

    def without(self, some: IntArray) -> Self:
        """Return the job of all but some of the queries."""
        return self.take(np.delete(np.arange(self.n_queries), some))
