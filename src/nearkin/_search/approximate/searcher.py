"""The searcher behind ``algorithm="approximate"``."""

import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search import parts, storage
from nearkin._search.approximate.audit import audited_search
from nearkin._search.approximate.clustering import recentred
from nearkin._search.approximate.index import ListIndex
from nearkin._search.approximate.segment import ListedSegment
from nearkin._search.parts import Part
from nearkin._search.searcher import Searcher
from nearkin._types import Array, IntArray, Matrix, Neighbours

#: Added rows are searched exactly, since they may be unlike those that recall was measured on. All
#: is trained again once this share of the rows has come or gone: a larger one trains less often,
#: and searches more slowly meanwhile.
_MOST_CHANGED = 1 / 8
#: Under a mask that allows less than this share, exact search of those rows alone is as quick.
_LEAST_ALLOWED = 0.3
#: Entries of a mask from which that share is judged.
_MASK_SAMPLE = 509


class ApproximateSearcher(Searcher):
    """Finds at least `recall` of the true neighbours, with their exact distances and order.

    It is calibrated for `n_neighbors` at once, and for any other k when first asked. It searches
    exactly wherever that is about as fast. Given the `state` of a searcher over the same rows, it
    trains nothing.

    Its first segment is a `ListedSegment`; any others are exact.
    """

    #: That segment, which other searchers share, and its lists without the removed rows.
    _moved: tuple[ListedSegment, ListIndex] | None = None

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
        super().__init__(rows, metric, params, copy=copy, n_jobs=n_jobs)
        self.algorithm = "approximate"
        self.recall, self.n_neighbors, self.n_jobs = recall, n_neighbors, n_jobs
        if state is None:
            self._train()
        else:
            self._parts = self._restored(self.rows, state)

    def _train(self) -> None:
        rows = storage.concatenate([part.values() for part in self._parts])
        head = ListedSegment(self._geometry, rows, self.recall)
        head.train(self.metric, self.n_neighbors, self.n_jobs)
        self._parts, self._rows = [Part(head)], rows
        self._moved = None

    def _restored(self, rows: Matrix, state: dict[str, Array]) -> list[Part]:
        """Return a part for the rows that the state's lists hold, and one for any after them."""
        count = np.size(state.get("homes", ())) or rows.shape[0]
        listed = rows if count >= rows.shape[0] else rows[:count]
        head = ListedSegment(self._geometry, listed, self.recall)
        head.restore(state, self.metric, self.n_jobs)
        return [Part(head)] + ([] if listed is rows else [Part(head.like(rows[count:]), count)])

    @property
    def _head(self) -> ListedSegment:
        head = self._parts[0].segment
        assert isinstance(head, ListedSegment)
        return head

    def _compacted(self) -> tuple[list[Part], Matrix]:
        current = self._parts
        rows = storage.concatenate([part.values() for part in current])
        head, removed = current[0].segment, current[0].removed
        assert isinstance(head, ListedSegment)
        if "homes" in (state := head.state()) and removed.n_removed:
            state["homes"] = state["homes"][removed.live(len(head))]
            state["centroids"] = self._lists_of(head).clusters.centroids
        return self._restored(rows, state), rows

    def _lists_of(self, head: ListedSegment) -> ListIndex:
        """Return the head's lists, with the centroids that removals have left them."""
        assert head.lists is not None
        return self._moved[1] if self._moved and self._moved[0] is head else head.lists

    def without(self, rows: IntArray) -> Self:
        # Another thread's save may compact this searcher, so both steps read one view of it.
        view = self._with_parts(self._parts)
        first = view._parts[0]
        other = Searcher.without(view, rows)
        head, rows = other._head, np.asarray(rows, np.intp)
        gone = first.removed.rows_at(rows[rows < len(first)])
        if head is first.segment and head.lists is not None and len(gone):
            lists, remaining = self._lists_of(head), other._parts[0].removed.live(len(head))
            centroids = recentred(self._geometry, head.values, lists.clusters, remaining, gone)
            other._moved = head, lists.with_centroids(centroids)
        return other

    def rearranged(self, rows: IntArray) -> Searcher:
        """Rows keep their lists, up to the first that has none."""
        state = self.state()
        if "homes" in state:
            n_listed = np.append(rows >= len(state["homes"]), True).argmax()
            state["homes"] = state["homes"][rows[:n_listed]]
        options: dict[str, Any] = {"n_neighbors": self.n_neighbors, "n_jobs": self.n_jobs}
        if "homes" not in state or len(state["homes"]) >= (1 - _MOST_CHANGED) * len(rows):
            options["state"] = state
        values = self.take(rows)
        return type(self)(values, self.metric, self.params, self.recall, copy=False, **options)

    def _with_parts(self, changed: list[Part]) -> Self:
        other, head = super()._with_parts(changed), changed[0].segment
        if isinstance(head, ListedSegment):
            n_changed = abs(head.n_trained - len(changed[0])) + len(other) - len(changed[0])
            if head.is_mapped or n_changed <= _MOST_CHANGED * head.n_trained:
                return other
        other._train()
        return other

    @property
    def measured_recall(self) -> float:
        """The share of the `n_neighbors` nearest that calibration found; 1 when exact."""
        effort = self._head.effort(self.n_neighbors, self.n_jobs)
        return 1.0 if effort is None else effort.recall

    def state(self) -> dict[str, Array]:
        """Return all that was trained and measured, as numeric arrays."""
        self.rows  # noqa: B018 (reading them drops the removed rows from the lists too)
        self._moved = None  # The head now has those centroids, and the old one can be freed.
        return self._head.state()

    def __reduce__(self) -> tuple[Any, ...]:
        options: dict[str, Any] = {"n_neighbors": self.n_neighbors, "n_jobs": self.n_jobs}
        restore = functools.partial(type(self), copy=False, state=self.state(), **options)
        return restore, (self.rows, self.metric, self.params, self.recall)

    def _nearest(
        self, queries: Matrix, k: int, where: RowFilter, n_jobs: int | None, n_spare: int
    ) -> Neighbours:
        """Search the first part through its lists, if they serve, and the others exactly."""
        first, *later = self._joined_parts()
        head, effort = first.segment, None
        assert isinstance(head, ListedSegment)
        if not _is_selective(where):
            effort = head.effort(k - n_spare, n_jobs)
        if effort is None or head.lists is None:
            return super()._nearest(queries, k, where, n_jobs, n_spare)
        row_filter = first.row_filter(where)
        found = audited_search(
            self._lists_of(head), queries, k, n_spare, effort, row_filter, self.recall, n_jobs
        )
        first.renumber(found.rows)
        strays = np.flatnonzero(found.rows[:, 0] < 0)
        parts.nearest_in_parts(
            (block for part in later for block in part.blocks()),
            lambda part, limits: self._nearest_in(part, queries, k, limits, where, n_jobs),
            k,
            found,
        )
        if len(strays):
            exact = super()._nearest(queries[strays], k, where.take(strays), n_jobs, n_spare)
            found.distances[strays], found.rows[strays] = exact
        return found


def _is_selective(where: RowFilter) -> bool:
    sample = where.allowed[:: 1 + len(where.allowed) // _MASK_SAMPLE]
    return where.same_group or int(np.count_nonzero(sample)) < _LEAST_ALLOWED * len(sample)
