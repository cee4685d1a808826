import numpy as np
import pytest

from nearkin._model import WEIGHTS, Classes, Numbers
from nearkin._search import Searcher
from nearkin._tuning.selection.votes import FoldVoters, Votes


@pytest.mark.parametrize("weights", [*WEIGHTS, lambda distances: 1 / (1 + distances)])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_k_equals_its_own_vote_on_a_lattice(weights, weighted):
    random = np.random.default_rng(0)
    rows, queries = random.integers(0, 4, (2, 60, 3))
    labels, values = random.integers(0, 4, 60), random.normal(size=(60, 2))
    row_weights = random.uniform(0.1, 3, 60) if weighted else None
    searcher, votes = Searcher(rows), Votes((1, 2, 5, 12, 13), weights)
    found = searcher.nearest(queries, 13)
    classes, numbers = Classes(labels[:, None], [np.arange(4)]), Numbers.of(values)

    shares = votes.means(found, queries, FoldVoters(searcher, classes, row_weights))
    means = votes.means(found, queries, FoldVoters(searcher, numbers, row_weights))

    for at, vote in enumerate(votes.each()):
        ballots = vote.ballots(found, row_weights)
        np.testing.assert_allclose(shares[:, at].T, classes.shares(ballots)[0], atol=1e-12)
        np.testing.assert_allclose(means[:, at].T, numbers.predict(ballots), atol=1e-12)
