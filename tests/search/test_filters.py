"""Searches that leave rows out, against the oracle's matrix with those rows struck out."""

import pickle
import tracemalloc

import numpy as np
import oracle
import pytest
import scipy.sparse as sp
from plans import index_of, steps_of

from nearkin._search import Filter, Searcher
from nearkin._search.plan import cache, subsets
from nearkin._search.store import store


def as_form(rows, form):
    return sp.csr_array(rows) if form == "sparse" else rows


def random_filter(rng, n_queries, n_rows, conditions):
    """Return a filter and the queries x rows matrix of what it admits."""
    fields, admitted = {}, np.ones((n_queries, n_rows), bool)
    if "allowed" in conditions:
        fields["allowed"] = rng.random(n_rows) < rng.choice([0.002, 0.05, 0.5, 0.98])
        admitted &= fields["allowed"]
    if "exclude" in conditions:
        barred = rng.random(admitted.shape) < rng.choice([0.001, 0.3])
        fields["exclude"] = sp.csr_array(barred)
        admitted &= ~barred
    if "same" in conditions or "other" in conditions:
        n_groups = rng.choice([2, 9, n_rows // 3 + 1])
        groups, asking = (
            rng.integers(n_groups, size=n_rows),
            rng.integers(n_groups + 1, size=n_queries),
        )
        fields |= {"groups": groups, "query_groups": asking, "same_group": "same" in conditions}
        admitted &= (asking[:, None] == groups) == fields["same_group"]
    return Filter(**fields), admitted


def assert_filtered(searcher, queries, matrix, where, admitted, k):
    matrix = np.where(admitted, matrix, np.inf)
    distances, rows = oracle.nearest(matrix, k)
    expected = distances, np.where(distances < np.inf, rows, -1)
    oracle.assert_same(searcher.nearest(queries, k, where=where), expected)
    oracle.assert_same(searcher.within(queries, 2.0, where=where), oracle.within(matrix, 2.0))


@pytest.mark.parametrize("form", ["brute", "kd_tree", "sparse", "precomputed"])
@pytest.mark.parametrize(
    "conditions", ["allowed", "exclude", "same", "other", "allowed exclude same", "exclude other"]
)
def test_filters_against_oracle(form, conditions):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 4, (600, 4)).astype(float)
    matrix, data = oracle.distances(rows, rows), sp.csr_array(rows) if form == "sparse" else rows
    if form == "precomputed":
        searcher = Searcher(data := matrix, "precomputed")
    else:
        searcher = Searcher(data, algorithm=form.replace("sparse", "auto"))
    for k in (1, 7, 50):
        where, admitted = random_filter(rng, 600, 600, conditions)
        assert_filtered(searcher, None, matrix, where, admitted & ~np.eye(600, dtype=bool), k)
        some = rng.permutation(600)[:70]
        assert_filtered(searcher, data[some], matrix[some], where.take(some), admitted[some], k)


@pytest.mark.parametrize("route", range(3), ids=["in place", "gathered", "refined"])
@pytest.mark.parametrize("form", ["brute", "kd_tree", "sparse"])
def test_every_route_gives_the_same_answer_among_many_duplicates(form, route, monkeypatch):
    def ways(part, job, kept, sizes, n_asking):
        mixed = np.where(np.arange(len(sizes)) % 3, route, np.arange(len(sizes)) // 3 % 3)
        return mixed if job.where.same_group else mixed % 2

    monkeypatch.setattr(subsets, "_ways", ways)
    monkeypatch.setattr(subsets, "_MOST_GATHERED", 1.0 if route else 0.0)
    rng = np.random.default_rng(route)
    rows = rng.integers(0, 4, (3300, 4)).astype(float)
    searcher = Searcher(as_form(rows, form), algorithm=form.replace("sparse", "auto"))
    searcher, rows = searcher.without(np.arange(0, 3300, 11)), np.delete(rows, np.s_[::11], 0)
    matrix = oracle.distances(rows, rows[:150])
    for conditions in ("allowed", "same", "other", "allowed exclude same", "allowed exclude other"):
        for k in (2, 40):
            where, admitted = random_filter(rng, 150, len(rows), conditions)
            assert_filtered(searcher, rows[:150], matrix, where, admitted, k)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("form", ["auto", "kd_tree", "sparse", "streamed"])
def test_any_sequence_of_changes_equals_a_fresh_searcher(form, seed, monkeypatch):
    """Every version made so far is kept, and the next change starts from any recent one."""
    monkeypatch.setattr(store, "_SMALL_VALUES", 0)
    if form == "streamed":
        monkeypatch.setattr(cache, "_is_too_large_to_index", lambda *_: True)
        monkeypatch.setattr(cache, "_STREAMED_VALUES", 4000)
    rng = np.random.default_rng(seed)
    metric = "inner_product" if seed % 3 == 2 else "euclidean"

    def draw(count):
        return rng.integers(-2, 3, (count, 5)) * (rng.random((count, 5)) < 0.6) + 0.0

    rows = draw(int(rng.choice([5, 2500])))
    algorithm = "kd_tree" if form == "kd_tree" else "auto"
    versions = [(Searcher(as_form(rows, form), metric, algorithm=algorithm), rows)]
    for _ in range(30):
        searcher, rows = versions[-min(len(versions), rng.geometric(0.7))]
        count, action = int(rng.choice([1, 3, 70, 700])), rng.random()
        if action < 0.45:
            more = draw(count)
            searcher, rows = searcher.extended(as_form(more, form)), np.vstack([rows, more])
        elif action < 0.9 and count < len(rows) - 1:
            start = rng.integers(len(rows) - count + 1)
            scattered = np.sort(rng.choice(len(rows), count, replace=False))
            gone = scattered if rng.random() < 0.6 else np.arange(start, start + count)
            searcher, rows = searcher.without(gone), np.delete(rows, gone, 0)
        else:
            searcher = pickle.loads(pickle.dumps(searcher))
        versions.append((searcher, rows))
        some, queries = rng.integers(len(rows), size=9), draw(int(rng.choice([1, 60])))
        taken = searcher.take(some)
        np.testing.assert_array_equal(taken.toarray() if form == "sparse" else taken, rows[some])
        conditions = rng.choice(["", "", "allowed", "exclude", "same", "allowed exclude other"])
        where, admitted = random_filter(rng, len(queries), len(rows), conditions)
        matrix, k = oracle.distances(rows, queries, metric), min(int(rng.choice([1, 9])), len(rows))
        assert_filtered(searcher, queries, matrix, where, admitted, k)


@pytest.mark.parametrize("form", ["auto", "sparse"])
def test_a_small_change_copies_no_rows_and_keeps_the_index(form):
    rows = np.random.default_rng(0).normal(size=(20_000, 20))
    searcher = Searcher(as_form(rows, form))
    for _ in range(2):  # by the second search, the index is the one for a model that serves
        index = index_of(searcher.nearest, rows[:500], 3)
    batch = as_form(rows[:5], form)
    tracemalloc.start()
    for step in range(20):
        searcher = searcher.extended(batch).without([step, 9000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 20
    assert index_of(searcher.nearest, rows[:1], 3) is index


def test_a_pickle_holds_no_removed_row():
    rows = np.random.default_rng(0).normal(size=(100, 4))
    pickled = pickle.dumps(Searcher(rows).without([7]))
    assert rows[8].tobytes() in pickled
    assert rows[7].tobytes() not in pickled


def test_a_mask_is_gathered_once_and_again_when_edited():
    rng = np.random.default_rng(0)
    rows, mask = rng.normal(size=(20_000, 20)), rng.random(20_000) < 0.02
    searcher, gathered = Searcher(rows), []
    for turn in range(4):
        mask[:100] = turn > 1
        matrix = oracle.distances(rows, rows[:40])
        assert_filtered(searcher, rows[:40], matrix, Filter(allowed=mask), mask, 5)
        gathered.append(steps_of(searcher.nearest, rows[:40], 5, where=Filter(mask))[0].part)
    assert gathered[0] is gathered[1] is not gathered[2] is gathered[3]
    assert len(gathered[3]) == mask.sum()


@pytest.mark.parametrize(
    "fields",
    [
        {"allowed": np.ones(8, bool)},
        {"groups": np.zeros(9, int)},
        {"groups": np.zeros(9, int), "query_groups": np.zeros(3, int)},
        {"exclude": sp.csr_array((2, 8))},
    ],
)
def test_a_filter_of_the_wrong_shape_is_refused(fields):
    with pytest.raises(ValueError, match=r"shape|groups of both"):
        Searcher(np.eye(9)).nearest(np.eye(9)[:2], 1, where=Filter(**fields))


def test_a_searcher_is_unchanged_by_those_made_from_it():
    rows = np.random.default_rng(0).integers(0, 9, (60, 2)).astype(float)
    base = Searcher(rows[:30]).extended(rows[30:40])
    versions = [base, base.extended(rows[40:43]), base.extended(rows[50:]), base.without([0, 7])]
    kept = [np.r_[:40], np.r_[:43], np.r_[:40, 50:60], np.r_[1:7, 8:40]]
    for searcher, which in zip(versions, kept, strict=True):
        np.testing.assert_array_equal(searcher.rows, rows[which])
        expected = oracle.nearest(oracle.distances(rows[which], rows), 5)
        oracle.assert_same(searcher.nearest(rows, 5), expected)
