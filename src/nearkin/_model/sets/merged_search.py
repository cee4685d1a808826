"""Find the nearest voters where the searcher has one point for each set of identical rows.

A filter is about rows, and the answer must be that of a model which had only the rows that pass.
The searcher *proposes* the nearest sets, under a filter on sets that may let too many through.
Each set that the real filter splits is then tallied again from its rows that pass. That can leave
it no voter, or move it behind other sets at the same distance. So a query asks for more sets until
none that is left could come before its last voter.
"""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin._kernels.tallies import Heaviest, Members, list_voters, tally_passing
from nearkin._model.references import Found, Search
from nearkin._model.sets.copies import Copies, Tallies
from nearkin._model.sets.set_filters import SetFilter
from nearkin._model.sets.voters import number_pairs
from nearkin._search import Filter, Searcher, merge_nearest
from nearkin._search.results import no_neighbours, starts_of
from nearkin._search.threads import spans
from nearkin._types import BoolArray, FloatArray, IntArray, Neighbours

if TYPE_CHECKING:
    from nearkin._model.sets.merged import MergedSet

#: Proposed sets that are held at a time: memory against the cost of a call.
_BLOCK = 1 << 18


class MergedSearch:
    """One search of a `MergedSet`."""

    def __init__(self, references: "MergedSet", copies: Copies, search: Search) -> None:
        self.references = references
        self.copies = copies
        self.search = search

    def nearest(self, k: int) -> Found:
        """Return the `k` nearest voters of each query."""
        copies = self.copies
        search = self.search
        searcher = self.references.searcher
        assert search.points is not None
        is_filtered = search.where is not None or search.own is not None
        if not (is_filtered or copies.is_displaced or copies.has_silent):
            distances, points = searcher.nearest(
                search.points, min(k, len(searcher)), search.n_jobs
            )
            places = copies.places_of(copies.sets_at(points))
            counts = copies.tallies.counts[places]
            return _first_voters(distances, points, copies.tallies, places, counts, k)

        found = _no_voters(search.points.shape[0], k)
        pending = np.arange(len(found.slots))
        n_sets = k + 1
        while len(pending):
            n_sets = min(n_sets, len(searcher))
            unsettled = []
            for run in spans(len(pending), 1 + _BLOCK // n_sets):
                queries = pending[run]
                voters, is_settled = self._among_nearest(queries, n_sets, k)
                for whole, part in zip(list[Any](found), voters, strict=True):
                    whole[queries] = part
                unsettled.append(queries[~is_settled])
            pending = np.concatenate(unsettled)
            n_sets *= 4
        return found

    def _among_nearest(self, queries: IntArray, n_sets: int, k: int) -> tuple[Found, BoolArray]:
        """Return the first `k` voters of the nearest sets, and whether other sets cannot matter."""
        distances, points = self._propose(queries, n_sets)
        sets = self.copies.sets_at(points)
        tallies, places = self._tallies(queries, points, sets, k)
        counts = np.where(points < 0, 0, tallies.counts[places])
        if self.search.own is not None:
            counts[points == self.references.point_of_row[self.search.own[queries], None]] = 0

        leads = tallies.leads[places]
        order = np.arange(len(queries))[:, None], np.lexsort((leads, distances))
        voters = _first_voters(
            distances[order], points[order], tallies, places[order], counts[order], k
        )
        # Any other set is farther than the last proposed, or as far and founded later.
        is_ahead = (distances < distances[:, -1:]) | (leads <= self.copies.founders[sets[:, -1:]])
        is_last = n_sets == len(self.references.searcher)
        return voters, is_last | (points[:, -1] < 0) | ((counts * is_ahead).sum(axis=1) >= k)

    @cached_property
    def _filter(self) -> SetFilter:
        return SetFilter.of(self.references, self.search.where or Filter())

    @cached_property
    def _on_sets(self) -> Filter:
        """The filter under which the searcher proposes."""
        references = self.references
        copies = self.copies
        where = self._filter.on_sets
        if copies.has_silent:
            where = where.within(copies.tallies.counts[copies.remaining()] > 0)
        if self.search.own is None:
            return where
        return where.without_own(references.point_of_row[self.search.own], len(references.searcher))

    @cached_property
    def _shared(self) -> tuple[Searcher, IntArray, IntArray] | None:
        """Under `same_group`: a point for each pair of a mixed set and one of the queries' groups.

        A filter on sets can give each only one group, so these are searched apart.
        """
        where = self.search.where
        if where is None or where.query_groups is None or not where.same_group:
            return None
        points, groups = self._filter.mixed_pairs(where.query_groups)
        if not len(points):
            return None
        whole = self.references.searcher
        return Searcher(whole.take(points), whole.metric, whole.params, copy=False), points, groups

    def _propose(self, queries: IntArray, n_sets: int) -> Neighbours:
        points, _, n_jobs, _ = self.search.take(queries)
        where = self._on_sets.take(queries)
        found = self.references.searcher.nearest(points, n_sets, n_jobs, where=where)
        if self._shared is None:
            return found
        searcher, rows, groups = self._shared
        where = Filter(groups=groups, query_groups=where.query_groups, same_group=True)
        distances, pairs = searcher.nearest(points, min(n_sets, len(rows)), n_jobs, where=where)
        shared = Neighbours(distances, np.where(pairs < 0, -1, rows[pairs]))
        return merge_nearest([found, shared], n_sets)

    def _tallies(
        self, queries: IntArray, points: IntArray, sets: IntArray, k: int
    ) -> tuple[Tallies, IntArray]:
        """Return some tallies, and the place among them of each proposed set's under the filter."""
        tallies = self.copies.tallies
        places = self.copies.places_of(sets)
        where = self.search.where
        if where is None:
            return tallies, places
        is_split, cases = self._filter.splits(queries, points)
        if not len(cases):
            return tallies, places
        _, firsts, case_of = np.unique(cases, axis=0, return_index=True, return_inverse=True)
        askers = queries[is_split.nonzero()[0][firsts]]
        passed = self._tally_passing(sets[is_split][firsts], where.take(askers), k)
        needed, places = np.unique(places, return_inverse=True)
        places = places.reshape(points.shape)
        places[is_split] = len(needed) + case_of.ravel()
        return tallies.take(needed, k).extended(passed), places

    def _tally_passing(self, sets: IntArray, where: Filter, k: int) -> Tallies:
        """Return the first `k` voters among the rows of each set that pass one query's filter."""
        rows = self.references.rows
        assert rows.targets is not None
        distinct, places = np.unique(sets, return_inverse=True)
        owners, slots = rows.members(distinct)
        firsts, voters = number_pairs(owners, rows.targets.values[slots])
        weights = rows.weights_at(slots)
        has_vote = self.references.has_vote(rows.targets, slots[firsts], None)
        n_voters = np.bincount(owners[firsts])
        members = Members(
            row_starts=starts_of(np.bincount(owners)),
            voter_starts=starts_of(n_voters),
            positions=rows.positions(slots),
            voters=voters,
            weights=np.ones(len(slots)) if weights is None else weights,
            has_vote=np.ones(len(firsts), bool) if has_vote is None else has_vote,
        )
        starts = starts_of(np.minimum(n_voters[places], k))
        counts, leads = np.zeros((2, len(sets)), np.intp)
        out = Heaviest(starts, counts, leads, np.zeros(starts[-1], np.intp), np.zeros(starts[-1]))
        spare = np.empty(len(firsts)), np.empty(len(firsts), np.intp)
        tally_passing(where.for_kernels(len(sets)), places, members, *spare, out)
        return Tallies(starts[:-1], counts, slots[leads], slots[out.rows], out.shares)


def _first_voters(
    distances: FloatArray,
    points: IntArray,
    tallies: Tallies,
    places: IntArray,
    counts: IntArray,
    k: int,
) -> Found:
    """Take sets as (query, set), in order, each with the place of its tally and its count."""
    found = _no_voters(len(counts), k)
    starts = tallies.starts[places]
    list_voters(distances, points, starts, counts, tallies.slots, tallies.weights, *found)
    return found


def _no_voters(n_queries: int, k: int) -> Found:
    distances, slots = no_neighbours(n_queries, k)
    return Found(distances, slots, slots.copy(), np.zeros(slots.shape))
