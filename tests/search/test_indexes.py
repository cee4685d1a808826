"""Every index, metric, type, thread count and batch split gives the oracle's answer."""

import zlib

import numpy as np
import oracle
import pytest
from awkward import KINDS, awkward, refined

from nearkin._kernels.ir.cpu import HAS_AVX2
from nearkin._kernels.quantizers import integers
from nearkin._search import threads
from nearkin._search.encoding import encoder
from nearkin._search.encoding.normalizer import Normalizer, spread_sample
from nearkin._search.encoding.projection import Projection
from nearkin._search.indexes import kdtree
from nearkin._search.indexes.kdtree import KDTree
from nearkin._search.indexes.scan import Scan
from nearkin._search.job import Job
from nearkin._search.metrics.table import geometry_of
from nearkin._search.store import duplicates

ANY_NORM = ("tree", "float32")
SQUARES = (*ANY_NORM, "int16", "projected", "int8")
#: Those whose oracle follows the same float64 steps.
BIT_EXACT = (
    "euclidean",
    "sqeuclidean",
    "manhattan",
    "chebyshev",
    "hamming",
    "nan_euclidean",
    "inner_product",
)


def covariance(rng, d):
    mix = rng.normal(size=(2 * d, d)) * 10.0 ** rng.integers(-3, 4, d)
    return {"VI": mix.T @ mix}


def weights(p):
    return lambda rng, d: {"p": p, "w": rng.integers(0, 4, d) + np.eye(d)[0]}


COMMON = {
    "euclidean": ("euclidean", {}, SQUARES),
    "manhattan": ("manhattan", {}, (*ANY_NORM, "uint8")),
    "chebyshev": ("chebyshev", {}, ANY_NORM),
    "p=3": ("minkowski", {"p": 3}, ANY_NORM),
    "p=1.3": ("minkowski", {"p": 1.3}, ANY_NORM),
    "p=0.4": ("minkowski", {"p": 0.4}, ANY_NORM),
    "hamming": ("hamming", {}, ANY_NORM),
    "cosine": ("cosine", {}, SQUARES),
    "correlation": ("correlation", {}, SQUARES),
}
RARER = {
    "p=80": ("minkowski", {"p": 80}, ANY_NORM),
    "inner product": ("inner_product", {}, SQUARES[1:]),
    "sqeuclidean": ("sqeuclidean", {}, ("tree", "int16")),
    "weighted p=2": ("minkowski", weights(2), ("tree", "int16")),
    "weighted p=1": ("minkowski", weights(1), ("tree", "uint8")),
    "weighted p=3": ("minkowski", weights(3), ("float32",)),
    "seuclidean": ("seuclidean", lambda rng, d: {"V": rng.random(d) + 1e-3}, ("tree", "int16")),
    "mahalanobis": ("mahalanobis", covariance, ("tree", "int16")),
    "haversine": ("haversine", {}, ("tree", "int16")),
    "nan_euclidean": ("nan_euclidean", {}, ("float32",)),
}
CASES = [
    *((m, i, t) for m, (_, _, each) in COMMON.items() for i in each for t in ("f8", "f4", "u1")),
    *((m, i, "f8") for m, (_, _, each) in RARER.items() for i in each),
    *(("euclidean", "int16", t) for t in ("f2", "i1", "i4")),
    ("euclidean", "partial tree", "f4"),
    ("cosine", "partial tree", "f8"),
]


def build(name, geometry, values, rng, n_threads):
    rows, slots = geometry.dense(values), duplicates.find_distinct(values, n_threads)
    normalizer = Normalizer.around(geometry, rows, slots.rows)
    if name == "tree":
        return KDTree(normalizer, rows, slots, n_threads)
    if name == "partial tree":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kdtree, "kept_share", lambda *_: 0.3)
            patch.setattr(encoder, "_BLOCK_VALUES", 1)
            return KDTree(normalizer, rows, slots, n_threads)
    sample = normalizer.points(rows, spread_sample(slots.rows, 64))
    chosen = {
        "float32": lambda: encoder.float32_encoder(normalizer),
        "int16": lambda: encoder.int16_encoder(normalizer, sample),
        "int8": lambda: encoder.byte_encoder(normalizer, sample, integers.Int8),
        "uint8": lambda: encoder.byte_encoder(normalizer, sample, integers.ManhattanBytes),
        "projected": lambda: encoder.int16_encoder(normalizer, sample, any_projection(rng, values)),
    }[name]()
    return Scan(chosen, rows, slots, n_threads)


def any_projection(rng, values):
    columns = np.sort(rng.permutation(values.shape[1])[2:])
    return Projection(np.linalg.qr(rng.normal(size=(len(columns), 30)))[0].T, columns)


def measured(rows, queries, metric, params):
    """Return every float64 distance, having checked them against the oracle."""
    everyone = np.tile(np.arange(len(rows)), (len(queries), 1))
    found = refined(rows, queries, everyone, metric, params)
    matrix = np.take_along_axis(found.distances, found.rows.argsort(axis=1), axis=1)
    expected = np.nan_to_num(oracle.distances(rows, queries, metric, **params), nan=np.inf)
    if metric in BIT_EXACT:
        np.testing.assert_array_equal(matrix, expected)
    else:
        # Directions are known to float64's rounding, times any offset that centring cancels.
        absolute_error = {"cosine": 1e-15, "correlation": 1e-6, "haversine": 1e-7}.get(metric, 0)
        np.testing.assert_allclose(matrix, expected, rtol=1e-11, atol=absolute_error)
    return matrix


@pytest.mark.parametrize(("case", "name", "dtype"), CASES)
def test_index_against_oracle(case, name, dtype, monkeypatch):
    if not {"int8": integers.Int8, "uint8": HAS_AVX2}.get(name, True):
        pytest.skip("this CPU lacks the code's instructions")
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(threads, "_CALL_IN_PYTHON", 1)
    monkeypatch.setattr(duplicates, "FEWEST_ROWS", 64)
    rng = np.random.default_rng(zlib.crc32(repr((case, name, dtype)).encode()))
    metric, parameters, _ = (COMMON | RARER)[case]
    for kind in KINDS:
        columns = rng.choice([33, 64, 70, 131] if name == "projected" else [1, 2, 3, 8, 13, 70])
        columns = 2 if metric == "haversine" else int(columns)
        n_rows = int(rng.choice([45, 300, 1500 if columns < 20 else 500]))
        rows, queries = awkward(kind, rng, n_rows, 20, columns, dtype)
        if metric == "haversine":
            rows, queries = rows % 7 - 3.5, queries % 7 - 3.5
        if metric == "nan_euclidean":
            for part in (rows, queries):
                part[rng.random(part.shape) < 0.3] = np.nan
        params = parameters(rng, columns) if callable(parameters) else parameters
        matrix = measured(rows, queries, metric, params)
        index = build(name, geometry_of(metric, params, rows), rows, rng, int(rng.integers(1, 4)))
        index.query_cost = 1e6
        for k, n_jobs in ((1, 1), (7, 3), (45, 2)):
            expected = oracle.nearest(matrix, k)
            for batch in (slice(0, 20), slice(0, 1), slice(1, 8), slice(19, 20)):
                found = index.nearest(Job(queries[batch], k, n_jobs=n_jobs), False)[0]
                oracle.assert_same(found, [part[batch] for part in expected])
        radii = np.minimum(matrix[np.arange(20), rng.integers(0, n_rows, 20)], 1e300)
        oracle.assert_same(
            index.within(Job(queries, 1, n_jobs=2, limits=radii), True),
            oracle.within(matrix, radii),
        )
