"""The GPU gives the CPU's bits, on awkward rows, under filters, after changes and in blocks."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from awkward import KINDS, awkward
from gpu import IS_INTERPRETED, assert_same_bits, only_on_a_real_gpu
from plans import steps_of
from scipy.special import softmax

from nearkin._search import Filter, Searcher
from nearkin._search.plan import cache

METRICS = ("euclidean", "sqeuclidean", "cosine", "inner_product")
CASES = [
    *((metric, dtype) for metric in METRICS for dtype in ("f8", "f4")),
    *(("euclidean", dtype) for dtype in ("f2", "u1", "i1", "i2", "i4", "u4")),
    ("cosine", "u1"),
]


def both(rows, metric="euclidean"):
    return Searcher(rows, metric, device="cuda"), Searcher(rows, metric)


def assert_agree(searchers, *given, **options):
    assert_same_bits(*(searcher.nearest(*given, **options) for searcher in searchers))


@pytest.mark.parametrize(("metric", "dtype"), CASES)
def test_awkward_rows(metric, dtype, queries_on_gpu):
    rng = np.random.default_rng(zlib.crc32(repr((metric, dtype)).encode()))
    for kind in KINDS:
        columns = int(rng.choice([1, 2, 3, 8, 13, 64, 70, 131]))
        n_rows = int(rng.choice([45, 300, 1500]))
        rows, queries = awkward(kind, rng, n_rows, 20, columns, dtype)
        k = int(rng.choice([1, 5, 40]))
        searchers = both(rows, metric)
        assert_agree(searchers, queries, k)
        if metric != "cosine":
            expected = oracle.nearest(oracle.distances(rows, queries, metric), k)
            assert_same_bits(searchers[0].nearest(queries, k), expected)
    assert queries_on_gpu["answered"] >= 20 * len(KINDS)


@only_on_a_real_gpu
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", KINDS)
def test_many_awkward_rows(metric, kind, queries_on_gpu):
    rng = np.random.default_rng(zlib.crc32(repr((metric, kind)).encode()))
    rows, queries = awkward(kind, rng, 50_000, 300, int(rng.choice([5, 33, 100])))
    searchers = both(rows, metric)
    for k in (1, 100, 1000):
        assert_agree(searchers, queries, k)
    if kind in ("gaussian", "outliers", "mixed scales") and metric == "euclidean":
        assert queries_on_gpu["answered"] > 0.9 * queries_on_gpu.total()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e-140, 1e-30, 1e30, 1e140])
def test_extreme_sizes(metric, size, queries_on_gpu):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 11)) * size
    rows[::50] = rng.normal(size=(12, 11))
    rows[7] = 0
    queries = np.vstack([rows[:10], rows[10:20] * 1.001])
    if metric in ("cosine", "inner_product") and size < 1e-150:
        with pytest.raises(ValueError, match="row shorter than"):
            Searcher(rows, metric, device="cuda").nearest(queries, 5)
    else:
        assert_agree(both(rows, metric), queries, 5)
        assert queries_on_gpu == {"answered": 20, "left": 0}


def test_booleans_and_every_row(queries_on_gpu):
    rows = np.random.default_rng(0).random((200, 30)) < 0.5
    assert_agree(both(rows), rows[:9], len(rows))
    assert_agree(both(rows), None, len(rows) - 1)
    assert_agree(both(rows[:1]), rows, 1)
    assert queries_on_gpu == {"answered": 409, "left": 0}


def test_a_row_of_zeros_does_not_send_cosine_queries_to_the_cpu(queries_on_gpu):
    rows = np.random.default_rng(0).normal(size=(6000, 64))
    rows[:30] = 0
    assert_agree(both(rows[:-10], "cosine"), rows[-10:], 5)
    assert queries_on_gpu == {"answered": 10, "left": 0}


def test_cosine_on_rows_that_nearly_all_point_one_way(device):
    logits = np.random.default_rng(0).normal(size=(500, 5)) * 2
    logits[:, 0] += 60
    logits[::10, 1] += 120
    rows = softmax(logits, axis=1)
    assert_agree(both(rows, "cosine"), rows[:20], 3)


def test_queries_that_tie_with_most_rows_are_left_to_the_cpu(queries_on_gpu):
    rows = np.random.default_rng(0).normal(size=(6000, 8))
    rows[::2] = 9
    assert_agree(both(rows), rows[:10], 3, where=Filter(allowed=np.arange(6000) > 4))
    assert queries_on_gpu == {"answered": 5, "left": 5}


def any_filter(rng, n_queries, n_rows):
    conditions = {}
    if rng.random() < 0.5:
        conditions["allowed"] = rng.random(n_rows) < rng.choice([0, 0.01, 0.5])
    if rng.random() < 0.5:
        barred = rng.random((n_queries, n_rows)) < rng.choice([0.002, 0.5])
        conditions["exclude"] = sp.csr_array(barred)
    if rng.random() < 0.5:
        n_groups = rng.choice([2, 100])
        conditions["groups"] = rng.integers(0, n_groups, n_rows)
        conditions["query_groups"] = rng.integers(0, n_groups + 1, n_queries)
        conditions["same_group"] = rng.random() < 0.5
    return Filter(**conditions)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_filters_and_changes(seed, is_streamed, queries_on_gpu, monkeypatch):
    from nearkin._search.indexes.cuda import memory

    if is_streamed:
        monkeypatch.setattr(memory, "free_bytes", lambda: 450_000)
        monkeypatch.setattr(cache, "_CALL_COST", 0)
    rng = np.random.default_rng(seed)

    def draw(count):
        return rng.integers(-3, 4, (count, 9)).astype(np.float32)

    searchers = both(draw(1500), ("euclidean", "cosine", "inner_product")[seed])
    for _ in range(8):
        queries = draw(3 if is_streamed else 25)
        where = any_filter(rng, len(queries), len(searchers[0]))
        assert_agree(searchers, queries, int(rng.choice([1, 7, 30])), where=where)
        if rng.random() < 0.5:
            more = draw(rng.choice([3, 400]))
            searchers = [searcher.extended(more) for searcher in searchers]
        else:
            gone = np.unique(rng.integers(0, len(searchers[0]), 60))
            searchers = [searcher.without(gone) for searcher in searchers]
    assert queries_on_gpu["answered"] and not queries_on_gpu["left"]
    assert ("one block" in str(steps_of(searchers[0].nearest, queries, 1)[0])) == is_streamed
    np.testing.assert_array_equal(*(searcher.rows for searcher in searchers))


def test_batches_and_threads_do_not_change_an_answer(queries_on_gpu, monkeypatch):
    from nearkin._search.indexes.cuda import memory, scan

    monkeypatch.setattr(scan, "_WORKING_BYTES", 2**21)
    monkeypatch.setattr(memory, "_PIECE_BYTES", 500)
    monkeypatch.setattr(memory, "_COPY_COST", 1e3)
    rows, queries = awkward("lattice", np.random.default_rng(0), 700, 100, 12)
    on_gpu, on_cpu = both(np.asfortranarray(rows))
    with ThreadPoolExecutor(1 if IS_INTERPRETED else 4) as threads:
        for found in threads.map(lambda _: on_gpu.nearest(queries, 6), range(4)):
            assert_same_bits(found, on_cpu.nearest(queries, 6))
    assert queries_on_gpu == {"answered": 400, "left": 0}
