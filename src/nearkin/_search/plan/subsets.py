"""Choose how to apply a filter to one part. That affects speed, never an answer.

Any filter can be applied *in place*: the usual index proposes rows, and the collector passes over
those that are barred. When it would pass over too many, it is cheaper to *gather* the rows that
remain into a segment of their own; or, if they are few, to refine them all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from nearkin._kernels.collectors.row_filter import GROUP
from nearkin._search.filters import NO_FILTER, share_allowed
from nearkin._search.indexes import costs
from nearkin._search.job import Job
from nearkin._search.plan.cache import Cache, SegmentCache, Subset
from nearkin._search.plan.step import Reasons
from nearkin._search.store.parts import Part
from nearkin._types import Array, BoolArray, IntArray

#: A mask that allows more than this share of the rows is applied in place, which takes no memory.
_MOST_GATHERED = 0.6
#: Comparing one entry of two masks, in nanoseconds.
_COMPARE_COST = 0.05
_IN_PLACE, _GATHERED, _REFINED = range(3)


def narrowed(part: Part, job: Job, cache: Cache, why: Reasons) -> tuple[Part | None, Job, Reasons]:
    """Return the part to search under a mask (None if it allows no row), and the job for it.

    A subset is gathered once it would have paid for itself, and is kept while the mask is the same.
    A search does not read the whole mask unless it stands to save more than that costs.
    """
    as_it_is = part, job, why
    if not len(job.where.allowed):
        return as_it_is
    mask = part.select(job.where.allowed)
    share = share_allowed(mask)
    if share > _MOST_GATHERED:
        return as_it_is
    kept = cache.of(part)
    size = share * len(mask)
    each_saves = costs.passing_over(len(mask), size, job.k) + kept.query_cost() * (1 - share)
    saving = kept.unpaid_build() + job.n_queries * each_saves
    if saving < len(mask) * _COMPARE_COST:
        return as_it_is
    subset = cache.subsets.get(part)
    if subset is None or not np.array_equal(subset.mask, mask):
        subset = cache.subsets[part] = Subset(mask.copy())
    subset.saving += saving
    if subset.part is None:
        refining = (job.n_queries + 1) * size * kept.refine_cost
        if subset.saving < min(kept.build_cost(size), refining):
            return as_it_is
        ranks = np.flatnonzero(mask)
        if not len(ranks):
            return None, job, why
        subset.part = part.gather(ranks)
    else:
        cache.of(subset.part).is_searched = True
    has_conditions = bool(len(job.where.conditions))
    where = job.where._replace(is_active=has_conditions, allowed=NO_FILTER.allowed)
    return subset.part, job._replace(where=where), (*why, "a copy of the allowed rows")


class Shares(NamedTuple):
    """A job's queries, shared out by how their groups' filter is applied."""

    in_place: Job | None
    #: For each such group, a copy of the rows that it may have. They are made one at a time.
    gathered: Iterable[tuple[Part, Job]] = ()
    #: With a list of the segment's rows, and each query's (start, stop) run of that list.
    refined: tuple[Job, IntArray, IntArray] | None = None


def _ways(part: Part, job: Job, kept: SegmentCache, sizes: Array, n_asking: Array) -> Array:
    """Return the cheapest way for each group, of these sizes and with so many queries."""
    n_rows = len(part)
    if job.where.same_group:
        left = sizes
        passing = costs.passing_over(n_rows, left, job.k)
        in_place = n_asking * (kept.query_cost() + passing) + kept.unpaid_build()
        refined = n_asking * left * kept.refine_cost
    else:
        left = n_rows - sizes
        # At worst a query's own group lies all around it, and must be passed over in full.
        in_place = n_asking * (kept.query_cost() + sizes * costs.BARRED_ROW)
        refined = np.full(len(left), np.inf)
    gathered = kept.build_cost(left) + n_asking * kept.query_cost() * left / n_rows
    return np.argmin([in_place, gathered, refined], axis=0)


def by_group(part: Part, job: Job, kept: SegmentCache) -> Shares:
    """Choose for the queries of each group how to apply the filter."""
    where = job.where
    if not len(where.groups):
        return Shares(job)
    at_worst = job.n_queries * len(part) * costs.BARRED_ROW
    if not where.same_group and at_worst < kept.build_cost(len(part)):
        return Shares(job)
    groups = part.select(where.groups)
    asking = where.conditions[:, GROUP]
    n_asking = np.bincount(asking)
    sizes = np.bincount(groups, minlength=len(n_asking))[: len(n_asking)]
    ways = _ways(part, job, kept, sizes, n_asking)
    in_place = np.flatnonzero(ways[asking] == _IN_PLACE)
    if len(in_place) == job.n_queries:
        return Shares(job)
    is_apart = (ways != _IN_PLACE) & (n_asking > 0)
    members, starts = _by_group(groups, is_apart & where.same_group)
    askers, asker_starts = _by_group(asking, is_apart)

    def gathered() -> Iterator[tuple[Part, Job]]:
        for group in np.flatnonzero(is_apart & (ways == _GATHERED)):
            own = members[starts[group] : starts[group + 1]]
            ranks = own if where.same_group else np.flatnonzero(groups != group)
            if len(ranks):
                theirs = askers[asker_starts[group] : asker_starts[group + 1]]
                yield part.gather(ranks), job.take(theirs)

    shares = Shares(job.take(in_place) if len(in_place) else None, gathered())
    refined = askers[ways[asking[askers]] == _REFINED]
    if not len(refined):
        return shares
    runs = np.stack([starts[asking[refined]], starts[asking[refined] + 1]], axis=1)
    return shares._replace(refined=(job.take(refined), part.removed.rows_at(members), runs))


def _by_group(groups: IntArray, is_wanted: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the places of the wanted groups' members, group by group, and where each starts."""
    places = np.flatnonzero(np.append(is_wanted, False).take(groups, mode="clip"))
    keys = np.sort((groups[places] << 32) + places)  # far sooner than a stable argsort
    return keys & 2**32 - 1, np.searchsorted(keys, np.arange(len(is_wanted) + 1) << 32)
