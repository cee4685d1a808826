"""The vectorised counts against one query at a time."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from nearkin._model import Ballots, Classes, Numbers

N_ROWS = 40


def classes(labels, n_classes):
    return Classes(labels[:, None], [np.arange(n_classes)])


def ragged_ballots(weighted, n_queries=80):
    """Small whole weights and empty queries, so that ties and gaps are common."""
    rng = np.random.default_rng(0)
    counts = rng.integers(0, 7, n_queries)
    counts[[0, -1]] = 0
    starts, size = np.append(0, counts.cumsum()), counts.sum()
    weights = rng.integers(1, 3, size).astype(float) if weighted else None
    owners = np.arange(n_queries).repeat(counts)
    return Ballots(np.zeros(size), rng.integers(0, N_ROWS, size), weights, starts, owners)


def each_query(ballots):
    weights = np.ones(len(ballots.rows)) if ballots.weights is None else ballots.weights
    cuts = ballots.starts[1:-1]
    return zip(np.split(ballots.rows, cuts), np.split(weights, cuts), strict=True)


def tallies(ballots, labels):
    for rows, weights in each_query(ballots):
        tally = Counter()
        for label, weight in zip(labels[rows], weights, strict=True):
            tally[label] += weight
        yield tally


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_classes", [4, 10**6])
@pytest.mark.parametrize("tie_break", ["smallest", "nearest"])
def test_winners_against_a_counter(weighted, n_classes, tie_break):
    ballots = ragged_ballots(weighted)
    labels = np.arange(N_ROWS) % 4 * (n_classes // 4)
    order = sorted if tie_break == "smallest" else list
    want = [max(order(tally), key=tally.get, default=0) for tally in tallies(ballots, labels)]
    assert_array_equal(classes(labels, n_classes).predict(ballots, tie_break), want)


@pytest.mark.parametrize("weighted", [False, True])
def test_class_shares_against_a_counter(weighted):
    ballots, labels = ragged_ballots(weighted), np.arange(N_ROWS) % 3
    want = [[t[label] / (t.total() or 1) for label in range(3)] for t in tallies(ballots, labels)]
    assert_allclose(classes(labels, 3).shares(ballots)[0], want)
    assert_allclose(np.bincount(ballots.owners, ballots.shares(), 80), ballots.counts > 0)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("scale", [1.0, 1.7e308])
def test_means_against_numpy_even_where_sums_overflow(weighted, shape, scale):
    ballots = ragged_ballots(weighted)
    targets = np.random.default_rng(1).random((N_ROWS, *shape))
    want = [
        np.average(targets[rows], 0, weights) if len(rows) else np.full(shape, np.nan)
        for rows, weights in each_query(ballots)
    ]
    assert_allclose(Numbers.of(targets * scale).predict(ballots), np.array(want) * scale)


def test_nobody_votes_at_all():
    nothing = np.empty(0, np.intp)
    ballots = Ballots(np.empty(0), nothing, None, np.zeros(3, np.intp), nothing)
    for tie_break in ("smallest", "nearest"):
        assert classes(np.arange(2), 2).predict(ballots, tie_break).tolist() == [0, 0]
    assert np.isnan(Numbers.of(np.ones(2)).predict(ballots)).all()


def test_many_classes_need_no_table():
    ballots = ragged_ballots(True, n_queries=2000)
    tracemalloc.start()
    classes(np.arange(N_ROWS) * 1000, 50_000).predict(ballots)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e6
