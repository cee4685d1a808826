"""Guesses, shared scans and the tree's layout save work, and never change an answer."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from awkward import KINDS, awkward

from nearkin._kernels.tree import LEAF
from nearkin._search import Searcher, coding, indexes, kdtree, sparse, threads, twins
from nearkin._search.driver import Job, count_work, search_nearest
from nearkin._search.frames import Frame
from nearkin._search.leaves import leaf_order
from nearkin._search.results import no_neighbours
from nearkin._search.spaces import space_of


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def parts(values):
    space = space_of("euclidean", {}, values)
    rows, distinct = space.dense(values), twins.Distinct(range(len(values)))
    return Frame.around(space, rows, distinct.rows), rows, distinct


def word_scan(values):
    frame, rows, distinct = parts(values)
    sample = frame.points(rows, np.arange(0, len(values), 50, dtype=np.int32))
    return indexes.Scan(coding.word_coding(frame, sample), rows, distinct, 1)


def too_bold(index, queries, k):
    count = len(queries)
    limits, best = np.full(count, np.inf), no_neighbours(count, k)
    return Job(index).nearest(queries, limits, np.arange(count), best)


@pytest.mark.parametrize("k", [1, 10, 33, 700])
def test_foresight_seldom_fails_on_rows_in_no_order(k, rng):
    rows, queries = rng.normal(size=(9000, 10)), rng.normal(size=(600, 10))
    index = word_scan(rows)
    assert len(too_bold(index, queries, k)) <= 6
    assert index.has_foresight
    expected = oracle.nearest(oracle.distances(rows, queries), k)
    oracle.assert_same(search_nearest(index, queries, k, None, 2), expected)


@pytest.mark.parametrize("k", [10, 100])
def test_foresight_ends_when_the_first_rows_are_the_nearest(k, rng):
    rows, queries = rng.normal(size=(9000, 10)), rng.normal(size=(1000, 10))
    rows[300:] += 9
    assert 0 < len(too_bold(word_scan(rows), queries, k)) < 300
    index, expected = word_scan(rows), oracle.nearest(oracle.distances(rows, queries), k)
    oracle.assert_same(search_nearest(index, queries, k, None, 2), expected)
    assert not index.has_foresight
    assert len(too_bold(index, queries, k)) == 0


@pytest.mark.parametrize("k", [1, 40, 2500])
def test_threads_share_the_rows_when_queries_are_few(k, rng, monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(threads, "_CALL_IN_PYTHON", 1)
    rows, queries = awkward("lattice", rng, 5001, 7, 9)
    index, matrix = word_scan(rows), oracle.distances(rows, queries)
    assert len(index.shares(len(queries), 3)) == 3
    assert not index.shares(500, 3)
    oracle.assert_same(search_nearest(index, queries, k, None, 3), oracle.nearest(matrix, k))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [1, LEAF, LEAF + 1, 4097, 30_000])
def test_leaf_order_holds_each_row_once_whatever_the_threads(kind, n_rows, rng):
    frame, rows, distinct = parts(awkward(kind, rng, n_rows + 50, 3, 3)[0][:n_rows])
    order = leaf_order(rows, distinct.rows, frame.axes, 1)
    np.testing.assert_array_equal(np.sort(order), np.arange(n_rows))
    np.testing.assert_array_equal(leaf_order(rows, distinct.rows, frame.axes, 5), order)


def test_one_column_is_cut_exactly(rng):
    values = np.exp(3 * rng.normal(size=(1000 * LEAF, 1))).astype(np.float32)
    frame, rows, distinct = parts(values)
    axes = frame.axes._replace(centre=np.zeros(1), scales=np.ones(1))
    leaves = values[leaf_order(rows, distinct.rows, axes, 2)].reshape(-1, LEAF)
    assert (leaves.max(axis=1)[:-1] <= leaves.min(axis=1)[1:] * (1 + 1e-6)).all()


@pytest.mark.parametrize("kind", ["gaussian", "sorted", "outliers", "mixed scales", "offset"])
def test_a_narrow_tree_visits_few_nodes(kind, rng):
    rows, queries = awkward(kind, rng, 50_000, 100, 3)
    measured, scored = count_work(kdtree.KDTree(*parts(rows), 2), queries[:-1], 10)
    assert measured < 15
    assert scored < 20


def test_leaves_are_dropped_only_past_the_memory_target():
    def share(n_rows, n_columns, dtype):
        values = np.broadcast_to(np.zeros(1, dtype), (n_rows, n_columns))
        space = space_of("euclidean", {}, values)
        return kdtree.kept_share(space, space.dense(values), twins.Distinct(range(n_rows)))

    assert share(4_000_000, 3, "f4") == share(4_000_000, 16, "f8") == 1
    assert 0.5 < share(10_000_000, 3, "f4") < 0.8


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_columns_from_rare_to_full(metric, rng, monkeypatch):
    monkeypatch.setattr(sparse, "_COMMON_VALUES", 5 * 700)
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    dense = rng.normal(size=(740, 60)) * (rng.random((740, 60)) < 3 / np.arange(1, 61))
    model = Searcher(sp.csr_array(dense[:700]), metric)
    found = model.nearest(sp.csr_array(dense[700:]), 8, 3)
    assert len(model._segments[0]._inverted._common.values) == 5
    assert len(model._segments[0]._inverted._lists.starts) == 3
    oracle.assert_same(found, Searcher(dense[:700], metric).nearest(dense[700:], 8))


@pytest.mark.parametrize(("dtype", "columns"), [("u1", 3), ("u1", 21), ("f4", 3), ("f8", 19)])
def test_twins_are_chained_in_row_order(dtype, columns, rng):
    values = rng.integers(0, 200, (300, columns)).astype(dtype)[rng.integers(0, 300, 3000)]
    values[::2, -1] += 1
    links, lasts = twins.find_twins(values, 2)
    same = (values[:, None] == values).all(axis=2)
    later = np.triu(same, 1)
    np.testing.assert_array_equal(links, np.where(later.any(axis=1), later.argmax(axis=1), -1))
    np.testing.assert_array_equal(lasts, len(values) - 1 - same[:, ::-1].argmax(axis=1))
    assert twins.has_many_twins(values)
    assert not twins.has_many_twins(rng.normal(size=(3000, 2)))


@pytest.mark.parametrize(("dtype", "columns"), [("u1", 41), ("i4", 40), ("f4", 40), ("f8", 40)])
@pytest.mark.parametrize("pair", [(0, -1), (1, -1), (0, 64)])
def test_rows_of_two_values_hash_apart(dtype, columns, pair, rng):
    values = rng.choice(pair, (5000, columns)).astype(dtype)
    assert not twins.has_many_twins(values)
    assert len(np.unique(twins._hashes(twins._words(values), 1))) == len(values)
