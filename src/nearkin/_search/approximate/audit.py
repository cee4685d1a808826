"""Check the recall on the queries actually asked, which calibration could not foresee."""

import numpy as np

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._sampling import random_rows
from nearkin._search.approximate.index import Effort, ListIndex
from nearkin._types import Matrix, Neighbours

#: One query in so many is audited, if that makes at least the second figure: fewer show little.
_ONE_IN, _FEWEST = 8, 8
#: But no more than one in a hundred and so many more; or, for a small k, so many neighbours.
_RARELY, _ENOUGH_QUERIES, _ENOUGH_NEIGHBOURS = 100, 48, 256


def audited_search(
    index: ListIndex,
    queries: Matrix,
    k: int,
    n_spare: int,
    effort: Effort,
    where: RowFilter,
    recall: float,
    n_jobs: int | None,
) -> Neighbours:
    """Search, then search a sample four times as hard. While that shows too many missed, double.

    ``n_spare`` of the k are for the query's own row, which is no credit to find.
    """
    count, wanted = queries.shape[0], k - n_spare
    enough = count // _RARELY + max(_ENOUGH_QUERIES, _ENOUGH_NEIGHBOURS // wanted)
    n_audited = min(count // _ONE_IN, enough)
    while True:
        found = index.nearest(queries, k, effort, where, n_jobs)
        if n_audited < _FEWEST or effort.n_lists >= len(index.sizes):
            return found
        some, effort = random_rows(count, n_audited), effort.doubled()
        better = index.nearest(queries[some], k, effort.doubled(), where.take(some), n_jobs)
        n_missed = np.count_nonzero(found.distances[some] > better.distances[:, -1:])
        if n_missed <= (1 - recall) * n_audited * wanted:
            return found
