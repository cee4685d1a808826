"""Every index, metric, type, thread count and batch split gives the oracle's answer."""

import zlib

import numpy as np
import oracle
import pytest
from awkward import KINDS, awkward

from nearkin._kernels import integers
from nearkin._kernels.cpu import HAS_AVX2
from nearkin._search import Searcher, coding, kdtree, threads, twins
from nearkin._search.driver import search_nearest, search_within
from nearkin._search.frames import Frame, spread_sample
from nearkin._search.indexes import Scan
from nearkin._search.kdtree import KDTree
from nearkin._search.projection import Projection
from nearkin._search.spaces import space_of

ANY_NORM = ("tree", "floats")
SQUARES = (*ANY_NORM, "words", "projected", "bytes")
#: Those whose oracle follows the same float64 steps.
BIT_EXACT = ("euclidean", "sqeuclidean", "manhattan", "chebyshev", "hamming", "nan_euclidean")


def covariance(rng, d):
    mix = rng.normal(size=(2 * d, d)) * 10.0 ** rng.integers(-3, 4, d)
    return {"VI": mix.T @ mix}


def weights(p):
    return lambda rng, d: {"p": p, "w": rng.integers(0, 4, d) + np.eye(d)[0]}


COMMON = {
    "euclidean": ("euclidean", {}, SQUARES),
    "manhattan": ("manhattan", {}, (*ANY_NORM, "gaps")),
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
    "sqeuclidean": ("sqeuclidean", {}, ("tree", "words")),
    "weighted p=2": ("minkowski", weights(2), ("tree", "words")),
    "weighted p=1": ("minkowski", weights(1), ("tree", "gaps")),
    "weighted p=3": ("minkowski", weights(3), ("floats",)),
    "seuclidean": ("seuclidean", lambda rng, d: {"V": rng.random(d) + 1e-3}, ("tree", "words")),
    "mahalanobis": ("mahalanobis", covariance, ("tree", "words")),
    "haversine": ("haversine", {}, ("tree", "words")),
    "nan_euclidean": ("nan_euclidean", {}, ("floats",)),
}
CASES = [
    *((m, i, t) for m, (_, _, each) in COMMON.items() for i in each for t in ("f8", "f4", "u1")),
    *((m, i, "f8") for m, (_, _, each) in RARER.items() for i in each),
    *(("euclidean", "words", t) for t in ("f2", "i1", "i4")),
    ("euclidean", "partial tree", "f4"),
    ("cosine", "partial tree", "f8"),
]


def build(name, space, values, rng, n_threads):
    rows, slots = space.dense(values), twins.find_distinct(values, n_threads)
    frame = Frame.around(space, rows, slots.rows)
    if name == "tree":
        return KDTree(frame, rows, slots, n_threads)
    if name == "partial tree":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(kdtree, "kept_share", lambda *_: 0.3)
            patch.setattr(coding, "_BLOCK_VALUES", 1)
            return KDTree(frame, rows, slots, n_threads)
    sample = frame.points(rows, spread_sample(slots.rows, 64))
    chosen = {
        "floats": lambda: coding.Coding(frame, coding.floats(space.norm)),
        "words": lambda: coding.word_coding(frame, sample),
        "bytes": lambda: coding.byte_coding(frame, sample, integers.Bytes),
        "gaps": lambda: coding.byte_coding(frame, sample, integers.ByteGaps),
        "projected": lambda: coding.word_coding(frame, sample, any_projection(rng, values)),
    }[name]()
    return Scan(chosen, rows, slots, n_threads)


def any_projection(rng, values):
    columns = np.sort(rng.permutation(values.shape[1])[2:])
    return Projection(np.linalg.qr(rng.normal(size=(len(columns), 30)))[0].T, columns)


def measured(rows, queries, metric, params):
    """Return every float64 distance, having checked them against the oracle."""
    everyone = np.tile(np.arange(len(rows)), (len(queries), 1))
    found = Searcher(rows, metric, params).nearest_among(queries, everyone, len(rows))
    matrix = np.take_along_axis(found.distances, found.rows.argsort(axis=1), axis=1)
    expected = np.nan_to_num(oracle.distances(rows, queries, metric, **params), nan=np.inf)
    if metric in BIT_EXACT:
        np.testing.assert_array_equal(matrix, expected)
    else:
        # Directions are known to float64's rounding, times any offset that centring cancels.
        blur = {"cosine": 1e-15, "correlation": 1e-6, "haversine": 1e-7}.get(metric, 0)
        np.testing.assert_allclose(matrix, expected, rtol=1e-11, atol=blur)
    return matrix


@pytest.mark.parametrize(("case", "name", "dtype"), CASES)
def test_index_against_oracle(case, name, dtype, monkeypatch):
    if not {"bytes": integers.Bytes, "gaps": HAS_AVX2}.get(name, True):
        pytest.skip("this CPU lacks the code's instructions")
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(threads, "_CALL_IN_PYTHON", 1)
    monkeypatch.setattr(twins, "FEWEST_ROWS", 64)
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
        index = build(name, space_of(metric, params, rows), rows, rng, int(rng.integers(1, 4)))
        index.query_cost = 1e6
        for k, n_jobs in ((1, 1), (7, 3), (45, 2)):
            expected = oracle.nearest(matrix, k)
            for batch in (slice(0, 20), slice(0, 1), slice(1, 8), slice(19, 20)):
                found = search_nearest(index, queries[batch], k, None, n_jobs)
                oracle.assert_same(found, [part[batch] for part in expected])
        radii = np.minimum(matrix[np.arange(20), rng.integers(0, n_rows, 20)], 1e300)
        oracle.assert_same(search_within(index, queries, radii, 2), oracle.within(matrix, radii))
