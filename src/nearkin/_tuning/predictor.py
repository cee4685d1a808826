"""The fitted model: one space, one vote, and the rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._search import Searcher
from nearkin._tables import Schema
from nearkin._tuning.samples import count_outsiders, nearest_outsiders
from nearkin._tuning.spaces import Space
from nearkin._tuning.votes import Electorate, Vote, to_fetch
from nearkin._types import Array, BoolArray, FloatArray, IntArray, Matrix, Neighbours

# Ballots, or class shares, counted at a time: memory against the cost of starting a search.
BATCH_CELLS = 1 << 20
# A number is out of range once it lies this many training ranges outside that range.
RANGE_MARGIN = 3.0
# In a wider table, some column or other would too often be out of range by chance.
MAX_RANGED_COLUMNS = 100


class Poll(NamedTuple):
    """The votes on a batch of queries."""

    cells: Matrix
    #: The `k` neighbours, numbered among the voters.
    found: Neighbours
    #: (width, query)
    means: FloatArray
    shares: FloatArray


@dataclass(frozen=True)
class Predictor:
    """Everything that a prediction reads."""

    schema: Schema
    #: All training rows, and a number for each that its twins share.
    cells: Matrix
    identities: IntArray
    space: Space
    vote: Vote
    #: The rows that vote, with their points, targets and weights.
    voter_rows: IntArray
    searcher: Searcher
    targets: Any
    weights: FloatArray | None
    #: (2, column): the usual limits of each number; empty if they are not checked.
    limits: FloatArray

    def polls(self, cells: Matrix | None, n_jobs: int | None) -> Iterator[Poll]:
        """Vote on batches of `cells`; with None, on each training row from the others."""
        k, available = self.vote.k, self.available(cells)
        self.check_k(k, available)
        voters = Electorate(self.searcher.rows, self.targets, self.weights)
        size = max(1, BATCH_CELLS // max(k, self.targets.width))
        rows = self.cells if cells is None else cells
        for start in range(0, rows.shape[0], size):
            batch = rows[start : start + size]
            own = self.identities[start : start + size] if cells is None else None
            points = self.embed(batch)
            found = self.nearest(points, own, to_fetch(k, self.vote.weights, available), n_jobs)
            means, shares = self.vote.tally(found, points, voters)
            yield Poll(batch, Neighbours(found.distances[:, :k], found.rows[:, :k]), means, shares)

    def embed(self, cells: Matrix) -> Matrix:
        """Return points, sparse only if the training rows are."""
        return self.space.embed(sp.csr_array(cells) if sp.issparse(self.cells) else cells)

    def nearest(
        self, points: Matrix, own: IntArray | None, k: int, n_jobs: int | None
    ) -> Neighbours:
        """Return the nearest voters, leaving out those whose identity is the query's `own`."""
        if own is None:
            return self.searcher.nearest(points, k, n_jobs)
        groups = self.identities[self.voter_rows]
        return nearest_outsiders(self.searcher, groups, points, own, k, n_jobs)

    def available(self, cells: Matrix | None) -> int:
        """Return how many neighbours a query can have."""
        if cells is None:
            return count_outsiders(self.identities[self.voter_rows])
        return len(self.voter_rows)

    @staticmethod
    def check_k(k: Any, available: int) -> None:
        if not isinstance(k, int | np.integer) or not 0 < k <= available:
            raise ValueError(
                f"n_neighbors must be a whole number from 1 to {available}; got {k!r}."
            )

    def out_of_range(self, cells: Matrix) -> BoolArray:
        """Return which rows hold a number far outside its column's training range."""
        if not self.limits.size or sp.issparse(cells):
            return np.zeros(cells.shape[0], bool)
        return ((cells < self.limits[0]) | (cells > self.limits[1])).any(axis=1)

    def in_original_units(self, rows: IntArray) -> Any:
        """Return the rows that a (query, neighbour) array names, as in `TableExplanation`."""
        if sp.issparse(self.cells):
            return [self.cells[each] for each in rows]
        if self.schema.is_matrix:
            return self.cells[rows]
        table = self.schema.restore(self.cells[rows.ravel()])
        names = (column.name for column in self.schema.columns)
        return {name: table[name].to_numpy().reshape(rows.shape) for name in names}


def usual_limits(cells: Matrix, schema: Schema) -> Array:
    """Return the `limits` of a `Predictor`. Text, and numbers that never varied, have none."""
    if sp.issparse(cells) or cells.shape[1] > MAX_RANGED_COLUMNS:
        return np.empty((2, 0))
    low, high = (edge.reduce(cells).astype(np.float64) for edge in (np.fmin, np.fmax))
    ranged = np.array([column.kind != "text" for column in schema.columns]) & (high > low)
    margin = np.where(ranged, RANGE_MARGIN * (high - low), np.inf)
    return np.array([low - margin, high + margin])
