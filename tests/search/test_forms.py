"""Rows that are searched in another form than they came in give the oracle's answer."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from plans import names, recorded, steps_of
from scipy.spatial.distance import cdist

from nearkin._search import Filter, Searcher
from nearkin._search.plan import forms
from nearkin._search.store import arrays


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def counts(rng, shape, share):
    return rng.integers(1, 4, shape) * (rng.random(shape) < share)


def assert_matches(model, queries, matrix, rng):
    oracle.assert_same(model.nearest(queries, 7), oracle.nearest(matrix, 7))
    allowed = rng.random(matrix.shape[1]) < 0.8
    expected = oracle.nearest(np.where(allowed, matrix, np.inf), 7)
    oracle.assert_same(model.nearest(queries, 7, where=Filter(allowed=allowed)), expected)
    radii = expected[0][:, -1]
    oracle.assert_same(model.within(queries, radii), oracle.within(matrix, radii))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "inner_product"])
@pytest.mark.parametrize("dtype", ["f8", "u1"])
def test_dense_rows_that_are_mostly_zero_are_inverted(metric, dtype, rng, monkeypatch):
    monkeypatch.setattr(forms, "_SPARSE_VALUES", 0)
    rows, queries = (counts(rng, (n, 260), 0.01).astype(dtype) for n in (900, 60))
    model = Searcher(rows, metric)
    for given in queries, sp.csr_array(queries):
        assert_matches(model, given, oracle.distances(rows, queries, metric), rng)
    assert names(steps_of(model.nearest, queries, 7)) == ["inverted index"]
    full = rng.normal(size=(30, 260))
    assert_matches(model, full, oracle.distances(rows, full, metric), rng)
    assert "inverted index" not in names(steps_of(model.nearest, full, 7))
    assert isinstance(model.rows, np.ndarray)


@pytest.mark.parametrize(("metric", "share"), [("euclidean", 0.4), ("jaccard", 0.05)])
def test_sparse_rows_that_are_nearly_full_are_scanned(metric, share, rng):
    rows, queries = (counts(rng, (n, 40), share) for n in (900, 60))
    is_sets = metric == "jaccard"
    matrix = cdist(queries > 0, rows > 0, metric) if is_sets else oracle.distances(rows, queries)
    model = Searcher(sp.csr_array(rows), metric)
    for given in queries, sp.csr_array(queries):
        assert_matches(model, given, matrix, rng)
    assert "inverted index" not in names(steps_of(model.nearest, sp.csr_array(queries), 7))
    assert sp.issparse(model.rows)
    assert_matches(model.without(np.arange(5)), queries, matrix[:, 5:], rng)


@pytest.mark.parametrize("dtype", ["f8", "f2", "i4", "?"])
def test_making_rows_sparse(dtype, rng, monkeypatch):
    monkeypatch.setattr(arrays, "_BLOCK_BYTES", 100)
    rows = counts(rng, (50, 30), 0.05).astype(dtype)
    matrix = arrays.to_sparse(rows)
    np.testing.assert_array_equal(matrix.toarray(), rows)
    assert matrix.has_canonical_format
    assert matrix.nnz == np.count_nonzero(rows)


@pytest.mark.parametrize(
    ("metric", "form"),
    [("euclidean", sp.csr_array), ("jaccard", np.array), ("braycurtis", np.array)],
)
def test_empty_queries_are_searched_once(metric, form, rng):
    rows, queries = (1.0 * (rng.random((n, 200)) < 0.02) for n in (900, 300))
    rows[:, 0], queries[::3] = 1, 0
    with recorded() as steps:
        found = Searcher(form(rows), metric).nearest(form(queries), 5)
    oracle.assert_same(found, oracle.nearest(cdist(queries, rows, metric), 5))
    assert [step.job.n_queries for step in steps] == [queries.any(axis=1).sum() + 1]
