"""Get the training rows ready: which of them vote, and how they are split."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneOut

from nearkin._model import Targets
from nearkin._model.voters import choose_voters
from nearkin._tables import Column, twin_groups
from nearkin._tuning.repeats import joined_groups, look_natural
from nearkin._tuning.samples import Sample, pick
from nearkin._tuning.splits import Fold, given_folds, own_folds
from nearkin._tuning.targets import spreads_of
from nearkin._types import Array, FloatArray, IntArray, Matrix


class Training(NamedTuple):
    """The rows that `fit` was given, and those among them that vote."""

    everything: Sample
    voter_rows: IntArray
    voters: Sample
    #: A number per row, which identical rows share; and whether those vote once between them.
    duplicates: IntArray
    merges_duplicates: bool


def prepare(
    cells: Matrix,
    columns: list[Column],
    targets: Targets,
    groups: Any,
    weights: FloatArray | None,
    duplicates: str,
    *,
    merging: bool,
) -> Training:
    """Drop rows of no weight and, if `merging` and they are not natural, count repeats once."""
    copies, rows = twin_groups(cells), np.arange(cells.shape[0])
    natural = duplicates == "natural" or (
        duplicates == "auto" and look_natural(cells, copies, targets.values)
    )
    groups, spreads = joined_groups(rows if natural else copies, groups), spreads_of(targets)
    everything = Sample(cells, columns, targets, groups, weights, weights, spreads)
    merging = merging and not natural
    kept, kept_weights = choose_voters(copies if merging else rows, targets.values, weights)
    voters = everything if np.array_equal(kept, rows) else everything.take(kept)
    voters = voters.weighted(kept_weights, kept_weights)
    return Training(everything, kept, voters, copies, merging)


def with_weights(training: Training, weights: Any) -> Training:
    """Give the voters these weights in a vote. Those left with none stop voting."""
    voters, kept = training.voters, np.flatnonzero(weights)
    voters = voters.take(kept).weighted(pick(voters.weights, kept), weights[kept])
    return training._replace(voters=voters, voter_rows=training.voter_rows[kept])


def merges_repeats(cv: Any) -> bool:
    """Whether the split is our own. Any other counts on the rows staying as they are."""
    return cv is None or (isinstance(cv, str) and cv != "time")


def make_folds(
    cv: Any, training: Training, y: Array, groups: Any, seed: int, *, supervised: bool
) -> tuple[Sample, list[Fold]]:
    """Return the voters and their folds. `supervised` says whether any space learns from y."""
    voters, rows = training.voters, np.arange(len(training.voters))
    if isinstance(cv, LeaveOneOut):
        voters, cv = voters.grouped(rows), "loo"
    if merges_repeats(cv):
        if voters.groups.min() == voters.groups.max():
            raise ValueError(
                "Tuning needs 2 or more distinct rows or groups, but has only 1 sample or group."
            )
        if cv == "loo" and not supervised:
            return voters, [Fold(rows, rows, shared=True)]
        return voters, own_folds(voters, seed, every_row=cv == "loo")

    places = np.full(len(training.everything), -1)
    places[training.voter_rows] = rows
    folds = []
    for fold in given_folds(cv, training.everything, y, groups, seed):
        train, test = places[fold.train], places[fold.test]
        folds.append(Fold(train[train >= 0], test[test >= 0]))
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError("cv must give at least one split, each with training and test rows.")
    return voters, folds
