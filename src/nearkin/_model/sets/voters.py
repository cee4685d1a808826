"""Which rows vote, where identical rows share one vote between them."""

from typing import NamedTuple

import numpy as np

from nearkin._tables import number_duplicates
from nearkin._types import Array, FloatArray, IntArray


class Voters(NamedTuple):
    """One row for each distinct pair of features and target whose weight is above zero."""

    rows: IntArray
    #: Duplicates that disagree on the target split one vote in proportion. None if all weigh 1.
    weights: FloatArray | None


def choose_voters(duplicates: IntArray, targets: Array, weights: FloatArray | None) -> Voters:
    """Count identical rows, which have the same number in `duplicates`, once at their mean weight.

    The voters are in the order of those numbers, and then of their weights, heaviest first.
    """
    rows = np.arange(len(duplicates))
    if not (duplicates[1:] > duplicates[:-1]).all():
        sizes = np.bincount(duplicates)
        is_repeated = sizes[duplicates] > 1
        shares = np.ones(len(rows)) if weights is None else weights
        firsts, pairs = number_pairs(duplicates[is_repeated], targets[is_repeated])
        firsts = rows[is_repeated][firsts]
        split = np.bincount(pairs, shares[is_repeated]) / sizes[duplicates[firsts]]
        rows = np.append(rows[~is_repeated], firsts)
        shares = np.append(shares[~is_repeated], split)
        order = np.lexsort((rows, -shares, duplicates[rows]))
        rows = rows[order]
        weights = None if (shares == 1).all() else shares[order]
    if weights is None:
        return Voters(rows, None)
    return Voters(rows[weights > 0], weights[weights > 0])


def number_pairs(duplicates: IntArray, targets: Array) -> tuple[IntArray, IntArray]:
    """Number the distinct pairs of a row and a target, in the order of `duplicates`.

    Return the first row of each pair, and each row's pair.
    """
    answers = _numbered(targets)
    keys = duplicates * (answers.max(initial=0) + 1) + answers
    _, firsts, pairs = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, pairs


def _numbered(targets: Array) -> IntArray:
    """Give equal targets equal numbers."""
    if targets.shape[1] > 1 and len(targets):
        return number_duplicates(targets)
    values = targets[:, 0]
    return values if values.dtype.kind == "i" else np.unique(values, return_inverse=True)[1]
