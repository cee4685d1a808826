"""Searches that leave rows out, against the oracle's matrix with those rows struck out."""

import numpy as np
import oracle
import pytest
import scipy.sparse as sp

from nearkin._search import Filter, make_searcher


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
        searcher = make_searcher(data := matrix, "precomputed")
    else:
        searcher = make_searcher(data, algorithm=form.replace("sparse", "auto"))
    for k in (1, 7, 50):
        where, admitted = random_filter(rng, 600, 600, conditions)
        assert_filtered(searcher, None, matrix, where, admitted & ~np.eye(600, dtype=bool), k)
        some = rng.permutation(600)[:70]
        assert_filtered(searcher, data[some], matrix[some], where.take(some), admitted[some], k)


def test_a_searcher_is_unchanged_by_those_made_from_it():
    rows = np.random.default_rng(0).integers(0, 9, (60, 2)).astype(float)
    base = make_searcher(rows[:30]).extended(rows[30:40])
    versions = [base, base.extended(rows[40:43]), base.extended(rows[50:]), base.without([0, 7])]
    kept = [np.r_[:40], np.r_[:43], np.r_[:40, 50:60], np.r_[1:7, 8:40]]
    for searcher, which in zip(versions, kept, strict=True):
        np.testing.assert_array_equal(searcher.rows, rows[which])
        expected = oracle.nearest(oracle.distances(rows[which], rows), 5)
        oracle.assert_same(searcher.nearest(rows, 5), expected)
