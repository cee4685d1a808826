"""Sets of identical rows, and the voters that each set has."""

from typing import NamedTuple, Self

import numpy as np

from nearkin._model.growing import appended
from nearkin._model.voters import choose_voters
from nearkin._search.results import ranges
from nearkin._search.tombstones import NO_TOMBSTONES, Tombstones
from nearkin._types import Array, BoolArray, FloatArray, IntArray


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
    #: Each set's place among the `tallies`. A set that changes gets a new one.
    current: Array
    tallies: Tallies
    emptied: Tombstones = NO_TOMBSTONES
    #: Whether any set has lost its founder, so that the searcher's order is not that of the leads.
    is_displaced: bool = False
    #: Whether any set may have no voter, since its rows have no weight.
    has_silent: bool = False

    @classmethod
    def of(cls, tallies: Tallies) -> Self:
        """Take the tally of each set. Their leads must rise."""
        current = np.arange(len(tallies.leads), dtype=np.int32)
        return cls(tallies.leads, current, tallies, has_silent=not tallies.counts.all())

    def sets_at(self, points: IntArray) -> IntArray:
        """Return the sets whose points are some of the searcher's rows. -1 gives any set."""
        if not self.emptied.n_removed:
            return points
        return self.emptied.rows_at(np.maximum(points, 0).ravel()).reshape(points.shape)

    def remaining(self) -> IntArray:
        """Return the tally of each of the searcher's rows."""
        if not self.emptied.n_removed:
            return self.current
        return self.current[self.emptied.live(len(self.current))]

    def n_voters_of(self, sets: IntArray) -> int:
        return int(self.tallies.counts[self.current[sets]].sum())

    def founded(self, tallies: Tallies) -> "Copies":
        """Return these sets and then new ones."""
        places = len(self.tallies.leads) + np.arange(len(tallies.leads), dtype=np.int32)
        return self._replace(
            founders=appended(self.founders, tallies.leads),
            current=appended(self.current, places),
            tallies=self.tallies.extended(tallies),
            emptied=self.emptied.covering(len(self.founders) + len(places)),
            has_silent=self.has_silent or not tallies.counts.all(),
        )

    def retallied(self, sets: IntArray, tallies: Tallies) -> "Copies":
        """Return the sets, some of which have gained or lost rows and still have some."""
        current = self.current.copy()
        current[sets] = len(self.tallies.leads) + np.arange(len(sets))
        return self._replace(
            current=current,
            tallies=self.tallies.extended(tallies),
            is_displaced=self.is_displaced or bool((tallies.leads != self.founders[sets]).any()),
            has_silent=self.has_silent or not tallies.counts.all(),
        )

    def without(self, sets: IntArray) -> "Copies":
        """Return the sets, some of which have lost all their rows."""
        return self._replace(emptied=self.emptied.adding(sets, len(self.founders)))
