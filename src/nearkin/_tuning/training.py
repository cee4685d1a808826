"""Get the training rows ready: which of them vote, and how they are split."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneOut

from nearkin._model.sets.voters import choose_voters
from nearkin._model.table.row_weights import NO_WEIGHT
from nearkin._tuning.dataset import Dataset
from nearkin._tuning.samples import Sample, pick
from nearkin._tuning.splitting.policy import SplitPolicy
from nearkin._tuning.splitting.splits import Fold, forward_folds, given_folds, own_folds
from nearkin._types import IntArray


class VotingRows(NamedTuple):
    """The rows that `fit` was given, and those among them that vote."""

    everything: Sample
    voter_rows: IntArray
    voters: Sample
    #: A number per row, which identical rows share; and whether those vote once between them.
    duplicates: IntArray
    merges_duplicates: bool


def prepare(data: Dataset, policy: SplitPolicy, *, merging: bool) -> VotingRows:
    """Drop rows of no weight and, if `merging` and they are not natural, count repeats once."""
    copies, natural, groups = policy.links(data)
    everything = data.sample(groups)
    rows = np.arange(len(groups))
    merging = merging and not natural
    identities = copies if merging else rows
    kept, kept_weights = choose_voters(identities, data.targets.values, data.sample_weights)
    if not len(kept):
        raise ValueError(NO_WEIGHT)
    voters = everything if np.array_equal(kept, rows) else everything.take(kept)
    voters = voters.weighted(kept_weights, kept_weights)
    return VotingRows(everything, kept, voters, copies, merging)


def with_weights(training: VotingRows, weights: Any) -> VotingRows:
    """Give the voters these weights in a vote. Those left with none stop voting."""
    voters = training.voters
    kept = np.flatnonzero(weights)
    voters = voters.take(kept).weighted(pick(voters.weights, kept), weights[kept])
    return training._replace(voters=voters, voter_rows=training.voter_rows[kept])


def has_own_folds(cv: Any, policy: SplitPolicy) -> bool:
    """Whether the folds are `own_folds`. Any others count on the rows staying as they are."""
    return policy.times is None and (cv is None or isinstance(cv, str))


def make_folds(
    cv: Any,
    training: VotingRows,
    policy: SplitPolicy,
    data: Dataset,
    seed: int,
    *,
    supervised: bool,
) -> tuple[Sample, list[Fold]]:
    """Return the voters and their folds. `supervised` says whether any space learns from y."""
    voters = training.voters
    rows = np.arange(len(training.voters))
    if isinstance(cv, LeaveOneOut):
        voters = voters.grouped(rows)
        cv = "loo"
    if has_own_folds(cv, policy):
        if voters.groups.min() == voters.groups.max():
            raise ValueError(
                "Tuning needs 2 or more distinct rows or groups, but has only 1 sample or group."
            )
        if cv == "loo" and not supervised:
            return voters, [Fold(rows, rows, shared=True)]
        return voters, own_folds(voters, seed, every_row=cv == "loo")

    places = np.full(len(training.everything), -1)
    places[training.voter_rows] = rows
    if policy.times is None:
        among_all = given_folds(cv, training.everything, data.groups, seed)
    else:
        among_all = forward_folds(policy.times, training.everything.groups, cv, seed)
    folds = []
    for fold in among_all:
        train = places[fold.train]
        test = places[fold.test]
        folds.append(Fold(train[train >= 0], test[test >= 0]))
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError("cv must give at least one split, each with training and test rows.")
    return voters, folds
