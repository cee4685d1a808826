"""What a plan is made of."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nearkin._search.indexes.base import Index
from nearkin._search.job import Job
from nearkin._search.memory import allocate
from nearkin._search.store.parts import Part
from nearkin._search.threads import map_threads, threads_for
from nearkin._types import Array, IntArray, Neighbours

#: Steps are made one at a time, so that indexes which are not kept need not all fit in memory.
type Plan = Iterator[Step]
#: Why a search takes some way, where that is not the usual one, in a few words each.
type Reasons = tuple[str, ...]


class IdenticalQueries(NamedTuple):
    """A job with identical queries, of which a step searches only one of each."""

    job: Job
    #: For each of its queries, the place of the one that is searched in its stead.
    sources: IntArray

    def spread(self, found: Neighbours, unanswered: IntArray) -> tuple[Neighbours, IntArray]:
        """Give every query the result of its source."""
        shape = len(self.sources), found.rows.shape[1]

        def spread(part: Array) -> Array:
            return part.take(self.sources, 0, allocate(shape, part.dtype), "clip")

        n_threads = threads_for(shape[0] * (5 + shape[1]) * 2, self.job.n_jobs)
        if len(unanswered):
            unanswered = np.flatnonzero(np.isin(self.sources, unanswered))
        return Neighbours(*map_threads(spread, found, n_threads)), unanswered


@dataclass(slots=True)
class Step:
    """Put some queries to one index, which holds the rows of one part. It prints in words."""

    part: Part
    index: Index
    job: Job
    reasons: Reasons = ()
    #: Plans for any queries that the index leaves unanswered. Without this it must answer all.
    retry: Callable[[Job], Plan] | None = None
    copies: IdenticalQueries | None = None

    def __str__(self) -> str:
        n_queries = self.job.n_queries
        queries = "1 query" if n_queries == 1 else f"{n_queries:,} queries"
        wanted = f"{self.job.k} nearest" if self.job.limits is None else "neighbours in a radius"
        n_removed = self.part.removed.n_removed
        remarks = list(self.reasons)
        if self.job.n_own:
            remarks.append("one of which may be the row that a query excludes")
        if self.part.first:
            remarks.append(f"from row {self.part.first:,} on")
        if n_removed:
            remarks.append(f"passing over {n_removed:,} removed rows")
        if self.job.where.is_active:
            remarks.append("testing candidates against the filter")
        if self.copies:
            remarks.append(f"standing for {self.copies.job.n_queries:,} with identical ones")
        search = f"{queries}, {wanted} of {len(self.part):,} rows: {self.index.name}"
        return "; ".join([search, *remarks])
