"""Who votes: the k nearest rows, or the rows within a radius."""

from typing import Any

import numpy as np

from nearkin._estimators.base import NearestSearching, RadiusSearching
from nearkin._estimators.supervised import EVERY_QUERY, Supervised
from nearkin._search import Searcher, results
from nearkin._types import Array, IntArray, Matrix, Neighbours
from nearkin._voting import Ballots, nearest_ballots, neighbours_needed, radius_ballots
from nearkin._voting.weights import split_by_query

# Ballots counted at a time, at about 80 bytes each: memory against the cost of starting a search.
BATCH_BALLOTS = 1 << 19
# Queries searched to estimate how many rows a radius holds: wasted work against a poor estimate.
PROBE_QUERIES = 16


class NearestPoll(NearestSearching, Supervised):
    """The k nearest rows vote, of those whose weight is above zero."""

    def _adopt(self, fitted: dict[str, Any]) -> None:
        super()._adopt(fitted)
        # Rows of weight zero must not take up any of the k places, so the rest get a searcher.
        self._voters: IntArray | None = None
        self._voter_searcher: Searcher | None = None
        if self._row_weights is not None and not self._row_weights.all():
            self._voters = np.flatnonzero(self._row_weights)
            rows = self._voter_columns(self._fit_X[self._voters])
            self._voter_searcher = self._new_searcher(rows)

    def _batches(self, queries: Matrix | None) -> list[slice]:
        size = max(1, BATCH_BALLOTS // self._checked_k(queries, None, self._count_voters()))
        return [slice(at, at + size) for at in range(0, self._count_queries(queries), size)]

    def _ballots(self, queries: Matrix | None, batch: slice, *, sort: bool = False) -> Ballots:
        n_voters = self._count_voters()
        k = self._checked_k(queries, None, n_voters)
        if queries is not None:
            wanted = neighbours_needed(k, self.weights, n_voters)
            found = self._nearest_voters(_part(queries, batch), wanted)
        else:
            wanted = neighbours_needed(k, self.weights, n_voters - 1)
            found = self._nearest_voters(_part(self._fit_X, batch), wanted + 1)
            found = results.nearest_others(found, np.arange(*batch.indices(self.n_samples_fit_)))
        return nearest_ballots(
            found, k, self.weights, temperature=self.temperature, row_weights=self._row_weights
        )

    def _by_query(self, values: Array, ballots: Ballots) -> Array:
        return values.reshape(ballots.n_queries, -1, *values.shape[1:])

    def _count_voters(self) -> int:
        return self.n_samples_fit_ if self._voters is None else len(self._voters)

    def _nearest_voters(self, queries: Matrix, k: int) -> Neighbours:
        if self._voters is None or self._voter_searcher is None:
            return self._searcher.nearest(queries, k, self.n_jobs)
        found = self._voter_searcher.nearest(self._voter_columns(queries), k, self.n_jobs)
        return Neighbours(found.distances, self._voters[found.rows])

    def _voter_columns(self, rows: Matrix) -> Matrix:
        return rows[:, self._voters] if self.effective_metric_ == "precomputed" else rows


class RadiusPoll(RadiusSearching, Supervised):
    """The rows within the radius vote."""

    def _batches(self, queries: Matrix | None) -> list[slice]:
        n_queries = self._count_queries(queries)
        if n_queries * self.n_samples_fit_ <= BATCH_BALLOTS or n_queries <= PROBE_QUERIES:
            return [EVERY_QUERY]
        # The probe and the batches stride through the queries, so that sorted queries, whose
        # crowded neighbourhoods come together, still give batches of like size.
        probe = (self._fit_X if queries is None else queries)[:: n_queries // PROBE_QUERIES]
        mean_count = len(self._within(probe, None, sort=False).rows) / probe.shape[0]
        n_batches = min(n_queries, 1 + int(mean_count * n_queries / BATCH_BALLOTS))
        return [slice(first, None, n_batches) for first in range(n_batches)]

    def _ballots(self, queries: Matrix | None, batch: slice, *, sort: bool = False) -> Ballots:
        # Weights are added nearest first, so that classes at equal distances get equal sums.
        sort = sort or self.weights not in ("uniform", None) or self._breaks_ties_by_distance()
        found = self._within(_part(self._fit_X if queries is None else queries, batch), None, sort)
        if queries is None:
            own_rows = np.arange(*batch.indices(self.n_samples_fit_))
            found = results.others_within(found, own_rows)
        return radius_ballots(
            found,
            self.radius,
            self.weights,
            temperature=self.temperature,
            row_weights=self._row_weights,
        )

    def _by_query(self, values: Array, ballots: Ballots) -> Array:
        return split_by_query(values, ballots.starts)

    def _breaks_ties_by_distance(self) -> bool:
        return getattr(self, "tie_break", None) == "nearest"


def _part(rows: Matrix, batch: slice) -> Matrix:
    return rows if batch is EVERY_QUERY else rows[batch]  # Slicing would copy sparse rows.
