"""Which training rows of a tuned model vote. Identical rows may share one vote between them.

Throughout, `duplicates` holds a number for each row, which identical rows share. The numbers count
from 0 in order of first appearance.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from nearkin._tables import number_duplicates
from nearkin._types import Array, FloatArray, IntArray, Matrix


class Voters(NamedTuple):
    """One row for each distinct pair of features and target whose weight is above zero."""

    rows: IntArray
    #: Duplicates that disagree on the target split one vote in proportion. None if all weigh 1.
    weights: FloatArray | None


def choose_voters(duplicates: IntArray, targets: Array, weights: FloatArray | None) -> Voters:
    """Count identical rows once, at their mean weight."""
    rows = np.arange(len(duplicates))
    if duplicates.max() + 1 < len(rows):
        sizes = np.bincount(duplicates)
        repeated, shares = sizes[duplicates] > 1, np.ones(len(rows)) if weights is None else weights
        pairs = number_duplicates(np.column_stack([duplicates[repeated], targets[repeated]]))
        firsts = rows[repeated][np.unique(pairs, return_index=True)[1]]
        split = np.bincount(pairs, shares[repeated]) / sizes[duplicates[firsts]]
        rows, shares = np.append(rows[~repeated], firsts), np.append(shares[~repeated], split)
        order = np.lexsort((-shares, duplicates[rows]))  # The commonest target is met first.
        rows, weights = rows[order], None if (shares == 1).all() else shares[order]
    if weights is None:
        return Voters(rows, None)
    if not weights.any():
        raise ValueError("Every row's weight is zero: at least one must be above zero.")
    return Voters(rows[weights > 0], weights[weights > 0])


def renumbered(duplicates: IntArray) -> IntArray:
    """Return the same partition of the rows, numbered from 0 by first appearance."""
    rows, firsts = np.arange(len(duplicates)), np.full(duplicates.max() + 1, len(duplicates))
    np.minimum.at(firsts, duplicates, rows)
    firsts = firsts[duplicates]
    return (np.cumsum(firsts == rows) - 1)[firsts]


def with_new_rows(duplicates: IntArray, cells: Matrix, n_old: int) -> IntArray:
    """Number all `cells`, given the `duplicates` of the first `n_old`.

    Only the old rows that could equal a new one are compared in full.
    """
    if sp.issparse(cells):
        lengths = np.diff(cells.indptr)
        alike = np.flatnonzero(np.isin(lengths[:n_old], lengths[n_old:]))
    else:
        values, alike = np.asarray(cells), np.arange(n_old)
        for column in values.T:
            old, new = column[:n_old] if len(alike) == n_old else column[alike], column[n_old:]
            alike = alike[np.isin(old, new) | (old != old)]
            if len(alike) <= len(new):
                break
    groups = number_duplicates(cells[np.append(alike, np.arange(n_old, cells.shape[0]))])
    old, new = np.split(groups, [len(alike)])
    numbers = np.arange(groups.max() + 1) + (duplicates.max() - old.max(initial=-1))
    numbers[old] = duplicates[alike]
    return np.append(duplicates, numbers[new])
