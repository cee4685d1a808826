"""The nearest rows that can fill each missing cell."""

import numpy as np

from nearkin._search.filters import Filter
from nearkin._search.results import no_neighbours
from nearkin._search.searcher import Searcher
from nearkin._types import Array, BoolArray, Neighbours


def _defined(found: Neighbours) -> Neighbours:
    """Empty the places of rows that share no column with the query."""
    undefined = np.isnan(found.distances)
    found.distances[undefined], found.rows[undefined] = np.inf, -1
    return found


def nearest_donors(
    rows: Array, has: BoolArray, queries: Array, k: int, n_jobs: int | None = None
) -> Neighbours:
    """Return, for each NaN of ``queries`` in row order, the k nearest rows that have its column.

    ``has`` marks the cells that a row can give.
    One search for a few more than k serves every cell of a query: the nearest rows that have the
    column are the first such in its list. Cells left short get a search among their own donors.
    Places with no donor hold (infinity, -1).
    """
    asker, column = np.nonzero(np.isnan(queries))
    donors = no_neighbours(len(asker), k)
    if not len(asker):
        return donors
    askers, asker_at = np.unique(asker, return_inverse=True)
    searcher = Searcher(rows, "nan_euclidean", copy=False)
    listed = _defined(searcher.nearest(queries[askers], min(2 * k + 10, len(rows)), n_jobs))
    candidates = listed.rows[asker_at]
    usable = has[candidates, column[:, None]] & (candidates >= 0)
    places = np.cumsum(usable, axis=1) - 1
    cell, at = np.nonzero(usable & (places < k))
    donors.rows[cell, places[cell, at]] = candidates[cell, at]
    donors.distances[cell, places[cell, at]] = listed.distances[asker_at[cell], at]

    short = donors.rows[:, -1] < 0
    for missing in np.unique(column[short]):
        cells = np.flatnonzero(short & (column == missing))
        able = Filter(allowed=has[:, missing])
        found = searcher.nearest(queries[asker[cells]], min(k, len(rows)), n_jobs, where=able)
        for whole, part in zip(donors, _defined(found), strict=True):
            whole[cells, : part.shape[1]] = part
    return donors
