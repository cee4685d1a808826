"""Seeded data of the kinds on which fast searches go wrong."""

import numpy as np

from nearkin._search import Searcher
from nearkin._search.indexes.unindexed import Candidates
from nearkin._search.job import Job


def _outliers(rng, shape):
    rows = rng.normal(size=shape)
    rows[rng.integers(0, shape[0], 12)] *= 10.0 ** rng.integers(2, 18, (12, 1))
    rows[-1] = 1e15  # a query far outside the data
    return rows


def _duplicates(rng, shape):
    rows = rng.normal(size=shape)[rng.zipf(1.5, shape[0]) % 50]
    rows[::7] = 0
    return rows


def _shell(rng, shape):
    """Rows whose distances from the last one differ below float32's resolution."""
    rows = rng.normal(size=shape)
    rows *= (1 + 1e-11 * rng.permutation(shape[0])[:, None]) / np.linalg.norm(rows, axis=1)[:, None]
    rows[-1] = 0
    return rows


KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "duplicates": _duplicates,
    "lattice": lambda rng, shape: rng.integers(0, 3, shape).astype(float),
    "offset": lambda rng, shape: rng.random(shape) + 1e7,
    "far groups": lambda rng, shape: (
        rng.normal(size=shape) + 1e9 * rng.integers(0, 3, (shape[0], 1))
    ),
    "mixed scales": lambda rng, shape: (
        rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7, shape[1])
    ),
    "outliers": _outliers,
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "flat": lambda rng, shape: rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])),
    "shell": _shell,
}


def awkward(kind, rng, n_rows, n_queries, columns, dtype=np.float64):
    """Return training rows of this type, and float64 queries, some of them training rows."""
    both = KINDS[kind](rng, (n_rows + n_queries, columns))
    if np.dtype(dtype).kind != "f":
        info = np.iinfo(dtype)
        both = np.clip(both * 40 % (2.0 * info.max), info.min, info.max)
    elif np.dtype(dtype) == np.float16:
        both = both.clip(-6e4, 6e4)
    rows, queries = both[:n_rows].astype(dtype), both[n_rows:]
    queries[:3] = rows[rng.integers(0, n_rows, 3)]
    return rows, queries


def refined(rows, queries, candidates, metric, params):
    """Return each query's line of candidates in order of distance, with no index involved."""
    count, k = candidates.shape
    runs = (np.arange(count)[:, None] + [0, 1]) * k
    searcher = Searcher(rows, metric, params)
    geometry = searcher.method.geometry
    stored = (geometry.sparse if searcher.is_sparse else geometry.dense)(searcher.rows)
    index = Candidates(geometry, stored, candidates.ravel(), runs, 1.0)
    return index.nearest(Job(queries, k, n_jobs=1), False)[0]
