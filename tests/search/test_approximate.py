"""Approximate search against exact search, on queries that it was not calibrated with."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import nearkin
from nearkin._kernels.quantizers import integers
from nearkin._search import Filter, Searcher
from nearkin._search.indexes.lists import audit
from nearkin._search.indexes.lists.index import Effort
from nearkin._search.job import Job

N_ROWS, N_QUERIES, N_COLUMNS, K = 20_000, 1_000, 81, 10


def on_topic(topic, n_rows, seed=0):
    """Embeddings that lie near twelve directions, which the topic chooses."""
    axes = np.random.default_rng(topic).normal(size=(12, N_COLUMNS)) / 12**0.5
    random = np.random.default_rng([topic, seed, n_rows])
    rows = random.normal(size=(n_rows, len(axes))) @ axes
    return (rows + 0.05 * random.normal(size=rows.shape)).astype(np.float32)


ROWS, QUERIES = on_topic(0, N_ROWS), on_topic(0, N_QUERIES)


approximate = partial(Searcher, algorithm="approximate")


def lists_of(searcher):
    return searcher._store.lists


@pytest.fixture(scope="module")
def searcher():
    return approximate(ROWS)


@pytest.fixture
def unaudited(monkeypatch):
    """Search a batch as if each query came alone."""
    monkeypatch.setattr(audit, "_FEWEST", np.inf)


def recall_of(searcher, queries, k=K, where=None):
    """Return the share of the rows found that are no farther than the true k-th."""
    found = searcher.nearest(queries, k, where=where)
    exact = Searcher(searcher.take(np.arange(len(searcher))), searcher.metric)
    return (found.distances <= exact.nearest(queries, k, where=where).distances[:, -1:]).mean()


def assert_calibrated(searcher, queries, k=K):
    """The queries reach the recall, and not by way of exact search."""
    assert searcher.recall - 0.01 <= recall_of(searcher, queries, k) < 1


def assert_same(got, expected):
    assert_array_equal(got.rows, expected.rows)
    assert_array_equal(got.distances, expected.distances)


@pytest.mark.parametrize(
    ("metric", "recall", "convert"),
    [
        ("euclidean", 0.8, np.asarray),
        ("euclidean", 0.99, lambda rows: rows * 1e-30),
        ("cosine", 0.95, lambda rows: rows.astype(np.float16)),
        ("manhattan", 0.9, lambda rows: (rows * 24 + 128).clip(0, 255).astype(np.uint8)),
        ("inner_product", 0.9, np.asarray),
    ],
    ids=["low", "high", "cosine", "manhattan", "inner_product"],
)
def test_fresh_queries_reach_the_recall_that_was_measured(metric, recall, convert, unaudited):
    rows, queries = convert(ROWS), convert(QUERIES)
    searcher = approximate(rows, metric, recall=recall)
    assert recall <= searcher.measured_recall < 1
    assert searcher.measured_recall - 0.01 <= recall_of(searcher, queries) < 1 - (1 - recall) / 20
    every_list = Effort(10**6, 1e-6, 1e-6)
    found = lists_of(searcher).index.nearest_in_lists(Job(queries, K, n_jobs=2), every_list)
    assert_same(found, Searcher(rows, metric).nearest(queries, K))


@pytest.mark.parametrize("k", [1, 100])
def test_another_k_is_calibrated_when_first_asked(searcher, k, unaudited):
    assert_calibrated(searcher, QUERIES, k)


@pytest.mark.parametrize(("copies", "k", "jitter"), [(2, 1, 0), (6, 5, 0.001), (12, 10, 0.2)])
def test_recall_holds_when_every_row_has_copies(copies, k, jitter, unaudited):
    rows = np.repeat(on_topic(0, 24_000 // copies), copies, axis=0)
    rows += jitter * np.random.default_rng(0).normal(size=rows.shape)
    assert_calibrated(approximate(rows, n_neighbors=k), QUERIES, k)


@pytest.mark.parametrize(
    "queries",
    [
        on_topic(1, 300),
        QUERIES + 1,
        QUERIES * 3,
        QUERIES / 3,
        QUERIES * np.float64(1e100),
        ROWS[:300],
    ],
    ids=["other topic", "shifted", "larger", "smaller", "far outside", "copies"],
)
def test_recall_holds_for_queries_unlike_the_rows(searcher, queries, unaudited):
    assert recall_of(searcher, queries[:300]) >= 0.94


def test_the_audit_repairs_what_calibration_missed(searcher):
    misled = approximate(ROWS, state=searcher.state())
    lists_of(misled)._efforts[K] = Effort(2, 0.01, 0.01, 1.0, 0.01)
    assert recall_of(misled, QUERIES[:50]) < 0.7
    assert_calibrated(misled, QUERIES)


@pytest.mark.parametrize("n_added", [1_000, 5_000], ids=["searched exactly", "trained again"])
def test_recall_holds_for_added_rows_on_a_new_topic(searcher, n_added, unaudited):
    grown = searcher.extended(on_topic(1, n_added))
    assert (lists_of(grown).segment is lists_of(searcher).segment) == (n_added == 1_000)
    assert recall_of(grown, on_topic(1, 300)) >= 0.94
    assert_calibrated(grown, QUERIES)


def test_a_small_model_gets_lists_as_it_grows():
    searcher = approximate(ROWS[:9_000])
    for start in (9_000, 10_000):
        searcher = pickle.loads(pickle.dumps(searcher)).extended(ROWS[start : start + 1_000])
    assert_calibrated(searcher, QUERIES)


def test_removals_add_up_to_training_again_though_saved_in_between(searcher, unaudited):
    smaller = pickle.loads(pickle.dumps(searcher.without(np.flatnonzero(ROWS[:, 0] > 1.5))))
    assert_array_equal(smaller.state()["homes"], searcher.state()["homes"][ROWS[:, 0] <= 1.5])
    assert_calibrated(smaller, QUERIES)
    smallest = smaller.without(np.arange(N_ROWS // 8))
    assert smallest.state()["n_trained"] == len(smallest)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_no_centroid_keeps_a_removed_row(metric):
    rows = ROWS.copy()
    rows[:30] = 40 * np.random.default_rng(0).normal(size=(30, rows.shape[1]))
    searcher = approximate(rows, metric, recall=0.7)
    homes, centroids = map(searcher.state().get, ("homes", "centroids"))
    smaller = searcher.without(np.arange(15)).without(np.arange(15))
    after = smaller.state()["centroids"]
    assert not np.isin(centroids[homes[:30]], after).all(axis=1).any()
    assert abs(after).max() <= abs(rows[30:]).max()
    assert_array_equal(searcher.state()["centroids"], centroids)


def test_changed_rows_answer_the_same_once_saved(searcher):
    changed = searcher.without(np.arange(0, N_ROWS, 19)).extended(QUERIES[:500] + 50)
    assert lists_of(changed).segment is lists_of(searcher).segment
    assert changed.nearest(QUERIES[:1] + 50, 1).rows.item() == len(changed) - 500
    assert_calibrated(changed, QUERIES)
    found = changed.nearest(QUERIES, K)
    restored = pickle.loads(pickle.dumps(changed))
    assert len(restored.state()["homes"]) == len(changed) - 500
    assert_same(restored.nearest(QUERIES, K), found)


@pytest.mark.parametrize("kind", ["random mask", "half space", "few rows", "other", "same"])
def test_recall_holds_under_a_filter(searcher, kind, unaudited):
    random = np.random.default_rng(2)
    groups = {"groups": (ROWS[:, 0] > 0) + 0, "query_groups": (QUERIES[:, 0] > 0) + 0}
    where = {
        "random mask": Filter(allowed=random.random(N_ROWS) < 0.4),
        "half space": Filter(allowed=ROWS[:, 0] > 0),
        "few rows": Filter(allowed=random.random(N_ROWS) < 0.01),
        "other": Filter(**groups),
        "same": Filter(**groups, same_group=True),
    }[kind]
    assert recall_of(searcher, QUERIES, where=where) >= 0.94
    found = searcher.nearest(QUERIES, K, where=where)
    assert where.allowed is None or where.allowed[found.rows].all()


def test_a_query_with_few_rows_left_gets_them_all(searcher):
    groups = np.isin(np.arange(N_ROWS), [5, 77, 19_000]) + 0
    where = Filter(groups=groups, query_groups=np.zeros(9, int))
    exact = Searcher(ROWS).nearest(QUERIES[:9], K, where=where)
    assert_same(searcher.nearest(QUERIES[:9], K, where=where), exact)


def test_tight_clusters_far_from_the_origin_get_finer_codes():
    random = np.random.default_rng(1)
    centres = random.normal(1e12, 60, (10, N_COLUMNS))
    rows, queries = (part + random.choice(centres, len(part)) for part in (ROWS, QUERIES))
    searcher = approximate(rows)
    assert type(lists_of(searcher).index.encoder.quantizer) is integers.Int16
    assert_calibrated(searcher, queries)


def test_distances_are_exact_and_in_order(searcher):
    found = searcher.nearest(QUERIES, K)
    differences = ROWS[found.rows].astype(np.float64) - QUERIES[:, None]
    np.testing.assert_allclose(found.distances, np.linalg.norm(differences, axis=2), rtol=1e-13)
    assert (np.diff(found.distances) >= 0).all()
    assert (np.diff(np.sort(found.rows)) > 0).all()


def test_training_rows_leave_themselves_out(searcher):
    found = searcher.nearest(None, K)
    assert not (found.rows == np.arange(N_ROWS)[:, None]).any()
    assert_calibrated(searcher, None)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS[:500], {}),
        (ROWS[:, :3], {}),
        (ROWS, {"recall": 1}),
        (ROWS, {"metric": "chebyshev"}),
        (np.ones((12_000, 16), "f4"), {}),
        (np.random.default_rng(0).standard_normal((12_000, 128), "f4"), {}),
        (sp.random(12_000, 30, 0.1, "csr", random_state=0), {}),
    ],
    ids=["few rows", "few columns", "full recall", "other metric", "constant", "noise", "sparse"],
)
def test_exact_search_is_used_where_nothing_is_gained(rows, options):
    searcher = approximate(rows, **options)
    assert searcher.measured_recall == 1
    exact = Searcher(rows, searcher.metric)
    assert_same(searcher.nearest(rows[:50], K), exact.nearest(rows[:50], K))


def test_answers_repeat_on_any_number_of_threads_and_in_any_batch(searcher):
    again, found = approximate(ROWS, n_jobs=3), searcher.nearest(QUERIES, K, 1)
    assert_array_equal(again.state()["homes"], searcher.state()["homes"])
    assert_same(again.nearest(QUERIES, K, 3), found)
    assert_array_equal(again.nearest(QUERIES[7:8], K).rows, found.rows[7:8])
    assert_array_equal(again.nearest(sp.csr_array(QUERIES[:13]), K).rows, found.rows[:13])


def test_a_large_memory_map_keeps_its_codes_out_of_memory(searcher, tmp_path, monkeypatch):
    monkeypatch.setattr("nearkin._search.store.arrays._LARGE_MAP", 0)
    np.save(tmp_path / "rows.npy", ROWS)
    tracemalloc.start()
    mapped = approximate(np.load(tmp_path / "rows.npy", mmap_mode="r"))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < ROWS.size
    assert_same(mapped.nearest(QUERIES, K), searcher.nearest(QUERIES, K))
    assert_array_equal(mapped.within(QUERIES, 5).rows, searcher.within(QUERIES, 5).rows)
    smaller = mapped.without(np.arange(0, N_ROWS, 2))
    assert lists_of(smaller).segment is lists_of(mapped).segment
    assert_calibrated(smaller, QUERIES)


def test_a_saved_or_pickled_model_is_not_trained_again(tmp_path, monkeypatch):
    model = nearkin.KNeighborsClassifier(algorithm="approximate").fit(ROWS, ROWS[:, 0] > 0)
    nearkin.save(model, tmp_path / "model.nearkin")
    for name in "cluster", "least_effort":
        monkeypatch.delattr(f"nearkin._search.indexes.lists.trained.{name}")
    for copy in nearkin.load(tmp_path / "model.nearkin"), pickle.loads(pickle.dumps(model)):
        assert copy.recall_ == model.recall_ < 1
        assert_array_equal(copy.kneighbors(QUERIES), model.kneighbors(QUERIES))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("homes", lambda homes: homes + 1),
        ("homes", lambda homes: np.tile(homes, 2)),
        ("efforts", lambda efforts: -efforts),
        ("efforts", lambda efforts: efforts * 1e30),
        ("scaling", lambda scaling: -scaling),
        ("centroids", lambda centroids: centroids[:, 1:]),
        ("centroids", lambda centroids: centroids * np.nan),
    ],
)
def test_damaged_state_is_refused(searcher, name, damage):
    state = searcher.state()
    with pytest.raises(ValueError, match=f"damaged.*{name}"):
        approximate(ROWS, state=state | {name: damage(state[name])})
