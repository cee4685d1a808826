"""Arrays in, neighbours out.

``make_searcher`` returns a ``Searcher``, which checks input and holds the rows in segments.
For each segment, ``planner`` picks one of the ``indexes`` and ``driver`` runs queries through it in
threads. ``metric_names`` says what each metric's name means.
"""

from nearkin._search.donors import nearest_donors
from nearkin._search.factory import check_device, make_searcher, on_device
from nearkin._search.filters import Filter
from nearkin._search.results import merge_nearest
from nearkin._search.searcher import Searcher

__all__ = [
    "Filter",
    "Searcher",
    "check_device",
    "make_searcher",
    "merge_nearest",
    "nearest_donors",
    "on_device",
]
