"""Estimates, shared scans and the tree's layout save work, and never change an answer."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from awkward import KINDS, awkward
from plans import index_of, recorded

from nearkin._kernels.collectors.base import REFINED
from nearkin._kernels.tree import LEAF_SIZE
from nearkin._search import Filter, Searcher, threads
from nearkin._search.encoding import encoder
from nearkin._search.encoding.normalizer import Normalizer
from nearkin._search.encoding.projection import fit_projection
from nearkin._search.indexes import inverted, kdtree
from nearkin._search.indexes.leaves import leaf_order
from nearkin._search.indexes.passes import Pass
from nearkin._search.indexes.scan import Scan
from nearkin._search.job import Job
from nearkin._search.metrics.table import geometry_of
from nearkin._search.results import no_neighbours, sort_neighbourhoods
from nearkin._search.store import duplicates
from nearkin._types import Neighbourhoods


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def parts(values):
    geometry = geometry_of("euclidean", {}, values)
    rows, distinct = geometry.dense(values), duplicates.Distinct(range(len(values)))
    return Normalizer.around(geometry, rows, distinct.rows), rows, distinct


def int16_scan(values):
    normalizer, rows, distinct = parts(values)
    sample = normalizer.points(rows, np.arange(0, len(values), 50, dtype=np.int32))
    return Scan(encoder.int16_encoder(normalizer, sample), rows, distinct, 1)


def unproven(index, queries, k):
    count = len(queries)
    return Pass(index, Job(queries, k)).nearest(index, no_neighbours(count, k), np.arange(count))


@pytest.mark.parametrize("k", [1, 10, 33, 700])
def test_speculation_seldom_fails_on_rows_in_no_order(k, rng):
    rows, queries = rng.normal(size=(9000, 10)), rng.normal(size=(600, 10))
    index = int16_scan(rows)
    assert len(unproven(index, queries, k)) <= 6
    assert index.speculation_pause <= 0
    expected = oracle.nearest(oracle.distances(rows, queries), k)
    oracle.assert_same(index.nearest(Job(queries, k, n_jobs=2), False)[0], expected)


@pytest.mark.parametrize("k", [10, 100])
def test_speculation_pauses_when_the_first_rows_are_the_nearest(k, rng):
    rows, queries = rng.normal(size=(9000, 10)), rng.normal(size=(1000, 10))
    rows[300:] += 9
    assert 0 < len(unproven(int16_scan(rows), queries, k)) < 300
    index, expected = int16_scan(rows), oracle.nearest(oracle.distances(rows, queries), k)
    oracle.assert_same(index.nearest(Job(queries, k, n_jobs=2), False)[0], expected)
    assert len(unproven(index, queries, k)) == 0
    assert 0 < index.speculation_pause < 40 * len(queries)


def far_queries(kind, usual):
    shift = 300.0 * np.eye(usual.shape[1])[3]
    return {"unscaled": usual * 255, "shifted": usual + shift, "below": usual - shift}[kind]


@pytest.mark.parametrize("kind", ["unscaled", "shifted", "below"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("served_before", [False, True])
def test_queries_far_outside_the_rows_refine_few(metric, kind, served_before, rng, monkeypatch):
    rows, usual = rng.random((20_000, 48), "f4"), rng.random((600, 48), "f4")
    model, queries = Searcher(rows, metric), np.vstack([far_queries(kind, usual), usual[:50]])
    if served_before:
        model.nearest(rows[:6000], 10)
    passes, start = [], Pass.__init__
    monkeypatch.setattr(
        Pass, "__init__", lambda one, *a, **k: passes.append(one) or start(one, *a, **k)
    )
    with recorded() as steps:
        found = model.nearest(queries, 10)
    assert sum(c[REFINED] for one in passes for c in one.counters) < 400 * len(queries)
    expected = oracle.nearest(oracle.distances(rows, queries[::130], metric), 10)
    oracle.assert_same([part[::130] for part in found], expected)
    if metric == "euclidean":  # later queries still get integer codes
        assert steps[0].index.name != "float32 scan"


def test_strays_of_the_strays_and_a_filter(rng):
    rows, usual = rng.normal(size=(20_000, 24)), rng.normal(size=(300, 24))
    model, groups = Searcher(rows), rng.integers(500, size=20_000)
    model.nearest(rows[:3000], 5)
    where, plans = Filter(groups=groups, query_groups=groups[:300]), []
    for scales in ([1, 1e2], [1, 1e2, 1e5], [1e9, 1]):
        queries = usual * np.resize(scales, (300, 1))
        with recorded() as steps:
            found = model.nearest(queries, 5, where=where)
        plans.append(steps)
        matrix = oracle.distances(rows, queries[:12])
        matrix[groups[:12, None] == groups] = np.inf
        oracle.assert_same([part[:12] for part in found], oracle.nearest(matrix, 5))
    usual_step, stray_step = plans[0]
    assert "far outside the rows" in str(stray_step)
    assert stray_step.index is not usual_step.index


@pytest.mark.parametrize("metric", ["cosine", "correlation", "inner_product"])
def test_queries_with_no_direction_get_the_first_rows_allowed(metric, rng):
    rows, queries = rng.normal(size=(5000, 12)), rng.normal(size=(200, 12))
    queries[::2] = 7 * (metric == "correlation")
    model, usual = Searcher(rows, metric), Searcher(rows, metric).nearest(queries[1::2], 4)
    with recorded() as steps:
        found = model.nearest(queries, 4)
    oracle.assert_same([part[1::2] for part in found], usual)
    assert [(step.job.n_queries, "no direction" in str(step)) for step in steps] == [
        (100, True),
        (100, False),
    ]
    assert (found.rows[::2] == np.arange(4)).all()
    assert (found.distances[::2] == (metric != "inner_product")).all()
    late = model.nearest(queries, 4, where=Filter(allowed=np.arange(5000) >= 300))
    assert (late.rows[::2] == np.arange(300, 304)).all()


@pytest.mark.parametrize("k", [1, 40, 2500])
def test_threads_share_the_rows_when_queries_are_few(k, rng, monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(threads, "_CALL_IN_PYTHON", 1)
    rows, queries = awkward("lattice", rng, 5001, 7, 9)
    index, matrix = int16_scan(rows), oracle.distances(rows, queries)
    assert len(index.split_rows(len(queries), 3)) == 3
    assert not index.split_rows(500, 3)
    oracle.assert_same(
        index.nearest(Job(queries, k, n_jobs=3), False)[0], oracle.nearest(matrix, k)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [1, LEAF_SIZE, LEAF_SIZE + 1, 4097, 30_000])
def test_leaf_order_holds_each_row_once_whatever_the_threads(kind, n_rows, rng):
    normalizer, rows, distinct = parts(awkward(kind, rng, n_rows + 50, 3, 3)[0][:n_rows])
    order = leaf_order(rows, distinct.rows, normalizer.axes, 1)
    np.testing.assert_array_equal(np.sort(order), np.arange(n_rows))
    np.testing.assert_array_equal(leaf_order(rows, distinct.rows, normalizer.axes, 5), order)


def test_one_column_is_cut_exactly(rng):
    values = np.exp(3 * rng.normal(size=(1000 * LEAF_SIZE, 1))).astype(np.float32)
    normalizer, rows, distinct = parts(values)
    axes = normalizer.axes._replace(centre=np.zeros(1), scales=np.ones(1))
    leaves = values[leaf_order(rows, distinct.rows, axes, 2)].reshape(-1, LEAF_SIZE)
    assert (leaves.max(axis=1)[:-1] <= leaves.min(axis=1)[1:] * (1 + 1e-6)).all()


@pytest.mark.parametrize("kind", ["gaussian", "sorted", "outliers", "mixed scales", "offset"])
def test_a_narrow_tree_visits_few_nodes(kind, rng):
    rows, queries = awkward(kind, rng, 50_000, 100, 3)
    measured, scored = kdtree.KDTree(*parts(rows), 2).count_work(queries[:-1], 10)[:2]
    assert measured < 15
    assert scored < 20


def test_leaves_are_dropped_only_past_the_memory_target():
    def share(n_rows, n_columns, dtype):
        values = np.broadcast_to(np.zeros(1, dtype), (n_rows, n_columns))
        geometry = geometry_of("euclidean", {}, values)
        return kdtree.kept_share(
            geometry, geometry.dense(values), duplicates.Distinct(range(n_rows))
        )

    assert share(4_000_000, 3, "f4") == share(4_000_000, 16, "f8") == 1
    assert 0.5 < share(10_000_000, 3, "f4") < 0.8


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_sparse_columns_from_rare_to_full(metric, rng, monkeypatch):
    monkeypatch.setattr(inverted, "_DENSE_VALUES", 5 * 700)
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    dense = rng.normal(size=(740, 60)) * (rng.random((740, 60)) < 3 / np.arange(1, 61))
    model = Searcher(sp.csr_array(dense[:700]), metric)
    with recorded() as steps:
        found = model.nearest(sp.csr_array(dense[700:]), 8, 3)
    assert len(steps[-1].index._dense.values) == 5
    assert len(steps[-1].index._postings.starts) == 3
    oracle.assert_same(found, Searcher(dense[:700], metric).nearest(dense[700:], 8))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "inner_product"])
@pytest.mark.parametrize("k", [1, 10, 50])
def test_sparse_rows_that_share_few_columns_or_none(metric, k, rng):
    """Signed whole numbers make overlaps that cancel to zero; some rows and queries are empty."""
    dense = rng.integers(-2, 3, (3060, 700)) * (rng.random((3060, 700)) < 0.004) + 0.0
    rows, queries = dense[:3000], dense[3000:]
    model, plain = Searcher(sp.csr_array(rows), metric), Searcher(rows, metric)
    for where in (None, Filter(allowed=rng.random(3000) < 0.7)):
        expected = plain.nearest(queries, k, where=where)
        oracle.assert_same(model.nearest(queries, k, where=where), expected)
        radii = expected.distances[:, -1]
        within = plain.within(queries, radii, where=where)
        oracle.assert_same(model.within(queries, radii, where=where), within)
    if metric in ("cosine", "inner_product"):
        n_refined = index_of(model.nearest, queries, k).count_work(queries, k).n_refined
        assert n_refined < 2 * k + 20


@pytest.mark.parametrize(("dtype", "columns"), [("u1", 3), ("u1", 21), ("f4", 3), ("f8", 19)])
def test_duplicates_are_chained_in_row_order(dtype, columns, rng):
    values = rng.integers(0, 200, (300, columns)).astype(dtype)[rng.integers(0, 300, 3000)]
    values[::2, -1] += 1
    links, lasts = duplicates.find_duplicates(values, 2)
    same = (values[:, None] == values).all(axis=2)
    later = np.triu(same, 1)
    np.testing.assert_array_equal(links, np.where(later.any(axis=1), later.argmax(axis=1), -1))
    np.testing.assert_array_equal(lasts, len(values) - 1 - same[:, ::-1].argmax(axis=1))
    assert duplicates.has_many_duplicates(values)
    assert not duplicates.has_many_duplicates(rng.normal(size=(3000, 2)))


@pytest.mark.parametrize(("dtype", "columns"), [("u1", 41), ("i4", 40), ("f4", 40), ("f8", 40)])
@pytest.mark.parametrize("pair", [(0, -1), (1, -1), (0, 64)])
def test_rows_of_two_values_hash_apart(dtype, columns, pair, rng):
    values = rng.choice(pair, (5000, columns)).astype(dtype)
    assert not duplicates.has_many_duplicates(values)
    assert len(np.unique(duplicates._hashes(duplicates._words(values), 1))) == len(values)


def test_an_odd_first_batch_does_not_choose_the_index_for_good(rng):
    """A tree suits the queries near the rows that lie on a line, and no others."""
    line = np.outer(rng.normal(size=20_000), np.ones(24)) + 9 * np.eye(24)[0]
    rows, usual = np.vstack([line, rng.normal(size=(20_000, 24))]), rng.normal(size=(300, 24))
    model = Searcher(rows)
    for _ in range(3):
        index = index_of(model.nearest, line, 5)
    assert index.name == "kd-tree"
    expected = oracle.nearest(oracle.distances(rows, usual[:5]), 5)
    for _ in range(30):
        oracle.assert_same([part[:5] for part in model.nearest(usual, 5)], expected)
    assert index_of(model.nearest, usual, 5).name != "kd-tree"
    for _ in range(10):
        index = index_of(model.nearest, line[:3000], 5)
    assert index.name == "kd-tree"


def test_a_projection_keeps_what_tells_neighbours_apart(rng):
    """Four loud directions hold 95% of the variance, and 60 quiet ones decide who is near."""
    turn = np.linalg.qr(rng.normal(size=(200, 64)))[0].T
    loud = np.eye(4)[rng.integers(4, size=1024)] * rng.choice([-34, 34], (1024, 1))
    sample = (np.c_[loud, rng.normal(size=(1024, 60))] @ turn).astype(np.float32)
    assert 24 <= fit_projection(sample, may_drop=False).count <= 60


def test_a_batch_of_mostly_strays_scans_only_for_the_others(rng, monkeypatch):
    rows, queries = rng.normal(size=(3000, 16)), rng.normal(size=(100, 16))
    queries[5:] *= 1000
    index, sizes = int16_scan(rows), []
    search = index.search
    monkeypatch.setattr(index, "search", lambda e, c: sizes.append(len(c.proven)) or search(e, c))
    found, strays = index.nearest(Job(queries, 3, n_jobs=1), may_leave=True)
    assert sizes == [5]
    np.testing.assert_array_equal(strays, np.arange(5, 100))
    expected = oracle.nearest(oracle.distances(rows, queries[:5]), 3)
    oracle.assert_same([part[:5] for part in found], expected)


@pytest.mark.parametrize("kind", ["spread", "ties", "skewed", "infinite", "negative"])
def test_neighbourhoods_are_sorted_by_distance_then_row(kind, rng):
    starts = np.cumsum([0, 0, 1, 2, 3, 17, 500, 0, 3000])
    values, rows = rng.normal(size=starts[-1]), rng.permutation(starts[-1])
    distances = {
        "spread": abs(values),
        "ties": abs(values).round(),
        "skewed": np.exp(200 * values.clip(-3, 3)),
        "infinite": np.where(values > 1, np.inf, abs(values)),
        "negative": values * 1e-310,
    }[kind]
    order = np.lexsort((rows, distances, np.arange(len(starts) - 1).repeat(np.diff(starts))))
    found = Neighbourhoods(distances.copy(), rows.copy(), starts)
    sort_neighbourhoods(found)
    oracle.assert_same(found, (distances[order], rows[order], starts))


def test_a_large_batch_that_a_projection_cannot_bound_gets_another_index(rng):
    rows = (rng.normal(size=(30_000, 12)) @ rng.normal(size=(12, 300))).astype(np.float32)
    rows += rng.normal(size=rows.shape).astype(np.float32) / 10
    model = Searcher(rows, algorithm="brute")
    assert index_of(model.nearest, rows[:12_000], 5).name == "projected scan"
    shifted = rows[:6000] + 300 * np.eye(300, dtype=np.float32)[0]
    with recorded() as steps:
        found = model.nearest(shifted, 5)
    assert steps[0].index.name != "projected scan"
    expected = oracle.nearest(oracle.distances(rows, shifted[:2]), 5)
    oracle.assert_same([part[:2] for part in found], expected)
