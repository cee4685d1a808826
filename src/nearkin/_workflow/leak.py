"""Measure how far repeated rows would flatter a plain random split."""

from typing import Any

import numpy as np

from nearkin._search import Searcher
from nearkin._tables import duplicate_groups
from nearkin._types import IntArray
from nearkin._workflow.inputs import sample, take
from nearkin._workflow.records import Examples, Leak, Task
from nearkin._workflow.scores import headline_score

#: Below this share of repeated rows the leak is smaller than the noise in measuring it.
LEAKY_SHARE = 0.02
#: Test rows scored on each side. More would sharpen the two scores and cost more searching.
LEAK_QUERIES = 2_000


def measure_leak(
    model: Any, task: Task, examples: Examples, split: tuple[IntArray, IntArray], seed: int
) -> Leak | None:
    """Score one nearest neighbour on a random split, and on a leak-free one of the same size."""
    twins = duplicate_groups(examples.X)
    if twins.max() + 1 > (1 - LEAKY_SHARE) * len(twins):
        return None

    def one_neighbour(train: IntArray, test: IntArray) -> float:
        # Among twins the first is nearest, so the others need not be searched.
        train = train[np.sort(np.unique(twins[train], return_index=True)[1])]
        test = test[sample(len(test), LEAK_QUERIES, seed)]
        rows, queries = (model.embed(take(examples.X, part)) for part in (train, test))
        nearest = Searcher(rows, copy=False).nearest(queries, 1).rows[:, 0]
        return headline_score(task, examples.y[test], examples.y[train[nearest]])

    shuffled = np.random.default_rng(seed).permutation(len(twins))
    test, train = np.split(shuffled, [len(split[1])])
    twin_share = float(np.isin(twins[test], twins[train]).mean())
    return Leak(twin_share, one_neighbour(train, test), one_neighbour(*split))
