"""Measure how far repeated rows would flatter a plain random split."""

import numpy as np

from nearkin._model import Model
from nearkin._model.trust.leaks import Leak
from nearkin._sampling import random_rows
from nearkin._search import Searcher
from nearkin._types import IntArray
from nearkin._workflow.loading.inputs import take
from nearkin._workflow.loading.models import task_of
from nearkin._workflow.output.records import Examples
from nearkin._workflow.scoring.confidence import Clusters
from nearkin._workflow.scoring.score_records import Scores
from nearkin._workflow.scoring.scores import Scoring

#: Below this share of repeated rows the leak is smaller than the noise in measuring it.
LEAKY_SHARE = 0.02
#: Test rows scored on each side. More would sharpen the two scores and cost more searching.
LEAK_QUERIES = 2_000


def measure_leak(
    model: Model, examples: Examples, copies: IntArray, split: tuple[IntArray, IntArray], seed: int
) -> list[Leak]:
    """Return the leak, if one nearest neighbour does clearly better on a random split."""
    if copies.max() + 1 > (1 - LEAKY_SHARE) * len(copies):
        return []

    def one_neighbour(train: IntArray, test: IntArray) -> Scores:
        # Among copies the first is nearest, so the others need not be searched.
        train = train[np.sort(np.unique(copies[train], return_index=True)[1])]
        test = test[random_rows(len(test), LEAK_QUERIES, seed)]
        rows, queries = (model.embed(take(examples.X, part)) for part in (train, test))
        nearest = Searcher(rows, copy=False).nearest(queries, 1).rows[:, 0]
        scoring = Scoring(
            task_of(model), model.target_names, examples.y[test], Clusters(copies[test])
        )
        return scoring.score(examples.y[train[nearest]])

    shuffled = np.random.default_rng(seed).permutation(len(copies))
    test, train = np.split(shuffled, [len(split[1])])
    naive = one_neighbour(train, test)
    honest = one_neighbour(*split)
    name = honest.headline
    (low, high) = honest.interval
    claimed = naive.values[name]
    earned = honest.values[name]
    # Both scores are noisy, which makes the noise in their difference larger by the root of 2.
    margin = earned - low if name == "rmse" else high - earned
    if (earned - claimed if name == "rmse" else claimed - earned) <= 2**0.5 * margin:
        return []
    copied_share = float(np.isin(copies[test], copies[train]).mean())
    return [Leak("duplicates", [], name, claimed, earned, copied_share)]
