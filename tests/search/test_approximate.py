"""Approximate search against exact search, on fresh queries."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import nearkin
from nearkin._search import Filter, Searcher
from nearkin._search.approximate import ApproximateSearcher

N_ROWS, N_QUERIES, K = 30_000, 2_000, 10


def low_rank(n_rows, n_columns=81):
    random = np.random.default_rng(0)
    factors = random.normal(size=(n_rows, 7)) @ random.normal(size=(7, n_columns))
    return (factors + 0.1 * random.normal(size=factors.shape)).astype(np.float32)


ROWS, QUERIES = np.split(low_rank(N_ROWS + N_QUERIES), [N_ROWS])


@pytest.fixture(scope="module")
def searcher():
    return ApproximateSearcher(ROWS)


def recall_of(found, truth):
    return (found.rows[:, :, None] == truth.rows[:, None]).any(axis=1).mean()


def assert_same(got, expected):
    assert_array_equal(got.rows, expected.rows)
    assert_array_equal(got.distances, expected.distances)


def assert_calibrated(searcher, queries, k=K):
    """Fresh queries reach the recall, and not by way of exact search."""
    truth = Searcher(searcher.rows, searcher.metric).nearest(queries, k)
    reached = recall_of(searcher.nearest(queries, k), truth)
    assert searcher.recall - 0.01 <= reached < 1
    return reached


@pytest.mark.parametrize(
    ("metric", "recall"),
    [("euclidean", 0.8), ("euclidean", 0.99), ("cosine", 0.95), ("manhattan", 0.9)],
)
def test_fresh_queries_reach_the_recall_that_was_measured(metric, recall):
    searcher = ApproximateSearcher(ROWS, metric, recall=recall)
    assert assert_calibrated(searcher, QUERIES) == pytest.approx(
        searcher.measured_recall, abs=0.015
    )


@pytest.mark.parametrize("k", [1, 30])
def test_another_k_is_calibrated_when_first_asked(searcher, k):
    assert_calibrated(searcher, QUERIES, k)


@pytest.mark.parametrize(
    "convert",
    [
        lambda rows: rows.astype(np.float64) * 1e-100,
        lambda rows: rows.astype(np.float64) + 1e12,
        lambda rows: (rows * 8 + 128).clip(0, 255).astype(np.uint8),
    ],
    ids=["tiny", "offset", "int8"],
)
def test_scale_offset_and_dtype_do_not_matter(convert):
    assert_calibrated(ApproximateSearcher(convert(ROWS)), convert(QUERIES))


def test_tight_clusters_get_residual_codes():
    random = np.random.default_rng(1)
    centres = random.normal(0, 60, (40, ROWS.shape[1])).astype(np.float32)
    rows, queries = (part + random.choice(centres, len(part)) for part in (ROWS, QUERIES))
    searcher = ApproximateSearcher(rows)
    assert searcher.state()["residual"]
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
    assert recall_of(found, Searcher(ROWS).nearest(None, K)) >= 0.94


def test_queries_unlike_the_rows_are_searched_exactly(searcher):
    far = np.vstack([QUERIES[:20] * 100, np.full((1, ROWS.shape[1]), 1e100)])
    assert_same(searcher.nearest(far, K), Searcher(ROWS).nearest(far, K))
    with pytest.raises(ValueError, match="NaN"):
        searcher.nearest(np.full((1, ROWS.shape[1]), np.nan), K)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (ROWS[:500], {}),
        (ROWS[:, :3], {}),
        (ROWS, {"recall": 1}),
        (ROWS, {"metric": "chebyshev"}),
        (np.ones((12_000, 16)), {}),
        (np.random.default_rng(0).normal(size=(12_000, 64)), {}),
        (sp.random(12_000, 30, 0.1, "csr", random_state=0), {}),
    ],
    ids=["few rows", "few columns", "full recall", "other metric", "constant", "noise", "sparse"],
)
def test_exact_search_is_used_where_nothing_is_gained(rows, options):
    searcher = ApproximateSearcher(rows, **options)
    assert searcher.measured_recall == 1
    exact = Searcher(rows, searcher.metric)
    assert_same(searcher.nearest(rows[:50], K), exact.nearest(rows[:50], K))


def test_builds_and_answers_repeat_on_any_number_of_threads(searcher):
    again = ApproximateSearcher(ROWS, n_jobs=3)
    assert_array_equal(again.state()["codes"], searcher.state()["codes"])
    assert_same(again.nearest(QUERIES, K, 3), searcher.nearest(QUERIES, K, 1))


def test_added_rows_are_found():
    searcher = ApproximateSearcher(ROWS[:5_000])
    for start, stop in (5_000, 26_000), (26_000, N_ROWS):
        searcher = searcher.extended(ROWS[start:stop])
    assert_calibrated(searcher, QUERIES)
    assert_array_equal(searcher.nearest(ROWS[-50:], K).rows[:, 0], np.arange(N_ROWS)[-50:])


def test_a_saved_or_pickled_model_is_not_trained_again(tmp_path, monkeypatch):
    model = nearkin.KNeighborsClassifier(algorithm="approximate").fit(ROWS, ROWS[:, 0] > 0)
    nearkin.save(model, tmp_path / "model.nearkin")
    for name in "fit_centroids", "least_effort":
        monkeypatch.delattr(f"nearkin._search.approximate.segment.{name}")
    for copy in nearkin.load(tmp_path / "model.nearkin"), pickle.loads(pickle.dumps(model)):
        assert copy.recall_ == model.recall_ < 1
        assert_array_equal(copy.kneighbors(QUERIES), model.kneighbors(QUERIES))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("homes", lambda homes: homes + 1),
        ("codes", lambda codes: codes[:, 1:]),
        ("held_out", lambda rows: -rows),
        ("plans", lambda plans: plans * 1e6),
        ("steps", lambda steps: steps * np.nan),
        ("centroids", lambda centroids: centroids.astype(np.float64)),
    ],
)
def test_damaged_state_is_refused(searcher, name, damage):
    state = searcher.state()
    with pytest.raises(ValueError, match=f"damaged.*{name}"):
        ApproximateSearcher(ROWS, state=state | {name: damage(state[name])})


def test_without_faiss_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(ImportError, match=r"ann extra: pip install"):
        nearkin.NearestNeighbors(algorithm="approximate").fit(ROWS)


def test_importing_the_searcher_does_not_import_faiss():
    script = "import sys, nearkin._search.approximate; sys.exit('faiss' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("kind", ["random mask", "half space", "few rows", "other groups"])
def test_recall_holds_under_a_filter(searcher, kind):
    random = np.random.default_rng(2)
    groups = {"groups": (ROWS[:, 0] > 0) + 0, "query_groups": random.integers(2, size=N_QUERIES)}
    where = {
        "random mask": Filter(allowed=random.random(N_ROWS) < 0.7),
        "half space": Filter(allowed=ROWS[:, 0] > -1),
        "few rows": Filter(allowed=random.random(N_ROWS) < 0.01),
        "other groups": Filter(**groups),
    }[kind]
    found = searcher.nearest(QUERIES, K, where=where)
    assert recall_of(found, Searcher(ROWS).nearest(QUERIES, K, where=where)) >= 0.95
    assert where.allowed is None or where.allowed[found.rows].all()


def test_changed_rows_answer_the_same_once_saved(searcher):
    changed = searcher.without(np.arange(0, N_ROWS, 9)).extended(QUERIES[:500] + 50)
    assert changed._head is searcher._head
    found = changed.nearest(QUERIES, K)
    assert changed.nearest(QUERIES[:1] + 50, 1).rows.item() == len(changed) - 500
    restored = pickle.loads(pickle.dumps(changed))
    assert len(restored.state()["codes"]) == len(changed) - 500
    assert recall_of(restored.nearest(QUERIES, K), found) > 0.999
    assert_calibrated(restored, QUERIES)
