"""Neighbours among a set of training rows, for any metric."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from nearkin._search import results
from nearkin._search.filters import NO_FILTER, Filter
from nearkin._search.indexes.lists import upkeep
from nearkin._search.indexes.lists.trained import Goal
from nearkin._search.job import RADIUS_K, Job
from nearkin._search.method import Method
from nearkin._search.plan.cache import Cache
from nearkin._search.plan.one_point import nearest_to_point
from nearkin._search.plan.route import route, route_within
from nearkin._search.run import LOGGER, run_nearest, run_within
from nearkin._search.store import arrays
from nearkin._search.store.store import Store
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours


class Searcher:
    """Holds checked training rows, and builds indexes when searches call for them.

    Its rows never change: ``extended`` and ``without`` return new searchers, which share its
    memory and its indexes. Any number of threads may use one.

    Parameters
    ----------
    rows : array or sparse matrix
        Copied, unless read-only, a large memory map, or ``copy=False``.
    metric : str, callable or DistanceMetric
        "inner_product", or any that scikit-learn's neighbours accept, with ``params`` as its
        ``metric_params``.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "approximate"}
        Only the last changes an answer. Both trees mean the kd-tree.
    recall, n_neighbors
        Approximate search finds at least this share of so many neighbours. It is calibrated for
        any other k when first asked, and searches exactly wherever that is about as fast.
    state : dict
        The ``state()`` of a searcher over the same rows, which spares training.
    """

    def __init__(
        self,
        rows: Matrix,
        metric: Any = "euclidean",
        params: Mapping[str, Any] | None = None,
        *,
        algorithm: str = "auto",
        recall: float = 0.95,
        n_neighbors: int = 10,
        copy: bool = True,
        n_jobs: int | None = None,
        state: dict[str, Array] | None = None,
    ) -> None:
        is_approximate = algorithm == "approximate"
        if is_approximate and not 0 < recall <= 1:
            raise ValueError(f"recall must be above 0 and at most 1. Got {recall!r} instead.")
        self.metric = metric
        self.params = {
            name: value.copy() if isinstance(value, np.ndarray | list) else value
            for name, value in (params or {}).items()
        }
        self.algorithm = algorithm
        self.recall = recall if is_approximate else 1.0
        self.n_neighbors = n_neighbors
        self.is_sparse = sp.issparse(rows)
        exact = "auto" if is_approximate else algorithm
        self.method = method = Method.of(metric, self.params, rows, exact)
        rows = method.checked(rows, copy, n_jobs)
        self.n_columns: int = rows.shape[1]
        self._cache = Cache(method)
        self._store = Store.of(rows)
        if is_approximate:
            goal = Goal(method, recall, n_neighbors, n_jobs)
            self._store = upkeep.with_lists(rows, goal, state)

    def _options(self) -> dict[str, Any]:
        """Return the keywords that make a searcher of the same kind from rows that it may keep."""
        names = ("metric", "params", "algorithm", "recall", "n_neighbors")
        lists = self._store.lists
        n_jobs = lists and lists.goal.n_jobs
        return {name: getattr(self, name) for name in names} | {"copy": False, "n_jobs": n_jobs}

    def __getstate__(self) -> dict[str, Any]:
        return self._options() | {"rows": self.rows, "state": self.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Searcher.__init__(self, **state)

    def __len__(self) -> int:
        return len(self._store)

    def _compacted(self) -> Store:
        """Put the rows in one matrix, once, so that nothing is left of any that were removed."""
        store = self._store
        if store.whole is None and store.divided is None:
            store = self._store = upkeep.compacted(store) if store.lists else store.joined_from(0)
        return store

    @property
    def rows(self) -> Matrix:
        """All rows as one matrix. After a change this copies them, once: prefer ``take``."""
        return self._compacted().matrix

    def take(self, rows: IntArray) -> Matrix:
        """Return some rows, by number, without copying the others."""
        return self._store.take(rows)

    __getitem__ = take

    @property
    def measured_recall(self) -> float:
        """The share of the `n_neighbors` nearest that calibration found; 1 when exact."""
        lists = self._store.lists
        return lists.measured_recall() if lists else 1.0

    def state(self) -> dict[str, Array]:
        """Return all that was trained and measured, as numeric arrays."""
        lists = self._compacted().lists
        return lists.state() if lists else {}

    def _with(self, store: Store) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _store=store)
        return other

    def extended(self, rows: Matrix) -> "Searcher":
        """Return a searcher with these rows appended, in time that follows their number."""
        if self.method.traits.is_precomputed:
            raise ValueError("Rows cannot be added to a precomputed matrix; fit it again.")
        rows = self._checked(rows)
        if len(self) + rows.shape[0] > arrays.MOST_ROWS:
            raise ValueError(f"A model holds at most {arrays.MOST_ROWS} rows.")
        geometry = self.method.geometry
        if geometry:
            geometry.check_directions(rows)
        before = self._store
        after = before.extended(rows)
        if geometry and geometry.is_local:
            return Searcher(after.joined_from(0).matrix, **self._options())
        return self._with(upkeep.carried(before, after, np.arange(0)) if before.lists else after)

    def without(self, rows: IntArray) -> Self:
        """Return a searcher that lacks these rows (sorted and distinct); later ones move up."""
        if self.method.traits.is_precomputed:
            raise ValueError("Rows cannot be removed from a precomputed matrix; fit it again.")
        rows = np.asarray(rows, np.intp)
        if (np.diff(rows, prepend=-1, append=len(self)) <= 0).any():
            raise ValueError(f"The rows to remove must be sorted, distinct and below {len(self)}.")
        if len(rows) == len(self):
            raise ValueError("Cannot remove every training row.")
        before = self._store
        after = before.without(rows)
        return self._with(upkeep.carried(before, after, rows) if before.lists else after)

    def rearranged(self, rows: IntArray) -> "Searcher":
        """Return a searcher of the same kind over a copy of these rows, which may repeat."""
        state = upkeep.rearranged(self.state(), rows) if self._store.lists else None
        return Searcher(self.take(rows), state=state, **self._options())

    def _checked(self, queries: Matrix | None, n_jobs: int | None = None) -> Matrix:
        """Return valid queries. None stands for the training rows."""
        queries = self.rows if queries is None else self.method.checked(queries, False, n_jobs)
        if queries.shape[1] != self.n_columns:
            raise ValueError(
                f"X has {queries.shape[1]} features, but the training rows have {self.n_columns}."
            )
        self.method.traits.check_columns(self.n_columns)
        return queries

    def _checked_filter(self, where: Filter | None, queries: Matrix | None) -> Filter | None:
        """Without queries, each training row asks, and may not have itself."""
        if where is not None:
            where.check(len(self) if queries is None else queries.shape[0], len(self))
        if queries is None:
            return (where or Filter()).without_own(np.arange(len(self)), len(self))
        return where

    def _tidied_store(self) -> Store:
        """Return the store, having made one part of all that were added since the last search."""
        if self.method.geometry is None:
            return self._compacted()
        store = self._store
        n_kept = len(store.parts)
        while n_kept > bool(store.lists) and len(store.parts) > 1:
            last = store.parts[n_kept - 1]
            if self._cache.of(last).is_searched or last.segment.is_mapped:
                break
            n_kept -= 1
        if len(store.parts) - n_kept > 1:
            store = self._store = store.joined_from(n_kept)
        return store

    def nearest(
        self,
        queries: Matrix | None,
        k: int,
        n_jobs: int | None = None,
        *,
        where: Filter | None = None,
    ) -> Neighbours:
        """Return the k nearest rows. With no queries, each training row asks for the others.

        A query that ``where`` allows fewer than k rows is padded with (infinity, -1).
        """
        if where is None and type(queries) is np.ndarray and queries.shape == (1, self.n_columns):
            found = nearest_to_point(self._store, queries, k, self._cache)
            if found is not None:
                if LOGGER.isEnabledFor(logging.DEBUG):
                    LOGGER.debug("1 query, %d nearest: the short cut for one point", k)
                return found
        if not 1 <= k <= len(self) - (queries is None):
            raise ValueError(f"Cannot find {k} neighbours among {len(self)} training rows.")
        checked = self._checked(queries, n_jobs)
        where = self._checked_filter(where, queries)
        # To find one more row and drop the query's own is quicker than to test each candidate.
        own = where.own_rows() if where is not None and k < len(self) else None
        if where is not None and own is not None:
            where = replace(where, exclude=None)
        row_filter = NO_FILTER if where is None else where.for_kernels(checked.shape[0])
        n_own = int(own is not None)
        job = Job(checked, int(k) + n_own, row_filter, n_jobs, None, n_own)
        found = run_nearest(route(self._tidied_store(), job, self._cache), job)
        if self.method.geometry is not None:
            self.method.geometry.finish(found, checked)
        if own is None:
            return found
        return Neighbours(*(results.skip_own(part, found.rows, own) for part in found))

    def within(
        self,
        queries: Matrix | None,
        radius: float | FloatArray,
        n_jobs: int | None = None,
        *,
        sort: bool = False,
        where: Filter | None = None,
        distances: bool = True,
    ) -> Neighbourhoods:
        """Return the rows at most ``radius`` away (one for all queries, or one for each).

        With ``distances=False``, and no ``sort``, the result's distances may be left empty.
        """
        checked = self._checked(queries, n_jobs)
        where = self._checked_filter(where, queries)
        count = checked.shape[0]
        radii = np.asarray(radius, np.float64)
        least = -np.inf if self.method.traits.is_signed else 0
        if not (radii >= least).all() or radii.shape not in ((), (count,)):
            raise ValueError(
                f"radius must be {least} or more, once or for each query; got {radius!r}."
            )
        radii = np.full(count, np.minimum(radii, np.finfo(float).max))
        row_filter = NO_FILTER if where is None else where.for_kernels(count)
        job = Job(checked, RADIUS_K, row_filter, n_jobs, radii)
        plan = route_within(self._tidied_store(), job, self._cache)
        found = run_within(plan, job, distances or sort)
        if sort:
            results.sort_in_threads(found, n_jobs)
        return found
