"""Turn a job into a plan. Each function takes one decision, and hands on to the next below it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from nearkin._search.indexes.base import NO_QUERIES
from nearkin._search.indexes.pairwise import Pairwise
from nearkin._search.indexes.scoring import ScoringIndex
from nearkin._search.indexes.unindexed import Candidates, EveryRow
from nearkin._search.job import Job
from nearkin._search.plan import subsets
from nearkin._search.plan.cache import Cache, SegmentCache
from nearkin._search.plan.step import IdenticalQueries, Plan, Reasons, Step
from nearkin._search.store.duplicates import find_duplicates, has_many_duplicates
from nearkin._search.store.parts import Part
from nearkin._search.store.store import Store
from nearkin._types import Array

#: A query with no direction is as far from one row as from any other, so its neighbours are the
#: first rows that it may have. It looks for them among twice k rows, and this many more.
_FIRST_ROWS = 32


def route(store: Store, job: Job, cache: Cache) -> Plan:
    """Plan a search for the k nearest rows."""
    if cache.geometry is None:
        yield _pairwise(store, job, cache)
        return
    parts = store.parts
    lists = store.lists and store.lists.index_for(job)
    if lists:
        why = ("too far from the rows for the lists",)
        yield Step(parts[0], lists, job, retry=partial(_part, parts[0], cache=cache, why=why))
        parts = parts[1:]
    for part in parts:
        yield from _part(part, job, cache, ())


def route_within(store: Store, job: Job, cache: Cache) -> Plan:
    """Plan a search for the rows within a radius. That is always exact."""
    if cache.geometry is None:
        yield _pairwise(store, job, cache)
        return
    for part in store.parts:
        for block, why in _blocks(part, cache.of(part).block_rows):
            allowed, its_job, why = subsets.narrowed(block, job, cache, why)
            if allowed is not None:
                yield _within(allowed, its_job, cache, why)
        cache.of(part).is_searched = True


def _within(part: Part, job: Job, cache: Cache, why: Reasons) -> Step:
    kept, job, why = _in_form(cache.of(part), job, why)
    return Step(part, kept.index_for(_clipped(job, part)), job, why)


def _pairwise(store: Store, job: Job, cache: Cache) -> Step:
    (part,) = store.parts
    index = Pairwise(cache.method.metric, cache.method.params, part.segment.values)
    return Step(part, index, job, ("this metric has no index",))


def _blocks(part: Part, size: int | None) -> Iterator[tuple[Part, Reasons]]:
    if size is None:
        yield part, ()
        return
    for block in part.blocks(size):
        yield block, ("one block of rows too many to keep an index of",)


def _part(part: Part, job: Job, cache: Cache, why: Reasons) -> Plan:
    """Cut the rows into blocks, if they are too many to keep an index of."""
    kept = cache.of(part)
    for block, more in _blocks(part, kept.block_rows):
        if job.where.is_active:
            yield from _filtered(block, job, cache, why + more)
        else:
            yield from _segment(block, job, cache, why + more)
    kept.is_searched = True


def _filtered(whole: Part, job: Job, cache: Cache, why: Reasons) -> Plan:
    """Choose between testing each candidate, and searching only the rows that are allowed."""
    part, job, why = subsets.narrowed(whole, job, cache, why)
    if part is None:
        return
    kept = cache.of(part)
    shares = subsets.by_group(part, job, kept)
    if shares.in_place is not None:
        yield from _segment(part, shares.in_place, cache, why)
    for gathered, its_job in shares.gathered:
        yield from _segment(gathered, its_job, cache, (*why, "a copy of one group's choice"))
    if shares.refined is not None:
        its_job, rows, runs = shares.refined
        index = Candidates(kept.geometry, kept.exact_rows(job.n_jobs), rows, runs, kept.refine_cost)
        yield Step(part, index, its_job, why)


def _in_form(kept: SegmentCache, job: Job, why: Reasons) -> tuple[SegmentCache, Job, Reasons]:
    """Turn to the rows' other form, if they have a quicker one and it suits the queries."""
    other = kept.other_form(job)
    if other is None:
        return kept, job, why
    form, queries = other
    return form, job._replace(queries=queries), (*why, "a copy of the rows in a quicker form")


def _clipped(job: Job, part: Part) -> Job:
    n_rows = len(part.segment)
    return job if job.k <= n_rows else job._replace(k=n_rows)


def _segment(part: Part, job: Job, cache: Cache, why: Reasons) -> Plan:
    """Choose whether an index is worth having."""
    kept, job, why = _in_form(cache.of(part), _clipped(job, part), why)
    if kept.is_better_unindexed(job.n_queries, job.k):
        yield Step(part, kept.every_row(job), job, (*why, "too little work to repay an index"))
        return
    blank = NO_QUERIES if kept.is_sparse else kept.geometry.without_direction(job.queries)
    if len(blank):
        n_first = min(len(part.segment), 2 * job.k + _FIRST_ROWS)
        first_rows = EveryRow(kept.geometry, kept.exact_rows(job.n_jobs), n_first)
        retry = partial(_indexed, part, kept=kept, why=why)
        yield Step(part, first_rows, job.take(blank), (*why, "queries with no direction"), retry)
        job = job.without(blank)
    if job.n_queries:
        yield from _indexed(part, job, kept, why)


def _indexed(part: Part, job: Job, kept: SegmentCache, why: Reasons) -> Plan:
    """Use the segment's index. It leaves any strays: queries far outside its codes' range."""
    index = kept.index_for(job)
    yield _once_each(Step(part, index, job, why, partial(_strays, part, kept=kept, why=why)), index)


def _strays(part: Part, job: Job, kept: SegmentCache, why: Reasons) -> Plan:
    """Try the index that earlier strays paid for. It too sets aside those beyond its range."""
    why = (*why, "queries far outside the rows")
    index = kept.stray_index
    if index is None:
        yield from _last_strays(part, job, kept, why)
    else:
        retry = partial(_last_strays, part, kept=kept, why=why)
        yield _once_each(Step(part, index, job, why, retry), index)


def _last_strays(part: Part, job: Job, kept: SegmentCache, why: Reasons) -> Plan:
    index = kept.index_for_strays(job)
    yield _once_each(Step(part, index, job, why), index)


def _once_each(step: Step, index: ScoringIndex) -> Step:
    """Search only one of each set of identical queries, where that saves time."""
    lasts = None if len(step.job.where.conditions) else _last_identical(step.job, index)
    if lasts is None:
        return step
    is_last = lasts == np.arange(len(lasts), dtype=lasts.dtype)
    copies = IdenticalQueries(step.job, (np.cumsum(is_last) - 1)[lasts])
    return replace(step, job=step.job.take(np.flatnonzero(is_last)), copies=copies)


def _last_identical(job: Job, index: ScoringIndex) -> Array | None:
    """Return for each query the last one just like it; None if few are likely to have one."""
    queries = job.queries
    is_sparse = sp.issparse(queries)
    if len(index.slots.duplicates) and not is_sparse and has_many_duplicates(queries):
        return find_duplicates(queries, job.n_jobs)[1]
    if not (is_sparse or index.geometry.is_of_sets or index.geometry.is_ratio):
        return None
    # Nearly every row can tie for an empty query, and each must then be refined.
    is_empty = np.diff(queries.indptr) == 0 if is_sparse else ~queries.any(axis=1)
    empty = np.flatnonzero(is_empty)
    if len(empty) < 2:
        return None
    return np.where(is_empty, empty[-1], np.arange(len(is_empty)))
