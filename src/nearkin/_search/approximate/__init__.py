"""Approximate search: a compressed index proposes candidates, and the exact distance ranks them.

`reduction` shortens the rows, `lists` groups and compresses them for faiss to scan, and
`calibration` finds the cheapest search that reaches a recall. `segment` trains and searches them.
Importing this does not import faiss.
"""

from nearkin._search.approximate.searcher import ApproximateSearcher

__all__ = ["ApproximateSearcher"]
