"""Measure how far repeated rows would flatter a plain random split."""

import numpy as np

from nearkin._model.leaks import Leak
from nearkin._sampling import random_rows
from nearkin._search import Searcher
from nearkin._types import IntArray
from nearkin._workflow.inputs import take
from nearkin._workflow.records import Examples
from nearkin._workflow.saved import Saved
from nearkin._workflow.scores import headline_score

#: Below this share of repeated rows the leak is smaller than the noise in measuring it.
LEAKY_SHARE = 0.02
#: Test rows scored on each side. More would sharpen the two scores and cost more searching.
LEAK_QUERIES = 2_000


def measure_leak(
    saved: Saved, examples: Examples, copies: IntArray, split: tuple[IntArray, IntArray], seed: int
) -> list[Leak]:
    """Return the leak, if one nearest neighbour scores better on a random split than on ours."""
    if copies.max() + 1 > (1 - LEAKY_SHARE) * len(copies):
        return []

    def one_neighbour(train: IntArray, test: IntArray) -> float:
        # Among copies the first is nearest, so the others need not be searched.
        train = train[np.sort(np.unique(copies[train], return_index=True)[1])]
        test = test[random_rows(len(test), LEAK_QUERIES, seed)]
        rows, queries = (saved.model.embed(take(examples.X, part)) for part in (train, test))
        nearest = Searcher(rows, copy=False).nearest(queries, 1).rows[:, 0]
        return headline_score(saved.task, examples.y[test], examples.y[train[nearest]])

    shuffled = np.random.default_rng(seed).permutation(len(copies))
    test, train = np.split(shuffled, [len(split[1])])
    naive, honest = one_neighbour(train, test), one_neighbour(*split)
    flatters = naive < honest if saved.task == "regression" else naive > honest
    twin_share = float(np.isin(copies[test], copies[train]).mean())
    name = "rmse" if saved.task == "regression" else "accuracy"
    return [Leak("duplicates", [], name, naive, honest, twin_share)] if flatters else []
