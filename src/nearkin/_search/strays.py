"""Search the queries that lie far outside the range of an index's integer codes.

Clipped into that range, such a *stray* looks much nearer to every row than it is, so nearly every
row would be refined. Strays are set aside, and get an index of their own once that pays.
"""

from collections.abc import Callable

import numpy as np

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import costs
from nearkin._search.driver import count_work, search_nearest
from nearkin._search.indexes.base import Index
from nearkin._types import FloatArray, IntArray, Matrix, Neighbours

#: Strays that are tried on the usual index, to see what the others would cost.
_TRIED = 2
#: A second index is built once strays have cost this many times the least that it could.
_PATIENCE = 2


class StraySearch:
    """What one segment has learned of its strays."""

    def __init__(self) -> None:
        self._index: Index | None = None
        self._wasted = 0.0

    def nearest(
        self,
        usual: Index,
        plan: Callable[[Matrix], Index],
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
    ) -> Neighbours:
        """Search with the usual index, and any strays with the one that ``plan`` makes for them."""
        strays: list[IntArray] = []
        found = search_nearest(usual, queries, k, limits, where, n_jobs, strays)
        for index in (self._index, None) if self._index else (None,):
            if not strays:
                break
            ids, strays = np.unique(np.concatenate(strays)), []
            some, their_limits = queries[ids], None if limits is None else limits[ids]
            farther: list[IntArray] | None = [] if index else None
            index = index or self._index_for(some, self._index or usual, plan, k)
            again = search_nearest(index, some, k, their_limits, where.take(ids), n_jobs, farther)
            found.distances[ids], found.rows[ids] = again
            strays = [ids[each] for each in farther or ()]
        return found

    def _index_for(
        self, strays: Matrix, current: Index, plan: Callable[[Matrix], Index], k: int
    ) -> Index:
        n_refined = count_work(current, strays[:_TRIED], k)[0]
        self._wasted += strays.shape[0] * costs.refining(current.geometry, n_refined)
        if self._wasted < _PATIENCE * costs.cheapest_build(
            current.rows.values, len(current.slots.rows)
        ):
            return current
        self._index, self._wasted = (index := plan(strays)), 0.0
        return index
