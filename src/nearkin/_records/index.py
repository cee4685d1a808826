"""Find the records nearest to others, exactly, through the ordinary search."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._records.distance import EARTH_RADIUS, Distance, DistanceTerm, fit_part
from nearkin._records.fields import Field
from nearkin._search import Filter, Searcher
from nearkin._search.threads import spans
from nearkin._types import IntArray, Matrix, Neighbours

#: Categories are searched as dense columns if they make at most this many.
MAX_DENSE_CATEGORIES = 512
#: Neighbours that are found at a time: memory against the cost of a call.
BLOCK_NEIGHBOURS = 100_000


class RecordIndex:
    """Searches some rows of a `Distance` for the neighbours of any.

    Without blanks or texts, the distance is the Euclidean one between the parts' points. With them
    it is a constant less an inner product, since a term for points q and r is

        typical - has(q) has(r) (typical - |q|^2 - |r|^2 + 2 q.r)

    `options` go to `Searcher`.
    """

    def __init__(
        self, distance: Distance, rows: IntArray, options: Mapping[str, Any] | None = None
    ) -> None:
        self._distance = distance
        self._rows = rows
        self._is_euclidean = not distance.has_text and all(
            part.present.all() for part in distance.parts
        )
        if self._is_euclidean:
            points = coordinates(distance, rows)
        else:
            # A coordinate that all rows share changes no order, and would only slow the search.
            extras = np.hstack([_extras(part, rows, as_query=False) for part in distance.parts])
            self._varies = np.ptp(extras, axis=0) > 0
            points = self._factors(rows, as_query=False)
        metric = "euclidean" if self._is_euclidean else "inner_product"
        self._searcher = Searcher(points, metric, copy=False, **(options or {}))

    def _factors(self, rows: IntArray, *, as_query: bool) -> Matrix:
        """Return one side of the inner product."""
        blocks = []
        extras = []
        for part in self._distance.parts:
            blocks.append(_centred(part, rows) * part.weight**0.5)
            extras.append(_extras(part, rows, as_query=as_query) * part.weight**0.5)
        return _side_by_side([*blocks, np.hstack(extras)[:, self._varies]])

    def nearest(self, queries: IntArray, k: int, where: Filter | None = None) -> Neighbours:
        """Return places among the index's rows, padded with -1 as `Searcher.nearest` does."""
        if self._is_euclidean:
            return self._searcher.nearest(coordinates(self._distance, queries), k, where=where)
        found = self._searcher.nearest(self._factors(queries, as_query=True), k, where=where).rows
        distances = np.sqrt(self._distance.squares(queries.repeat(k), self._rows[found.ravel()]))
        distances = np.where(found < 0, np.inf, distances.reshape(found.shape))
        order = np.lexsort((found, distances))
        found = np.take_along_axis(found, order, 1)
        return Neighbours(np.take_along_axis(distances, order, 1), found)


class PlaceIndex(RecordIndex):
    """Searches places alone, and gives kilometres along the ground. A blank is near to nothing."""

    def __init__(self, place: Field, rows: IntArray, options: Mapping[str, Any]) -> None:
        self._present = place.present
        part = replace(fit_part(place, "none"), present=np.ones_like(place.present), weight=1)
        super().__init__(Distance([part]), rows, options)

    def nearest(self, queries: IntArray, k: int, where: Filter | None = None) -> Neighbours:
        if not self._present.all():
            where = (where or Filter()).within(self._present[self._rows])
        chords, found = super().nearest(queries, k, where)
        found[~self._present[queries]] = -1
        arcs = 2 * EARTH_RADIUS * np.arcsin(np.minimum(1, chords / (2 * EARTH_RADIUS)))
        return Neighbours(np.where(found < 0, np.inf, arcs), found)


def nearest_others(
    distance: Distance, queries: IntArray, rows: IntArray, k: int
) -> Iterator[tuple[IntArray, Neighbours]]:
    """Yield blocks of queries, each with its k nearest other rows among the sorted `rows`."""
    index = RecordIndex(distance, rows)
    for part in spans(len(queries), BLOCK_NEIGHBOURS // k):
        block = queries[part]
        places = rows.searchsorted(block).clip(max=len(rows) - 1)
        is_own = rows[places] == block
        entries = (np.ones(is_own.sum(), bool), places[is_own], np.append(0, is_own.cumsum()))
        own = Filter(exclude=sp.csr_array(entries, (len(block), len(rows))))
        found = index.nearest(block, k, own)
        yield block, Neighbours(found.distances, rows[found.rows])


def coordinates(distance: Distance, rows: IntArray) -> Matrix:
    """Return some rows' weighted points, side by side."""
    return _side_by_side([part.points[rows] * part.weight**0.5 for part in distance.parts])


def _side_by_side(blocks: list[Matrix]) -> Matrix:
    blocks = [block for block in blocks if block.shape[1]]
    if sum(block.shape[1] for block in blocks if sp.issparse(block)) > MAX_DENSE_CATEGORIES:
        return sp.hstack(list(map(sp.csr_array, blocks)), "csr")
    return np.hstack([block.toarray() if sp.issparse(block) else block for block in blocks])


def _centred(part: DistanceTerm, rows: IntArray) -> Matrix:
    """Return points that are zero for a blank. Small ones lose least to rounding in a product."""
    if sp.issparse(part.points):
        return part.points[rows]
    return (part.points[rows] - part.centre) * part.present[rows, None]


def _extras(part: DistanceTerm, rows: IntArray, *, as_query: bool) -> Matrix:
    """Return two coordinates whose product is half of (typical - |q|^2 - |r|^2), or 0 if blank."""
    has = part.present[rows].astype(float)
    if sp.issparse(part.points):
        factor = part.typical / 2 - 1
        return (has * factor if as_query else has * bool(factor))[:, None]
    half_length = np.square(_centred(part, rows)).sum(axis=1) / 2
    if as_query:
        return np.column_stack([has * (part.typical / 2 - half_length), -has])
    return np.column_stack([has, half_length])
