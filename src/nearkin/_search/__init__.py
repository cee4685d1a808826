"""Arrays in, neighbours out.

A ``Searcher`` checks its input and makes a ``Job`` of each call. ``plan.route`` turns that into
steps, each of which puts some queries to one of the ``indexes`` over some rows of the ``store``.
``run`` carries the steps out and merges what they find. ``metrics`` says what each name means.
"""

from nearkin._search.donors import nearest_donors
from nearkin._search.filters import Filter
from nearkin._search.metrics.table import METRICS, metric_named
from nearkin._search.results import merge_nearest
from nearkin._search.searcher import Searcher

__all__ = [
    "METRICS",
    "Filter",
    "Searcher",
    "merge_nearest",
    "metric_named",
    "nearest_donors",
]
