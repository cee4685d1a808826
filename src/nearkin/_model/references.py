"""The rows that vote."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearkin._model.table.row_weights import NO_WEIGHT, class_factors, rescaled, weighed
from nearkin._model.table.rows import Rows
from nearkin._model.table.targets import Classes
from nearkin._model.voting.ballots import Ballots
from nearkin._model.voting.votes import Vote
from nearkin._search import Filter, Searcher
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Matrix, Neighbours, PicklesFields


class Search(NamedTuple):
    """Some queries, and which rows each may have."""

    #: None stands for all the training rows of a plain model, each without itself.
    points: Matrix | None
    where: Filter | None
    n_jobs: int | None
    #: If the queries are training rows, their positions: none of them may have itself.
    own: IntArray | None = None

    def take(self, queries: IntArray) -> "Search":
        assert self.points is not None
        own = None if self.own is None else self.own[queries]
        where = self.where and self.where.take(queries)
        return Search(self.points[queries], where, self.n_jobs, own)


class Found(NamedTuple):
    """The nearest voters, as (query, neighbour). Where there are too few, slots are -1."""

    distances: FloatArray
    slots: IntArray
    #: Each one's row in the searcher.
    points: IntArray
    #: Each one's weight before that of its class. None if all weigh 1.
    weights: FloatArray | None


@dataclass(frozen=True, eq=False)
class ReferenceSet(PicklesFields):
    """The table of rows, and a searcher that has the point of each at its position."""

    searcher: Searcher
    rows: Rows
    class_weight: Any = None
    #: How many voters there are: rows whose weight is above zero. -1 means to count them.
    n_voters: int = -1

    def __post_init__(self) -> None:
        if self.n_voters < 0:
            n_silent = self._n_silent(self.rows, self.rows.slots())
            object.__setattr__(self, "n_voters", len(self.rows) - n_silent)
        if not self.n_voters:
            raise ValueError(NO_WEIGHT)

    def has_vote(self, targets: Any, slots: Any, weights: FloatArray | None) -> BoolArray | None:
        """Say which rows, with these sample weights, weigh more than zero; None if all must."""
        if self.class_weight not in (None, "balanced"):
            factors = class_factors(self.class_weight, targets, None)
            weights = weighed(factors, targets.values[slots], weights)
        return None if weights is None else weights > 0

    def _n_silent(self, rows: Rows, slots: Any) -> int:
        """Count the rows in some slots that have no vote."""
        voting = self.has_vote(rows.targets, slots, rows.weights_at(slots))
        return 0 if voting is None else len(voting) - int(np.count_nonzero(voting))

    def extended(self, more: Rows, points: Matrix) -> Self:
        """Return the set that has these rows, with their points, after its own."""
        searcher = self.searcher.extended(points)
        rows = self.rows.extended(more)
        n_voters = self.n_voters + len(more) - self._n_silent(rows, slice(self.rows.n_slots, None))
        return replace(self, searcher=searcher, rows=rows, n_voters=n_voters)

    def without(self, positions: IntArray) -> Self:
        """Return the set that lacks the rows at these sorted, distinct positions."""
        slots = self.rows.slots(positions)
        n_voters = self.n_voters - len(slots) + self._n_silent(self.rows, slots)
        searcher = self.searcher.without(positions)
        return replace(self, searcher=searcher, rows=self.rows.without(slots), n_voters=n_voters)

    def compacted(self) -> Self:
        """Return the same set, whose table holds nothing of any removed row."""
        return replace(self, rows=self.rows.compacted())

    def apart(self) -> "ReferenceSet":
        """Return a set of the same rows, in which each of several identical ones votes."""
        return self

    def most_left_out(self) -> int:
        """Return the most voters that a training row cannot have, for being itself."""
        return 1

    def voters(self) -> tuple[Any, FloatArray | None]:
        """Return an index of the voters' slots, and their weights before those of the classes."""
        slots = self.rows.slots()
        return slots, self.rows.weights_at(slots)

    def nearest(self, search: Search, k: int) -> Found:
        """Return the `k` nearest rows that have a vote."""
        where = self._among_voters(search)
        distances, positions = self.searcher.nearest(search.points, k, search.n_jobs, where=where)
        slots = self.rows.slots(positions)
        return Found(distances, slots, positions, self.rows.weights_at(slots))

    def ballots(self, search: Search, vote: Vote, sort: bool) -> Ballots:
        """Find and weigh the neighbours, nearest first if `sort`. A ballot's row is a slot."""
        if vote.radius is not None:
            return self._ballots_within(search, vote, sort or vote.depends_on_order)
        available = min(self.n_voters, len(self.rows) - (search.points is None))
        found = self.nearest(search, vote.n_needed(available))
        if (search.where is None and search.own is None) or found.slots[:, -1].min() >= 0:
            return self._weighed(found, search.points, vote)
        # Each query that is short of neighbours votes as if the model had no other rows.
        counts = (found.slots >= 0).sum(axis=1)
        weights = np.zeros((len(counts), vote.k))
        for count in np.unique(counts[counts > 0]).tolist():
            some = np.flatnonzero(counts == count)
            k = min(count, vote.k)
            near = Found._make(None if part is None else part[some, :count] for part in found)
            points = None if search.points is None else search.points[some]
            cast = self._weighed(near, points, vote._replace(k=k))
            weights[some, :k] = 1.0 if cast.weights is None else cast.weights.reshape(-1, k)
        cast = Vote(vote.k).ballots(Neighbours(found.distances, found.slots))
        return cast._replace(weights=weights.ravel(), is_normalised=vote.ridge is not None)

    def weights_of(self, slots: Any, weights: FloatArray | None) -> FloatArray | None:
        """Multiply the `weights` of the rows in some slots by those of their classes."""
        if self.class_weight is not None:
            assert self.rows.targets is not None
            weights = weighed(self.class_factors, self.rows.targets.values[slots], weights)
        return None if weights is None else rescaled(weights)

    @cached_property
    def class_factors(self) -> list[FloatArray]:
        """The weight of each class of each output."""
        targets = self.rows.targets
        assert isinstance(targets, Classes)
        if self.class_weight != "balanced":
            return class_factors(self.class_weight, targets, None)
        slots, weights = self.voters()
        return class_factors(self.class_weight, targets.take(slots), weights)

    @cached_property
    def _voting(self) -> BoolArray | None:
        """A mask of the positions that have a vote; None if all have."""
        if self.n_voters == len(self.rows):
            return None
        slots = self.rows.slots()
        return self.has_vote(self.rows.targets, slots, self.rows.weights_at(slots))

    def _among_voters(self, search: Search) -> Filter | None:
        """Return the search's filter, which also bars a query's own row and those with no vote."""
        where = search.where
        if search.own is not None:
            where = (where or Filter()).without_own(search.own, len(self.rows))
        return where if self._voting is None else (where or Filter()).within(self._voting)

    def _ballots_within(self, search: Search, vote: Vote, sort: bool) -> Ballots:
        assert vote.radius is not None
        where = self._among_voters(search)
        found = self.searcher.within(
            search.points, vote.radius, search.n_jobs, sort=sort, where=where, distances=sort
        )
        slots = self.rows.slots(found.rows)
        weights = self.weights_of(slots, self.rows.weights_at(slots))
        entries = slots if weights is None else np.arange(len(slots))
        return vote.ballots(found._replace(rows=entries), weights)._replace(rows=slots)

    def _weighed(self, found: Found, queries: Matrix, vote: Vote) -> Ballots:
        weights = self.weights_of(found.slots, found.weights)
        if weights is None and vote.ridge is None:
            ballots = vote.ballots(Neighbours(found.distances, found.slots))
        else:
            # A row's weight can differ between queries, so the vote sees each entry as a row.
            entries = np.arange(found.slots.size).reshape(found.slots.shape)
            points = _PointsOfEntries(self.searcher, found.points.ravel()), queries
            weights = None if weights is None else weights.ravel()
            ballots = vote.ballots(Neighbours(found.distances, entries), weights, points)
            ballots = ballots._replace(rows=found.slots[:, : vote.k].ravel())
        return vote.on_target_scale(ballots, self.rows.targets)


@dataclass(frozen=True)
class _PointsOfEntries:
    """A matrix that has a searcher's row for each entry, and fetches only those asked for."""

    searcher: Searcher
    rows: IntArray

    def __getitem__(self, entries: Array) -> Matrix:
        return self.searcher.take(self.rows[entries])
