"""Choose how to apply a filter to one part. That affects speed, never an answer.

Any filter can be applied *in place*: the usual index proposes rows, and the collector passes over
those that are barred. When it would pass over too many, it is cheaper to *gather* the rows that
remain into a segment of their own; or, if they are few, to refine them all.
"""

from dataclasses import dataclass

import numpy as np

from nearkin._kernels.collectors.row_filter import GROUP, RowFilter
from nearkin._search import costs
from nearkin._search.filters import NO_FILTER
from nearkin._search.parts import Part
from nearkin._search.results import no_neighbours
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Matrix, Neighbours

#: A mask that allows more than this share of the rows is applied in place, which takes no memory.
_MOST_GATHERED = 0.6
#: Entries of a mask from which that share is judged.
_MASK_SAMPLE = 509
#: Comparing one entry of two masks, in nanoseconds.
_COMPARE_COST = 0.05
_IN_PLACE, _GATHERED, _REFINED = range(3)


@dataclass
class _Subset:
    """A mask that keeps being used, what gathering it would have saved so far, and its rows."""

    mask: BoolArray
    saving: float = 0.0
    part: Part | None = None


def narrowed(part: Part, where: RowFilter, n_queries: int, k: int) -> tuple[Part | None, RowFilter]:
    """Return the part to search under a mask (None if it allows no row), and the filter left.

    A subset is gathered once it would have paid for itself, and is kept while the mask is the same.
    A search does not read the whole mask unless it stands to save more than that costs.
    """
    if not (len(where.allowed) and part.segment.gathers_subsets):
        return part, where
    mask, segment = part.select(where.allowed), part.segment
    sample = mask[:: 1 + len(mask) // _MASK_SAMPLE]
    size = len(mask) * max(float(np.count_nonzero(sample)), 0.5) / len(sample)
    if size > _MOST_GATHERED * len(mask):
        return part, where
    in_place = segment.unpaid_build() + n_queries * costs.passing_over(len(mask), size, k)
    saving = in_place + n_queries * segment.query_cost() * (1 - size / len(mask))
    if saving < len(mask) * _COMPARE_COST:
        return part, where
    subset = part.last_subset
    if subset is None or not np.array_equal(subset.mask, mask):
        subset = part.last_subset = _Subset(mask.copy())
    subset.saving += saving
    if subset.part is None:
        refining = (n_queries + 1) * size * segment.refine_cost
        if subset.saving < min(segment.build_cost(size), refining):
            return part, where
        if not len(ranks := np.flatnonzero(mask)):
            return None, where
        subset.part = part.gather(ranks)
    segment.is_searched = True
    return subset.part, where._replace(
        is_active=bool(len(where.conditions)), allowed=NO_FILTER.allowed
    )


def _routes(part: Part, sizes: Array, n_asking: Array, k: int, same_group: bool) -> Array:
    """Return the cheapest way for each group, of these sizes and with so many queries."""
    segment, n_rows = part.segment, len(part)
    left = sizes if same_group else n_rows - sizes
    # At worst a query's own group lies all around it, and must be passed over in full.
    passing = costs.passing_over(n_rows, left, k) if same_group else sizes * costs.BARRED_ROW
    in_place = n_asking * (segment.query_cost() + passing) + segment.unpaid_build() * same_group
    gathered = segment.build_cost(left) + n_asking * segment.query_cost() * left / n_rows
    refined = n_asking * left * segment.refine_cost if same_group else np.full(len(left), np.inf)
    return np.argmin([in_place, gathered, refined], axis=0)


def nearest_by_group(
    part: Part,
    queries: Matrix,
    k: int,
    limits: FloatArray | None,
    where: RowFilter,
    n_jobs: int | None,
) -> Neighbours:
    """Search a part, choosing for the queries of each group how to apply the filter."""
    count, segment = queries.shape[0], part.segment
    at_worst = count * len(part) * costs.BARRED_ROW
    if not (len(where.groups) and segment.gathers_subsets):
        return part.nearest(queries, k, limits, where, n_jobs)
    if not where.same_group and at_worst < segment.build_cost(len(part)):
        return part.nearest(queries, k, limits, where, n_jobs)
    groups, asking = part.select(where.groups), where.conditions[:, GROUP]
    n_asking = np.bincount(asking)
    sizes = np.bincount(groups, minlength=len(n_asking))[: len(n_asking)]
    routes = _routes(part, sizes, n_asking, k, where.same_group)
    if (routes[asking] == _IN_PLACE).all():
        return part.nearest(queries, k, limits, where, n_jobs)
    found, segment.is_searched = no_neighbours(count, k), True

    def keep(ids: IntArray, some: Neighbours) -> None:
        for whole, piece in zip(found, some, strict=True):
            whole[ids, : piece.shape[1]] = piece

    def search(source: Part, ids: IntArray) -> None:
        some = None if limits is None else limits[ids]
        keep(ids, source.nearest(queries[ids], k, some, where.take(ids), n_jobs))

    if len(ids := np.flatnonzero(routes[asking] == _IN_PLACE)):
        search(part, ids)
    is_apart = (routes != _IN_PLACE) & (n_asking > 0)
    members, starts = _by_group(groups, is_apart & where.same_group)
    askers, asker_starts = _by_group(asking, is_apart)
    for group in np.flatnonzero(is_apart & (routes == _GATHERED)):
        own = members[starts[group] : starts[group + 1]]
        if len(ranks := own if where.same_group else np.flatnonzero(groups != group)):
            search(part.gather(ranks), askers[asker_starts[group] : asker_starts[group + 1]])
    if len(ids := askers[routes[asking[askers]] == _REFINED]):
        runs = np.stack([starts[asking[ids]], starts[asking[ids] + 1]], axis=1)
        rows, row_filter = part.removed.rows_at(members), part.row_filter(where.take(ids))
        some = segment.among(queries[ids], rows, runs, k, row_filter, n_jobs)
        part.renumber(some.rows)
        keep(ids, some)
    return found


def _by_group(groups: IntArray, is_wanted: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the places of the wanted groups' members, group by group, and where each starts."""
    places = np.flatnonzero(np.append(is_wanted, False).take(groups, mode="clip"))
    keys = np.sort((groups[places] << 32) + places)  # far sooner than a stable argsort
    return keys & 2**32 - 1, np.searchsorted(keys, np.arange(len(is_wanted) + 1) << 32)
