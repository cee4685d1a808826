"""Plain float64 answers for a sample of queries, sharing no code with nearkin.

Each ``check_`` function returns a judge, which takes a library's answers for the sample and says
whether they are right. A library may break ties between equal distances as it likes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from benchmarks.datasets import Data
from nearkin._types import Array, FloatArray, IntArray

Judge = Callable[[Any], bool]


def distances(queries: Any, rows: Any, metric: str = "euclidean", **params: Any) -> FloatArray:
    """Return the distance from every query to every row."""
    if metric == "inner_product":
        return -(queries.astype(float) @ rows.T.astype(float))
    if sp.issparse(rows):
        lengths = [sp.linalg.norm(matrix, axis=1) for matrix in (queries, rows)]
        products = (queries @ rows.T).toarray()
        if metric == "cosine":
            return 1 - products / np.outer(*lengths)
        return np.add.outer(*map(np.square, lengths)) - 2 * products  # squared: same order
    if metric == "haversine":
        halves = np.sin((queries[:, None] - rows) / 2) ** 2
        widths = np.outer(np.cos(queries[:, 0]), np.cos(rows[:, 0]))
        return 2 * np.arcsin(np.sqrt(halves[..., 0] + widths * halves[..., 1]))
    name = "cityblock" if metric == "manhattan" else metric
    blocks = np.array_split(np.asarray(rows), len(rows) // 1_000 + 1)
    return np.hstack(
        [
            cdist(
                queries,
                block.astype(queries.dtype if queries.dtype == bool else float),
                name,
                **params,
            )
            for block in blocks
        ]
    )


def _sample_distances(data: Data, sample: IntArray, **options: Any) -> FloatArray:
    queries = data.queries if sp.issparse(data.queries) else np.asarray(data.queries)
    return distances(queries[sample], data.rows, **options)


def _same(got: Any, expected: Array) -> bool:
    return np.shape(got) == expected.shape and np.allclose(got, expected, rtol=1e-9, atol=1e-12)


def _smallest(table: FloatArray, k: int) -> FloatArray:
    return np.sort(np.partition(table, k - 1, axis=1)[:, :k], axis=1)


def judge_nearest(table: FloatArray, k: int) -> Judge:
    """Judge rows against a table of all distances: they must be distinct, and the k nearest."""
    expected = _smallest(table, k)

    def judge(rows: Array) -> bool:
        got = np.sort(np.take_along_axis(table, rows.astype(np.intp), axis=1), axis=1)
        return _same(got, expected) and all(len(set(found)) == k for found in rows)

    return judge


def check_nearest(data: Data, sample: IntArray, k: int, **options: Any) -> Judge:
    return judge_nearest(_sample_distances(data, sample, **options), k)


def check_allowed(data: Data, sample: IntArray, k: int, **options: Any) -> Judge:
    return judge_nearest(
        np.where(data.labels, _sample_distances(data, sample, **options), np.inf), k
    )


def check_graph(data: Data, sample: IntArray, k: int) -> Judge:
    table = _sample_distances(data, sample)
    table[np.arange(len(sample)), sample] = np.inf
    return lambda graph: judge_nearest(table, k)(graph.indices.reshape(len(sample), -1))


def check_radius(data: Data, sample: IntArray, k: int, radius: float) -> Judge:
    expected = [set(np.flatnonzero(row <= radius)) for row in _sample_distances(data, sample)]
    return lambda found: [set(rows) for rows in found] == expected


def _shares(data: Data, sample: IntArray, k: int) -> tuple[FloatArray, Array]:
    """Return the classes' shares of the vote, and which queries have no tie for the last place."""
    table = _sample_distances(data, sample)
    votes = data.labels[table.argsort(axis=1)[:, :k]]
    shares = (votes[..., None] == np.unique(data.labels)).mean(axis=1)
    return shares, ~np.isclose(*_smallest(table, k + 1)[:, -2:].T, rtol=1e-9, atol=0)


def check_shares(data: Data, sample: IntArray, k: int) -> Judge:
    shares, clear = _shares(data, sample, k)
    return lambda got: _same(got[clear], shares[clear])


def check_labels(data: Data, sample: IntArray, k: int) -> Judge:
    shares, clear = _shares(data, sample, k)
    return lambda got: _same(got[clear], np.unique(data.labels)[shares[clear].argmax(axis=1)])


def check_outlier_factors(data: Data, sample: IntArray, k: int) -> Judge:
    def neighbours(own: IntArray) -> tuple[FloatArray, IntArray]:
        table = distances(data.rows[own], data.rows)
        table[np.arange(len(own)), own] = np.inf
        rows = table.argpartition(k, axis=1)[:, :k]
        return np.take_along_axis(table, rows, axis=1), rows

    def densities(own: IntArray) -> FloatArray:
        near, rows = neighbours(own)
        reaches = neighbours(rows.ravel())[0].max(axis=1).reshape(rows.shape)
        return 1 / np.maximum(near, reaches).mean(axis=1)

    few = sample[:4]  # Each one takes k * k searches.
    expected = np.array([densities(rows).mean() for rows in neighbours(few)[1]]) / densities(few)
    return lambda got: np.allclose(-got[: len(few)], expected, rtol=1e-5)


def check_imputed(data: Data, sample: IntArray, k: int) -> Judge:
    expected = data.queries[sample]
    for query in expected:
        squares = np.nanmean((data.rows - query) ** 2, axis=1)
        for column in np.flatnonzero(np.isnan(query)):
            values = data.rows[squares.argsort(), column]
            query[column] = values[~np.isnan(values)][:k].mean()
    return lambda got: _same(got, expected)
