"""Approximate search: the exact search of only those rows that lie in lists near the query.

`clustering` groups the rows into lists, `index` searches some of the lists, and `calibration`
finds how many it takes to reach a recall. `segment` holds all three for one set of rows.
"""

from nearkin._search.approximate.searcher import ApproximateSearcher

__all__ = ["ApproximateSearcher"]
