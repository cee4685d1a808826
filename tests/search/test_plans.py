"""What a plan says, how deep a query goes, and what the cache lets go of."""

import gc
import logging
import traceback
import weakref
from pathlib import Path

import numpy as np
import oracle
import pytest
from plans import index_of, names, recorded, steps_of
from sklearn.neighbors import VALID_METRICS

import nearkin
from nearkin._search import METRICS, Filter, Searcher, threads
from nearkin._search.indexes import scan
from nearkin._search.store.tombstones import NO_TOMBSTONES

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(20_000, 20)).astype(np.float32)
LABELS = rng.integers(3, size=len(ROWS))


def test_the_logger_tells_of_a_filtered_query_on_a_changed_model(caplog):
    model = nearkin.KNeighborsClassifier(algorithm="kd_tree").fit(ROWS, LABELS)
    model.predict(ROWS[:50])
    model.set_params(n_neighbors=3).partial_fit(ROWS[:7], LABELS[:7]).remove([4, 8])
    with caplog.at_level(logging.DEBUG, "nearkin"):
        model.predict(ROWS[:50], allowed=np.arange(20_005) > 9)
    said = [record.getMessage() for record in caplog.records if record.levelno == logging.DEBUG]
    assert said[::2] == [
        "50 queries, 3 nearest of 19,998 rows: kd-tree; passing over 2 removed rows; "
        "testing candidates against the filter",
        "50 queries, 3 nearest of 7 rows: kd-tree; from row 19,998 on; "
        "testing candidates against the filter",
    ]
    assert all(line.endswith("ms to search") for line in said[1::2])


def test_each_time_follows_its_own_step(caplog):
    searcher = Searcher(ROWS, algorithm="brute")
    with caplog.at_level(logging.DEBUG, "nearkin"):
        searcher.nearest(np.vstack([ROWS[:300], 1e4 * ROWS[:3]]), 5)
    said = [record.getMessage() for record in caplog.records if record.levelno == logging.DEBUG]
    assert [line.endswith("ms to search") for line in said] == [False, True, False, True]
    assert said[2].startswith("3 queries")


def test_each_way_of_searching_has_a_name():
    flat = ROWS[:, :4] @ ROWS[:4]
    lists = Searcher(flat, algorithm="approximate")
    assert index_of(lists.nearest, flat[:9], 10).name.startswith("approximate lists")
    assert "lists" not in index_of(lists.within, flat[:9], 1.0).name
    by_hand = Searcher(ROWS[:9], lambda a, b: abs(a - b).sum())
    assert names(steps_of(by_hand.nearest, ROWS[:2], 1)) == ["every pair measured"]
    groups = np.arange(len(ROWS)) % 2_000
    where = Filter(groups=groups, query_groups=groups[:9], same_group=True)
    (step,) = steps_of(Searcher(ROWS).nearest, ROWS[:9], 2, where=where)
    assert "no index, only the rows of its group" in str(step)


@pytest.mark.parametrize(("n_queries", "n_jobs"), [(500, 1), (500, 3), (2, 3)])
def test_predict_reaches_the_scan_within_fourteen_frames(n_queries, n_jobs, monkeypatch):
    monkeypatch.setattr(threads, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(threads, "_CALL_IN_PYTHON", 1)
    model = nearkin.KNeighborsClassifier(algorithm="brute", n_jobs=n_jobs).fit(ROWS, LABELS)
    for _ in range(2):
        model.predict(ROWS[:n_queries])
    kernel, depths = scan.scan, []

    def counted(*given):
        files = (Path(frame.filename) for frame in traceback.extract_stack())
        depths.append(sum(file.is_relative_to(Path(nearkin.__file__).parent) for file in files))
        kernel(*given)

    monkeypatch.setattr(scan, "scan", counted)
    model.predict(ROWS[:n_queries])
    assert max(depths) <= 14


def test_an_index_lasts_as_long_as_some_searcher_has_its_rows():
    searcher = Searcher(ROWS)
    allowed = Filter(allowed=np.arange(len(ROWS)) < 2_000)
    with recorded() as steps:
        searcher.nearest(ROWS[:500], 3)
        searcher.nearest(ROWS[:500], 3, where=allowed)
    whole, subset = (weakref.ref(step.index) for step in steps)
    steps.clear()
    searcher = searcher.without([0])
    gc.collect()
    assert (whole() is None, subset() is None) == (False, True)
    searcher = searcher.without(np.arange(10_000))
    gc.collect()
    assert whole() is None


def test_queries_left_to_a_later_step_keep_their_places():
    """Copies, strays and queries of zeros each take their own way through several parts."""
    rows = np.repeat(ROWS[:3_000], 2, axis=0)
    searcher = Searcher(rows, algorithm="brute")
    searcher.nearest(rows, 4)
    searcher = searcher.extended(ROWS[3_000:3_600]).without(np.arange(0, 6_600, 50))
    kinds = np.vstack([ROWS[:5], 1e3 * ROWS[5:10], 1e8 * ROWS[10:12], 0 * ROWS[:1]])
    picked = rng.integers(len(kinds), size=3_000)
    with recorded() as steps:
        found = searcher.nearest(kinds[picked], 4)
    assert any(step.copies and "far outside" not in str(step) for step in steps)
    assert any("far outside" in str(step) for step in steps)
    expected = oracle.nearest(oracle.distances(searcher.rows, kinds), 4)
    oracle.assert_same(found, [part[picked] for part in expected])


def test_the_table_has_every_metric_of_scikit_learn():
    assert {name for each in VALID_METRICS.values() for name in each} <= METRICS.keys()


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_ranks_and_rows_are_each_others_inverse(share):
    is_removed = rng.random(1_000) < share
    is_removed[128:320] = True
    marks = NO_TOMBSTONES.adding(np.flatnonzero(is_removed), len(is_removed))
    live = np.append(np.flatnonzero(~is_removed), -1)
    ranks = np.append(np.arange(len(live) - 1), -1)
    np.testing.assert_array_equal(marks.rows_at(ranks[::-1]), live[::-1])
    np.testing.assert_array_equal(marks.ranks_of(live[:, None]), ranks[:, None])
