import numpy as np
import pytest

from nearkin._search import Searcher
from nearkin._tuning.targets import Classes, Numbers
from nearkin._voting import WEIGHTS, class_shares, mean_targets, nearest_ballots
from nearkin._voting.all_k import means_for_each_k


@pytest.mark.parametrize("weights", [*WEIGHTS, lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_k_equals_its_own_vote_on_a_lattice(weights, weighted):
    random = np.random.default_rng(0)
    rows, queries = random.integers(0, 4, (2, 60, 3))
    labels, values = random.integers(0, 4, 60), random.normal(size=(60, 2))
    row_weights = random.uniform(0.1, 3, 60) if weighted else None
    found, ks = Searcher(rows).nearest(queries, 13), np.array([1, 2, 5, 12, 13])

    shares = means_for_each_k(found, ks, weights, Classes(labels[:, None], [4]).add, row_weights)
    means = means_for_each_k(found, ks, weights, Numbers.of(values).add, row_weights)

    for at, k in enumerate(ks):
        ballots = nearest_ballots(found, k, weights, row_weights=row_weights)
        np.testing.assert_allclose(shares[:, at].T, class_shares(ballots, labels, 4), atol=1e-12)
        np.testing.assert_allclose(means[:, at].T, mean_targets(ballots, values), atol=1e-12)
