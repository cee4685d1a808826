"""Arrays in, neighbours out.

``Searcher`` checks input and splits the training rows into segments. For each, ``planner`` picks
an index and ``driver`` runs queries through it in threads. ``spaces`` says what a metric means.
"""

from nearkin._search.donors import nearest_donors
from nearkin._search.factory import make_searcher
from nearkin._search.filters import Filter
from nearkin._search.results import merge_nearest
from nearkin._search.searcher import Searcher

__all__ = ["Filter", "Searcher", "make_searcher", "merge_nearest", "nearest_donors"]
