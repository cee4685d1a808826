"""Search the lists, and check the recall on these queries, which calibration did not see."""

import numpy as np

from nearkin._sampling import random_rows
from nearkin._search.indexes.base import Index
from nearkin._search.indexes.lists.index import Effort, ListIndex
from nearkin._search.job import Job
from nearkin._types import IntArray, Neighbours

#: One query in so many is audited, if that makes at least the second figure: fewer show little.
_ONE_IN, _FEWEST = 8, 8
#: But no more than one in a hundred and so many more; or, for a small k, so many neighbours.
_RARELY, _ENOUGH_QUERIES, _ENOUGH_NEIGHBOURS = 100, 48, 256


class AuditedLists(Index):
    """It leaves unanswered the queries for which the lists give no row."""

    def __init__(self, index: ListIndex, effort: Effort, recall: float) -> None:
        self._index = index
        self._effort = effort
        self._recall = recall
        self.name = f"approximate lists, about {effort.share:.1%} of the rows for each"

    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        found = self._audited(job)
        return found, np.flatnonzero(found.rows[:, 0] < 0)

    def _audited(self, job: Job) -> Neighbours:
        """Search, then search a sample four times as hard. If too many were missed, double."""
        count = job.n_queries
        wanted = job.k - job.n_own
        enough = count // _RARELY + max(_ENOUGH_QUERIES, _ENOUGH_NEIGHBOURS // wanted)
        n_audited = min(count // _ONE_IN, enough)
        effort = self._effort
        while True:
            found = self._index.nearest_in_lists(job, effort)
            if n_audited < _FEWEST or effort.n_lists >= len(self._index.sizes):
                return found
            some = random_rows(count, n_audited)
            effort = effort.doubled()
            better = self._index.nearest_in_lists(job.take(some), effort.doubled())
            n_missed = np.count_nonzero(found.distances[some] > better.distances[:, -1:])
            if n_missed <= (1 - self._recall) * n_audited * wanted:
                return found
