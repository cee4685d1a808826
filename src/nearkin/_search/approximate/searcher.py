"""The searcher behind ``algorithm="approximate"``."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import storage
from nearkin._search.approximate.native import import_faiss
from nearkin._search.approximate.segment import ApproximateSegment
from nearkin._search.approximate.state import index_from_arrays, index_to_arrays
from nearkin._search.parts import Part
from nearkin._search.searcher import Searcher
from nearkin._types import Array, FloatArray, Matrix, Neighbours

# Added rows are searched exactly, since they may be unlike those that recall was measured on. All
# is trained again once they are this share of the others: a larger one trains less often, and
# searches more slowly meanwhile.
MOST_UNTRAINED = 1 / 8


class ApproximateSearcher(Searcher):
    """Finds about `recall` of the true neighbours, with their exact distances and order.

    It is calibrated for `n_neighbors` at once, and for any other k when first asked. It searches
    exactly wherever that is about as fast, or the recall cannot be reached. Given the `state` of
    a searcher over the same rows, it trains nothing.

    Its first segment is an `ApproximateSegment`; any others are exact.
    """

    def __init__(
        self,
        rows: Matrix,
        metric: Any = "euclidean",
        params: Mapping[str, Any] | None = None,
        recall: float = 0.95,
        *,
        copy: bool = True,
        n_neighbors: int = 10,
        n_jobs: int | None = None,
        state: dict[str, Array] | None = None,
    ) -> None:
        if not 0 < recall <= 1:
            raise ValueError(f"recall must be above 0 and at most 1. Got {recall!r} instead.")
        import_faiss()
        super().__init__(rows, metric, params, copy=copy)
        self.algorithm = "approximate"
        self.recall, self.n_neighbors, self.n_jobs = recall, n_neighbors, n_jobs
        if state is None:
            self._train()
        else:
            self._parts = self._cut(self.rows, index_from_arrays(state, self.rows.shape, metric))

    def _train(self) -> None:
        rows = storage.concatenate([part.values() for part in self._parts])
        self._parts, self._rows = self._cut(rows, None), rows
        self._head.train(self.metric, self.n_neighbors, self.n_jobs)

    def _cut(self, rows: Matrix, trained: Any) -> list[Part]:
        """Return a part for the rows that an index covers, and one for any after them."""
        count = rows.shape[0] if trained is None else len(trained.lists.homes)
        covered = rows if count == rows.shape[0] else rows[:count]
        head = ApproximateSegment(self._geometry, covered, self.recall, trained)
        return (
            [Part(head)] if covered is rows else [Part(head), Part(head.like(rows[count:]), count)]
        )

    @property
    def _head(self) -> ApproximateSegment:
        head = self._parts[0].segment
        assert isinstance(head, ApproximateSegment)
        return head

    def _compacted(self) -> tuple[list[Part], Matrix]:
        current, trained = self._parts, self._head.trained
        if trained is not None and current[0].removed.n_removed:
            trained = trained.keeping(current[0].removed.live(len(current[0].segment)))
        rows = storage.concatenate([part.values() for part in current])
        return self._cut(rows, trained), rows

    def _with_parts(self, changed: list[Part]) -> Self:
        other, head = super()._with_parts(changed), changed[0]
        is_same = isinstance(head.segment, ApproximateSegment)
        if not is_same or len(other) - len(head) > MOST_UNTRAINED * len(head):
            other._train()
        return other

    @property
    def measured_recall(self) -> float:
        """The share of held-out rows' `n_neighbors` nearest that was found; 1 when exact."""
        effort = self._head.effort(self.n_neighbors, self.n_jobs)
        return 1.0 if effort is None else effort.recall

    def state(self) -> dict[str, Array]:
        """Return all that was trained and measured, as numeric arrays."""
        self.rows  # noqa: B018 (reading them drops the removed rows from the index too)
        return index_to_arrays(self._head.trained)

    def __reduce__(self) -> tuple[Any, ...]:
        options: dict[str, Any] = {"n_neighbors": self.n_neighbors, "n_jobs": self.n_jobs}
        restore = functools.partial(type(self), copy=False, state=self.state(), **options)
        return restore, (self.rows, self.metric, self.params, self.recall)

    def _nearest_in(
        self,
        part: Part,
        queries: Matrix,
        k: int,
        limits: FloatArray | None,
        where: RowFilter,
        n_jobs: int | None,
        n_spare: int,
    ) -> Neighbours:
        """Search exactly for any queries that the trained index leaves short."""
        head, found = part.segment, None
        if isinstance(head, ApproximateSegment) and not sp.issparse(queries):
            found = head.nearly_nearest(queries, k, n_spare, part.row_filter(where), n_jobs)
        if found is None:
            return super()._nearest_in(part, queries, k, limits, where, n_jobs, 0)
        part.renumber(found.rows)
        if len(short := np.flatnonzero(found.rows[:, -1] < 0)):
            exact = super()._nearest_in(part, queries[short], k, None, where.take(short), n_jobs, 0)
            found.distances[short], found.rows[short] = exact
        return found
