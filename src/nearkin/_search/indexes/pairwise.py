"""Metrics without a kernel: precomputed distances, callables and SciPy's rarer metrics."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from nearkin._kernels.collectors.row_filter import RowFilter
from nearkin._search.filters import admitted
from nearkin._search.indexes.base import NO_QUERIES, Index
from nearkin._search.job import Job
from nearkin._search.metrics.table import inverse_covariance, metric_named
from nearkin._search.results import (
    no_neighbours,
    one_after_another,
    only,
    owners,
    sort_neighbourhoods,
    starts_of,
)
from nearkin._search.store.arrays import ValueRange, canonical
from nearkin._search.threads import map_threads, spans, threads_for
from nearkin._types import Array, FloatArray, IntArray, Matrix, Neighbourhoods, Neighbours

#: Distances, and coordinates of training rows, held at a time by one thread.
_BLOCK_VALUES = 2**20


def check_precomputed(matrix: Matrix) -> None:
    if sp.issparse(matrix) and matrix.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {matrix.format!r} format is not supported due to its handling "
            "of explicit zeros"
        )
    values = canonical(matrix, ValueRange(np.inf)).data if sp.issparse(matrix) else matrix
    if values.size and values.min() < 0:
        raise ValueError("Negative values in data passed to precomputed distance matrix.")


def _dense(block: Matrix) -> FloatArray:
    return np.array(block.toarray() if sp.issparse(block) else block, np.float64)


def _function(metric: Any, params: Mapping[str, Any], rows: Matrix) -> Callable[..., Array]:
    """Return ``f(queries, rows)``, the distances between two blocks."""
    from scipy.spatial.distance import cdist

    if hasattr(metric, "pairwise"):
        return lambda q, x: metric.pairwise(_dense(q), _dense(x))
    if metric == "pyfunc":
        if "func" not in params:
            raise ValueError("metric='pyfunc' needs func in metric_params.")
        metric, params = params["func"], {k: v for k, v in params.items() if k != "func"}
    if callable(metric):
        call = functools.partial(metric, **params)
        if sp.issparse(rows):
            return lambda q, x: np.array(
                [[call(a, b) for b in _each(x)] for a in _each(type(x)(q))]
            )
        return lambda q, x: cdist(_dense(q), _dense(x), call)
    traits = metric_named(metric)
    name = traits.scipy_name or metric
    if name == "mahalanobis":
        params = {"VI": inverse_covariance(params, rows.shape[1])}
    kind = bool if traits.is_of_sets else float
    return lambda q, x: cdist(_dense(q).astype(kind), _dense(x).astype(kind), name, **params)


def _each(matrix: Matrix) -> list[Matrix]:
    return [matrix[i : i + 1] for i in range(matrix.shape[0])]


def _entries(distances: FloatArray, wanted: Array) -> Neighbourhoods:
    return Neighbourhoods(
        distances[wanted], np.nonzero(wanted)[1].copy(), starts_of(wanted.sum(axis=1))
    )


def _stored(graph: Matrix) -> Neighbourhoods:
    return Neighbourhoods(
        graph.data.astype(np.float64), graph.indices.astype(np.intp), graph.indptr.astype(np.intp)
    )


def _filtered(found: Neighbourhoods, where: RowFilter) -> Neighbourhoods:
    return only(found, admitted(where, found.rows, found.starts)) if where.is_active else found


class Pairwise(Index):
    """Searches by computing whole rows of the distance matrix, a bounded block at a time."""

    name = "every pair measured"

    def __init__(self, metric: Any, params: Mapping[str, Any], rows: Matrix) -> None:
        self._rows, self._is_python = rows, not isinstance(metric, str) or metric == "pyfunc"
        self._between = (
            None if metric_named(metric).is_precomputed else _function(metric, params, rows)
        )

    def _distances(self, queries: Matrix) -> FloatArray:
        if self._between is None:
            return _dense(queries)
        runs = spans(self._rows.shape[0], max(1, _BLOCK_VALUES // self._rows.shape[1]))
        return np.hstack([self._between(queries, self._rows[run]) for run in runs], dtype=float)

    def _in_blocks(self, task: Callable[[slice], Any], count: int, n_jobs: int | None) -> list[Any]:
        n_rows, width = self._rows.shape[0], self._rows.shape[1] if self._between else 1
        size = max(1, _BLOCK_VALUES // (n_rows * (1 + width // 128)))
        n_threads = 1 if self._is_python else threads_for(count * n_rows * (width + 4), n_jobs)
        return map_threads(task, spans(count, size), n_threads)

    def nearest(self, job: Job, may_leave: bool) -> tuple[Neighbours, IntArray]:
        return self._nearest(job.queries, job.k, job.where, job.n_jobs), NO_QUERIES

    def _nearest(self, queries: Matrix, k: int, where: RowFilter, n_jobs: int | None) -> Neighbours:
        """An undefined (NaN) distance sorts last."""
        if self._between is None and sp.issparse(queries):
            stored = _stored(queries)
            if where.is_active:
                return _first(_filtered(stored, where), k)
            if (fewest := np.diff(stored.starts).min()) < k:
                raise ValueError(
                    f"{k} neighbors per samples are required, but some samples have only {fewest} "
                    "in the precomputed graph. Ask for fewer neighbours, or build the graph with "
                    "more."
                )
            return _first(stored, k)

        def search(block: slice) -> Neighbours:
            distances = self._distances(queries[block])
            passes: Any = True
            if where.is_active:
                rows = np.broadcast_to(np.arange(distances.shape[1]), distances.shape)
                passes = admitted(where.take(block), rows)
                distances[~passes] = np.nan
            kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
            return _first(_entries(distances, ((distances <= kth) | np.isnan(kth)) & passes), k)

        parts = self._in_blocks(search, queries.shape[0], n_jobs)
        return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))

    def within(self, job: Job, with_distances: bool) -> Neighbourhoods:
        queries, radii, where = job.queries, job.limits, job.where
        assert radii is not None
        if self._between is None and sp.issparse(queries):
            stored = _stored(queries)
            return _filtered(only(stored, stored.distances <= radii[owners(stored)]), where)

        def search(block: slice) -> Neighbourhoods:
            distances = self._distances(queries[block])
            return _filtered(
                _entries(distances, distances <= radii[block, None]), where.take(block)
            )

        return one_after_another(self._in_blocks(search, len(radii), job.n_jobs))


def _first(found: Neighbourhoods, k: int) -> Neighbours:
    undefined = np.isnan(found.distances)
    found.distances[undefined] = np.inf
    sort_neighbourhoods(found)
    if undefined.any():
        found.distances[np.isinf(found.distances)] = np.nan
    places = found.starts[:-1, None] + np.arange(k)
    nearest, filled = no_neighbours(len(places), k), places < found.starts[1:, None]
    nearest.distances[filled] = found.distances[places[filled]]
    nearest.rows[filled] = found.rows[places[filled]]
    return nearest
