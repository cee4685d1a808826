"""Search a tree for one query with working memory that is made once.

In a few columns the kernel takes about a microsecond. Checking, encoding and making a collector in
the usual way take nearly a hundred, so a model that serves one point a call does them here instead.
"""

import math

import numpy as np

from nearkin._kernels.norms import POINT_ERROR
from nearkin._kernels.quantizers.points import MAX_COORDINATE
from nearkin._kernels.tree import search_tree
from nearkin._search.driver import Job
from nearkin._search.encoding.normalizer import UNDERFLOW
from nearkin._search.indexes.base import Index
from nearkin._search.indexes.kdtree import KDTree
from nearkin._search.results import no_neighbours
from nearkin._types import Array, Neighbours

#: The points are made in a Python loop, which past this many columns gains little.
_MOST_COLUMNS = 32
#: A tree whose query takes longer than this, in nanoseconds, gains too little.
_SLOWEST_QUERY = 1e6


class OnePoint:
    """The arguments of ``search_tree`` for one query and one k. One thread may use it at a time."""

    def __init__(self, tree: KDTree, k: int) -> None:
        axes, self.k = tree.encoder.normalizer.axes, k
        self._axes = list(zip(axes.centre.tolist(), axes.scales.tolist(), strict=True))
        self._largest = tree.geometry.value_range.largest
        self._query, self._best = np.zeros((1, len(self._axes))), no_neighbours(1, k)
        given = self._query, np.full(1, np.inf), np.zeros(1, np.intp), self._best
        tiles, collector = Job(tree).collector(*given)
        self._arguments = tree.arguments(tiles, collector._replace(slack_factor=tree.slack_factor))
        self._point, self._slack, self._proven = (
            tiles[0, :, 0],
            collector.bound.slack,
            collector.proven,
        )
        search_tree(*self._arguments)
        # Calling the compiled code directly spares Numba working out the arguments' types again.
        self._search = search_tree.get_overload(
            tuple(map(search_tree.typeof_pyval, self._arguments))
        )

    @classmethod
    def of(cls, index: Index, k: int) -> "OnePoint | None":
        """Return one for a quick tree whose points are just its rows, centred and scaled."""
        geometry = index.geometry
        is_plain = not (geometry.transform or geometry.unit_length or geometry.is_ratio)
        is_quick = geometry.norm.columns <= _MOST_COLUMNS and index.query_cost < _SLOWEST_QUERY
        return cls(index, k) if isinstance(index, KDTree) and is_plain and is_quick else None

    def nearest(self, query: Array) -> Neighbours | None:
        """Return None for a query that needs the usual path: invalid, huge, or unproven."""
        values = query.tolist()[0]
        if len(values) != len(self._axes) or not math.hypot(*values) <= self._largest:
            return None
        point = [
            (x - centre) * scale for x, (centre, scale) in zip(values, self._axes, strict=True)
        ]
        if not (size := sum(map(abs, point))) < MAX_COORDINATE / 2:
            return None
        self._query[:], self._point[:] = query, point
        self._slack[0] = size * (2 * POINT_ERROR) + UNDERFLOW  # as in ``point_slack``
        self._search(*self._arguments)
        distances, rows = self._best
        is_sound = self._proven[0] and distances[0, -1] < math.inf
        return Neighbours(distances.copy(), rows.copy()) if is_sound else None
