"""The boolean metrics, Canberra and Bray-Curtis, bit for bit against SciPy."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from awkward import KINDS, awkward
from plans import index_of, names, steps_of
from scipy.spatial.distance import cdist

from nearkin._search import Filter, Searcher
from nearkin._search.plan import cache

SETS = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]


@pytest.fixture(autouse=True)
def always_index(monkeypatch):
    monkeypatch.setattr(cache.SegmentCache, "is_better_unindexed", lambda *_: False)


def sets(rng, count, columns):
    """Rows from empty to full, a third of them repeated."""
    rows = rng.random((count, columns)) < rng.choice([0, 0.004, 0.02, 0.5, 1], (count, 1))
    rows[::3] = rows[rng.integers(count, size=len(rows[::3]))]
    return rows


def assert_matches(model, queries, matrix):
    for k in (1, 12, matrix.shape[1]):
        oracle.assert_same(model.nearest(queries, k), oracle.nearest(matrix, k))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", SETS)
def test_sets_against_scipy(metric, form):
    rng = np.random.default_rng(0)
    for n_rows, columns in (90, 1), (2500, 33), (700, 1100):
        rows, queries = np.split(sets(rng, n_rows + 40, columns), [n_rows])
        model = Searcher(form(rows * rng.normal(size=rows.shape)), metric)
        assert_matches(model, form(queries), cdist(queries, rows, metric))


@pytest.mark.parametrize("metric", ["jaccard", "dice"])
def test_sparse_sets_that_overlap_few_rows(metric):
    rng = np.random.default_rng(0)
    rows, queries = np.split(rng.random((3050, 900)) < 0.002, [3000])
    stored = sp.csr_array(rows + 0.0)
    stored.data[::5] = 0  # a stored zero is not a member
    matrix, model = cdist(queries, stored.toarray() > 0, metric), Searcher(stored, metric)
    assert_matches(model, queries, matrix)
    if metric == "jaccard":
        oracle.assert_same(model.within(queries, 0.8), oracle.within(matrix, 0.8))


def test_hamming_uses_bits_only_between_zeros_and_ones():
    rng = np.random.default_rng(0)
    rows, queries = np.split(sets(rng, 2540, 70), [2500])
    model = Searcher(rows.astype(np.uint8), "hamming")
    matrix = oracle.distances(rows, queries, "hamming")
    assert_matches(model, queries + 0.0, matrix)
    oracle.assert_same(model.within(queries, 0.1), oracle.within(matrix, 0.1))
    assert names(steps_of(model.nearest, queries, 9)) == ["bit scan"]
    allowed = rng.random(2500) < 0.8
    expected = oracle.nearest(np.where(allowed, matrix, np.inf), 9)
    oracle.assert_same(model.nearest(queries, 9, where=Filter(allowed=allowed)), expected)
    assert_matches(model, queries * 2.0, oracle.distances(rows, queries * 2, "hamming"))
    more = np.vstack([rows, queries * 2])
    grown = model.extended(more[2500:].astype(np.uint8))
    assert_matches(grown, queries, oracle.distances(more, queries, "hamming"))


@pytest.mark.parametrize("metric", ["canberra", "braycurtis"])
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_ratios_against_scipy(metric, algorithm):
    rng = np.random.default_rng(0)
    for kind in KINDS:
        for scale in (1, 1e-44, 1e11):
            both = awkward(kind, rng, 400, 20, int(rng.choice([1, 3, 40])))
            rows, queries = (part * scale * (rng.random(part.shape) < 0.9) for part in both)
            queries[3:5] = -rows[:2]
            model = Searcher(rows, metric, algorithm=algorithm)
            assert_matches(model, queries, cdist(queries, rows, metric))
            assert (index_of(model.nearest, queries, 1).name == "kd-tree") == (
                algorithm == "kd_tree"
            )


@pytest.mark.parametrize("metric", ["canberra", "braycurtis"])
def test_ratios_of_numbers_that_float32_rounds_apart(metric):
    """Each pair straddles a rounding boundary, so its score is far above its distance."""
    middles = 2.0**24 + 1 + 2 * np.random.default_rng(0).integers(0, 99, (60, 5))
    rows, queries = middles + 1e-3, middles - 1e-3
    matrix, model = cdist(queries, rows, metric), Searcher(rows, metric)
    radii = matrix.diagonal()
    oracle.assert_same(model.within(queries, radii), oracle.within(matrix, radii))
    geometry = model.method.geometry
    object.__setattr__(geometry, "absolute_error", geometry.absolute_error / 20)
    assert len(model.within(queries, radii).rows) < len(queries)
