"""Sets of identical rows, and the voters that each set has."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._model.sets.voters import choose_voters
from nearkin._model.table.growing import appended
from nearkin._search.results import ranges
from nearkin._search.store.tombstones import NO_TOMBSTONES, Tombstones
from nearkin._types import Array, BoolArray, FloatArray, IntArray

#: The most sets that are listed as moved: the cost of copying that list at each change against
#: that of copying the places of all sets.
_MOST_MOVED = 2048
_NONE_MOVED = np.empty((2, 0), np.intp)


class Tallies(NamedTuple):
    """The voters of some sets of identical rows. Each set has a *tally*: a run of voters."""

    #: For each tally: where its run starts, its length, and the slot of the set's first row.
    starts: IntArray
    counts: IntArray
    leads: IntArray
    #: For each voter: its slot, and its share of the set's one vote.
    slots: IntArray
    weights: FloatArray

    @classmethod
    def of(
        cls,
        n_sets: int,
        sets: IntArray,
        slots: IntArray,
        targets: Array,
        weights: FloatArray | None,
        has_vote: BoolArray | None,
    ) -> Self:
        """Tally rows, each of which is in one of `n_sets`. A set's rows must be in order.

        `has_vote` says whether each row's class has any weight.
        """
        voters, shares = choose_voters(sets, targets, weights)
        shares = np.ones(len(voters)) if shares is None else shares
        if has_vote is not None:
            shares = shares[has_vote[voters]]
            voters = voters[has_vote[voters]]
        counts = np.bincount(sets[voters], minlength=n_sets)
        leads = np.full(n_sets, np.iinfo(np.intp).max)
        np.minimum.at(leads, sets, slots)
        return cls(counts.cumsum() - counts, counts, leads, slots[voters], shares)

    def extended(self, more: "Tallies") -> "Tallies":
        more = more._replace(starts=more.starts + len(self.slots))
        return Tallies._make(map(appended, self, more))

    def take(self, tallies: IntArray, most: int | None = None) -> "Tallies":
        """Return some of the tallies, each cut to its first `most` voters."""
        counts = self.counts[tallies] if most is None else np.minimum(self.counts[tallies], most)
        voters = ranges(self.starts[tallies], counts)
        starts = counts.cumsum() - counts
        return Tallies(
            starts, counts, self.leads[tallies], self.slots[voters], self.weights[voters]
        )


class Copies(NamedTuple):
    """Every set of identical rows that a table has had, by its number in `Rows.duplicates`.

    The searcher has a point for each set that still has rows, in the order of those numbers.
    """

    #: The slot of the row that started each set, which may since have gone. They rise.
    founders: IntArray
    #: Each set's place among the `tallies`, unless it is one of the `moved`.
    places: IntArray
    tallies: Tallies
    #: (set or place, entry): the sets that have got a new tally lately, in order, with its place.
    moved: IntArray = _NONE_MOVED
    emptied: Tombstones = NO_TOMBSTONES
    #: Whether any set has lost its founder, so that the searcher's order is not that of the leads.
    is_displaced: bool = False
    #: Whether any set may have no voter, since its rows have no weight.
    has_silent: bool = False

    @classmethod
    def of(cls, tallies: Tallies) -> Self:
        """Take the tally of each set. Their leads must rise."""
        places = np.arange(len(tallies.leads))
        return cls(tallies.leads, places, tallies, has_silent=not tallies.counts.all())

    def sets_at(self, points: IntArray) -> IntArray:
        """Return the sets whose points are some of the searcher's rows. -1 stays -1."""
        return self.emptied.rows_at(points)

    def places_of(self, sets: IntArray) -> IntArray:
        """Return the places of some sets' tallies."""
        if not self.moved.size:
            return self.places[sets]
        moved, places = self.moved
        at = moved[:-1].searchsorted(sets)
        return np.where(moved[at] == sets, places[at], self.places[sets])

    def all_places(self) -> IntArray:
        """Return the place of every set's tally."""
        places = self.places.copy()
        places[self.moved[0]] = self.moved[1]
        return places

    def remaining(self) -> IntArray:
        """Return the place of the tally of each of the searcher's rows."""
        places = self.all_places()
        return places[self.emptied.live(len(places))] if self.emptied.n_removed else places

    def n_voters_of(self, sets: IntArray) -> int:
        return int(self.tallies.counts[self.places_of(sets)].sum())

    def tallied(self, sets: IntArray, tallies: Tallies) -> "Copies":
        """Give some sorted sets new tallies. Those past the last set are new, and follow it."""
        n_known = int(sets.searchsorted(len(self.founders)))
        places = len(self.tallies.leads) + np.arange(len(sets))
        has_lost_founder = tallies.leads[:n_known] != self.founders[sets[:n_known]]
        copies = Copies(
            founders=appended(self.founders, tallies.leads[n_known:]),
            places=appended(self.places, places[n_known:]),
            tallies=self.tallies.extended(tallies),
            moved=_with_entries(self.moved, sets[:n_known], places[:n_known]),
            emptied=self.emptied.covering(len(self.founders) + len(sets) - n_known),
            is_displaced=self.is_displaced or bool(has_lost_founder.any()),
            has_silent=self.has_silent or not tallies.counts.all(),
        )
        if copies.moved.shape[1] <= _MOST_MOVED:
            return copies
        return copies._replace(places=copies.all_places(), moved=_NONE_MOVED)

    def without_old_tallies(self) -> "Copies":
        """Return the same sets, with one tally each."""
        tallies = self.tallies.take(self.all_places())
        return self._replace(places=np.arange(len(self.places)), tallies=tallies, moved=_NONE_MOVED)

    def without(self, sets: IntArray) -> "Copies":
        """Return the sets, some of which have lost all their rows."""
        return self._replace(emptied=self.emptied.adding(sets, len(self.founders)))


def _with_entries(moved: IntArray, sets: IntArray, places: IntArray) -> IntArray:
    """Return the list of moved sets, in which these have these places."""
    if not len(sets):
        return moved
    entries = np.concatenate([moved, [sets, places]], axis=1)
    entries = entries.take(entries[0].argsort(kind="stable"), axis=1)
    is_latest = np.append(entries[0, 1:] != entries[0, :-1], True)
    return entries.compress(is_latest, axis=1)
