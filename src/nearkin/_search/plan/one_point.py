"""Search for one query with working memory that is made once.

In a few columns or a few rows the kernel takes some microseconds. Checking, encoding and making a
collector in the usual way take nearly a hundred, so a model that serves one point a call does them
here instead.
"""

import math
from collections.abc import Callable

import numpy as np

from nearkin._kernels.collectors.order import refine_all
from nearkin._kernels.compile import backend
from nearkin._kernels.norms import POINT_ERROR
from nearkin._kernels.quantizers.points import MAX_COORDINATE
from nearkin._kernels.tree import search_tree
from nearkin._search.encoding.normalizer import UNDERFLOW
from nearkin._search.filters import NO_FILTER
from nearkin._search.indexes.kdtree import KDTree
from nearkin._search.indexes.passes import Pass, new_sort_buffer
from nearkin._search.job import Job
from nearkin._search.metrics.geometry import Geometry, plain_rows
from nearkin._search.plan.cache import Cache, SegmentCache
from nearkin._search.results import no_neighbours
from nearkin._search.store.parts import Segment
from nearkin._search.store.store import Store
from nearkin._types import Array, Neighbours

#: A tree's points are made in a Python loop, which past this many columns gains little.
_MOST_COLUMNS = 32
#: A tree whose query takes longer than this, in nanoseconds, gains too little.
_SLOWEST_QUERY = 1e6


class OnePoint:
    """Refines every row, for one query and one k. One thread may use it at a time."""

    def __init__(self, geometry: Geometry, values: Array, k: int) -> None:
        self.k = k
        self._largest = geometry.value_range.largest
        self._query = np.zeros((1, values.shape[1]))
        self._best = no_neighbours(1, k)
        self._search = self._prepare(geometry, values)

    def _prepare(self, geometry: Geometry, values: Array) -> Callable[[], None]:
        given = geometry.metric, plain_rows(values), plain_rows(self._query)
        everyone = np.arange(len(values)), np.array([[0, len(values)]])
        return backend.bound_call(
            refine_all, *given, *everyone, NO_FILTER, new_sort_buffer(), self._best
        )

    def _run(self, values: list[float]) -> bool:
        """Search for the query, which has these values. Say whether the result is sound."""
        self._best.distances.fill(math.inf)
        self._search()
        return True

    def nearest(self, query: Array) -> Neighbours | None:
        """Return None for a query that needs the usual path: invalid, huge, or unproven."""
        (values,) = query.tolist()
        if not math.hypot(*values) <= self._largest:
            return None
        self._query[...] = query
        distances, rows = self._best
        is_sound = self._run(values) and distances.item(-1) < math.inf
        return Neighbours(distances.copy(), rows.copy()) if is_sound else None


class _OnePointInTree(OnePoint):
    """Searches the segment's tree instead."""

    def __init__(self, tree: KDTree, k: int) -> None:
        self._tree = tree
        super().__init__(tree.geometry, tree.rows.values, k)

    def _prepare(self, geometry: Geometry, values: Array) -> Callable[[], None]:
        tree = self._tree
        axes = tree.encoder.normalizer.axes
        self._axes = list(zip(axes.centre.tolist(), axes.scales.tolist(), strict=True))
        given = self._query, np.full(1, np.inf), np.zeros(1, np.intp), self._best
        tiles, collector = Pass(tree, Job(self._query, self.k)).collector(*given)
        self._point, self._slack = tiles[0, :, 0], collector.bound.slack
        self._proven = collector.proven
        estimating = collector._replace(slack_factor=tree.slack_factor)
        return backend.bound_call(search_tree, *tree.arguments(tiles, estimating))

    def _run(self, values: list[float]) -> bool:
        point = [
            (x - centre) * scale for x, (centre, scale) in zip(values, self._axes, strict=True)
        ]
        size = sum(map(abs, point))
        if not size < MAX_COORDINATE / 2:
            return False
        self._point[:] = point
        self._slack[0] = size * (2 * POINT_ERROR) + UNDERFLOW  # as in ``point_slack``
        self._search()
        return self._proven.item(0)


def _search_for(segment: Segment, kept: SegmentCache, k: int) -> OnePoint | None:
    """Return one for a serving segment of few rows or with a quick tree, if its metric is plain."""
    geometry = kept.geometry
    if not kept.is_searched or segment.is_sparse or geometry is None or not 1 <= k <= len(segment):
        return None
    if geometry.transform or geometry.unit_length or geometry.is_ratio or geometry.is_of_sets:
        return None
    index = kept.serving_index()
    if isinstance(index, KDTree) and geometry.norm.columns <= _MOST_COLUMNS:
        return _OnePointInTree(index, k) if index.query_cost < _SLOWEST_QUERY else None
    return OnePoint(geometry, segment.values, k) if kept.is_quicker_than_a_call(1, k) else None


def nearest_to_point(store: Store, query: Array, k: int, cache: Cache) -> Neighbours | None:
    """Return the neighbours of one query with no filter; None if it must take the usual way."""
    part = store.whole
    if part is None or query.dtype.char not in "dfl" or (store.lists and store.lists.index):
        return None
    kept = cache.of(part)
    try:
        search: OnePoint | None = kept.idle.pop()
    except IndexError:
        search = None
    if search is None or search.k != k:
        search = _search_for(part.segment, kept, int(k))
    if search is None:
        return None
    found = search.nearest(query)
    kept.idle.append(search)
    return found
